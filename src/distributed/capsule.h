#pragma once

#include <utility>

#include "lacuna/ops/factories.h"

// A custom function's `saved_data` takes tensors but no objects, so a tensor owns the object.

namespace lacuna::distributed {

template <class T>
Tensor to_capsule(T object) {
  const auto drop = [](void* held) { delete static_cast<T*>(held); };
  return from_blob(new T(std::move(object)), {int64_t{sizeof(T)}}, drop, kUInt8);
}

template <class T>
const T& from_capsule(const Tensor& capsule) {
  return *static_cast<const T*>(capsule.data_ptr());
}

}  // namespace lacuna::distributed
