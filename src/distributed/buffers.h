#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "distributed/channel.h"
#include "lacuna/distributed/process_group.h"
#include "lacuna/nn/module.h"

namespace lacuna::distributed {

/// Keeps buffers as they are on rank 0. Only those that some rank has written are sent, so a
/// constant one, such as an adjacency, costs nothing.
class BufferSync {
 public:
  /// Notes that the ranks' buffers are equal now.
  void mark(const nn::Module::Tensors& buffers);
  /// Compares the ranks' buffers. It has a fact for each: whether this rank has written it.
  Exchange survey(const std::string& title, const nn::Module::Tensors& buffers) const;
  /// Gets rank 0's, by the metadata of the survey, and changes none.
  void fetch(const ProcessGroup& group, const RankMetadata& written,
             const nn::Module::Tensors& buffers);
  /// Writes what `fetch` got.
  void commit();

 private:
  struct Mark {
    Tensor buffer;
    int64_t version;
  };

  void fetch_alike(const ProcessGroup& group, const std::vector<Tensor>& buffers);

  std::vector<Mark> marks_;
  /// A buffer, and what it is to become.
  std::vector<std::pair<Tensor, Tensor>> fetched_;
};

/// A line for each tensor, for the terms of an exchange.
std::string describe_all(const nn::Module::Tensors& tensors);

}  // namespace lacuna::distributed
