#include "tensor/ranges.h"

#include <algorithm>
#include <bit>

#include "kernels/host.h"
#include "tensor/pattern.h"
#include "tensor/raw.h"

namespace lacuna {
namespace {

template <class T>
Tensor first_above_on_cpu(const Tensor& ascending, const Tensor& values) {
  constexpr int64_t kTaskValues = 1 << 11;
  const int64_t length = ascending.size(-1);
  const int64_t per_line = values.size(-1);
  Tensor positions = raw::empty(values.sizes(), kInt64, kCPU);
  const T* lines = raw::data<T>(ascending);
  const Tensor wide = raw::packed(values, std::is_integral_v<T> ? kInt64 : kFloat64);
  const auto* wanted = raw::data<std::conditional_t<std::is_integral_v<T>, int64_t, double>>(wide);
  auto* output = raw::data<int64_t>(positions);
  kernels::run_cpu_tasks(kernels::ceil_div(values.numel(), kTaskValues), [&](int64_t task) {
    const int64_t end = std::min(values.numel(), (task + 1) * kTaskValues);
    for (int64_t i = task * kTaskValues; i < end; ++i) {
      const T* line = lines + i / per_line * length;
      output[i] = std::upper_bound(line, line + length - 1, wanted[i]) - line;
    }
  });
  return positions;
}

}  // namespace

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
  if (values.is_cpu()) {
    return kernels::visit_compute(ascending.dtype(), [&]<class T>(T) {
      return first_above_on_cpu<T>(raw::packed(ascending), values);
    });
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
