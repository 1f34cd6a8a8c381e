#include "distributed/buffers.h"

#include <algorithm>

#include "distributed/bucket.h"
#include "distributed/packed_sparse.h"
#include "support/check.h"

namespace lacuna::distributed {

std::string describe_all(const nn::Module::Tensors& tensors) {
  std::string lines;
  for (const auto& item : tensors) lines += message("\n{}: {}", item.key(), describe(*item));
  return lines;
}

void BufferSync::mark(const nn::Module::Tensors& buffers) {
  marks_.clear();
  for (const auto& item : buffers) marks_.push_back({*item, item->_version()});
}

Exchange BufferSync::survey(const std::string& title, const nn::Module::Tensors& buffers) const {
  Exchange exchange = {.op = kDataParallel,
                       .terms = title + describe_all(buffers),
                       .remedy =
                           "Run as many backward passes on all ranks. If their buffers are meant "
                           "to differ, turn broadcast_buffers off."};
  const std::vector<Tensor> all = buffers.values();
  for (size_t i = 0; i < all.size(); ++i) {
    const bool is_known = i < marks_.size() && marks_[i].buffer.is_same(all[i]);
    exchange.metadata.push_back(is_known && marks_[i].version == all[i]._version() ? 0 : 1);
  }
  return exchange;
}

void BufferSync::fetch(const ProcessGroup& group, const RankMetadata& written,
                       const nn::Module::Tensors& buffers) {
  const std::vector<Tensor> all = buffers.values();
  // Dense ones of one dtype and device go as one array, since most are tiny.
  std::vector<std::vector<Tensor>> batches;
  for (size_t i = 0; i < all.size(); ++i) {
    if (std::ranges::max(written.column(i)) == 0) continue;
    const auto batch = std::ranges::find_if(batches, [&](const std::vector<Tensor>& others) {
      return is_dense(all[i]) && is_dense(others[0]) && all[i].dtype() == others[0].dtype() &&
             all[i].device() == others[0].device();
    });
    (batch != batches.end() ? *batch : batches.emplace_back()).push_back(all[i]);
  }
  fetched_.clear();
  for (const std::vector<Tensor>& batch : batches) fetch_alike(group, batch);
  if (group.rank() == 0) fetched_.clear();
}

void BufferSync::fetch_alike(const ProcessGroup& group, const std::vector<Tensor>& buffers) {
  if (!is_dense(buffers[0])) {
    group.broadcast(fetched_.emplace_back(buffers[0], buffers[0].clone()).second);
    return;
  }
  std::vector<Tensor> parts;
  std::vector<int64_t> lengths;
  for (const Tensor& buffer : buffers) {
    parts.push_back(buffer.flatten());
    lengths.push_back(buffer.numel());
  }
  const Tensor flat = cat(parts);
  group.broadcast(flat);
  parts = flat.split(lengths);
  for (size_t i = 0; i < buffers.size(); ++i)
    fetched_.emplace_back(buffers[i], parts[i].view(buffers[i].sizes()));
}

void BufferSync::commit() {
  for (const auto& [buffer, value] : std::exchange(fetched_, {})) {
    if (buffer.impl().pattern() == value.impl().pattern()) {
      stored(buffer).copy_(stored(value));
    } else {
      buffer.set_data(value);
    }
  }
}

}  // namespace lacuna::distributed
