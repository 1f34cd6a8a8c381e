// Products of a sparse matrix, given as index arrays, with dense ones.

#include "tensor/backend.h"
#include "tensor/raw.h"

namespace lacuna::raw {

namespace {

kernels::Spmm spmm_arguments(const Tensor& output, const Tensor& offsets, const Tensor& columns,
                             const Tensor& values, const Tensor& dense, int64_t heads,
                             const SpmmOptions& options) {
  return {.dtype = values.dtype(),
          .storage = dense.dtype(),
          .rows = SegmentedRows::between(offsets, columns.sizes()).segments,
          .columns = data<int32_t>(columns),
          .dense_rows = dense.sizes()[0],
          .heads = heads,
          .width = product(dense.sizes().slice(1)) / heads,
          .values = data(values),
          .dense = data(dense),
          .output = data(output),
          .block_rows = options.block_rows,
          .block_columns = options.block_columns,
          .order = options.order,
          .addend = options.addend};
}

}  // namespace

void spmm_into(const Tensor& output, const Tensor& offsets, const Tensor& columns,
               const Tensor& values, const Tensor& dense, int64_t heads,
               const SpmmOptions& options) {
  Backend(dense.device())
      ->spmm(spmm_arguments(output, offsets, columns, values, dense, heads, options));
}

Tensor spmm_into_with_dots(const Tensor& output, const Tensor& offsets, const Tensor& columns,
                           const Tensor& values, const Tensor& dense, const Tensor& own,
                           const int32_t* order) {
  Tensor dots = empty(columns.numel(), values.dtype(), values.device());
  Backend(dense.device())
      ->spmm_backward(
          {.product = spmm_arguments(output, offsets, columns, values, dense, 1, {.order = order}),
           .own = data(own),
           .dots = data(dots)});
  return dots;
}

void spmm_select_into(const Tensor& output, const Tensor& offsets, const Tensor& columns,
                      const Tensor& values, const Tensor& dense, bool largest) {
  Backend(dense.device())
      ->spmm_select({.dtype = dense.dtype(),
                     .largest = largest,
                     .row_count = offsets.numel() - 1,
                     .rows = {.entries = columns.numel(),
                              .offsets = data<int32_t>(offsets),
                              .indices = data<int32_t>(columns)},
                     .dense_rows = dense.size(0),
                     .width = dense.size(1),
                     .values = data(values),
                     .dense = data(dense),
                     .output = data<int32_t>(output),
                     .extremes = output.dtype() == kInt32 ? nullptr : data(output)});
}

Tensor sddmm(const Tensor& rows, const Tensor& columns, const Tensor& x, const Tensor& y,
             int64_t block_rows, int64_t block_columns) {
  const IntArrayRef heads = x.sizes().slice(1, x.dim() - 2);
  Tensor output =
      empty(joined(columns.numel(), heads), kernels::compute_type(x.dtype()), x.device());
  Backend(x.device())
      ->sddmm({.dtype = output.dtype(),
               .storage = x.dtype(),
               .entries = columns.numel(),
               .rows = data<int32_t>(rows),
               .columns = data<int32_t>(columns),
               .y_rows = y.sizes()[0],
               .heads = product(heads),
               .width = x.sizes().back(),
               .x = data(x),
               .y = data(y),
               .output = data(output),
               .block_rows = block_rows,
               .block_columns = block_columns});
  return output;
}

}  // namespace lacuna::raw
