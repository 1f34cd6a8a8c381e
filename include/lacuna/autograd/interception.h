#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "lacuna/autograd/backward.h"

namespace lacuna::autograd {

/// Takes over the gradients of some leaves for one call of `backward`, each as soon as it is
/// complete. That lets work on them overlap the rest of the pass, which stays all or nothing.
class Interception {
 public:
  virtual ~Interception() = default;

  /// Offers the gradient of a leaf, after its hooks, to be read but not written. True takes it:
  /// the pass then leaves that `grad()` to `commit`. A leaf that gets none is not offered.
  virtual bool take(const Tensor& leaf, const Tensor& gradient) = 0;
  /// All nodes have run, and no `grad()` has changed. This is the last chance to raise.
  virtual void finish() = 0;
  /// The pass has succeeded.
  virtual void commit() = 0;
  /// In place of `commit`, if anything raised. What this raises in turn is dropped.
  virtual void fail(std::string_view reason) = 0;
};

/// Gets the leaves that a pass is about to give gradients, and returns null to stay out of it.
using Interceptor = std::function<std::unique_ptr<Interception>(const variable_list& leaves)>;

/// For as long as the result is held, `backward` asks `interceptor`, on any thread, after those
/// that were added before it. `autograd::grad` does not.
[[nodiscard]] std::shared_ptr<const void> intercept_backward(Interceptor interceptor);

}  // namespace lacuna::autograd
