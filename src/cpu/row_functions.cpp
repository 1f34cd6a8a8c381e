#include "cpu/row_functions.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "kernels/elementwise.h"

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
using Value = std::conditional_t<std::is_integral_v<T>, T, Pack<Computed<T>>>;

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

/// Each word of memory holds two bfloat16s. A pack of words thus gives a pack of the even elements
/// and a pack of the odd ones, and no lane has to move.
template <auto kFormula, bool kRounds, size_t... kInput>
HWY_NOINLINE void apply_to_pairs(void* output, const RowInput* inputs, int64_t pairs) {
  using P = Pack<float>;
  using Words = Pack<uint32_t>;
  const std::array<RowInput, sizeof...(kInput)> in = {inputs[kInput]...};
  const Words upper(0xffff0000U);
  const auto load = [upper](RowInput input, int64_t i) HWY_ATTR -> std::array<P, 2> {
    if (input.repeats) {
      const P number = P::load(static_cast<const float*>(input.data));
      return {number, number};
    }
    const Words words = Words::load(static_cast<const uint32_t*>(input.data) + i);
    return {hn::BitCast(P::Tag(), hn::ShiftLeft<16>(words.raw)),
            hn::BitCast(P::Tag(), hn::And(words.raw, upper.raw))};
  };
  const auto bits_of = [](P result) HWY_ATTR {
    return kRounds ? result.rounded_to_upper_half() : hn::BitCast(Words::Tag(), result.raw);
  };
  for (int64_t i = 0; i < pairs; i += P::kLanes) {
    const std::array<std::array<P, 2>, sizeof...(kInput)> packs = {load(in[kInput], i)...};
    const auto even = bits_of(kFormula(packs[kInput][0]...));
    const auto odd = bits_of(kFormula(packs[kInput][1]...));
    Words(hn::OrAnd(hn::ShiftRight<16>(even), odd, upper.raw))
        .store(static_cast<uint32_t*>(output) + i);
  }
}

/// The end of the row goes through buffers, so that `on_pairs` sees only whole packs.
HWY_NOINLINE void apply_to_bfloat16(RowFunction on_pairs, BFloat16* output, const RowInput* inputs,
                                    size_t input_count, int64_t count) {
  constexpr int64_t kAtOnce = 2 * Pack<float>::kLanes;
  const int64_t rest = count % kAtOnce;
  const int64_t whole = count - rest;
  std::array<std::array<BFloat16, kAtOnce>, kernels::kMaxInputs + 1> buffers;
  std::array<RowInput, kernels::kMaxInputs> ends;
  for (size_t i = 0; i < input_count && rest > 0; ++i) {
    ends[i] = inputs[i];
    if (inputs[i].repeats) continue;
    buffers[i] = {};
    std::copy_n(static_cast<const BFloat16*>(inputs[i].data) + whole, rest, buffers[i].data());
    ends[i].data = buffers[i].data();
  }
  on_pairs(output, inputs, whole / 2);
  if (rest == 0) return;
  on_pairs(buffers.back().data(), ends.data(), kAtOnce / 2);
  std::copy_n(buffers.back().data(), rest, output + whole);
}

/// Bools are computed as bytes, of which any but 0 is true.
template <auto kFormula>
HWY_INLINE uint8_t on_truths(uint8_t a, uint8_t b) {
  return kFormula(a != 0 ? 1 : 0, b != 0 ? 1 : 0);
}

/// Whether the function takes any bfloat16 to a bfloat16, which needs no rounding.
constexpr bool is_exact(kernels::Function function) {
  using enum kernels::Function;
  return function == neg || function == abs || function == relu;
}

template <class T, bool kOnBools, kernels::Function kFunction, auto kFormula, size_t... kInput>
constexpr RowFunction instantiate(std::index_sequence<kInput...>) {
  if constexpr (kOnBools) {
    return apply<T, on_truths<kFormula>, kInput...>;
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return [](void* output, const RowInput* inputs, int64_t count) {
      apply_to_bfloat16(apply_to_pairs<kFormula, !is_exact(kFunction), kInput...>,
                        static_cast<BFloat16*>(output), inputs, sizeof...(kInput), count);
    };
  } else {
    return apply<T, kFormula, kInput...>;
  }
}

template <class T, bool kOnBools = false>
RowFunction find_for_type(kernels::Function function) {
  switch (function) {
    case kernels::Function::copy:
      break;
#define LACUNA_CASE(name, arity, domain)                                                  \
  case kernels::Function::name:                                                           \
    if constexpr (kernels::admits(kernels::Domain::domain, !std::is_integral_v<T>) &&     \
                  (sizeof(T) > 1 || takes_bytes(kernels::Function::name))) {              \
      return instantiate<T, kOnBools, kernels::Function::name, formulas::name<Value<T>>>( \
          std::make_index_sequence<arity>());                                             \
    }                                                                                     \
    break;
      LACUNA_FUNCTIONS(LACUNA_CASE)
#undef LACUNA_CASE
  }
  return nullptr;
}

}  // namespace

RowFunction find_row_function(kernels::Function function, ScalarType dtype) {
  if (dtype == kBool) return find_for_type<uint8_t, true>(function);
  if (dtype == kUInt8) return find_for_type<uint8_t>(function);
  if (dtype == kBFloat16) return find_for_type<BFloat16>(function);
  return kernels::visit_compute(dtype,
                                [function]<class T>(T) { return find_for_type<T>(function); });
}

}  // namespace lacuna::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lacuna::cpu {

HWY_EXPORT(find_row_function);

RowFunction row_function(kernels::Function function, ScalarType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_row_function)(function, dtype);
}

}  // namespace lacuna::cpu
#endif
