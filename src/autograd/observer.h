#pragma once

#include <chrono>
#include <span>
#include <string>
#include <vector>

#include "lacuna/autograd/node.h"
#include "lacuna/autograd/profiler.h"

namespace lacuna::autograd {

/// An op, a step of a backward pass or a user's scope, for as long as it runs on this thread.
struct Call {
  using Clock = std::chrono::steady_clock;

  Call(profiler::Kind its_kind, std::string its_name, std::vector<Tensor> its_inputs = {},
       const Node* its_node = nullptr);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  /// Stops the clock, and tells the observers.
  void finish(std::span<const Tensor> results);

  profiler::Kind kind;
  std::string name;
  /// For a backward step, the gradients of the outputs. Some may be undefined.
  std::vector<Tensor> inputs;
  /// Null but for a backward step.
  const Node* node;
  /// The call that this one runs within.
  Call* outer;
  Clock::time_point start;
  Clock::duration total = {};
  /// The part of `total` that inner calls took.
  Clock::duration inner = {};
};

/// Sees each call that finishes on its thread, until it is destroyed there.
class Observer {
 public:
  Observer();
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;
  virtual ~Observer();

  /// Runs untracked and unobserved. It must not raise for a scope, which ends in a destructor.
  virtual void observe(const Call& call, std::span<const Tensor> results) = 0;

 private:
  friend struct Call;

  /// The next younger one on this thread. Unlike a vector, such a list is not destroyed at exit.
  Observer* next_ = nullptr;
};

}  // namespace lacuna::autograd
