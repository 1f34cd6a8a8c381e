#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "lacuna/core/tensor.h"

namespace lacuna::distributed {

/// Where this process stands in the job.
struct Place {
  int rank = 0;
  int size = 1;
  int local_rank = 0;
  /// The ranks of this machine, this one included, that may run on any of its cores.
  int core_sharers = 1;
};

/// What this process has been sent.
inline std::atomic<int64_t> received_bytes = 0;

inline int64_t bytes_of(const Tensor& tensor) { return tensor.numel() * tensor.element_size(); }

/// Moves the dense tensors of one kind of device. The ranks have agreed on each call beforehand.
class Transport {
 public:
  explicit Transport(const Place& place) : place_(place) {}
  virtual ~Transport() = default;

  const Place& place() const { return place_; }

  /// In place. `tensor` is contiguous, and its dtype is its own `sum_type`.
  void sum(const Tensor& tensor);
  /// In place. `tensor` is contiguous.
  void broadcast(const Tensor& tensor, int root);
  /// Sends `outgoing[r]` to each rank r, receives `rows[r]` rows from it, and returns them all in
  /// the order of the ranks.
  Tensor all_to_all_v(TensorList outgoing, IntArrayRef rows);
  /// As `all_to_all_v`, sending all ranks the same.
  Tensor gather(const Tensor& tensor, IntArrayRef rows);

  // What each kind of device supplies. No tensor is empty.

  /// Contiguous, and for or from another rank.
  struct Message {
    int peer;
    Tensor tensor;
  };

  virtual void do_sum(const Tensor& tensor) = 0;
  virtual void do_broadcast(const Tensor& tensor, int root) = 0;
  virtual void do_trade(ArrayRef<Message> sends, ArrayRef<Message> receives) = 0;

 private:
  Place place_;
};

/// The dtype in which `dtype` is summed: int32, int64, float32 or float64.
inline ScalarType sum_type(ScalarType dtype) {
  return promote_types(dtype, isFloatingType(dtype) ? kFloat32 : kInt32);
}

using GpuTransportMaker = std::unique_ptr<Transport> (*)(Transport& host, Device device);
/// All ranks call it together. Null in a build without NCCL.
extern const GpuTransportMaker make_gpu_transport;

}  // namespace lacuna::distributed
