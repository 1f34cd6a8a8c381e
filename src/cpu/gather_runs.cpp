#include "cpu/gather_runs.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gather_runs.cpp"
#include <hwy/foreach_target.h>

#include "cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lacuna::cpu::HWY_NAMESPACE {

/// A pack of such indices picks from a single pack of the input.
int64_t run_gather_runs(const uint32_t* input, int64_t range, const int32_t* index, int64_t count,
                        uint32_t* output) {
  using Indices = Pack<int32_t>;
  using Words = Pack<uint32_t>;
  int64_t i = 0;
  for (; i + Words::kLanes <= count && index[i] + Words::kLanes <= range; i += Words::kLanes) {
    const Indices lanes = Indices::load(index + i) - Indices(index[i]);
    const Indices excess = hn::And(lanes.raw, Indices(-Words::kLanes).raw);
    if (!hn::AllTrue(Indices::Tag(), excess == Indices(0))) break;
    const auto picks = hn::IndicesFromVec(Words::Tag(), lanes.raw);
    Words(hn::TableLookupLanes(Words::load(input + index[i]).raw, picks)).store(output + i);
  }
  return i;
}

}  // namespace lacuna::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lacuna::cpu {

HWY_EXPORT(run_gather_runs);

int64_t gather_runs(const uint32_t* input, int64_t range, const int32_t* index, int64_t count,
                    uint32_t* output) {
  return HWY_DYNAMIC_DISPATCH(run_gather_runs)(input, range, index, count, output);
}

}  // namespace lacuna::cpu
#endif
