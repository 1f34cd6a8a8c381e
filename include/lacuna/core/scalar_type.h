#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <type_traits>

#include "lacuna/core/half.h"

namespace lacuna {

/// The type of a tensor's elements, ordered from bool through the integers to the floats.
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

/// Calls `visitor(T())` with the C++ type `T` of `dtype`.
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
      break;
  }
  return visitor(double());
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
constexpr bool isFloatingType(ScalarType dtype) { return dtype >= kFloat16; }
constexpr bool isIntegralType(ScalarType dtype, bool include_bool) {
  return dtype == kBool ? include_bool : !isFloatingType(dtype);
}

/// The dtype that arithmetic on tensors of dtypes `a` and `b` gives.
constexpr ScalarType promote_types(ScalarType a, ScalarType b) {
  const ScalarType low = a < b ? a : b;
  const ScalarType high = a < b ? b : a;
  if (low == kUInt8 && high == kInt8) return kInt16;
  if (low == kFloat16 && high == kBFloat16) return kFloat32;
  return high;
}

/// A name such as "float32".
const char* toString(ScalarType dtype);
std::ostream& operator<<(std::ostream& stream, ScalarType dtype);

}  // namespace lacuna
