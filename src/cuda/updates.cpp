#include <cstdint>
#include <limits>
#include <type_traits>

#include "cuda/formulas.h"
#include "cuda/launch.h"
#include "kernels/update.h"
#include "runtime/device_error.h"

namespace lacuna::gpu {

#include "kernels/update_formulas.inc"

namespace {

/// `Stored` is `T`, or the 16-bit type of a parameter whose master values are stepped.
template <class T, class Stored, class Coefficients>
struct Step {
  Coefficients fixed_rule;
  /// If not null, it takes the place of the other.
  const Coefficients* device_rule;
  T* parameters;
  Stored* reduced;
  const T* grads;
  std::array<void*, kernels::Update::kMaxState> states;
  /// Its width is 0 for a dense gradient.
  kernels::SparseRows sparse;
  const int32_t* device_error;

  LACUNA_PORTABLE void operator()(int64_t thread) const {
    // After a bad index the gradients are wrong, and must not reach the parameters or the state.
    if (device_error != nullptr && *device_error != 0) return;
    if (sparse.width == 0) return update(thread, grads[thread]);
    const int64_t row = thread / sparse.width;
    const int64_t column = thread % sparse.width;
    if (sparse.lazy) {
      if (sparse.rows[row] != -1) update(sparse.rows[row] * sparse.width + column, grads[thread]);
      return;
    }
    const int64_t place = sparse.lower_bound(row);
    const bool is_stored = place < sparse.count && sparse.rows[place] == row;
    update(thread, is_stored ? grads[place * sparse.width + column] : T(0));
  }

  LACUNA_PORTABLE void update(int64_t i, T grad) const {
    const Coefficients coefficients = device_rule != nullptr ? *device_rule : fixed_rule;
    if constexpr (std::is_same_v<T, Stored>) {
      formulas::step_element(coefficients, parameters[i], grad, states, i);
    } else {
      float value = formulas::synced_master(parameters[i], reduced[i]);
      formulas::step_element(coefficients, value, grad, states, i);
      parameters[i] = value;
      reduced[i] = value;
    }
  }
};

}  // namespace

void update(const kernels::Update& args) {
  const kernels::SparseRows sparse = args.sparse != nullptr ? *args.sparse : kernels::SparseRows{};
  const int64_t threads = sparse.lazy ? sparse.count * sparse.width : args.count;
  std::visit(
      [&]<class Coefficients>(const Coefficients& coefficients) {
        const auto launch_for = [&]<class Stored>(Stored) {
          using T = std::conditional_t<std::is_arithmetic_v<Stored>, Stored, float>;
          launch(threads, Step<T, Stored, Coefficients>{
                              coefficients, static_cast<const Coefficients*>(args.device_rule),
                              static_cast<T*>(args.parameter), static_cast<Stored*>(args.reduced),
                              static_cast<const T*>(args.grad), args.state, sparse,
                              runtime::device_error_word()});
        };
        if (args.reduced == nullptr) return kernels::visit_floating(args.dtype, launch_for);
        kernels::visit_reduced_floating(args.reduced_dtype, launch_for);
      },
      args.coefficients);
}

}  // namespace lacuna::gpu
