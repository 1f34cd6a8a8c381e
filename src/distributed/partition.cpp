#include "distributed/partition.h"

#include <algorithm>
#include <numeric>

#include "distributed/packed_sparse.h"
#include "lacuna/ops/factories.h"
#include "lacuna/sparse.h"
#include "support/check.h"

namespace lacuna::distributed {
namespace {

/// Where each run starts, and then where the last ends.
std::vector<int64_t> bounds_of(const std::vector<int64_t>& lengths) {
  std::vector<int64_t> bounds(lengths.size() + 1);
  std::partial_sum(lengths.begin(), lengths.end(), bounds.begin() + 1);
  return bounds;
}

/// How many of the ascending `numbers` lie in each run.
std::vector<int64_t> count_in_runs(const Tensor& numbers, const std::vector<int64_t>& bounds) {
  const Tensor on_host = numbers.cpu().contiguous();
  const IntArrayRef list(on_host.data_ptr<int64_t>(), on_host.numel());
  std::vector<int64_t> counts;
  for (size_t i = 1; i < bounds.size(); ++i) {
    counts.push_back(std::ranges::lower_bound(list, bounds[i]) -
                     std::ranges::lower_bound(list, bounds[i - 1]));
  }
  return counts;
}

Partition::Part part_at(const Tensor& places, const Tensor& rows, const Tensor& columns,
                        IntArrayRef sizes) {
  // A tensor has fewer than 2^31 entries.
  return {places.to(kInt32), sparse_coo_tensor(stack({rows, columns}), ones_like(places, kBool),
                                               sizes, {}, /*is_coalesced=*/true)};
}

}  // namespace

Partition::Partition(const ProcessGroup& group, const Tensor& rows, int64_t its_own_columns)
    : pattern(rows.impl().pattern()), own_columns(its_own_columns) {
  const RankMetadata runs =
      group.channel().run({route.op, "of " + describe_rows(rows), {rows.size(0), own_columns}});
  const std::vector<int64_t> bounds = bounds_of(runs.column(1));
  LACUNA_REQUIRE(bounds.back() == rows.size(1),
                 "{}: the ranks hold {} feature rows in all, but the matrix has {} columns. Pass "
                 "own_columns that add up to that.",
                 route.op, bounds.back(), rows.size(1));
  first_row = bounds_of(runs.column(0))[group.rank()];
  first_column = bounds[group.rank()];
  route.payload = message("the features of matrix {}", group.channel().next_number());

  const Tensor halo = divide(rows.detach().to_sparse().coalesce().indices(), rows.size(0));
  route.receives = count_in_runs(halo, bounds);
  const std::vector<Tensor> requests = group.all_to_all(halo.split(route.receives));
  for (const Tensor& request : requests) route.sends.push_back(request.size(0));
  requested = cat(requests) - first_column;
}

/// Sets the two parts, and returns the columns of the halo.
Tensor Partition::divide(const Tensor& indices, int64_t rows) {
  const Tensor is_own = (indices[1] >= first_column) & (indices[1] < first_column + own_columns);
  const Tensor own = is_own.nonzero().flatten();
  const Tensor near = indices.index_select(1, own);
  inner = part_at(own, near[0], near[1] - first_column, {rows, own_columns});

  const Tensor others = (~is_own).nonzero().flatten();
  const Tensor far = indices.index_select(1, others);
  const auto [far_rows, row_places, row_counts] = unique(far[0], true, true);
  const auto [halo, column_places, column_counts] = unique(far[1], true, true);
  outer = part_at(others, row_places, column_places, {far_rows.numel(), halo.numel()});
  boundary = far_rows;
  return halo;
}

}  // namespace lacuna::distributed
