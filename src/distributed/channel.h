#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "distributed/transport.h"
#include "distributed/world.h"
#include "support/current_error.h"

namespace lacuna::distributed {

/// The numbers that each rank brought to an exchange.
struct RankMetadata {
  /// Number `i` of each rank.
  std::vector<int64_t> column(size_t i) const;

  std::vector<std::vector<int64_t>> by_rank;
};

/// One step that all ranks take together. They compare their terms and learn each other's metadata,
/// and only then move tensors.
struct Exchange {
  /// What the user called.
  const char* op;
  /// Must be equal on all ranks. An error quotes the first line that differs.
  std::string terms = {};
  std::vector<int64_t> metadata = {};
  Device device = kCPU;
  /// Runs outside the graph. If it raises, the others may be left waiting, so the channel breaks.
  std::function<void(const RankMetadata&, Transport&)> move = nullptr;
  const char* remedy = "Make the same calls in the same order on all ranks, on tensors that match.";
};

/// A member of whatever may exchange from within a backward pass. It counts them.
class BackwardUser {
 public:
  BackwardUser() { ++count_; }
  BackwardUser(const BackwardUser&) : BackwardUser() {}
  BackwardUser& operator=(const BackwardUser&) = default;
  ~BackwardUser() { --count_; }

  bool is_alone() const { return count_ == 1; }

 private:
  static inline std::atomic<int> count_ = 0;
};

/// Runs this process's exchanges, one at a time and in order.
///
/// Whatever a rank does next, be it any exchange, a report of its failure or its exit, starts with
/// the same gathering of notes. So ranks that have parted ways find out, all at the same step.
class Channel {
 public:
  /// Exchanges that stand or fall together: once the ranks have given one up, each gives up the
  /// rest without a word, and so they stay in step.
  struct Transaction {
    /// Shared with what is posted, which must not keep the transaction open.
    std::shared_ptr<std::exception_ptr> failure = std::make_shared<std::exception_ptr>();
  };

  /// The first call joins the job.
  static Channel& instance();

  const Place& place() const { return host_.place(); }
  void set_timeout(world::Seconds timeout) { timeout_ = timeout; }

  /// Raises unless tensors on `device` can be exchanged now.
  void check_device(const char* op, Device device) const;

  /// After those that were posted, on this thread and its current stream.
  RankMetadata run(const Exchange& exchange);
  /// In the background. On a GPU it runs on a stream of its own, after what this thread has queued;
  /// hand what it makes to `adopt`.
  std::future<void> post(Exchange exchange);
  /// Helps to run what is posted until `posted` is done, and raises what that raised.
  void wait(std::future<void> posted);
  /// Says that the current stream uses a dense tensor that a posted exchange has made.
  static void adopt(const Tensor& tensor);

  /// Takes the place of this rank's next exchange, which then raises on the others.
  void report_failure(const char* op, std::string_view reason);
  /// Returns `work()`, run as a transaction. If that raises, it is reported first.
  template <class Work>
  decltype(auto) reporting(const char* op, const Work& work) {
    const std::shared_ptr<Transaction> transaction = open_transaction();
    try {
      return work();
    } catch (...) {
      report_failure(op, current_error());
      throw;
    }
  }

  /// Until the result is dropped, all exchanges belong to it. An open one is shared.
  std::shared_ptr<Transaction> open_transaction();

  /// Numbers the objects that the ranks construct together, so that terms can tell them apart.
  int64_t next_number() { return ++numbers_; }

 private:
  struct Note;

  Channel();

  RankMetadata perform(const Exchange& exchange, std::exception_ptr* failure);
  std::shared_ptr<std::exception_ptr> open_failure() const;
  Transport& transport_for(Device device);
  std::vector<Note> meet(const char* op, const Note& own, world::Seconds timeout);
  bool run_next();
  void serve();
  void leave();

  Transport& host_;
  std::atomic<world::Seconds> timeout_ = world::Seconds(std::chrono::minutes(30));
  std::weak_ptr<Transaction> transaction_;
  int64_t numbers_ = 0;
  /// The one GPU whose tensors this rank exchanges, once there is one.
  std::atomic<int> gpu_index_ = -1;

  /// Held while an exchange runs. It guards the three members below.
  std::mutex turn_;
  std::unique_ptr<Transport> gpu_;
  /// Why there can be no more exchanges, if that is so.
  std::string end_;
  /// Whether the other ranks may not know of that.
  bool is_broken_ = false;

  std::mutex queue_mutex_;
  std::condition_variable wake_;
  std::deque<std::packaged_task<void()>> queue_;
  bool is_leaving_ = false;
  /// Absent unless MPI allows concurrent calls. What is posted then runs at the next `wait` or
  /// `run`.
  std::thread server_;
};

}  // namespace lacuna::distributed
