#pragma once

#include <cstdint>
#include <memory>

#include "kernels/gemm.h"
#include "kernels/sorting.h"
#include "kernels/sparse_products.h"
#include "runtime/driver.h"

// All that the back end asks of the CUDA runtime and libraries. `native/` calls them, and
// `emulated/` stands in for them. They also define the entries `find_flags` and `convolve`. Work is
// queued on `runtime::stream_for_launch()`.

namespace lacuna::gpu {

runtime::Driver& platform_driver();
inline int current_device() { return platform_driver().current_device(); }

/// As `kernels::Sort`, except that `order` receives `values` rather than positions.
void sort_pairs(const kernels::Sort& args, const int32_t* values);
/// Writes to `total`, on the device, how many flags are set.
void sum_flags(const bool* flags, int64_t count, int64_t* total);

/// As `kernels::Gemm`, except that every matrix is column-major, so a `row_stride` separates
/// stored columns.
void column_major_gemm(const kernels::Gemm& args);

/// As `kernels::TriangularSolve` with at least one entry, except that the diagonal is all ones. The
/// first call fills `analysis`, and waits. Later ones must differ only in `rhs`, `solution` and
/// what `values` holds, and not overlap in time.
void solve_unit_triangle(const kernels::TriangularSolve& args, std::shared_ptr<void>& analysis);

/// Kernels written for CUDA alone, each under the name of its entry in the table:
/// `static bool spmm(const kernels::Spmm&)`. The entry tries it first, and runs the portable kernel
/// if it declines with false, as its stand-in in `emulated/` always does.
struct NativeKernels {};

/// The portable kernel behind `Driver::upload`.
void upload_words(void* to, const void* from, size_t bytes);

}  // namespace lacuna::gpu
