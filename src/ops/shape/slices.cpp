// Taking a tensor apart along a dim, and joining tensors along one.

#include <algorithm>
#include <utility>
#include <vector>

#include "autograd/gradient_sum.h"
#include "autograd/op.h"
#include "ops/write.h"
#include "sparse/ops/shape.h"
#include "tensor/raw.h"

namespace lacuna {
namespace {

/// Evenly spaced positions along one dim of a tensor.
struct Span {
  int64_t dim;
  int64_t start;
  int64_t length;
  int64_t step = 1;

  Tensor of_sparse(const Tensor& tensor) const {
    return sparse::slice_entries(tensor, dim, start, length, step);
  }

  Tensor of(const Tensor& tensor) const {
    Geometry geometry = tensor.impl().geometry();
    geometry.offset += start * geometry.strides[dim];
    geometry.sizes[dim] = length;
    if (length > 1) geometry.strides[dim] *= step;
    return raw::alias(tensor, geometry);
  }
};

/// The elements (i, i + offset) of two dims.
struct Diagonal {
  int64_t offset;
  int64_t dim1;
  int64_t dim2;

  Tensor of_sparse(const Tensor& tensor) const {
    return sparse::diagonal_entries(tensor, offset, dim1, dim2);
  }

  Tensor of(const Tensor& tensor) const {
    const Geometry& whole = tensor.impl().geometry();
    const int64_t row = std::min(offset < 0 ? -offset : 0, whole.sizes[dim1]);
    const int64_t column = std::min(offset > 0 ? offset : 0, whole.sizes[dim2]);
    const DimSet both = only_dim(dim1) | only_dim(dim2);
    return raw::alias(tensor,
                      {joined(reduced_sizes(whole.sizes, both, false),
                              std::min(whole.sizes[dim1] - row, whole.sizes[dim2] - column)),
                       joined(reduced_sizes(whole.strides, both, false),
                              whole.strides[dim1] + whole.strides[dim2]),
                       whole.offset + row * whole.strides[dim1] + column * whole.strides[dim2]});
  }
};

template <class Window>
Tensor take(const Tensor& input, const Window& window);

/// Zeros of `sizes`, with the input in the window.
template <class Window>
struct Embed {
  static constexpr const char* name = "slice_backward";
  static constexpr ForwardRule forward_rule = ForwardRule::Linear;
  Window window;
  DimVector sizes;

  Tensor forward(const Tensor& input) const {
    Tensor output = raw::full(sizes, 0, input.dtype(), input.device());
    raw::copy(window.of(output), input);
    return output;
  }

  Tensor backward(const Saved&, const Tensor& grad, size_t) const { return take(grad, window); }
};

template <class Window>
struct Take {
  static constexpr const char* name = "slice";
  static constexpr bool is_view = true;
  static constexpr ForwardRule forward_rule = ForwardRule::Linear;
  Embed<Window> inverse;

  Tensor forward(const Tensor& input) const { return inverse.window.of(input); }
  Tensor backward(const Saved&, const Tensor& grad, size_t) const {
    Tensor total = autograd::take_gradient_so_far(grad, inverse.sizes);
    if (!total.defined()) return autograd::apply(inverse, grad);
    inverse.window.of(total).add_(grad);
    return total;
  }
};

template <class Window>
Tensor take(const Tensor& input, const Window& window) {
  if (!is_dense(input)) return sparse::in_place_of_view(window.of_sparse(input), input);
  return autograd::apply(Take<Window>{{window, input.sizes()}}, input);
}

struct Cat {
  static constexpr const char* name = "cat";
  static constexpr ForwardRule forward_rule = ForwardRule::Linear;
  Geometry geometry;
  ScalarType dtype;
  std::vector<Span> spans;

  Tensor forward(Inputs inputs) const {
    Tensor output = raw::allocate(geometry, dtype, inputs[0]->device());
    for (size_t i = 0; i < inputs.size(); ++i) raw::copy(spans[i].of(output), inputs[i]);
    return output;
  }

  Tensor backward(const Saved&, const Tensor& grad, size_t input) const {
    return take(grad, spans[input]);
  }
};

/// One op for all the pieces. As separate slices, each would pad its gradient to the whole input,
/// and a loop over the steps of a sequence would take quadratic time.
struct Split {
  static constexpr const char* name = "split";
  static constexpr bool is_view = true;
  static constexpr ForwardRule forward_rule = ForwardRule::Linear;
  int64_t dim;
  std::vector<Span> spans;

  std::vector<Tensor> forward(const Tensor& input) const {
    std::vector<Tensor> pieces;
    pieces.reserve(spans.size());
    for (const Span& span : spans) pieces.push_back(span.of(input));
    return pieces;
  }

  Tensor backward(const Saved&, TensorList grads, size_t) const { return cat(grads, dim); }
};

/// `dim` counted from the front, for a tensor that has dims.
int64_t sliced_dim(const char* op, const Tensor& input, int64_t dim) {
  check_defined(op, "input", input);
  LACUNA_REQUIRE(input.dim() > 0, "{}: input has no dims. Use unsqueeze(0) to give it one.", op);
  return wrap_dim(op, dim, input.dim());
}

/// Channels-last if every tensor is.
MemoryFormat common_format(TensorList tensors) {
  const MemoryFormat format =
      tensors[0].dim() == 5 ? MemoryFormat::ChannelsLast3d : MemoryFormat::ChannelsLast;
  bool distinctly = false;
  for (const Tensor& tensor : tensors) {
    const Geometry copy = tensor.impl().geometry().for_copy("cat", MemoryFormat::Preserve);
    if (tensor.numel() == 0 || tensor.impl().geometry().is_expanded()) continue;
    if (!copy.is_contiguous(format)) return MemoryFormat::Contiguous;
    distinctly |= !copy.is_contiguous();
  }
  return distinctly ? format : MemoryFormat::Contiguous;
}

void check_list(const char* op, TensorList tensors) {
  LACUNA_REQUIRE(!tensors.empty(), "{}: tensors is empty. Pass at least one.", op);
  for (const Tensor& tensor : tensors) {
    check_defined(op, "a tensor", tensor);
    LACUNA_REQUIRE_TYPE(
        is_dense(tensor) == is_dense(tensors[0]),
        "{}: one tensor is {} and another {}. Convert them all with to_sparse() or to_dense().", op,
        tensors[0].layout(), tensor.layout());
    check_same_device(op, "the first tensor", tensors[0], "another", tensor);
  }
}

Tensor narrowed(const char* op, const Tensor& input, int64_t dim, int64_t start, int64_t length) {
  dim = sliced_dim(op, input, dim);
  const int64_t size = input.size(dim);
  const int64_t first = start < 0 ? start + size : start;
  LACUNA_REQUIRE_INDEX(first >= 0 && length >= 0 && length <= size - first,
                       "{}: start {} and length {} are out of range for dim {}, which has size {}.",
                       op, start, length, dim, size);
  return take(input, Span{dim, first, length});
}

}  // namespace

Tensor slice(const Tensor& input, int64_t dim, std::optional<int64_t> start,
             std::optional<int64_t> end, int64_t step) {
  dim = sliced_dim("slice", input, dim);
  LACUNA_REQUIRE(step > 0, "slice: step is {}, but must be at least 1.", step);
  const int64_t size = input.size(dim);
  const auto clamped = [size](int64_t bound) {
    return std::clamp<int64_t>(bound < 0 ? bound + size : bound, 0, size);
  };
  const int64_t first = clamped(start.value_or(0));
  const int64_t last = clamped(end.value_or(size));
  return take(input, Span{dim, first, last > first ? (last - first - 1) / step + 1 : 0, step});
}

Tensor narrow(const Tensor& input, int64_t dim, int64_t start, int64_t length) {
  return narrowed("narrow", input, dim, start, length);
}

Tensor narrow_copy(const Tensor& input, int64_t dim, int64_t start, int64_t length) {
  const Tensor part = narrowed("narrow_copy", input, dim, start, length);
  return part.clone(is_dense(part) ? MemoryFormat::Contiguous : MemoryFormat::Preserve);
}

Tensor select(const Tensor& input, int64_t dim, int64_t index) {
  dim = sliced_dim("select", input, dim);
  const int64_t size = input.size(dim);
  LACUNA_REQUIRE_INDEX(index >= -size && index < size,
                       "select: index {} is out of range for dim {}, which has size {}.", index,
                       dim, size);
  return take(input, Span{dim, index < 0 ? index + size : index, 1}).squeeze(dim);
}

Tensor diagonal(const Tensor& input, int64_t offset, int64_t dim1, int64_t dim2) {
  const Diagonal window = {std::max(offset, -INT64_MAX), sliced_dim("diagonal", input, dim1),
                           sliced_dim("diagonal", input, dim2)};
  LACUNA_REQUIRE(window.dim1 != window.dim2,
                 "diagonal: dim1 and dim2 are both {}. Pass two different dims.", window.dim1);
  return take(input, window);
}

Tensor diag(const Tensor& input, int64_t diagonal) {
  check_dense("diag", "input", input);
  if (input.dim() == 2) return input.diagonal(diagonal).clone();
  LACUNA_REQUIRE(
      input.dim() == 1,
      "diag: input has sizes {}, but must be a vector or a matrix. Use diagonal for more dims.",
      input.sizes());
  LACUNA_REQUIRE(
      diagonal >= -INT32_MAX && diagonal <= INT32_MAX,
      "diag: diagonal is {}, so the matrix would have too many elements. Pass one nearer to 0.",
      diagonal);
  const int64_t size = input.size(0) + std::abs(diagonal);
  return autograd::apply(Embed<Diagonal>{{diagonal, 0, 1}, {size, size}}, input);
}

std::vector<Tensor> split_with_sizes(const Tensor& input, IntArrayRef sizes, int64_t dim) {
  dim = sliced_dim("split", input, dim);
  int64_t left = input.size(dim);
  for (const int64_t size : sizes) left = size >= 0 && left >= 0 ? left - size : -1;
  LACUNA_REQUIRE(left == 0,
                 "split: sizes {} must not be negative, and must add up to the {} of dim {}.",
                 sizes, input.size(dim), dim);
  std::vector<Span> spans;
  for (const int64_t size : sizes)
    spans.push_back({dim, spans.empty() ? 0 : spans.back().start + spans.back().length, size});
  if (is_dense(input)) return autograd::apply(Split{dim, std::move(spans)}, input);
  std::vector<Tensor> pieces;
  pieces.reserve(spans.size());
  for (const Span& span : spans) pieces.push_back(take(input, span));
  return pieces;
}

std::vector<Tensor> split(const Tensor& input, IntArrayRef sizes, int64_t dim) {
  return split_with_sizes(input, sizes, dim);
}

std::vector<Tensor> split(const Tensor& input, int64_t size, int64_t dim) {
  dim = sliced_dim("split", input, dim);
  LACUNA_REQUIRE(size > 0, "split: size is {}, but must be at least 1.", size);
  std::vector<int64_t> sizes(input.size(dim) / size, size);
  if (sizes.empty() || input.size(dim) % size != 0) sizes.push_back(input.size(dim) % size);
  return split_with_sizes(input, sizes, dim);
}

std::vector<Tensor> chunk(const Tensor& input, int64_t chunks, int64_t dim) {
  dim = sliced_dim("chunk", input, dim);
  LACUNA_REQUIRE(chunks > 0, "chunk: chunks is {}, but must be at least 1.", chunks);
  if (input.size(dim) == 0) return split_with_sizes(input, std::vector<int64_t>(chunks, 0), dim);
  return split(input, (input.size(dim) - 1) / chunks + 1, dim);
}

std::vector<Tensor> unbind(const Tensor& input, int64_t dim) {
  dim = sliced_dim("unbind", input, dim);
  std::vector<Tensor> pieces =
      split_with_sizes(input, std::vector<int64_t>(input.size(dim), 1), dim);
  for (Tensor& piece : pieces) piece = piece.squeeze(dim);
  return pieces;
}

Tensor cat(TensorList tensors, int64_t dim) {
  check_list("cat", tensors);
  // As in libtorch, an empty vector joins anything, so that a loop can start from one.
  const auto is_placeholder = [](const Tensor& tensor) {
    return tensor.sizes() == IntArrayRef(int64_t{0});
  };
  if (std::ranges::any_of(tensors, is_placeholder) &&
      std::ranges::any_of(tensors, [](const Tensor& tensor) { return tensor.dim() > 1; })) {
    std::vector<Tensor> rest = tensors.vec();
    std::erase_if(rest, is_placeholder);
    return cat(rest, dim);
  }
  dim = sliced_dim("cat", tensors[0], dim);
  DimVector sizes = tensors[0].sizes();
  Cat op = {{}, tensors[0].dtype(), {}};
  int64_t length = 0;
  for (const Tensor& tensor : tensors) {
    if (tensor.dim() == tensors[0].dim()) sizes[dim] = tensor.size(dim);
    LACUNA_REQUIRE(
        tensor.sizes() == sizes,
        "cat: tensor {} has sizes {}, but tensor 0 has {}. They may differ in dim {} only.",
        op.spans.size(), tensor.sizes(), tensors[0].sizes(), dim);
    op.spans.push_back({dim, length, sizes[dim]});
    LACUNA_REQUIRE(!__builtin_add_overflow(length, sizes[dim], &length),
                   "cat: the joined size of dim {} overflows int64.", dim);
    op.dtype = promote_types(op.dtype, tensor.dtype());
  }
  sizes[dim] = length;
  if (!is_dense(tensors[0])) return sparse::cat_entries("cat", tensors, dim, sizes);
  op.geometry = Geometry::packed("cat", sizes, common_format(tensors));
  return autograd::apply_to_list(op, std::vector<TensorRef>(tensors.begin(), tensors.end()));
}

const Tensor& cat_out(const Tensor& out, TensorList tensors, int64_t dim) {
  return write_out("cat_out", out, std::vector<Operand>(tensors.begin(), tensors.end()),
                   [=](Call, Operands) { return cat(tensors, dim); });
}

Tensor stack(TensorList tensors, int64_t dim) {
  check_list("stack", tensors);
  dim = wrap_dim("stack", dim, tensors[0].dim() + 1);
  std::vector<Tensor> layers;
  for (const Tensor& tensor : tensors) {
    LACUNA_REQUIRE(tensor.sizes() == tensors[0].sizes(),
                   "stack: tensor {} has sizes {}, but tensor 0 has {}. Give them all the same.",
                   layers.size(), tensor.sizes(), tensors[0].sizes());
    layers.push_back(tensor.unsqueeze(dim));
  }
  return cat(layers, dim);
}

}  // namespace lacuna
