#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "lacuna/core/runtime.h"
#include "lacuna/core/tensor.h"

// Streams, events, guards and graphs, named as in libtorch's `at::cuda`. A device index of -1 means
// the current GPU. Whatever needs a GPU raises without one.
//
// At most 32 GPUs are offered. Each stream has its own cache of freed blocks, and all are emptied
// before an allocation fails. `memory_stats` counts the temporary arrays of kernels too, such as
// the 4 MiB that a dense product takes for cuBLAS. Sums are added in blocks, except in dense
// products and triangular solves, whose order is that of NVIDIA's libraries.
//
// Ops other than the sparse constructors check their indices on the GPU. They use 0 in place of a
// bad one, and the next wait of any thread raises the error, once. So an in-place op may have
// written its operand by then, unless that is a parameter or a module's buffer.
//
// `index_select`, `gather`, `index_add` and the segment ops do not wait for the GPU. These do:
// - `item`, `equal`, printing, a blocking copy either way, `clip_grad_norm_`, `multinomial`, and
//   integer division and powers, which read values on the host;
// - `nonzero`, `unique`, boolean masks, `to_sparse`, and `prod` and `topk` of a sparse tensor,
//   where a size depends on the data;
// - sparse constructors, slices and `cat`, ops on two patterns that are not the same object, and
//   the first use of a pattern in each way;
// - `index_copy`, `index_fill`, and a `scatter` or `index_put` that overwrites, which merge
//   repeated indices;
// - embeddings with `max_norm` or `scale_grad_by_freq`, `padding_idx` in a bag or with a sparse
//   gradient, bags in the mode "max", and 16-bit tables with a sparse gradient or in bags.

/// What a `cudaStream_t` points to.
struct CUstream_st;

namespace lacuna {

namespace runtime {
class Event;
class Graph;
struct Stream;
}  // namespace runtime

namespace cuda {

/// This thread's.
int current_device();
void set_device(int index);

/// A queue of work on one GPU. Ops, and backward passes, go to their thread's current stream.
class CUDAStream {
 public:
  explicit CUDAStream(const runtime::Stream& stream);

  int device_index() const { return device_; }
  Device device() const { return {kCUDA, device_}; }
  /// 0 for the default stream.
  int64_t id() const { return id_; }
  /// For your own kernels. During a capture it is the stream that records them.
  CUstream_st* stream() const;
  operator CUstream_st*() const { return stream(); }

  /// Whether all its work is done.
  bool query() const;
  void synchronize() const;
  /// Later work on this stream waits for all that is now queued on `other`.
  void wait_stream(const CUDAStream& other) const;

  runtime::Stream unwrap() const;
  friend bool operator==(const CUDAStream&, const CUDAStream&) = default;

 private:
  int device_;
  int id_;
  void* handle_;
};

CUDAStream getDefaultCUDAStream(int device_index = -1);
/// Where this thread's ops go.
CUDAStream getCurrentCUDAStream(int device_index = -1);
/// One of 32 per GPU and priority, in turn. They are not ordered with the default stream.
CUDAStream getStreamFromPool(bool high_priority = false, int device_index = -1);
/// For this thread and the stream's GPU. The current device stays as it is.
void setCurrentCUDAStream(const CUDAStream& stream);

/// Makes a GPU the current one until the end of its scope.
class CUDAGuard {
 public:
  explicit CUDAGuard(Device device);
  explicit CUDAGuard(int device_index) : CUDAGuard(Device(kCUDA, device_index)) {}
  CUDAGuard(const CUDAGuard&) = delete;
  CUDAGuard& operator=(const CUDAGuard&) = delete;
  ~CUDAGuard();

  Device original_device() const { return {kCUDA, original_}; }

 private:
  int original_;
};

/// Makes a stream and its GPU the current ones until the end of its scope.
class CUDAStreamGuard {
 public:
  explicit CUDAStreamGuard(const CUDAStream& stream);
  CUDAStreamGuard(const CUDAStreamGuard&) = delete;
  CUDAStreamGuard& operator=(const CUDAStreamGuard&) = delete;
  ~CUDAStreamGuard() { setCurrentCUDAStream(original_); }

 private:
  CUDAGuard device_;
  CUDAStream original_;
};

/// The values of `cudaEventDefault` and `cudaEventDisableTiming`.
inline constexpr unsigned kEventTimed = 0;
inline constexpr unsigned kEventUntimed = 2;

/// A point in a stream. Until it is recorded, it counts as passed.
class CUDAEvent {
 public:
  CUDAEvent() : CUDAEvent(kEventUntimed) {}
  explicit CUDAEvent(unsigned flags);

  void record(const CUDAStream& stream = getCurrentCUDAStream());
  /// Later work on `stream` waits for this point. The host does not.
  void block(const CUDAStream& stream) const;
  bool query() const;
  void synchronize() const;
  /// In milliseconds, between two timed events that have been passed.
  float elapsed_time(const CUDAEvent& end) const;

 private:
  std::shared_ptr<runtime::Event> event_;
};

/// GPU work that is recorded once, and then replayed without the cost of its launches.
///
///     step();               // once, to prepare patterns and the optimiser's state
///     CUDAGraph graph;
///     graph.capture(step);  // runs nothing on the GPU
///     graph.replay();       // the same bits as step() would give
///
/// A replay reads and writes the memory that the capture did: feed it with `copy_`. It draws new
/// random numbers, and advances optimisers with their present options. No other host code is
/// repeated. The graph keeps all GPU memory that was in use during the capture until it is reset.
///
/// That includes the memory of tensors that have since died, which counts as `cached`. Numbers that
/// the step passed to other ops stay as they were.
class CUDAGraph {
 public:
  CUDAGraph();
  CUDAGraph(CUDAGraph&&) noexcept;
  CUDAGraph& operator=(CUDAGraph&&) noexcept;
  ~CUDAGraph();

  /// Records this thread's work on the current GPU, on whichever streams, in the program's order.
  /// Until the end, whatever would wait for the GPU raises. So do an unprepared pattern or
  /// optimiser, a second GPU and `manual_seed`. Other threads must not synchronise the whole GPU or
  /// empty its cache meanwhile.
  void capture_begin();
  void capture_end();
  /// Both, around `step`. If that raises, the graph is reset.
  void capture(const std::function<void()>& step);

  /// Queues the work on the current stream.
  void replay();
  /// Drops the graph, or abandons its capture.
  void reset();

 private:
  std::unique_ptr<runtime::Graph> graph_;
};

/// Whether this thread is capturing a graph.
bool is_capturing();

/// What this thread has asked of GPUs so far.
struct Activity {
  /// Kernels, library calls, copies and replays.
  int64_t launches;
  /// Waits for queued work. Those of the allocator, while it grows or trims, are not counted.
  int64_t synchronizations;
};
Activity activity();

/// Splits a dense tensor along `dim`, evenly unless `chunk_sizes` is given, and copies a chunk to
/// each GPU. Like `gather`, it keeps channels-last, and is differentiable.
std::vector<Tensor> scatter(const Tensor& tensor, IntArrayRef devices,
                            const std::optional<std::vector<int64_t>>& chunk_sizes = std::nullopt,
                            int64_t dim = 0);
/// Concatenates tensors from any devices on one: by default the current GPU, and for -1 the CPU.
Tensor gather(TensorList tensors, int64_t dim = 0, std::optional<int> destination = std::nullopt);

}  // namespace cuda
}  // namespace lacuna
