// Stands in for NCCL on the emulated GPU, so that all above it can be tested. Its copies wait for
// the current stream alone, as NCCL does.

#include <vector>

#include "distributed/transport.h"

namespace lacuna::distributed {
namespace {

class EmulatedTransport final : public Transport {
 public:
  explicit EmulatedTransport(Transport& host) : Transport(host.place()), host_(host) {}

 private:
  void do_sum(const Tensor& tensor) override {
    const Tensor staged = tensor.cpu();
    host_.do_sum(staged);
    tensor.copy_(staged);
  }

  void do_broadcast(const Tensor& tensor, int root) override {
    const Tensor staged = tensor.cpu();
    host_.do_broadcast(staged, root);
    if (place().rank != root) tensor.copy_(staged);
  }

  void do_trade(ArrayRef<Message> sends, ArrayRef<Message> receives) override {
    const auto on_host = [](ArrayRef<Message> messages) {
      std::vector<Message> staged;
      for (const auto& [peer, tensor] : messages) staged.push_back({peer, tensor.cpu()});
      return staged;
    };
    const std::vector<Message> received = on_host(receives);
    host_.do_trade(on_host(sends), received);
    for (size_t i = 0; i < received.size(); ++i) receives[i].tensor.copy_(received[i].tensor);
  }

  Transport& host_;
};

}  // namespace

const GpuTransportMaker make_gpu_transport = [](Transport& host, Device) {
  return std::unique_ptr<Transport>(std::make_unique<EmulatedTransport>(host));
};

}  // namespace lacuna::distributed
