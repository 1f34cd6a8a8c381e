#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "lacuna/core/tensor.h"

namespace lacuna::distributed {

class Channel;

enum class ReduceOp : uint8_t { SUM, AVG, PRODUCT, MIN, MAX };

/// A handle to all the processes, or ranks, that `mpirun` started. Without `mpirun` there is one.
///
/// Every rank must make the same calls in the same order, from one thread at a time. Each call
/// first compares its arguments across the ranks. If they do not match, are wrong on any rank, or a
/// rank has exited, it raises on all ranks and changes nothing.
///
/// Tensors are dense or sparse, of any dtype and layout. Those on the CPU go through MPI, and those
/// on a GPU through NCCL, on the current stream. Sparse tensors that have one pattern on all ranks
/// exchange only their values. Nothing here is differentiable: a tensor that requires grad raises,
/// unless under `NoGradGuard`.
///
/// Ranks recognise a pattern by a 64-bit hash of its indices, which is computed once. Tensors on a
/// GPU never pass through the CPU, so without NCCL an exchange of them raises.
class ProcessGroup {
 public:
  /// The first one starts MPI, unless the program has, and waits for the other ranks. Exchanges
  /// overlap computation only with `MPI_THREAD_MULTIPLE`, which it asks for. It divides
  /// `get_num_threads()` by the number of ranks that may run on this rank's cores.
  ///
  /// A program that starts MPI itself should ask for that level too. With `MPI_THREAD_SERIALIZED`,
  /// lacuna calls MPI only from the program's own threads.
  ProcessGroup();

  int rank() const;
  int size() const;
  /// Among the ranks of this machine.
  int local_rank() const;
  /// For `kCUDA` without an index, the GPU whose turn `local_rank()` is. Otherwise `device`.
  Device local_device(Device device) const;

  /// How long a call waits for the other ranks to make it: at first 30 minutes. After a timeout
  /// every call raises, and this rank's exit ends the job.
  void set_timeout(std::chrono::duration<double> timeout) const;
  /// All that this rank has been sent, the comparisons of arguments included. A dense sum counts as
  /// the 2 (size - 1) / size of its bytes that a ring moves.
  int64_t bytes_received() const;

  /// Overwrites `tensor` with that of rank `src`. A sparse one takes its pattern too, with any
  /// duplicates and in their order, as the results of `all_gather` and `all_to_all` do.
  void broadcast(const Tensor& tensor, int src = 0) const;
  /// Overwrites `tensor` with the same bits on all ranks. Narrow floats are summed in float32.
  ///
  /// Sparse tensors on different patterns combine as `add`, `mul`, `minimum` and `maximum` do, so a
  /// sum has the union. For them, and for ops besides `SUM` and `AVG`, each rank receives the
  /// stored entries of all the others.
  void all_reduce(const Tensor& tensor, ReduceOp op = ReduceOp::SUM) const;
  /// A copy of each rank's tensor. They may differ in `size(0)` and in pattern.
  std::vector<Tensor> all_gather(const Tensor& tensor) const;
  /// Sends `tensors[r]` to rank r, and returns what each rank sent to this one. They may differ as
  /// in `all_gather`.
  std::vector<Tensor> all_to_all(TensorList tensors) const;
  /// Returns once all ranks have called it. It does not wait for GPUs.
  void barrier() const;
  /// Runs `work`, and waits for the other ranks to run theirs. If it raises anywhere on one rank,
  /// this raises on all, and they can go on. `name` must be the same on all ranks.
  void together(const std::string& name, const std::function<void()>& work) const;

  /// For the library's own use.
  Channel& channel() const { return *channel_; }

 private:
  Channel* channel_;
};

}  // namespace lacuna::distributed
