#include <cstdint>
#include <limits>
#include <type_traits>

#include "cuda/formulas.h"
#include "cuda/launch.h"
#include "kernels/update.h"
#include "runtime/device_error.h"
#include "support/assigned.h"

namespace lacuna::gpu {

#include "kernels/update_formulas.inc"

namespace {

/// `Stored` is `T`, or the 16-bit type of a parameter whose master values are stepped.
template <class T, class Stored, class Rule>
struct Step {
  Rule fixed_rule;
  /// If not null, it takes the place of the other.
  const Rule* replayed_rule;
  T* parameters;
  Stored* rounded;
  const T* grads;
  std::array<void*, kernels::Update::kMaxState> states;
  /// Its width is 0 for a dense gradient.
  kernels::ListedRows listed;

  LACUNA_PORTABLE void operator()(int64_t thread) const {
    if (listed.width == 0) return update(thread, grads[thread]);
    const int64_t row = thread / listed.width;
    const int64_t column = thread % listed.width;
    if (listed.skips_others) {
      if (listed.rows[row] != -1) update(listed.rows[row] * listed.width + column, grads[thread]);
      return;
    }
    const int64_t place = listed.first_from(row);
    const bool is_listed = place < listed.count && listed.rows[place] == row;
    update(thread, is_listed ? grads[place * listed.width + column] : T(0));
  }

  LACUNA_PORTABLE void update(int64_t i, T grad) const {
    const Rule rule = replayed_rule != nullptr ? *replayed_rule : fixed_rule;
    if constexpr (std::is_same_v<T, Stored>) {
      formulas::step_element(rule, parameters[i], grad, states, i);
    } else {
      float value = formulas::present_value(parameters[i], rounded[i]);
      formulas::step_element(rule, value, grad, states, i);
      parameters[i] = value;
      rounded[i] = value;
    }
  }
};

}  // namespace

void update(const kernels::Update& args) {
  const Assigned halts(runtime::halts_at_device_error, true);
  const kernels::ListedRows listed = args.listed != nullptr ? *args.listed : kernels::ListedRows{};
  const int64_t threads = listed.skips_others ? listed.count * listed.width : args.count;
  std::visit(
      [&]<class Rule>(const Rule& rule) {
        const auto launch_for = [&]<class Stored>(Stored) {
          using T = std::conditional_t<std::is_arithmetic_v<Stored>, Stored, float>;
          launch(threads, Step<T, Stored, Rule>{
                              rule, static_cast<const Rule*>(args.replayed_rule),
                              static_cast<T*>(args.parameter), static_cast<Stored*>(args.rounded),
                              static_cast<const T*>(args.grad), args.state, listed});
        };
        if (args.rounded == nullptr) return kernels::visit_floating(args.dtype, launch_for);
        args.rounded_dtype == kFloat16 ? launch_for(Half()) : launch_for(BFloat16());
      },
      args.rule);
}

}  // namespace lacuna::gpu
