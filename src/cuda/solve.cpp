// Triangular solves. Dividing each row by its pivot leaves a system with a unit diagonal, which
// cuSPARSE solves whether or not the pattern stores that diagonal.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>

#include "cuda/bisect.h"
#include "cuda/launch.h"
#include "cuda/memory.h"
#include "kernels/plan_cache.h"
#include "kernels/sparse_products.h"
#include "lacuna/core/error.h"
#include "runtime/streams.h"

namespace lacuna::gpu {
namespace {

/// A thread for each element of the right-hand sides, and then one for each entry.
template <class T>
struct DivideByPivots {
  kernels::TriangularSolve args;
  T* rhs;
  T* values;

  LACUNA_PORTABLE void operator()(int64_t thread) const {
    const T* pivots = static_cast<const T*>(args.diagonal);
    const int64_t entry = thread - args.size * args.width;
    if (entry < 0) {
      rhs[thread] = static_cast<const T*>(args.rhs)[thread] / pivots[thread / args.width];
    } else {
      const int64_t row = first_above(args.rows.offsets, 0, args.size, entry) - 1;
      values[entry] = static_cast<const T*>(args.values)[entry] / pivots[row];
    }
  }
};

/// cuSPARSE's analysis, which holds for one dtype and width, and the arrays that it refers to.
struct SolvePlan {
  explicit SolvePlan(const kernels::TriangularSolve& args)
      : dtype(args.dtype),
        width(args.width),
        home(runtime::current_stream(current_device())),
        values(scratch<std::byte>(args.rows.entries * static_cast<int64_t>(elementSize(dtype)))) {}
  SolvePlan(const SolvePlan&) = delete;
  SolvePlan& operator=(const SolvePlan&) = delete;
  ~SolvePlan() {
    try {
      // The arrays go back to the cache of `home`.
      last_use.block(home);
    } catch (const Error&) {
      // The runtime has shut down, so nothing will reuse them.
    }
  }

  ScalarType dtype;
  int64_t width;
  runtime::Stream home;
  runtime::Scratch<std::byte> values;
  std::shared_ptr<void> analysis;
  runtime::Event last_use;
};

template <class T>
void solve(const kernels::TriangularSolve& args) {
  const int64_t elements = args.size * args.width;
  if (args.rows.entries == 0)
    return launch(elements, DivideByPivots<T>{args, static_cast<T*>(args.solution), nullptr});

  const std::lock_guard lock(args.plan->mutex);
  auto plan = std::static_pointer_cast<SolvePlan>(args.plan->plan);
  if (!plan || plan->dtype != args.dtype || plan->width != args.width) {
    runtime::note_wait();
    plan = std::make_shared<SolvePlan>(args);
  }
  const runtime::Stream stream = runtime::current_stream(current_device());
  plan->last_use.block(stream);
  const auto rhs = scratch<T>(elements);
  kernels::TriangularSolve unit = args;
  unit.rhs = rhs.data();
  unit.values = plan->values.data();
  launch(elements + args.rows.entries,
         DivideByPivots<T>{args, rhs.data(), reinterpret_cast<T*>(plan->values.data())});
  solve_unit_triangle(unit, plan->analysis);
  plan->last_use.record(stream);
  args.plan->plan = plan;
}

}  // namespace

void triangular_solve(const kernels::TriangularSolve& args) {
  kernels::visit_floating(args.dtype, [&]<class T>(T) { solve<T>(args); });
}

}  // namespace lacuna::gpu
