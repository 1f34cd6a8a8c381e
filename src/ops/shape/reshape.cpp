// Views that regroup, reorder or repeat dims.

#include <numeric>
#include <optional>

#include "autograd/in_place.h"
#include "autograd/op.h"
#include "sparse/ops/shape.h"
#include "sparse/pattern/coalesced_view.h"
#include "tensor/raw.h"

namespace lacuna {
namespace {

/// The same elements in the same row-major order.
struct Reshape {
  static constexpr bool is_view = true;
  const char* name;
  DimVector input_sizes;
  Geometry geometry;

  Tensor forward(const Tensor& input) const { return raw::alias(input, geometry); }
  Tensor backward(const Saved&, const Tensor& grad, size_t) const {
    return grad.reshape(input_sizes);
  }
  Tensor tangent(const Saved&, Inputs tangents) const {
    return tangents[0]->reshape(geometry.sizes);
  }
};

struct Permute {
  static constexpr const char* name = "permute";
  static constexpr bool is_view = true;
  static constexpr ForwardRule forward_rule = ForwardRule::Linear;
  DimVector order;

  Tensor forward(const Tensor& input) const {
    return raw::alias(input, input.impl().geometry().permuted(order));
  }

  Tensor backward(const Saved&, const Tensor& grad, size_t) const {
    DimVector inverse = order;
    for (size_t dim = 0; dim < order.size(); ++dim) inverse[order[dim]] = static_cast<int64_t>(dim);
    return autograd::apply(Permute{inverse}, grad);
  }
};

struct Expand {
  static constexpr const char* name = "expand";
  static constexpr bool is_view = true;
  static constexpr ForwardRule forward_rule = ForwardRule::Symmetric;
  Geometry geometry;

  Tensor forward(const Tensor& input) const { return raw::alias(input, geometry); }
  /// The engine sums over the repeats, as for any broadcast.
  static Tensor backward(const Saved&, const Tensor& grad, size_t) { return grad; }
};

/// A contiguous array of `sizes`, with a -1 among them inferred from `input`.
Geometry wanted_geometry(const char* op, const Tensor& input, IntArrayRef sizes) {
  check_defined(op, "input", input);
  DimVector resolved = sizes;
  int64_t* unknown = std::find(resolved.begin(), resolved.end(), -1);
  if (unknown != resolved.end()) {
    *unknown = 1;
    const int64_t known = checked_product(resolved).value_or(0);
    LACUNA_REQUIRE(known > 0,
                   "{}: cannot infer the -1 in sizes {}. The other sizes must be above 0.", op,
                   sizes);
    *unknown = input.numel() / known;
  }
  Geometry geometry = Geometry::packed(op, resolved);
  LACUNA_REQUIRE(geometry.numel() == input.numel(),
                 "{}: sizes {} cannot hold the {} elements of input, which has sizes {}.", op,
                 sizes, input.numel(), input.sizes());
  geometry.offset = input.impl().geometry().offset;
  return geometry;
}

/// Gives `wanted` the strides under which it shows the elements of `source`, if there are any. That
/// is so when no new dim reaches across a jump in the source.
bool fit_strides(Geometry& wanted, const Geometry& source) {
  if (source.is_contiguous()) return true;
  size_t next = source.sizes.size();
  // What is left of the present run of evenly spaced elements.
  int64_t count = 1;
  int64_t stride = 1;
  for (size_t dim = wanted.sizes.size(); dim-- > 0;) {
    while (count % wanted.sizes[dim] != 0) {
      if (source.sizes[--next] == 1) continue;
      if (count == 1) stride = source.strides[next];
      if (source.strides[next] != count * stride) return false;
      count *= source.sizes[next];
    }
    wanted.strides[dim] = stride;
    count /= wanted.sizes[dim];
    stride *= wanted.sizes[dim];
  }
  return true;
}

Tensor view_as_geometry(const char* op, const Tensor& input, const Geometry& geometry) {
  return autograd::apply(Reshape{op, input.sizes(), geometry}, input);
}

Tensor without_unit_dims(const Tensor& input, DimSet dims) {
  if (!is_dense(input)) {
    for (int64_t dim = input.dim() - 1; dim >= 0; --dim) {
      if (!contains(dims, dim) || input.size(dim) != 1) continue;
      return without_unit_dims(sparse::in_place_of_view(sparse::squeeze_entries(input, dim), input),
                               dims & first_dims(dim));
    }
    return sparse::in_place_of_view(input.clone(), input);
  }
  Geometry geometry = input.impl().geometry();
  for (int64_t dim = input.dim() - 1; dim >= 0; --dim) {
    if (!contains(dims, dim) || geometry.sizes[dim] != 1) continue;
    geometry.sizes.erase(dim);
    geometry.strides.erase(dim);
  }
  return view_as_geometry("squeeze", input, geometry);
}

Tensor permuted(const char* op, const Tensor& input, const DimVector& order) {
  return is_dense(input)
             ? autograd::apply(Permute{order}, input)
             : sparse::in_place_of_view(sparse::permute_entries(op, input, order), input);
}

}  // namespace

Tensor Tensor::view(IntArrayRef sizes) const {
  check_dense("view", "self", *this);
  Geometry geometry = wanted_geometry("view", *this, sizes);
  LACUNA_REQUIRE(
      fit_strides(geometry, impl_->geometry()),
      "view: a tensor of sizes {} and strides {} cannot be seen as {} without a copy. Use reshape.",
      this->sizes(), strides(), sizes);
  return view_as_geometry("view", *this, geometry);
}

Tensor reshape(const Tensor& input, IntArrayRef sizes) {
  Geometry geometry = wanted_geometry("reshape", input, sizes);
  if (!is_dense(input))
    return sparse::in_place_of_view(sparse::reshape_entries("reshape", input, geometry.sizes),
                                    input);
  return fit_strides(geometry, input.impl().geometry())
             ? view_as_geometry("reshape", input, geometry)
             : input.contiguous().view(geometry.sizes);
}

Tensor flatten(const Tensor& input, int64_t start_dim, int64_t end_dim) {
  check_defined("flatten", "input", input);
  const int64_t first = wrap_dim("flatten", start_dim, input.dim());
  const int64_t last = wrap_dim("flatten", end_dim, input.dim());
  LACUNA_REQUIRE(first <= last, "flatten: start_dim {} comes after end_dim {}. Swap them.",
                 start_dim, end_dim);
  if (input.dim() == 0) return input.reshape(1);
  const IntArrayRef sizes = input.sizes();
  if (const int64_t split = pattern_dim(input); !is_dense(input) && first >= split) {
    const Tensor values = sparse::values_of(input).flatten(first - split + 1, last - split + 1);
    return sparse::in_place_of_view(sparse::with_values(input, values.clone()), input);
  }
  const std::optional<int64_t> merged = checked_product(sizes.slice(first, last - first + 1));
  LACUNA_REQUIRE(merged, "flatten: the product of sizes {} overflows int64.", sizes);
  return input.reshape(joined(joined(sizes.slice(0, first), *merged), sizes.slice(last + 1)));
}

Tensor squeeze(const Tensor& input) {
  check_defined("squeeze", "input", input);
  return without_unit_dims(input, first_dims(input.dim()));
}

Tensor squeeze(const Tensor& input, int64_t dim) {
  check_defined("squeeze", "input", input);
  return without_unit_dims(input, only_dim(wrap_dim("squeeze", dim, input.dim())));
}

Tensor unsqueeze(const Tensor& input, int64_t dim) {
  check_defined("unsqueeze", "input", input);
  dim = wrap_dim("unsqueeze", dim, input.dim() + 1);
  if (!is_dense(input))
    return sparse::in_place_of_view(sparse::unsqueeze_entries(input, dim), input);
  Geometry geometry = input.impl().geometry();
  geometry.strides.insert(dim, dim < input.dim() ? geometry.sizes[dim] * geometry.strides[dim] : 1);
  geometry.sizes.insert(dim, 1);
  return view_as_geometry("unsqueeze", input, geometry);
}

Tensor permute(const Tensor& input, IntArrayRef dims) {
  check_defined("permute", "input", input);
  LACUNA_REQUIRE(std::ssize(dims) == input.dim(),
                 "permute: dims is {}, but must list each of input's {} dims.", dims, input.dim());
  reduced_dims("permute", dims, input.dim());
  DimVector order = dims;
  for (int64_t& dim : order) dim = wrap_dim("permute", dim, input.dim());
  return permuted("permute", input, order);
}

Tensor transpose(const Tensor& input, int64_t dim0, int64_t dim1) {
  check_defined("transpose", "input", input);
  dim0 = wrap_dim("transpose", dim0, input.dim());
  dim1 = wrap_dim("transpose", dim1, input.dim());

  DimVector order(input.dim(), 0);
  std::iota(order.begin(), order.end(), 0);
  if (dim0 != dim1) std::swap(order[dim0], order[dim1]);
  return permuted("transpose", input, order);
}

Tensor t(const Tensor& input) {
  check_defined("t", "input", input);
  LACUNA_REQUIRE(input.dim() <= 2,
                 "t: input has sizes {}, but at most 2 dims are allowed. Use transpose.",
                 input.sizes());
  return transpose(input, 0, -1);
}

Tensor movedim(const Tensor& input, int64_t source, int64_t destination) {
  check_defined("movedim", "input", input);
  source = wrap_dim("movedim", source, input.dim());
  destination = wrap_dim("movedim", destination, input.dim());
  DimVector order;
  for (int64_t dim = 0; dim < input.dim(); ++dim) {
    if (dim != source) order.push_back(dim);
  }
  if (input.dim() > 0) order.insert(destination, source);
  return permuted("movedim", input, order);
}

Tensor unflatten(const Tensor& input, int64_t dim, IntArrayRef sizes) {
  check_dense("unflatten", "input", input);
  LACUNA_REQUIRE(input.dim() > 0, "unflatten: input has no dims. Use reshape.");
  dim = wrap_dim("unflatten", dim, input.dim());
  const DimVector parts =
      wanted_geometry("unflatten", raw::alias(input, {{input.size(dim)}, {0}}), sizes).sizes;
  return input.view(
      joined(joined(input.sizes().slice(0, dim), parts), input.sizes().slice(dim + 1)));
}

Tensor as_strided(const Tensor& input, IntArrayRef sizes, IntArrayRef strides,
                  std::optional<int64_t> offset) {
  check_dense("as_strided", "input", input);
  const Geometry geometry = {sizes, strides, offset.value_or(input.storage_offset())};
  geometry.check_within("as_strided", input.impl().capacity());
  return autograd::view_of_storage("as_strided", input, geometry);
}

Tensor Tensor::expand(IntArrayRef sizes) const {
  check_defined("expand", "self", *this);
  const IntArrayRef own = this->sizes();
  const int64_t added = std::ssize(sizes) - dim();
  Geometry geometry = {sizes, DimVector(sizes.size(), 0), impl_->geometry().offset};
  for (int64_t i = 0; added >= 0 && i < dim(); ++i) {
    int64_t& size = geometry.sizes[added + i];
    if (size == -1) size = own[i];
    if (size == own[i] && is_dense(*this)) geometry.strides[added + i] = strides()[i];
  }
  LACUNA_REQUIRE(broadcasts_to(own, geometry.sizes),
                 "expand: self has sizes {}, which cannot stretch to {}. Only dims of size 1 can.",
                 own, sizes);
  if (!is_dense(*this))
    return sparse::in_place_of_view(sparse::expand_entries("expand", *this, geometry.sizes), *this);
  Geometry::packed("expand", geometry.sizes);
  return autograd::apply(Expand{geometry}, *this);
}

}  // namespace lacuna
