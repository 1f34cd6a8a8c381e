#pragma once

#include "lacuna/core/scalar_type.h"

// Each header of kernels defines their argument structs, and ends in a list of their entries in the
// table. The declarations of the back ends' functions, and their tables, follow from those lists:
//
//   ALL(void, spmm, Spmm)     Every back end defines `void spmm(const kernels::Spmm&)`.
//   CPU(void, merge, Merge)   Only the CPU does, and the entry is null elsewhere.
//
// A kernel that returns bool may decline with false. Where an entry is null or declines, the caller
// composes the same result from other kernels.
//
// Pointers are on the kernel's device and aligned to their element only; arrays are contiguous
// unless they have strides; outputs overlap no input unless stated. Callers validate everything,
// and launch no kernel whose output is empty.

#define LACUNA_DECLARE_KERNEL(Result, name, Args) Result name(const kernels::Args& args);
#define LACUNA_SKIP_KERNEL(Result, name, Args)

#define LACUNA_DECLARE_KERNELS(LIST)                 \
  namespace lacuna::cpu {                            \
  LIST(LACUNA_DECLARE_KERNEL, LACUNA_DECLARE_KERNEL) \
  }                                                  \
  namespace lacuna::gpu {                            \
  LIST(LACUNA_DECLARE_KERNEL, LACUNA_SKIP_KERNEL)    \
  }
