#pragma once

#include <concepts>
#include <iosfwd>
#include <string>
#include <utility>
#include <vector>

#include "lacuna/autograd/functional.h"
#include "lacuna/callable.h"

namespace lacuna::autograd {

struct GradcheckOptions {
  /// The step of the central differences.
  double eps = 1e-6;
  /// A derivative passes if |analytic - numeric| <= atol + rtol * |numeric|.
  double atol = 1e-5;
  double rtol = 1e-3;
  /// Also checks forward mode.
  bool check_forward_ad = false;
  /// Compares one random projection of the Jacobian, at the cost of three calls and a backward pass
  /// whatever its size. If that is off by more than `atol`, it bisects down to one derivative and
  /// holds that to the tolerances, allowing up to 100 * atol more for the rounding of a large
  /// output.
  ///
  /// It can miss a fault that is smaller than many harmless errors together, such as the kinks that
  /// the projection crosses. The verdict then says that the projections differed.
  bool fast_mode = false;
};

/// Converts to true if the check passed. Prints as a verdict that names a wrong derivative, its two
/// values and the likely cause.
///
/// The cause is the first of these that fits:
/// - Two calls give different results.
/// - The input, or an op in the graph, is not float64.
/// - The function is not finite within `eps` of the input.
/// - The output is so large that its rounding explains the error.
/// - There is a kink or a jump: the slopes on the two sides differ by at least the error.
/// - A custom function returned a sparse gradient with nonzeros where its input has no entry.
/// - Duplicates are mishandled: the derivative is right once the input is coalesced.
/// - The gradient is transposed: the entry and its mirror image have each other's derivatives.
/// - Judging by the two values, it is missing or misplaced, or has a wrong sign, factor or term.
struct [[nodiscard]] GradcheckResult {
  bool passed = false;
  std::string message;

  explicit operator bool() const { return passed; }
};

std::ostream& operator<<(std::ostream& stream, const GradcheckResult& result);

/// Anything that maps `const std::vector<Tensor>&` to a `Tensor`, or to a vector of them.
class CheckedFunction {
 public:
  template <std::invocable<const variable_list&> Function>
  CheckedFunction(Function function) {
    lacuna::detail::check_callable("gradcheck", function);
    call_ = [function = std::move(function)](const variable_list& inputs) mutable {
      return variable_list{function(inputs)};
    };
  }

  variable_list operator()(const variable_list& inputs) const { return call_(inputs); }

 private:
  std::function<variable_list(const variable_list&)> call_;
};

/// Compares the Jacobian of `function` from autograd with central differences.
///
/// The inputs that require grad are checked, and should be float64. Sparse inputs are perturbed at
/// their stored entries only. Outputs may be sparse, and those that are not floating are skipped. A
/// mismatch does not throw. Inputs and their `grad()` end as they began. Without `fast_mode` it
/// costs two calls of `function` per input element and one backward pass per output element.
GradcheckResult gradcheck(const CheckedFunction& function, const std::vector<Tensor>& inputs,
                          const GradcheckOptions& options = {});

/// As `gradcheck`, one order up: it checks the derivatives of the gradients of `function`.
GradcheckResult gradgradcheck(const CheckedFunction& function, const std::vector<Tensor>& inputs,
                              const GradcheckOptions& options = {});

}  // namespace lacuna::autograd
