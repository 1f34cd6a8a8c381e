#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "lacuna/core/tensor.h"

namespace lacuna::autograd {

/// Where a gradient goes: to one output of the node that made a tensor. Without a node, nowhere.
struct Edge {
  std::shared_ptr<Node> node;
  uint32_t output = 0;
};

/// What the gradient of a tensor looks like inside the graph. For a sparse tensor it is the dense
/// gradient of the values.
struct Slot {
  explicit Slot(const Tensor& tensor)
      : sizes(tensor.impl().geometry().sizes), dtype(tensor.dtype()), device(tensor.device()) {}

  DimVector sizes;
  ScalarType dtype;
  Device device;

  friend bool operator==(const Slot& a, const Slot& b) {
    return a.sizes == b.sizes && a.dtype == b.dtype && a.device == b.device;
  }
};

struct Listeners;

/// One recorded op: what `Tensor::grad_fn` points to.
class Node {
 public:
  /// The gradient of one input, which `backward` fills in if it is wanted.
  struct Request {
    bool wanted = false;
    Tensor gradient;
  };

  /// What the slot of a sparse output does not say.
  struct SparseOutput {
    uint32_t output;
    Layout layout;
    DimVector sizes;
  };

  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  virtual ~Node();

  virtual std::string name() const = 0;
  /// Turns the gradients of the outputs, of which at least one is defined, into those of the
  /// inputs. The engine sums each over broadcast dims and converts it to fit its slot.
  virtual void backward(std::span<const Tensor> gradients, std::span<Request> inputs) = 0;
  /// Frees what was saved for `backward`.
  virtual void release_saved() {}
  /// Whether the outputs show the input's own elements, and so follow every write to it.
  virtual bool is_view() const { return false; }

  /// One edge per input.
  const std::vector<Edge>& next_edges() const { return next_edges_; }
  const std::vector<Slot>& outputs() const { return outputs_; }
  const std::vector<SparseOutput>& sparse_outputs() const { return sparse_outputs_; }
  /// Higher than that of every node that this one's edges lead to.
  uint64_t sequence_nr() const { return sequence_nr_; }

  /// The hooks on the outputs. Null unless asked to `create` them.
  Listeners* listeners(bool create = false);
  const Listeners* listeners() const { return listeners_.get(); }

 protected:
  Node();
  /// Places the node in the graph.
  void connect(std::vector<Edge> next_edges);
  /// Declares the next output, and returns its number.
  uint32_t add_output(const Tensor& output);

 private:
  friend class StalenessCheck;

  std::vector<Edge> next_edges_;
  std::vector<Slot> outputs_;
  std::vector<SparseOutput> sparse_outputs_;
  uint64_t sequence_nr_ = 0;
  /// When a pass last ran this node, as a sequence number or 0, and whether it kept the graph.
  std::atomic<uint64_t> last_run_ = 0;
  std::atomic<bool> retained_ = false;
  std::unique_ptr<Listeners> listeners_;
};

}  // namespace lacuna::autograd
