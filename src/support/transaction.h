#pragma once

#include <array>
#include <cstddef>
#include <exception>
#include <functional>
#include <utility>
#include <vector>

#include "lacuna/core/tensor.h"

namespace lacuna {

/// What gives a leaf back the data and the gradient that it has now, after a `set_data`.
inline std::function<void()> undo_of_set_data(const Tensor& leaf) {
  return [leaf, data = leaf.detach(), grad = leaf.grad()] {
    // Without a gradient there are no patterns to compare, which would need memory.
    if (leaf.grad().defined()) leaf.mutable_grad().reset();
    leaf.set_data(data);
    if (grad.defined()) leaf.mutable_grad() = grad;
  };
}

/// Makes an optimiser's step all or nothing. Writes wait until everything that can fail is done,
/// and what has to change sooner is undone if the scope is left without `commit`.
class Transaction {
 public:
  /// It neither allocates nor raises.
  using Action = std::function<void()>;

  explicit Transaction(const void* owner) : owner_(owner) {}
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction() {
    current_ = outer_;
    for (; !undos_.empty(); undos_.pop_back()) undos_.back()();
  }

  /// In its scope, the writes of `lacuna/ops/updates.h` wait for the commit. Elsewhere they do not,
  /// since a user's own optimiser may go on to read the result.
  class Postponing {
   public:
    Postponing() { postponing_ = current_; }
    Postponing(const Postponing&) = delete;
    Postponing& operator=(const Postponing&) = delete;
    ~Postponing() { postponing_ = nullptr; }
  };

  /// The innermost on this thread if it is `owner`'s, or else null.
  static Transaction* of(const void* owner) {
    return current_ != nullptr && current_->owner_ == owner ? current_ : nullptr;
  }

  /// Runs `action` now, unless writes are being postponed.
  template <class Write>
  static void write(Write action) {
    if (postponing_ == nullptr) return action();
    postponing_->writes_.emplace_back(std::move(action));
  }

  /// Postponed writes run one after another, and so can share the memory that they work in. The
  /// tensors of each list have one storage, as large as the largest needs.
  using Workspace = std::array<std::vector<Tensor>, 6>;
  /// Null unless writes are being postponed.
  static Workspace* workspace() { return postponing_ ? &postponing_->workspace_ : nullptr; }

  void on_failure(Action undo) { undos_.push_back(std::move(undo)); }
  /// Keeps a copy of a dense tensor's elements to go back to.
  void restore_on_failure(const Tensor& tensor) {
    on_failure([tensor, before = tensor.clone()] {
      try {
        tensor.copy_(before);
      } catch (const std::exception&) {
        // It cannot be written, and so has not been.
      }
    });
  }

  /// Runs `prepare`, and then at once the writes that it has postponed.
  template <class Prepare>
  void write_early(const Prepare& prepare) {
    const size_t first = writes_.size();
    prepare();
    write_from(first);
  }

  void commit() {
    write_from(0);
    undos_.clear();
  }

 private:
  void write_from(size_t first) {
    for (size_t i = first; i < writes_.size(); ++i) writes_[i]();
    writes_.resize(first);
  }

  static inline thread_local Transaction* current_ = nullptr;
  static inline thread_local Transaction* postponing_ = nullptr;

  const void* owner_;
  Transaction* outer_ = std::exchange(current_, this);
  std::vector<Action> writes_;
  std::vector<Action> undos_;
  Workspace workspace_;
};

}  // namespace lacuna
