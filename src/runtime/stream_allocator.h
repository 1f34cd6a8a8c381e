#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "runtime/allocator.h"
#include "runtime/streams.h"

namespace lacuna::runtime {

/// Memory that queued work may still use after it is released: a GPU's, or pinned host memory.
///
/// Each stream has its own cache, from which a block can be reused at once, as the new work is
/// queued behind the old. A block that other streams used comes back once they have passed it.
class StreamAllocator final : public Allocator {
 public:
  /// For the CPU, it gives pinned memory.
  explicit StreamAllocator(Device device) : Allocator(device) {}

  void* allocate(size_t bytes) override;
  void release(void* data, size_t bytes) noexcept override;
  /// Says that work on `stream` uses the block at `data`.
  void record_stream(void* data, const Stream& stream);

  void empty_cache() override;
  void reset_peak() override;
  MemoryStats stats() const override;

  /// Keeps, for a graph, every block that is in use at any time of its capture. Its kernels hold
  /// bare addresses, and nothing says which.
  class Hold;

 private:
  struct Block {
    void* data;
    size_t bytes;
    std::shared_ptr<CachingAllocator> cache;
    /// How many blocks were allocated before it.
    uint64_t age;
    /// The stream of its cache, if any, and the others that use it.
    Stream home;
    std::vector<Stream> visitors;
  };

  struct Waiting {
    Block block;
    std::list<Event> visitors_done;
  };

  std::shared_ptr<CachingAllocator> new_cache(bool trims);
  Hold* own_capture() const;
  void put_back(Block block) noexcept;
  void collect(bool waits);
  void release_unused();

  mutable std::mutex mutex_;
  std::map<int, std::shared_ptr<CachingAllocator>> by_stream_;
  /// Those too, and those of graphs, which live while any of their blocks does.
  std::vector<std::weak_ptr<CachingAllocator>> caches_;
  std::unordered_map<void*, Block> live_;
  std::list<Waiting> waiting_;
  std::vector<Hold*> holds_;
  uint64_t allocations_ = 0;
  size_t allocated_ = 0;
  size_t peak_ = 0;
};

class StreamAllocator::Hold {
 public:
  explicit Hold(StreamAllocator& allocator);
  Hold(const Hold&) = delete;
  Hold& operator=(const Hold&) = delete;
  /// No replay may still be running.
  ~Hold();

  void end_capture();

 private:
  friend class StreamAllocator;
  static constexpr uint64_t kStillCapturing = UINT64_MAX;

  StreamAllocator& allocator_;
  /// The capture's own blocks. It alone reuses them, in the order in which a replay will.
  std::shared_ptr<CachingAllocator> cache_;
  uint32_t capture_;
  /// Blocks of a lower age are kept.
  uint64_t end_ = kStillCapturing;
  std::vector<Block> kept_;
};

StreamAllocator& gpu_allocator(int device);
StreamAllocator& pinned_allocator();

}  // namespace lacuna::runtime
