#pragma once

#include <span>

#include "lacuna/autograd/node.h"
#include "tensor/arguments.h"

namespace lacuna::autograd {

struct Call;

/// Whether this thread has an `Observer`, such as a profile or the anomaly mode.
inline constinit thread_local bool is_observed = false;

/// Shows one op, or one step of a backward pass, to the thread's observers. Without any it costs
/// the test of a flag.
class ObserverScope {
 public:
  ObserverScope(const char* op, Inputs inputs) {
    if (is_observed) [[unlikely]]
      call_ = begin(op, inputs);
  }
  /// The op that `node` is about to record, or if `backward` its gradient.
  ObserverScope(const Node& node, bool backward, std::span<const Tensor> inputs) {
    if (is_observed) [[unlikely]]
      call_ = begin(node, backward, inputs);
  }
  ObserverScope(const ObserverScope&) = delete;
  ObserverScope& operator=(const ObserverScope&) = delete;
  ~ObserverScope() {
    if (call_ != nullptr) [[unlikely]]
      end(call_);
  }

  /// An observer may raise from here.
  template <class Results>
  void finish(const Results& results) const {
    if (call_ != nullptr) [[unlikely]]
      report(*call_, results);
  }

 private:
  static Call* begin(const char* op, Inputs inputs);
  static Call* begin(const Node& node, bool backward, std::span<const Tensor> inputs);
  static void report(Call& call, std::span<const Tensor> outputs);
  static void report(Call& call, std::span<const Node::Request> requests);
  static void end(Call* call) noexcept;

  Call* call_ = nullptr;
};

}  // namespace lacuna::autograd
