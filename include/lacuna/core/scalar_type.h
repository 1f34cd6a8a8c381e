#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <type_traits>

#include "lacuna/core/half.h"

namespace lacuna {

/// The type of a tensor's elements. The order means nothing: ask `dtype_kind` or `elementSize`.
enum class ScalarType : uint8_t {
  Bool,
  Byte,
  Char,
  Short,
  Int,
  Long,
  Half,
  BFloat16,
  Float,
  Double
};
using Dtype = ScalarType;

inline constexpr ScalarType kBool = ScalarType::Bool;
inline constexpr ScalarType kUInt8 = ScalarType::Byte, kByte = kUInt8, kU8 = kUInt8;
inline constexpr ScalarType kInt8 = ScalarType::Char, kChar = kInt8, kI8 = kInt8;
inline constexpr ScalarType kInt16 = ScalarType::Short, kShort = kInt16, kI16 = kInt16;
inline constexpr ScalarType kInt32 = ScalarType::Int, kInt = kInt32, kI32 = kInt32;
inline constexpr ScalarType kInt64 = ScalarType::Long, kLong = kInt64, kI64 = kInt64;
inline constexpr ScalarType kFloat16 = ScalarType::Half, kHalf = kFloat16, kF16 = kFloat16;
inline constexpr ScalarType kBFloat16 = ScalarType::BFloat16;
inline constexpr ScalarType kFloat32 = ScalarType::Float, kFloat = kFloat32, kF32 = kFloat32;
inline constexpr ScalarType kFloat64 = ScalarType::Double, kDouble = kFloat64, kF64 = kFloat64;

namespace detail {
/// For code that has a case for each of the `supported` dtypes, and is given another.
[[noreturn]] void raise_unsupported_dtype(ScalarType dtype, const char* supported);
}  // namespace detail

/// Calls `visitor(T())` with the C++ type `T` of `dtype`. Raises for a value that is no dtype.
template <class Visitor>
constexpr decltype(auto) visit_dtype(ScalarType dtype, Visitor&& visitor) {
  switch (dtype) {
    case kBool:
      return visitor(bool());
    case kUInt8:
      return visitor(uint8_t());
    case kInt8:
      return visitor(int8_t());
    case kInt16:
      return visitor(int16_t());
    case kInt32:
      return visitor(int32_t());
    case kInt64:
      return visitor(int64_t());
    case kFloat16:
      return visitor(Half());
    case kBFloat16:
      return visitor(BFloat16());
    case kFloat32:
      return visitor(float());
    case kFloat64:
      return visitor(double());
  }
#ifdef __CUDA_ARCH__
  // A kernel cannot raise, and the host has visited this dtype to allocate the tensor.
  __builtin_unreachable();
#else
  detail::raise_unsupported_dtype(dtype, "one of the values of ScalarType");
#endif
}

/// The dtype of the C++ type `T`.
template <class T>
inline constexpr ScalarType kDtypeOf = [] {
  constexpr auto is_t = [](auto element) { return std::is_same_v<decltype(element), T>; };
  constexpr ScalarType found = [is_t] {
    auto dtype = kBool;
    while (dtype != kFloat64 && !visit_dtype(dtype, is_t)) {
      dtype = static_cast<ScalarType>(static_cast<int>(dtype) + 1);
    }
    return dtype;
  }();
  static_assert(visit_dtype(found, is_t), "tensors cannot hold this type");
  return found;
}();

/// In bytes.
constexpr size_t elementSize(ScalarType dtype) {
  return visit_dtype(dtype, [](auto element) { return sizeof(element); });
}

/// Each kind can stand for the numbers of those before it, so kinds may be compared.
enum class DtypeKind : uint8_t { Bool, Integer, Floating };

constexpr DtypeKind dtype_kind(ScalarType dtype) {
  return visit_dtype(dtype, [](auto element) {
    using T = decltype(element);
    if (std::is_same_v<T, bool>) return DtypeKind::Bool;
    return std::is_integral_v<T> ? DtypeKind::Integer : DtypeKind::Floating;
  });
}
constexpr bool isFloatingType(ScalarType dtype) { return dtype_kind(dtype) == DtypeKind::Floating; }
/// Whether it is a float that is narrower than float32.
constexpr bool isReducedFloatingType(ScalarType dtype) {
  return isFloatingType(dtype) && elementSize(dtype) < sizeof(float);
}
constexpr bool isIntegralType(ScalarType dtype, bool include_bool) {
  return dtype == kBool ? include_bool : dtype_kind(dtype) == DtypeKind::Integer;
}

/// The dtype that arithmetic on tensors of dtypes `a` and `b` gives.
constexpr ScalarType promote_types(ScalarType a, ScalarType b) {
  if (a == b) return a;
  if (dtype_kind(a) != dtype_kind(b)) return dtype_kind(a) > dtype_kind(b) ? a : b;
  if (elementSize(a) != elementSize(b)) return elementSize(a) > elementSize(b) ? a : b;
  // Neither holds the other: these are uint8 and int8, or float16 and bfloat16.
  return isFloatingType(a) ? kFloat32 : kInt16;
}

/// A name such as "float32".
const char* toString(ScalarType dtype);
std::ostream& operator<<(std::ostream& stream, ScalarType dtype);

}  // namespace lacuna
