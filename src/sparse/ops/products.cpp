// The products that users call: checks, batches, and the reductions other than a sum.

#include "sparse/ops/products.h"

#include "autograd/meta.h"
#include "lacuna/sparse.h"
#include "sparse/ops/index_ops.h"
#include "sparse/ops/spgemm.h"
#include "sparse/ops/spmm.h"
#include "sparse/pattern/align.h"
#include "sparse/pattern/edge_list.h"
#include "tensor/raw.h"

namespace lacuna::sparse {
namespace {

void check_compressible(const char* op, const Tensor& tensor) {
  check_format(op, tensor.impl().pattern()->sizes(), {kSparseCsr});
}

IntArrayRef batch_of(const Tensor& tensor) { return tensor.sizes().slice(0, tensor.dim() - 2); }

Tensor with_batch(const Tensor& tensor, IntArrayRef batch) {
  return batch_of(tensor) == batch
             ? tensor
             : tensor.expand(joined(batch, tensor.sizes().slice(tensor.dim() - 2)));
}

/// `matrix`, or its transpose, times `dense`, with batches broadcast.
Tensor times_dense(const char* op, const Tensor& matrix, bool transposed, const Tensor& dense) {
  const int64_t rows = matrix.size(transposed ? -1 : -2);
  if (matrix.dim() == 2) {
    const Tensor unique = coalesced_for_reading(matrix);
    if (dense.dim() == 2)
      return spmm(unique.impl().pattern(), transposed, values_of(unique), dense);
    // The batch joins the columns, so that the entries are walked once for all of it.
    const Tensor inner_first = dense.movedim(-2, 0);
    const RowsRead read = rows_read(unique.impl().pattern(), transposed ? 0 : 1, inner_first);
    return spmm(read.pattern, transposed, values_of(unique), read.rows.flatten(1))
        .view(joined(rows, inner_first.sizes().slice(1)))
        .movedim(0, -2);
  }
  const DimVector batch = broadcast_sizes(op, batch_of(matrix), batch_of(dense));
  const Tensor unique = with_batch(matrix, batch).coalesce();
  check_compressible(op, unique);
  const bool shared = dense.dim() == 2 && !transposed;
  const Tensor operand = shared ? dense : with_batch(dense, batch);
  const RowsRead read = rows_read(unique.impl().pattern()->unbatched(shared), transposed ? 0 : 1,
                                  operand, operand.dim() - 1);
  const Tensor product = spmm(read.pattern, transposed, values_of(unique), read.rows);
  return product.view(joined(batch, {rows, dense.size(-1)}));
}

/// Sparse [m, n] by dense [n, k], with the largest or smallest product in place of the sum.
Tensor extreme_product(const PatternPtr& pattern, const Tensor& given, const Tensor& other,
                       bool largest) {
  const int64_t height = pattern->sizes()[0];
  const int64_t width = other.size(1);
  if (pattern->nnz() == 0 || width == 0) return spmm(pattern, false, given, other);
  const RowsRead read = rows_read(pattern, 1, other);
  const PatternImpl::CsrView& rows = read.pattern->compressed(0);
  const Tensor values = for_kernel(given);
  const Tensor dense = for_kernel(read.rows);
  // Derivatives need to know which entries won.
  const bool tracked = static_cast<bool>(autograd::tracking_of({values, dense}));
  const Tensor chosen =
      raw::empty(height * width, tracked ? kInt32 : dense.dtype(), other.device());
  raw::spmm_select_into(chosen, rows.offsets, rows.indices, values, dense, largest);
  if (!tracked) return raw::reshaped(chosen, {height, width}).to(other.dtype());

  const Tensor stored = (run_lengths(rows.offsets) > 0).unsqueeze(1);
  const Tensor weights =
      gather(values, IndexMap::uncached(chosen, values.numel())).view({-1, width});
  const Tensor messages = dense.gather(0, raw::gather(rows.indices, chosen).view({-1, width}));
  return (where(stored, weights, 0) * where(stored, messages, 0)).to(other.dtype());
}

}  // namespace

void check_pair(const char* op, const char* name_a, const Tensor& a, const char* name_b,
                const Tensor& b) {
  check_floating(op, name_a, a);
  check_floating(op, name_b, b);
  check_same_device(op, name_a, a, name_b, b);
  check_same_dtype(op, name_a, a, name_b, b);
}

const PatternPtr& sampled_pattern(const char* op, const Tensor& mask, const char* name_x,
                                  const Tensor& x, const char* name_y, const Tensor& y) {
  check_sparse(op, "mask", mask);
  check_dense(op, name_x, x);
  check_dense(op, name_y, y);
  check_pair(op, name_x, x, name_y, y);
  check_same_device(op, "mask", mask, name_x, x);
  check_compressible(op, mask);
  LACUNA_REQUIRE(pattern_dim(mask) == 2 && (x.dim() == 2 || x.dim() == 3) && y.dim() == x.dim() &&
                     x.sizes().slice(1) == y.sizes().slice(1) && x.size(0) == mask.size(0) &&
                     y.size(0) == mask.size(1),
                 "{0}: mask has sizes {1}, {2} {3} and {4} {5}. For a mask [m, n], pass {2} [m, k] "
                 "and {4} [n, k], or {2} [m, heads, k] and {4} [n, heads, k].",
                 op, mask.sizes(), name_x, x.sizes(), name_y, y.sizes());
  return coalesced_pattern(mask);
}

Tensor multiply(const char* op, const Tensor& input, const Tensor& other, bool transpose_other) {
  check_floating(op, "a sparse product's operand", input);
  for (const Tensor* operand : {&input, &other}) {
    if (is_dense(*operand)) continue;
    LACUNA_REQUIRE(operand->dense_dim() == 0,
                   "{}: cannot multiply sizes {} and {}, since a sparse one has dense dims. Use "
                   "sparse::mm for a product by heads.",
                   op, input.sizes(), other.sizes());
    check_compressible(op, *operand);
  }
  if (is_dense(input))
    return times_dense(op, other, !transpose_other, input.transpose(-2, -1)).transpose(-2, -1);
  const Tensor right = transpose_other ? other.t() : other;
  if (is_dense(other)) return times_dense(op, input, false, right);
  const DimVector batch = broadcast_sizes(op, batch_of(input), batch_of(right));
  for (const int64_t size : {input.size(-2), input.size(-1)})
    check_format(op, joined(batch, {size, right.size(-1)}), {kSparseCsr});
  return spgemm(op, with_batch(input, batch), with_batch(right, batch));
}

Tensor mm(const Tensor& input, const Tensor& other) {
  constexpr const char* kOp = "sparse::mm";
  check_pair(kOp, "input", input, "other", other);
  LACUNA_REQUIRE_TYPE(!is_dense(input) || !is_dense(other),
                      "{}: both operands are dense, but one must be sparse. Use lacuna::mm.", kOp);
  const bool by_heads = input.dim() == 3 && pattern_dim(input) == 2 && is_dense(other) &&
                        other.dim() == 3 && input.size(2) == other.size(1);
  LACUNA_REQUIRE(by_heads || (input.dim() == 2 && other.dim() == 2),
                 "{}: cannot multiply sizes {} and {}. Pass two matrices, or sparse [m, n, heads] "
                 "with two sparse dims and dense [n, heads, k].",
                 kOp, input.sizes(), other.sizes());
  LACUNA_REQUIRE(input.size(1) == other.size(0),
                 "{}: cannot multiply sizes {} and {}: the inner sizes {} and {} must be equal.",
                 kOp, input.sizes(), other.sizes(), input.size(1), other.size(0));
  if (!by_heads) return multiply(kOp, input, other);
  check_compressible(kOp, input);
  const Tensor unique = input.coalesce();
  return spmm(unique.impl().pattern(), false, values_of(unique), other);
}

Tensor mm(const Tensor& input, const Tensor& other, std::string_view reduce) {
  constexpr const char* kOp = "sparse::mm";
  if (reduce == "sum") return sparse::mm(input, other);
  LACUNA_REQUIRE(reduce == "mean" || reduce == "amax" || reduce == "amin",
                 R"({}: reduce is "{}". Pass "sum", "mean", "amax" or "amin".)", kOp, reduce);
  check_sparse(kOp, "with a reduction, input", input);
  check_dense(kOp, "with a reduction, other", other);
  check_pair(kOp, "input", input, "other", other);
  LACUNA_REQUIRE(input.dim() == 2 && other.dim() == 2 && input.size(1) == other.size(0),
                 "{}: cannot multiply sizes {} and {} with a reduction. Pass [m, n] and [n, k].",
                 kOp, input.sizes(), other.sizes());
  check_compressible(kOp, input);
  const Tensor unique = coalesced_for_reading(input);
  const PatternImpl& stored = *unique.impl().pattern();
  if (reduce == "mean")
    return reduced_product(unique.impl().pattern(), values_of(unique), other, reduce);
  return reduced_product(sorted(unique.impl().pattern()), sorted_values(stored, values_of(unique)),
                         other, reduce);
}

Tensor reduced_product(const PatternPtr& pattern, const Tensor& values, const Tensor& dense,
                       std::string_view reduce) {
  if (reduce == "sum") return spmm(pattern, false, values, dense);
  if (reduce != "mean") return extreme_product(pattern, values, dense, reduce == "amax");
  const Tensor counts = run_lengths(pattern->compressed(0).offsets).clamp_min(1);
  return (spmm(pattern, false, for_kernel(values), dense) / counts.unsqueeze(1)).to(dense.dtype());
}

Tensor sddmm(const Tensor& mask, const Tensor& x, const Tensor& y) {
  const PatternPtr& pattern = sampled_pattern("sparse::sddmm", mask, "x", x, "y", y);
  // In an edge list's own order, both operands would be read at random.
  if (mask.is_edge_list())
    return CoalescedPattern("sparse::sddmm", "mask", mask).with(sddmm(sorted(pattern), x, y));
  return from_values(pattern, mask.layout(), sddmm(pattern, x, y));
}

Tensor sampled_addmm(const Tensor& input, const Tensor& mat1, const Tensor& mat2, Scalar beta,
                     Scalar alpha) {
  constexpr const char* kOp = "sparse::sampled_addmm";
  check_sparse(kOp, "input", input);
  check_dense(kOp, "mat1", mat1);
  check_dense(kOp, "mat2", mat2);
  check_pair(kOp, "input", input, "mat1", mat1);
  check_pair(kOp, "input", input, "mat2", mat2);
  check_compressible(kOp, input);
  LACUNA_REQUIRE(input.dense_dim() == 0 && mat1.dim() >= 2 && mat2.dim() >= 2 &&
                     mat1.size(-1) == mat2.size(-2) && mat1.size(-2) == input.size(-2) &&
                     mat2.size(-1) == input.size(-1),
                 "{}: input has sizes {}, mat1 {} and mat2 {}, but they must end in [m, n], [m, k] "
                 "and [k, n], and input have no dense dims.",
                 kOp, input.sizes(), mat1.sizes(), mat2.sizes());
  const DimVector batch =
      broadcast_sizes(kOp, batch_of(input), broadcast_sizes(kOp, batch_of(mat1), batch_of(mat2)));
  const Tensor unique = without_duplicates(with_batch(input, batch));
  check_compressible(kOp, unique);
  const PatternPtr& pattern = unique.impl().pattern();
  const auto rows_of = [&](const PatternPtr& matrix, int64_t dim, const Tensor& matrices) {
    return rows_read(matrix, dim, with_batch(matrices, batch), std::ssize(batch) + 1);
  };
  const RowsRead left = rows_of(batch.empty() ? pattern : pattern->unbatched(false), 0, mat1);
  const RowsRead right = rows_of(left.pattern, 1, mat2.transpose(-2, -1));
  const Tensor dots = sddmm(right.pattern, for_kernel(left.rows), for_kernel(right.rows));
  return with_values(
      unique,
      add(scaled_addend(values_of(unique).to(dots.dtype()), beta), dots, alpha).to(input.dtype()));
}

Tensor scaled_addend(const Tensor& addend, Scalar beta) {
  if (beta.toDouble() == 1) return addend;
  if (beta.toDouble() != 0) return addend * beta;
  if (is_dense(addend)) return addend.masked_fill(raw::number(true), 0);
  return with_values(addend, scaled_addend(values_of(addend), 0));
}

}  // namespace lacuna::sparse
