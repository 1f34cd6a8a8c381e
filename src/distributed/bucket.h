#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "distributed/channel.h"
#include "distributed/drift.h"

namespace lacuna::distributed {

inline constexpr const char* kDataParallel = "DistributedDataParallel";

/// Parameters of one dtype and device whose gradients are averaged in one exchange.
///
/// Dense gradients, and the values of those of sparse parameters, are summed in one array. A sparse
/// gradient of a dense parameter travels as its entries, unless some rank has a dense one.
class Bucket {
 public:
  /// Whether `parameter` belongs in a new bucket.
  bool is_closed_to(const Tensor& parameter, double capacity_bytes) const;
  /// Returns its place. `name` must be the same on all ranks.
  size_t add(const std::string& name, const Tensor& parameter);
  /// The gradient from this pass, which is added to what the parameter already has.
  void stage(size_t place, const Tensor& gradient) { members_[place].gradient = gradient; }

  /// Hands the gradients over to the exchange, which starts its terms with `title`.
  Exchange exchange(const std::string& title, int64_t weight);
  /// Builds the gradients, once the exchange is done.
  void unpack();
  void list_gradients(DriftCheck::Gradients& gradients) const;
  /// Makes them the parameters' own.
  void commit();

 private:
  struct Member {
    std::string name;
    Tensor parameter;
    Tensor gradient;
  };
  struct Sums;

  std::vector<Member> members_;
  int64_t bytes_ = 0;
  /// Shared with the exchange, which may outlive this.
  std::shared_ptr<Sums> sums_;
};

}  // namespace lacuna::distributed
