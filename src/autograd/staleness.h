#pragma once

#include <cstdint>
#include <span>

#include "lacuna/autograd/node.h"

namespace lacuna::autograd {

/// Stops a training loop that keeps a copy of learned values, and so would never see them change.
///
/// Many nodes save no tensor that a later write could invalidate. So a pass also raises when it
/// meets a copy that an earlier pass went through, if a leaf beneath has been written in between.
/// Only a retained graph may be run again as it stood, since its gradients are still true.
class StalenessCheck {
 public:
  StalenessCheck(std::span<const Edge> roots, bool retain_graph);

  /// When a pass first found the leaf of `node` as it is now. 0 if `node` is not a leaf's.
  static uint64_t last_change_of(const Node& node);
  /// `last_change` is the latest of those among the leaves that `node` leads to.
  void check(const Node& node, uint64_t last_change) const;
  void note_run(Node& node) const;

  static bool has_run(const Node& node);
  /// For a write that changes nothing that an earlier op has read.
  static void overlook_last_write(const Tensor& leaf);

 private:
  uint64_t newest_root_ = 0;
  bool retain_graph_;
};

}  // namespace lacuna::autograd
