#pragma once

#include <memory>
#include <vector>

#include "lacuna/autograd/interception.h"
#include "support/function_ref.h"

namespace lacuna::autograd {

/// The interceptions of one backward pass.
class Interceptions {
 public:
  /// Calls `leaves` only if there are interceptors.
  void begin(FunctionRef<variable_list()> leaves);
  bool empty() const { return all_.empty(); }

  /// Whether any takes the gradient, which is given as the graph carries it.
  bool take(const Tensor& leaf, const Tensor& gradient) const;
  void finish() const;
  void commit() const;
  /// Tells each of the exception that is being handled.
  void fail() const;

 private:
  std::vector<std::unique_ptr<Interception>> all_;
};

}  // namespace lacuna::autograd
