// Tensors that were made from a learned leaf, and no longer show its values.

#include "autograd/staleness.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <utility>

#include "autograd/accumulator.h"
#include "autograd/meta.h"

namespace lacuna::autograd {
namespace {
constexpr std::memory_order kRelaxed = std::memory_order_relaxed;
}

StalenessCheck::StalenessCheck(std::span<const Edge> roots, bool retain_graph)
    : retain_graph_(retain_graph) {
  for (const Edge& root : roots) newest_root_ = std::max(newest_root_, root.node->sequence_nr());
}

uint64_t StalenessCheck::last_change_of(const Node& node) {
  const Accumulator* accumulator = as_accumulator(&node);
  if (accumulator == nullptr || !accumulator->fits_leaf()) return 0;
  const Tensor& leaf = accumulator->leaf();
  AutogradMeta& meta = ensure_meta(leaf);
  const std::lock_guard lock(meta.mutex);
  if (std::exchange(meta.version_found, leaf._version()) != leaf._version())
    meta.found_at = next_sequence_nr();
  return meta.found_at;
}

void StalenessCheck::check(const Node& node, uint64_t last_change) const {
  const uint64_t last_run = node.last_run_.load(kRelaxed);
  if (last_run == 0 || last_change <= last_run || node.is_view()) return;
  LACUNA_REQUIRE_STATE(
      node.retained_.load(kRelaxed) && newest_root_ < last_run,
      "backward: the result of {} is stale. It was computed from a leaf that has been "
      "written since the last pass through it, as by an optimiser's step. Compute it anew "
      "in each step, or detach() it.",
      node.name());
}

void StalenessCheck::note_run(Node& node) const {
  node.last_run_.store(next_sequence_nr(), kRelaxed);
  node.retained_.store(retain_graph_, kRelaxed);
}

bool StalenessCheck::has_run(const Node& node) { return node.last_run_.load(kRelaxed) != 0; }

void StalenessCheck::overlook_last_write(const Tensor& leaf) {
  AutogradMeta* meta = find_meta(leaf);
  if (meta == nullptr) return;
  const std::lock_guard lock(meta->mutex);
  if (meta->version_found == leaf._version() - 1) ++meta->version_found;
}

void check_not_left_behind(const Tensor& view) {
  LACUNA_REQUIRE_STATE(
      !view.impl().storage()->is_adopted(),
      "An operand of sizes {} is stale. It shares the elements that a parameter or "
      "buffer had before "
      "set_data, a load or Module::to gave it others. Make it again, or "
      "detach() it to keep the old values.",
      view.sizes());
}

}  // namespace lacuna::autograd
