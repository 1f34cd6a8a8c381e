#include "distributed/transport.h"

#include <numeric>
#include <vector>

namespace lacuna::distributed {

void Transport::sum(const Tensor& tensor) {
  if (tensor.numel() == 0) return;
  do_sum(tensor);
  received_bytes += 2 * bytes_of(tensor) * (place_.size - 1) / place_.size;
}

void Transport::broadcast(const Tensor& tensor, int root) {
  if (tensor.numel() == 0) return;
  do_broadcast(tensor, root);
  if (place_.rank != root) received_bytes += bytes_of(tensor);
}

Tensor Transport::all_to_all_v(TensorList outgoing, IntArrayRef rows) {
  const Tensor& own = outgoing[place_.rank];
  std::vector<int64_t> sizes = own.sizes().vec();
  sizes[0] = std::reduce(rows.begin(), rows.end());
  Tensor all = own.new_empty(sizes);
  const std::vector<Tensor> incoming = all.split(rows);
  incoming[place_.rank].copy_(own);

  std::vector<Message> sends;
  std::vector<Message> receives;
  // Each rank starts with another peer, so that they do not all send to one at once.
  for (int step = 1; step < place_.size; ++step) {
    const int peer = (place_.rank + step) % place_.size;
    if (outgoing[peer].numel() > 0) sends.push_back({peer, outgoing[peer].contiguous()});
    if (incoming[peer].numel() > 0) receives.push_back({peer, incoming[peer]});
  }
  do_trade(sends, receives);
  received_bytes += bytes_of(all) - bytes_of(own);
  return all;
}

Tensor Transport::gather(const Tensor& tensor, IntArrayRef rows) {
  return all_to_all_v(std::vector<Tensor>(place_.size, tensor.contiguous()), rows);
}

}  // namespace lacuna::distributed
