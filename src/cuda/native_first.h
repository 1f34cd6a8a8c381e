#pragma once

#include "kernels/table.h"

namespace lacuna::gpu {

/// `kPortable`, but each entry for which `Native` has a kernel tries that one first.
template <class Native, const kernels::Table& kPortable>
constexpr kernels::Table native_first() {
  kernels::Table table = kPortable;
#define LACUNA_TRY_NATIVE(Result, name, Args)                                       \
  if constexpr (requires { &Native::name; }) {                                      \
    table.name = [](const kernels::Args& args) {                                    \
      return Native::name(args) ? static_cast<Result>(true) : kPortable.name(args); \
    };                                                                              \
  }
  LACUNA_KERNELS(LACUNA_TRY_NATIVE, LACUNA_SKIP_KERNEL)
#undef LACUNA_TRY_NATIVE
  return table;
}

}  // namespace lacuna::gpu
