#include "tensor/ranges.h"

#include <bit>

#include "tensor/backend.h"
#include "tensor/pattern.h"
#include "tensor/raw.h"

namespace lacuna {

Ranges::Ranges(const char* op, const Tensor& starts, const Tensor& counts) {
  const Tensor offsets = constant_pad_nd(counts.cumsum(0), {1, 0});
  const auto total = offsets[-1].item<int64_t>();
  LACUNA_REQUIRE(total <= PatternImpl::kMaxEntries,
                 "{}: the result needs {} entries, but the limit is 2^31 - 1. Work in parts.", op,
                 total);
  ids = raw::expand_offsets(offsets.to(kInt32), total);
  positions = raw::gather((starts - offsets.slice(0, 0, -1)).to(kInt32), ids)
                  .add_(raw::iota(total, kInt32, ids.device()));
}

Tensor first_above(const Tensor& ascending, const Tensor& values) {
  if (table_of(values.device()).search_sorted != nullptr && values.numel() > 0) {
    Tensor positions = raw::empty(values.sizes(), kInt64, values.device());
    Backend(values.device())
        ->search_sorted({.dtype = ascending.dtype(),
                         .rows = values.numel() / values.size(-1),
                         .length = ascending.size(-1),
                         .count = values.size(-1),
                         .ascending = raw::data(raw::contiguous(ascending)),
                         .values = raw::data(raw::contiguous(
                             values, ascending.is_floating_point() ? kFloat64 : kInt64)),
                         .positions = raw::data<int64_t>(positions)});
    return positions;
  }
  const int64_t last = ascending.size(-1) - 1;
  Tensor position = raw::full(values.sizes(), 0, kInt64, values.device());
  for (auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(last))); step > 0;
       step /= 2) {
    const Tensor next = (position + step).clamp_max(last);
    position = where(ascending.gather(-1, next - 1) <= values, next, position);
  }
  return position;
}

}  // namespace lacuna
