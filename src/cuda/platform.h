#pragma once

#include <cstdint>
#include <memory>

#include "kernels/arguments.h"
#include "kernels/layers.h"
#include "runtime/driver.h"

// All that the back end asks of the CUDA runtime and libraries. `native/` calls them, and
// `emulated/` stands in for them. Work is queued on `runtime::stream_for_launch()`.

namespace lacuna::gpu {

runtime::Driver& platform_driver();
inline int current_device() { return platform_driver().current_device(); }

/// As `kernels::Sort`, except that `order` receives `values` rather than positions.
void sort_pairs(const kernels::Sort& args, const int32_t* values);
/// Writes to `total`, on the device, how many flags are set.
void sum_flags(const bool* flags, int64_t count, int64_t* total);
void find_flags(const kernels::FindFlags& args);

/// As `kernels::Gemm`, except that every matrix is column-major, so a `row_stride` separates
/// stored columns.
void column_major_gemm(const kernels::Gemm& args);

/// As `kernels::TriangularSolve` with at least one entry, except that the diagonal is all ones. The
/// first call fills `analysis`, and waits. Later ones must differ only in `rhs`, `solution` and
/// what `values` holds, and not overlap in time.
void solve_unit_triangle(const kernels::TriangularSolve& args, std::shared_ptr<void>& analysis);

/// False without cuDNN, or if it has no deterministic algorithm for these arguments.
bool convolve(const kernels::Convolve& args);

}  // namespace lacuna::gpu
