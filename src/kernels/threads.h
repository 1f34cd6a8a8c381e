#pragma once

#include <cstdint>

#include "kernels/entry.h"
#include "support/function_ref.h"

namespace lacuna::kernels {

/// Calls `task(i)` on the host for each i below `count`, in parallel. Kernels that a task calls run
/// on its thread and may use its stack, so they find each other's results in that core's cache.
struct RunTasks {
  int64_t count;
  FunctionRef<void(int64_t)> task;
};

/// The size of the CPU's thread pool.
void set_cpu_threads(int count);
int cpu_threads();

}  // namespace lacuna::kernels

#define LACUNA_THREAD_KERNELS(ALL, CPU) CPU(void, run_tasks, RunTasks)
LACUNA_DECLARE_KERNELS(LACUNA_THREAD_KERNELS)
