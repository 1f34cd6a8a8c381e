#include "sparse/pattern/row_tiles.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "tensor/backend.h"
#include "tensor/raw.h"

namespace lacuna::sparse {
namespace {

/// So many that starting the kernels costs little. In a task, so few that temporaries stay in the
/// second-level cache. A GPU would be done with that many before the next launch arrives, so there
/// the size only bounds memory. A power of two, so that a pattern caches few cuts.
int64_t entries_per_tile(bool in_tasks, int64_t width) {
  const int64_t entries = in_tasks ? std::clamp<int64_t>((1 << 15) / width, 256, 4096)
                                   : std::max<int64_t>((1 << 26) / width, 256);
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(entries)));
}

struct Cut {
  std::vector<RowTile> ordinary;
  /// These end in a line so long that their kernels should share it among threads.
  std::vector<RowTile> oversized;
};

Cut cut_into_tiles(const PatternImpl& pattern, int64_t dim, int64_t entries) {
  const PatternImpl::CsrView& lines = pattern.compressed(dim);
  const Tensor on_host = lines.offsets.cpu();
  const int32_t* offsets = raw::data<int32_t>(on_host);
  const int64_t count = on_host.numel() - 1;
  Cut cut;
  for (int64_t first = 0, last = 0; first < count; first = last) {
    const int64_t begin = offsets[first];
    last = std::lower_bound(offsets + first, offsets + count, begin + entries) - offsets;
    if (offsets[last] == pattern.nnz()) last = count;
    const int64_t length = offsets[last] - begin;
    const bool ordered = lines.order.defined();
    (length > 16 * entries ? cut.oversized : cut.ordinary)
        .push_back({first, begin, raw::subrange(lines.offsets, first, last - first + 1) - begin,
                    raw::subrange(lines.indices, begin, length),
                    ordered ? raw::subrange(lines.order, begin, length) : Tensor(),
                    ordered ? Tensor() : raw::subrange(pattern.coordinates(dim), begin, length)});
  }
  return cut;
}

}  // namespace

kernels::SegmentBounds RowTile::segments() const {
  return raw::SegmentedRows::between(offsets, entry_count()).segments;
}

Tensor RowTile::lines_of(const Tensor& per_line) const {
  return raw::subrange(per_line, first_line, line_count());
}

Tensor RowTile::entries_of(const Tensor& per_entry) const {
  return order.defined() ? raw::gather(per_entry, order)
                         : raw::subrange(per_entry, first_entry, entry_count());
}

Tensor RowTile::spread(const Tensor& per_line) const {
  return ids.defined()
             ? raw::gather(per_line, ids)
             : raw::gather(lines_of(per_line), raw::expand_offsets(offsets, entry_count()));
}

Tensor RowTile::sddmm(const Tensor& own, const Tensor& other) const {
  return raw::sddmm(ids, indices, own, other);
}

void RowTile::spmm_into(const Tensor& per_line, const Tensor& weights, const Tensor& other) const {
  raw::spmm_into(lines_of(per_line), offsets, indices, weights, other, other.size(1));
}

void RowTile::sum_into(const Tensor& per_line, const Tensor& terms) const {
  raw::reduce_into(lines_of(per_line), kernels::ReduceKind::Sum, terms,
                   raw::SegmentedRows::between(offsets, terms.sizes()));
}

void for_each_row_tile(const PatternImpl& pattern, int64_t dim, int64_t width,
                       FunctionRef<void(const RowTile&)> body) {
  const auto run_tasks = table_of(pattern.device()).run_tasks;
  const int64_t entries = entries_per_tile(run_tasks != nullptr, width);
  const Cut& cut = pattern.derived({"row tiles", {dim, entries}},
                                   [&] { return cut_into_tiles(pattern, dim, entries); });
  if (run_tasks != nullptr) {
    run_tasks(
        {.count = std::ssize(cut.ordinary), .task = [&](int64_t i) { body(cut.ordinary[i]); }});
  } else {
    std::ranges::for_each(cut.ordinary, body);
  }
  std::ranges::for_each(cut.oversized, body);
}

}  // namespace lacuna::sparse
