#include "sparse/pattern/layouts.h"

#include <utility>
#include <vector>

#include "autograd/values.h"
#include "sparse/ops/index_ops.h"
#include "sparse/pattern/construct.h"
#include "tensor/raw.h"

namespace lacuna::sparse {
namespace {

struct Arrangement {
  PatternPtr pattern;
  /// From each sorted entry to its place in that pattern.
  IndexMapPtr places;
};

/// Merges the entries of `pattern`, and orders them line by line within each matrix.
Arrangement by_lines(const PatternImpl& pattern, bool by_columns) {
  const int64_t last = pattern.dim() - 1;
  const PatternImpl::Grouping& merged =
      (by_columns ? *pattern.transposed(last - 1, last) : pattern).coalescing();
  return {by_columns ? merged.pattern->transposed(last - 1, last) : merged.pattern, merged.map};
}

Arrangement by_blocks(const PatternImpl& pattern, const Format& format) {
  const BlockSize block = format.block;
  const int64_t last = pattern.dim() - 1;
  DimVector sizes = pattern.sizes();
  std::vector<Tensor> coordinates = pattern.coordinates();
  for (const auto& [dim, size] :
       {std::pair(last - 1, block.rows), std::pair(last, block.columns)}) {
    sizes[dim] /= size;
    coordinates[dim] = coordinates[dim].floor_divide(size);
  }
  const Arrangement blocks =
      by_lines(PatternImpl(sizes, pattern.nnz(), std::move(coordinates), pattern.device(), false),
               is_by_columns(format.layout));
  const PatternPtr whole = PatternImpl::of_blocks(blocks.pattern, block);
  const Tensor within = (pattern.coordinates(last) % block.columns)
                            .add_(pattern.coordinates(last - 1) % block.rows, block.columns);
  return {whole, std::make_shared<IndexMap>(within.add_(blocks.places->targets(), block.area()),
                                            whole->nnz(), true)};
}

bool is_sorted_order(const Format& format) {
  return format.layout == kSparse || format.layout == kSparseCsr;
}

Arrangement arrangement(const PatternImpl& pattern, const Format& format) {
  if (!is_blocked(format.layout))
    return pattern.derived({"by columns", {}}, [&] { return by_lines(pattern, true); });
  return *pattern.derived_evictable(
      {"blocks", {static_cast<int64_t>(format.layout), format.block.rows, format.block.columns}},
      [&] { return by_blocks(pattern, format); }, [](const Arrangement&) { return true; });
}

}  // namespace

bool is_compressible(IntArrayRef sparse_sizes) {
  if (sparse_sizes.size() < 2) return false;
  const IntArrayRef batch = sparse_sizes.slice(0, sparse_sizes.size() - 2);
  const int64_t lines = std::max({sparse_sizes[batch.size()], sparse_sizes.back(), int64_t{1}});
  return lines < INT32_MAX && checked_product(joined(batch, lines)).value_or(INT64_MAX) < INT32_MAX;
}

void check_format(const char* op, IntArrayRef sparse_sizes, const Format& format) {
  if (format.layout == kSparse) return;
  LACUNA_REQUIRE(sparse_sizes.size() >= 2,
                 "{}: needs a matrix with two sparse dims, but the sparse sizes are {}.", op,
                 sparse_sizes);
  LACUNA_REQUIRE(is_compressible(sparse_sizes),
                 "{}: the sparse sizes are {}, but the limit here is 2^31 - 2 rows and columns in "
                 "all. Renumber the ones in use.",
                 op, sparse_sizes);
  const auto [rows, columns] = format.block;
  LACUNA_REQUIRE(
      rows > 0 && columns > 0 && sparse_sizes[sparse_sizes.size() - 2] % rows == 0 &&
          sparse_sizes.back() % columns == 0,
      "{}: the sparse sizes {} do not divide into blocks of {} x {}. Pad them, or choose "
      "another blocksize.",
      op, sparse_sizes, rows, columns);
}

PatternPtr arranged(const PatternPtr& pattern, const Format& format) {
  return is_sorted_order(format) ? pattern : arrangement(*pattern, format).pattern;
}

Tensor to_format(const PatternPtr& pattern, const Tensor& values, const Format& format) {
  if (is_sorted_order(format)) return autograd::from_values(pattern, format.layout, values);
  const Arrangement order = arrangement(*pattern, format);
  return autograd::from_values(order.pattern, format.layout, segment_sum(values, order.places));
}

Tensor transposed_lines(const Tensor& tensor) {
  const PatternImpl& pattern = *tensor.impl().pattern();
  const bool by_columns = is_by_columns(tensor.layout());
  const PatternPtr& swapped = pattern.blocks().transposed(pattern.dim() - 2, pattern.dim() - 1);
  const PatternPtr lines = by_columns ? as_coalesced(swapped) : swapped;
  const Tensor values = autograd::values_of(tensor);
  if (!is_blocked(tensor.layout()))
    return autograd::from_values(lines, by_columns ? kSparseCsr : kSparseCsc, values);

  const BlockSize block = pattern.block_size();
  const PatternPtr& whole = pattern.derived({"transposed blocks", {}}, [&] {
    return PatternImpl::of_blocks(lines, {block.columns, block.rows});
  });
  const Tensor blocks = values.unflatten(0, {lines->nnz(), block.rows, block.columns});
  return autograd::from_values(
      whole, by_columns ? kSparseBsr : kSparseBsc,
      blocks.transpose(1, 2).clone(MemoryFormat::Contiguous).flatten(0, 2));
}

}  // namespace lacuna::sparse
