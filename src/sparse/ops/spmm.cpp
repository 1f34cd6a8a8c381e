// SpMM and SDDMM, which are each other's derivatives.

#include "sparse/ops/spmm.h"

#include <tuple>
#include <utility>
#include <vector>

#include "autograd/op.h"
#include "sparse/ops/index_ops.h"
#include "tensor/backend.h"
#include "tensor/raw.h"

namespace lacuna::sparse {
namespace {

int64_t heads_of(const Tensor& dense) { return dense.dim() == 3 ? dense.sizes()[1] : 1; }

const int32_t* order_of(const PatternImpl::CsrView& lines) {
  return lines.order.defined() ? raw::data<int32_t>(lines.order) : nullptr;
}

bool goes_by_columns(const PatternImpl& pattern) {
  return !pattern.is_coalesced() && pattern.derived({"goes by columns", {}}, [&] {
    const Tensor& columns = pattern.coordinates(1);
    return raw::count_flags(columns.slice(0, 1) < columns.slice(0, 0, -1)) == 0;
  });
}

/// Numbers in the order of the lines along `dim`, put in that of the entries. Gathering them spares
/// the threads from writing to the same cache lines.
Tensor in_entry_order(const PatternImpl& pattern, int64_t dim, const Tensor& by_line) {
  const Tensor& order = pattern.compressed(dim).order;
  if (!order.defined()) return by_line;
  return raw::gather(by_line, pattern.derived({"places in lines", {dim}}, [&] {
    return raw::scatter(raw::iota(pattern.nnz(), kInt32, pattern.device()), order, pattern.nnz());
  }));
}

/// Whether the kernels take `dense` in 16 bits. In forward mode a tangent has two terms, which must
/// not be rounded apart.
bool stays_narrow(const PatternImpl& pattern, const Tensor& dense, const Tensor& other) {
  return dense.dtype() != kernels::compute_type(dense.dtype()) && other.dtype() == dense.dtype() &&
         dense.dim() == 2 && dense.is_contiguous() && pattern.block_size().area() == 1 &&
         table_of(dense.device()).takes_narrow_floats &&
         !autograd::tracking_of({dense, other}).tangents;
}

// In both ops the numbers at the entries have the compute type, while dense rows may have 16 bits.

Tensor apply_sddmm(const PatternPtr& pattern, const Tensor& x, const Tensor& y);

struct Spmm {
  static constexpr const char* name = "sparse::mm";
  static constexpr ForwardRule forward_rule = ForwardRule::Multilinear;
  PatternPtr pattern;
  bool transposed;

  Tensor forward(const Tensor& values, const Tensor& dense) const {
    // Walking the transpose gives each output row one writer, so the sum needs no atomics and
    // rounds the same way on every run.
    const int64_t dim = transposed ? 1 : 0;
    const DimVector sizes = joined(pattern->sizes()[dim], dense.sizes().slice(1));
    if (values.numel() == 0 || dense.numel() == 0)
      return raw::full(sizes, 0, dense.dtype(), dense.device());

    BlockSize block = values.dim() == 1 ? pattern->block_size() : BlockSize();
    const PatternImpl& units = block.area() > 1 ? pattern->blocks() : *pattern;
    const PatternImpl::CsrView& lines = units.compressed(dim);
    const bool blocked = block.area() > 1;
    Tensor weights = blocked ? in_line_order(lines, values.reshape({-1, block.rows, block.columns}))
                             : raw::contiguous(values);
    if (transposed && blocked) {
      weights = raw::contiguous(weights.transpose(1, 2));
      block = {block.columns, block.rows};
    }
    Tensor output = raw::empty(sizes, dense.dtype(), dense.device());
    raw::spmm_into(output, lines.offsets, lines.indices, weights, raw::contiguous(dense),
                   heads_of(dense),
                   {.block_rows = block.rows,
                    .block_columns = block.columns,
                    .order = blocked ? nullptr : order_of(lines)});
    return output;
  }

  static Saves saves(size_t input) { return Saves::input(1 - input); }

  void backward(const Saved& saved, const Tensor& incoming, Requests requests) const {
    const Tensor grad = incoming.contiguous();
    const Tensor& dense = saved.input(1);
    if (requests[0].wanted) {
      requests[0].gradient =
          transposed ? apply_sddmm(pattern, dense, grad) : apply_sddmm(pattern, grad, dense);
    }
    if (requests[1].wanted)
      requests[1].gradient = autograd::apply(Spmm{pattern, !transposed}, saved.input(0), grad);
  }

  void fused_backward(const Saved& saved, const Tensor& grad, Requests requests) const {
    if (!requests[0].wanted || !requests[1].wanted || !has_joint_backward(*pattern, saved.input(1)))
      return backward(saved, grad, requests);
    std::tie(requests[0].gradient, requests[1].gradient) =
        spmm_backward(*pattern, transposed, saved.input(0), saved.input(1), grad);
  }
};

struct Sddmm {
  static constexpr const char* name = "sparse::sddmm";
  static constexpr ForwardRule forward_rule = ForwardRule::Multilinear;
  PatternPtr pattern;

  Tensor forward(const Tensor& x, const Tensor& y) const {
    if (pattern->nnz() == 0 || x.numel() == 0) {
      const DimVector sizes = joined(pattern->nnz(), x.sizes().slice(1, x.dim() - 2));
      return raw::full(sizes, 0, kernels::compute_type(x.dtype()), x.device());
    }
    // The kernel prefetches for its second operand, which should be the one that is read at random.
    const BlockSize block = pattern->block_size();
    const bool by_columns = block.area() == 1 && goes_by_columns(*pattern);
    return raw::sddmm(pattern->coordinates(by_columns ? 1 : 0),
                      pattern->coordinates(by_columns ? 0 : 1), raw::contiguous(by_columns ? y : x),
                      raw::contiguous(by_columns ? x : y), block.rows, block.columns);
  }

  static Saves saves(size_t input) { return Saves::input(1 - input); }

  Tensor backward(const Saved& saved, const Tensor& grad, size_t input) const {
    return autograd::apply(Spmm{pattern, input == 1}, grad.contiguous(), saved.input(1 - input));
  }
};

Tensor apply_sddmm(const PatternPtr& pattern, const Tensor& x, const Tensor& y) {
  return autograd::apply(Sddmm{pattern}, x, y);
}

}  // namespace

Tensor for_kernel(const Tensor& tensor) {
  return tensor.to(kernels::compute_type(tensor.dtype())).contiguous();
}

kernels::Csr for_kernel(const PatternImpl::CsrView& lines) {
  return {.entries = lines.indices.numel(),
          .offsets = raw::data<int32_t>(lines.offsets),
          .indices = raw::data<int32_t>(lines.indices)};
}

Tensor in_line_order(const PatternImpl::CsrView& lines, const Tensor& values) {
  return lines.order.defined() ? raw::gather(values, lines.order) : raw::contiguous(values);
}

RowsRead rows_read(const PatternPtr& pattern, int64_t dim, const Tensor& dense, int64_t dims) {
  // Renumbering an entry takes about as long as copying so many elements.
  constexpr int64_t kRenumberingCost = 8;
  const bool is_ready =
      dense.is_contiguous() && dense.dtype() == kernels::compute_type(dense.dtype());
  const int64_t cost =
      checked_product({pattern->nnz(), product(dense.sizes().slice(dims)) + kRenumberingCost})
          .value_or(INT64_MAX);
  if (is_ready || raw::is_worth_packing(dense, cost))
    return {pattern, dims == 1 ? dense : dense.flatten(0, dims - 1)};
  const auto& [renumbered, in_use] = pattern->derived({"lines in use", {dim}}, [&] {
    const PatternImpl::Grouping& lines = pattern->grouped_by(only_dim(dim));
    DimVector sizes = pattern->sizes();
    sizes[dim] = lines.map->range();
    std::vector<Tensor> coordinates = pattern->coordinates();
    coordinates[dim] = lines.map->targets();
    return std::pair<PatternPtr, IndexMapPtr>(
        std::make_shared<PatternImpl>(sizes, pattern->nnz(), std::move(coordinates),
                                      pattern->device(), pattern->is_coalesced()),
        lines.pattern->positions());
  });
  return {renumbered, gather(dense, in_use, 0, dims)};
}

Tensor spmm(const PatternPtr& pattern, bool transposed, const Tensor& values, const Tensor& dense) {
  if (stays_narrow(*pattern, dense, values))
    return autograd::apply(Spmm{pattern, transposed}, for_kernel(values), dense);
  const RowsRead read = rows_read(pattern, transposed ? 0 : 1, dense);
  return autograd::apply(Spmm{read.pattern, transposed}, for_kernel(values), for_kernel(read.rows))
      .to(promote_types(values.dtype(), dense.dtype()));
}

Tensor sddmm(const PatternPtr& pattern, const Tensor& x, const Tensor& y) {
  if (stays_narrow(*pattern, x, y) && y.is_contiguous())
    return apply_sddmm(pattern, x, y).to(x.dtype());
  const RowsRead left = rows_read(pattern, 0, x);
  const RowsRead right = rows_read(left.pattern, 1, y);
  return apply_sddmm(right.pattern, for_kernel(left.rows), for_kernel(right.rows)).to(x.dtype());
}

bool has_joint_backward(const PatternImpl& pattern, const Tensor& dense) {
  // The walk has to reorder its dots, which takes as long as gathering rows of this width again.
  constexpr int64_t kBreakEvenWidth = 32;
  return table_of(dense.device()).spmm_backward != nullptr && pattern.nnz() > 0 &&
         pattern.block_size().area() == 1 && heads_of(dense) == 1 &&
         dense.size(-1) > kBreakEvenWidth;
}

std::pair<Tensor, Tensor> spmm_backward(const PatternImpl& pattern, bool transposed,
                                        const Tensor& values, const Tensor& dense,
                                        const Tensor& grad) {
  const int64_t dim = transposed ? 0 : 1;
  const PatternImpl::CsrView& lines = pattern.compressed(dim);
  Tensor of_dense = raw::empty(dense.sizes(), dense.dtype(), dense.device());
  const Tensor dots =
      raw::spmm_into_with_dots(of_dense, lines.offsets, lines.indices, raw::contiguous(values),
                               raw::contiguous(grad), raw::contiguous(dense), order_of(lines));
  return {raw::reshaped(in_entry_order(pattern, dim, dots), values.sizes()), std::move(of_dense)};
}

}  // namespace lacuna::sparse
