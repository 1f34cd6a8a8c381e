#pragma once

#include <dnnl.hpp>
#include <tuple>

#include "support/check.h"

// What all callers of oneDNN's primitives share, and the one place that knows its versions apart.

namespace lacuna::cpu {

inline const dnnl::engine& engine() {
  static const auto& instance = *new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return instance;
}

[[noreturn]] inline void raise_failure(const char* op, const dnnl::error& error) {
  LACUNA_REQUIRE_ELSE(
      OutOfMemoryError, error.status != dnnl_out_of_memory,
      "Out of memory on cpu: {} found none to work in. Free some tensors, or use smaller ones.",
      op);
  fail<Error>("{}: oneDNN {}.", op, error.what());
}

/// oneDNN 3 takes a primitive's description along with the rest, and oneDNN 2 beforehand.
template <class Primitive, class... Hint, class... Description>
typename Primitive::primitive_desc describe(const std::tuple<Hint...>& hint,
                                            const Description&... description) {
  dnnl::primitive_attr attributes;
  // So that threads can share a primitive.
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
#if DNNL_VERSION_MAJOR >= 3
  return {engine(), description..., std::get<Hint>(hint)..., attributes};
#else
  return {typename Primitive::desc(description...), attributes, engine(), std::get<Hint>(hint)...};
#endif
}

}  // namespace lacuna::cpu
