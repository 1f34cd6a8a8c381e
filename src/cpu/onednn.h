#pragma once

#include <dnnl.hpp>
#include <map>
#include <memory>
#include <mutex>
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

/// The plan under `key`, which is made from `args` if there is none.
template <class Plan, class Key, class... Args>
std::shared_ptr<const Plan> cached_plan(const Key& key, const Args&... args) {
  // Inputs of ever new sizes must not fill the memory with code.
  constexpr size_t kMaxPlans = 1024;
  static std::mutex mutex;
  static auto& plans = *new std::map<Key, std::shared_ptr<const Plan>>();
  const std::lock_guard lock(mutex);
  if (const auto found = plans.find(key); found != plans.end()) return found->second;
  if (plans.size() == kMaxPlans) plans.clear();
  return plans.emplace(key, std::make_shared<Plan>(args...)).first->second;
}

}  // namespace lacuna::cpu
