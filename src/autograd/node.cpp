#include "lacuna/autograd/node.h"

#include <atomic>
#include <new>
#include <utility>

#include "autograd/hooks.h"
#include "autograd/meta.h"

namespace lacuna::autograd {

Node::Node() = default;

Listeners* Node::listeners(bool create) {
  if (create && !listeners_) listeners_ = std::make_unique<Listeners>();
  return listeners_.get();
}

Node::~Node() {
  // Destroying the next node from here would recurse as deep as the graph. Instead the outermost
  // destructor on a thread collects the nodes that become unreachable, and drops them in a loop.
  static thread_local std::vector<Edge>* orphans = nullptr;
  if (orphans != nullptr) {
    try {
      for (Edge& edge : next_edges_) {
        if (edge.node) orphans->push_back(std::move(edge));
      }
    } catch (const std::bad_alloc&) {
      // The list cannot grow, so the rest go by recursion, which frees memory for it.
      next_edges_.clear();
    }
    return;
  }
  orphans = &next_edges_;
  while (!next_edges_.empty()) {
    const Edge last = std::move(next_edges_.back());
    next_edges_.pop_back();
  }
  orphans = nullptr;
}

uint64_t next_sequence_nr() {
  static std::atomic<uint64_t> next = 1;
  return next.fetch_add(1, std::memory_order_relaxed);
}

void Node::connect(std::vector<Edge> next_edges) {
  next_edges_ = std::move(next_edges);
  sequence_nr_ = next_sequence_nr();
}

uint32_t Node::add_output(const Tensor& output) {
  const uint32_t number = outputs_.size();
  outputs_.emplace_back(output);
  if (output.layout() != kStrided)
    sparse_outputs_.push_back({number, output.layout(), output.sizes()});
  return number;
}

}  // namespace lacuna::autograd
