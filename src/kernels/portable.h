#pragma once

#include <cstdint>

#include "lacuna/core/scalar_type.h"

/// Marks a function that kernels call on both devices.
#ifdef __CUDACC__
#define LACUNA_PORTABLE __host__ __device__ __forceinline__
#else
#define LACUNA_PORTABLE [[gnu::always_inline]] inline
#endif

namespace lacuna::kernels {

LACUNA_PORTABLE constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

/// One element cast to another dtype.
template <class To, class From>
LACUNA_PORTABLE To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (!std::is_arithmetic_v<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (!std::is_arithmetic_v<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_same_v<To, uint8_t>) {
    // By way of a signed type, negative numbers wrap rather than being undefined.
    return static_cast<To>(static_cast<int32_t>(value));
  } else {
    return static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse): int8 is a number
  }
}

/// Element `i` of an array of `T`. Memory from elsewhere may hold true as any byte but 0, so a bool
/// is read as a byte, and comes as the byte 0 or 1.
template <class T>
LACUNA_PORTABLE auto element_at(const void* data, int64_t i) {
  if constexpr (std::is_same_v<T, bool>) {
    // After a comparison, GCC would convert to floats by branches.
    return static_cast<uint8_t>((static_cast<const uint8_t*>(data)[i] + 255U) >> 8U);
  } else {
    return static_cast<const T*>(data)[i];
  }
}

// Each visitor raises for a dtype that it has no type for.

/// Calls `visitor(T())` with `float` or `double`.
template <class Visitor>
decltype(auto) visit_floating(ScalarType dtype, const Visitor& visitor) {
  if (dtype == kFloat32) return visitor(float());
  if (dtype == kFloat64) return visitor(double());
  lacuna::detail::raise_unsupported_dtype(dtype, "float32 or float64");
}

/// Calls `visitor(T())` with `Half` or `BFloat16`.
template <class Visitor>
decltype(auto) visit_reduced_floating(ScalarType dtype, const Visitor& visitor) {
  if (dtype == kFloat16) return visitor(Half());
  if (dtype == kBFloat16) return visitor(BFloat16());
  lacuna::detail::raise_unsupported_dtype(dtype, "float16 or bfloat16");
}

/// Calls `visitor(T())` with any of those four.
template <class Visitor>
decltype(auto) visit_any_floating(ScalarType dtype, const Visitor& visitor) {
  return isReducedFloatingType(dtype) ? visit_reduced_floating(dtype, visitor)
                                      : visit_floating(dtype, visitor);
}

/// Calls `visitor(T())` with `int32_t` or `int64_t`.
template <class Visitor>
decltype(auto) visit_index(ScalarType dtype, const Visitor& visitor) {
  if (dtype == kInt32) return visitor(int32_t());
  if (dtype == kInt64) return visitor(int64_t());
  lacuna::detail::raise_unsupported_dtype(dtype, "int32 or int64");
}

/// Calls `visitor(T())` with one of the four types that kernels compute in.
template <class Visitor>
decltype(auto) visit_compute(ScalarType dtype, const Visitor& visitor) {
  return isFloatingType(dtype) ? visit_floating(dtype, visitor) : visit_index(dtype, visitor);
}

/// The type that kernels compute `dtype` in: narrow floats in float32, narrow integers in int32.
constexpr ScalarType compute_type(ScalarType dtype) {
  if (dtype == kFloat64 || dtype == kInt64) return dtype;
  return isFloatingType(dtype) ? kFloat32 : kInt32;
}

}  // namespace lacuna::kernels
