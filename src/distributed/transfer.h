#pragma once

#include <cstdint>
#include <future>
#include <memory>
#include <string>
#include <vector>

#include "distributed/channel.h"

namespace lacuna::distributed {

/// How many rows this rank sends to each rank, and receives from it.
struct Route {
  /// The way back, for gradients. Each call adds to `reversals`.
  Route reversed() const;
  Route for_tangents() const { return {op, "the tangents of " + payload, sends, receives}; }

  /// Shows whether gradients have crossed between the ranks.
  static inline std::atomic<int64_t> reversals = 0;

  /// What the user called, and what travels. Both must be the same on all ranks.
  const char* op;
  std::string payload;
  std::vector<int64_t> sends;
  std::vector<int64_t> receives;
  /// Graphs hold their routes.
  BackwardUser user = {};
};

/// Which derivatives of `tensor` are being tracked, for the terms of an exchange. They will travel
/// too, so the ranks must agree on them.
std::string describe_tracking(const Tensor& tensor);

/// Rows on their way among the ranks, while this thread goes on.
class Transfer {
 public:
  /// `rows` is dense, and lists those for one rank after another's.
  Transfer(Tensor rows, Route route);

  /// What has come, in the order of the ranks, and differentiable in the rows. Call it once.
  Tensor receive();

 private:
  struct Arrival;

  Tensor rows_;
  Route route_;
  /// Shared with the exchange, which may outlive this.
  std::shared_ptr<Tensor> arrived_ = std::make_shared<Tensor>();
  std::future<void> posted_;
};

}  // namespace lacuna::distributed
