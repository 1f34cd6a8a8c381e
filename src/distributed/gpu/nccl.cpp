// GPU tensors travel through NCCL, on the current stream.

#include <nccl.h>

#include "distributed/transport.h"
#include "lacuna/cuda.h"
#include "lacuna/ops/factories.h"
#include "support/check.h"

namespace lacuna::distributed {
namespace {

void check(ncclResult_t result) {
  LACUNA_REQUIRE_STATE(
      result == ncclSuccess,
      "ProcessGroup: NCCL failed: {}. Give each rank a GPU of its own, as local_device() "
      "does. NCCL_DEBUG=WARN prints more.",
      ncclGetErrorString(result));
}

class NcclTransport final : public Transport {
 public:
  NcclTransport(Transport& host, Device device) : Transport(host.place()), device_(device) {
    ncclUniqueId id = {};
    if (place().rank == 0) check(ncclGetUniqueId(&id));
    host.broadcast(from_blob(&id, {int64_t{sizeof(id)}}, kUInt8), 0);
    const cuda::CUDAGuard guard(device_);
    check(ncclCommInitRank(&ranks_, place().size, id, place().rank));
  }

 private:
  static ncclDataType_t type_of(ScalarType dtype) {
    if (isFloatingType(dtype)) return dtype == kFloat32 ? ncclFloat32 : ncclFloat64;
    return dtype == kInt32 ? ncclInt32 : ncclInt64;
  }

  cudaStream_t stream() const { return cuda::getCurrentCUDAStream(device_.index()); }

  void do_sum(const Tensor& tensor) override {
    const cuda::CUDAGuard guard(device_);
    check(ncclAllReduce(tensor.data_ptr(), tensor.data_ptr(), tensor.numel(),
                        type_of(tensor.dtype()), ncclSum, ranks_, stream()));
  }

  void do_broadcast(const Tensor& tensor, int root) override {
    const cuda::CUDAGuard guard(device_);
    check(ncclBroadcast(tensor.data_ptr(), tensor.data_ptr(), bytes_of(tensor), ncclUint8, root,
                        ranks_, stream()));
  }

  void do_trade(ArrayRef<Message> sends, ArrayRef<Message> receives) override {
    const cuda::CUDAGuard guard(device_);
    check(ncclGroupStart());
    for (const auto& [peer, tensor] : sends)
      check(ncclSend(tensor.data_ptr(), bytes_of(tensor), ncclUint8, peer, ranks_, stream()));
    for (const auto& [peer, tensor] : receives)
      check(ncclRecv(tensor.data_ptr(), bytes_of(tensor), ncclUint8, peer, ranks_, stream()));
    check(ncclGroupEnd());
  }

  Device device_;
  ncclComm_t ranks_ = nullptr;
};

}  // namespace

const GpuTransportMaker make_gpu_transport = [](Transport& host, Device device) {
  return std::unique_ptr<Transport>(std::make_unique<NcclTransport>(host, device));
};

}  // namespace lacuna::distributed
