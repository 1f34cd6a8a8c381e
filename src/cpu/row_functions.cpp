#include "cpu/row_functions.h"

#include <algorithm>
#include <cstring>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/row_functions.cpp"
#include <hwy/foreach_target.h>

#include "cpu/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lacuna::cpu::HWY_NAMESPACE {
namespace {

/// Floats go through packs, for the sake of their math. Integers are left to the compiler, which
/// vectorises what the instruction set allows.
template <class T>
using Value = std::conditional_t<std::is_floating_point_v<T>, Pack<T>, T>;

template <class T, auto kFormula, size_t... kInput>
void apply(void* output, const RowInput* inputs, int64_t count) {
  T* out = static_cast<T*>(output);
  const std::array<const T*, sizeof...(kInput)> in = {
      static_cast<const T*>(inputs[kInput].data)...};
  // Masking the position holds an input that repeats in place, without a branch.
  const std::array<int64_t, sizeof...(kInput)> moves = {(inputs[kInput].repeats ? 0 : -1)...};
  if constexpr (std::is_floating_point_v<T>) {
    for_each_pack<T>(count, [out, in, moves](int64_t i, auto lanes) HWY_ATTR {
      kFormula(Pack<T>::load(in[kInput] + (i & moves[kInput]), lanes)...).store(out + i, lanes);
    });
  } else {
    constexpr int64_t kCount = kRepeatedBytes / sizeof(T);
    std::array<T, kCount> results;
    int64_t i = 0;
    for (; i + kCount <= count; i += kCount) {
#pragma GCC unroll 1
      for (int64_t j = 0; j < kCount; ++j)
        results[j] = kFormula(in[kInput][(i & moves[kInput]) + j]...);
      std::memcpy(out + i, results.data(), kRepeatedBytes);
    }
    for (; i < count; ++i) out[i] = kFormula(in[kInput][i & moves[kInput]]...);
  }
}

/// Bools are computed as bytes, of which any but 0 is true.
template <auto kFormula>
HWY_INLINE uint8_t on_truths(uint8_t a, uint8_t b) {
  return kFormula(a != 0 ? 1 : 0, b != 0 ? 1 : 0);
}

template <class T, bool kOnBools, auto kFormula, size_t... kInput>
constexpr RowFunction instantiate(std::index_sequence<kInput...>) {
  if constexpr (kOnBools) {
    return apply<T, on_truths<kFormula>, kInput...>;
  } else {
    return apply<T, kFormula, kInput...>;
  }
}

template <class T, bool kOnBools = false>
RowFunction find_for_type(kernels::Function function) {
  switch (function) {
    case kernels::Function::copy:
      break;
#define LACUNA_CASE(name, arity, domain)                                                   \
  case kernels::Function::name:                                                            \
    if constexpr (kernels::admits(kernels::Domain::domain, std::is_floating_point_v<T>) && \
                  (sizeof(T) > 1 || takes_bytes(kernels::Function::name))) {               \
      return instantiate<T, kOnBools, formulas::name<Value<T>>>(                           \
          std::make_index_sequence<arity>());                                              \
    }                                                                                      \
    break;
      LACUNA_FUNCTIONS(LACUNA_CASE)
#undef LACUNA_CASE
  }
  return nullptr;
}

}  // namespace

RowFunction find_row_function(kernels::Function function, ScalarType compute) {
  if (compute == kBool) return find_for_type<uint8_t, true>(function);
  if (compute == kUInt8) return find_for_type<uint8_t>(function);
  return kernels::visit_compute(compute,
                                [function]<class T>(T) { return find_for_type<T>(function); });
}

}  // namespace lacuna::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lacuna::cpu {

HWY_EXPORT(find_row_function);

RowFunction row_function(kernels::Function function, ScalarType compute) {
  return HWY_DYNAMIC_DISPATCH(find_row_function)(function, compute);
}

}  // namespace lacuna::cpu
#endif
