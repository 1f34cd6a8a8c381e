// The backward pass. It is iterative, so the depth of a graph is limited by memory alone, and it
// keeps its state to itself, so threads may run passes at once.

#include <algorithm>
#include <forward_list>
#include <memory_resource>
#include <unordered_map>
#include <utility>

#include "autograd/accumulator.h"
#include "autograd/boundary.h"
#include "autograd/gradient_sum.h"
#include "autograd/hooks.h"
#include "autograd/interceptions.h"
#include "autograd/meta.h"
#include "autograd/observer_scope.h"
#include "autograd/staleness.h"
#include "lacuna/autograd/backward.h"
#include "tensor/raw.h"

namespace lacuna::autograd {
namespace {

Edge input_edge(const char* op, const variable_list& inputs, size_t i) {
  check_defined(op, "an input", inputs[i]);
  Edge edge = gradient_edge(inputs[i]);
  LACUNA_REQUIRE_STATE(
      edge.node,
      "{}: input {} does not require grad. Call requires_grad_() on it before the forward pass.",
      op, i);
  return edge;
}

void run_node(Node& node, std::span<const Tensor> gradients, std::span<Node::Request> requests) {
  const ObserverScope observed(node, /*backward=*/true, gradients);
  node.backward(gradients, requests);
  observed.finish(requests);
}

/// The sum takes the memory of a term that nothing else can see.
Tensor sum_of(Tensor a, Tensor b) {
  if (!is_dense(a) || !is_dense(b)) return add_gradients(a, b);
  const auto can_hold_sum = [](const Tensor& term, const Tensor& other) {
    return is_private(term) && term.impl().geometry().fills_block() && adds_in_place(term, other);
  };
  if (!can_hold_sum(a, b)) {
    if (!can_hold_sum(b, a)) return add_gradients(a, b);
    std::swap(a, b);
  }
  add_in_place(a, b);
  return a;
}

class Pass {
 public:
  Pass(const char* op, const variable_list& outputs, const variable_list& grad_outputs) {
    LACUNA_REQUIRE(grad_outputs.empty() || grad_outputs.size() == outputs.size(),
                   "{}: there are {} outputs but {} gradients. Give one each, or none.", op,
                   outputs.size(), grad_outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      check_defined(op, "an output", outputs[i]);
      const Edge& root = roots_.emplace_back(gradient_edge(outputs[i]));
      LACUNA_REQUIRE_STATE(
          root.node,
          "{}: output {} does not require grad. Call requires_grad_() on a leaf that it "
          "is computed from, outside NoGradGuard.",
          op, i);
      add(visit(root.node.get()), root.output,
          seed(op, outputs[i], grad_outputs.empty() ? Tensor() : grad_outputs[i]));
    }
    // The list grows as it is walked, until it holds every node that the outputs lead to.
    for (size_t next = 0; next < order_.size(); ++next) {  // NOLINT(modernize-loop-convert)
      Step& step = *order_[next];
      step.first_child = children_.size();
      for (const Edge& edge : step.node->next_edges())
        children_.push_back(edge.node ? &visit(edge.node.get()) : nullptr);
    }
    // Later nodes first is an order in which each has all its gradients before it runs.
    std::ranges::sort(order_, std::greater(), &Step::turn);
  }

  /// Asks for the gradient that arrives at `edge`. False if the outputs do not lead there.
  bool keep(const Edge& edge) {
    const auto found = steps_.find(edge.node.get());
    if (found != steps_.end()) found->second.kept = true;
    return found != steps_.end();
  }

  /// Raises if one of `inputs` is a leaf that has outgrown a part of the graph, whose share of its
  /// gradient would else be left out.
  void check_fits(const variable_list& inputs) const {
    for (const Step* step : order_) {
      const Accumulator* accumulator = as_accumulator(step->node);
      if (accumulator == nullptr || accumulator->fits_leaf()) continue;
      for (const Tensor& input : inputs) {
        if (accumulator->is_of(input)) accumulator->leaf();
      }
    }
  }

  /// Asks for the gradients of all leaves, and of all results that retain theirs.
  void keep_all() {
    for (Step* step : order_) {
      const Accumulator* accumulator = as_accumulator(step->node);
      const Listeners* listeners = step->node->listeners();
      step->kept = accumulator != nullptr ? accumulator->leaf().requires_grad()
                                          : listeners != nullptr && !listeners->retained.empty();
    }
  }

  /// Runs the pass, and commits the gradients that are kept: all of them or none.
  void run_and_deliver(bool retain_graph) {
    try {
      interceptions_.begin([this] { return kept_leaves(); });
      if (!interceptions_.empty()) hasten_leaves();
      run(retain_graph);
      deliver();
    } catch (...) {
      interceptions_.fail();
      throw;
    }
    interceptions_.commit();
  }

  void run(bool retain_graph) {
    const StalenessCheck staleness(roots_, retain_graph);
    std::for_each(order_.rbegin(), order_.rend(), [&](Step* step) {
      step->last_change = StalenessCheck::last_change_of(*step->node);
      for (const Step* child : children_of(*step)) {
        if (!is_wanted(child)) continue;
        step->runs = true;
        step->last_change = std::max(step->last_change, child->last_change);
      }
    });
    std::vector<Node::Request> requests;
    for (Step* step : order_) {
      const std::span<Tensor> gradients = gradients_of(*step);
      if (!sparse_sums_.empty()) add_sparse_sums(*step);
      if (!is_wanted(step) || std::ranges::none_of(gradients, &Tensor::defined)) continue;
      run_hooks(*step->node, gradients);
      if (!interceptions_.empty()) offer(*step, gradients[0]);
      if (!step->runs) continue;
      const std::span<Step*> children = children_of(*step);
      requests.clear();
      for (const Step* child : children) requests.push_back({is_wanted(child), Tensor()});
      staleness.check(*step->node, step->last_change);
      {
        const GradientOffer so_far(gradient_of_only_input(*step));
        run_node(*step->node, gradients, requests);
      }
      staleness.note_run(*step->node);
      if (!retain_graph) step->node->release_saved();
      if (!step->kept) std::ranges::fill(gradients, Tensor());
      for (size_t i = 0; i < children.size(); ++i) {
        if (requests[i].wanted && requests[i].gradient.defined()) {
          add(*children[i], step->node->next_edges()[i].output, std::move(requests[i].gradient));
        }
      }
    }
  }

  /// Null if the outputs do not lead there.
  Tensor* arrived(const Node* node, uint32_t output) {
    const auto found = steps_.find(node);
    return found != steps_.end() ? &gradients_of(found->second)[output] : nullptr;
  }

 private:
  struct Step {
    Node* node;
    /// Higher ones come first.
    uint64_t turn;
    size_t first_gradient;
    size_t first_child = 0;
    /// When a pass last found that a leaf which it leads to had been written.
    uint64_t last_change = 0;
    bool kept = false;
    /// Whether it leads to a gradient that is kept.
    bool runs = false;
  };

  static bool is_wanted(const Step* step) { return step != nullptr && (step->kept || step->runs); }

  static Tensor seed(const char* op, const Tensor& output, const Tensor& given) {
    if (given.defined()) return import_gradient(op, given, output);
    LACUNA_REQUIRE(checked_product(output.sizes()) == 1,
                   "{}: an output has sizes {}, and only one with a single element needs no "
                   "gradient. Pass one, or sum() the output.",
                   op, output.sizes());
    return raw::full(Slot(output).sizes, 1, output.dtype(), output.device());
  }

  variable_list kept_leaves() const {
    variable_list leaves;
    for (const Step* step : order_) {
      const Accumulator* accumulator = as_accumulator(step->node);
      if (step->kept && accumulator != nullptr) leaves.push_back(accumulator->leaf());
    }
    return leaves;
  }

  /// Moves each leaf to just after the last node that sends it a gradient. One that an older graph
  /// shares would otherwise come at the very end.
  void hasten_leaves() {
    for (const Step* step : order_) {
      for (Step* child : children_of(*step)) {
        if (child != nullptr && as_accumulator(child->node) != nullptr) child->turn = step->turn;
      }
    }
    std::ranges::stable_sort(order_, std::greater(), &Step::turn);
  }

  void offer(const Step& step, Tensor& gradient) const {
    const Accumulator* accumulator = as_accumulator(step.node);
    if (accumulator != nullptr && interceptions_.take(accumulator->leaf(), gradient))
      gradient.reset();
  }

  void deliver() {
    std::vector<Delivery> deliveries;
    std::vector<std::shared_ptr<Retained>> receivers;
    std::forward_list<Tensor> stand_ins;
    for (const Step* step : order_) {
      if (!step->kept) continue;
      const std::span<Tensor> gradients = gradients_of(*step);
      if (const Accumulator* accumulator = as_accumulator(step->node)) {
        const Tensor& leaf = accumulator->leaf();
        if (gradients[0].defined())
          deliveries.push_back({&leaf.mutable_grad(), &leaf, std::move(gradients[0])});
        continue;
      }
      for (std::shared_ptr<Retained>& receiver : receivers_at(*step->node)) {
        if (const Tensor& gradient = gradients[receiver->output]; gradient.defined()) {
          stand_ins.push_front(receiver->form.stand_in());
          deliveries.push_back({&receiver->grad, &stand_ins.front(), gradient});
        }
        receivers.push_back(std::move(receiver));
      }
    }
    interceptions_.finish();
    commit(std::move(deliveries));
  }

  Step& visit(Node* node) {
    const auto [found, is_new] =
        steps_.try_emplace(node, Step{node, node->sequence_nr(), gradients_.size()});
    if (is_new) {
      order_.push_back(&found->second);
      gradients_.resize(gradients_.size() + node->outputs().size());
    }
    return found->second;
  }

  std::span<Tensor> gradients_of(const Step& step) {
    return std::span(gradients_).subspan(step.first_gradient, step.node->outputs().size());
  }
  std::span<Step*> children_of(const Step& step) {
    return std::span(children_).subspan(step.first_child, step.node->next_edges().size());
  }

  Tensor* gradient_of_only_input(const Step& step) {
    const std::span<Step*> children = children_of(step);
    if (children.size() != 1) return nullptr;
    return &gradients_of(*children[0])[step.node->next_edges()[0].output];
  }

  void add(const Step& step, uint32_t output, Tensor gradient) {
    const Slot& slot = step.node->outputs()[output];
    if (!is_dense(gradient) && gradient.sizes() != slot.sizes &&
        as_accumulator(step.node) == nullptr)
      gradient = gradient.to_dense();
    gradient = conform(std::move(gradient), slot);
    if (!is_dense(gradient))
      return sparse_sums_[step.first_gradient + output].add(std::move(gradient));
    add_to(gradients_of(step)[output], std::move(gradient));
  }

  /// Once all have arrived. Only a leaf's gradient stays sparse.
  void add_sparse_sums(const Step& step) {
    for (size_t output = 0; output < step.node->outputs().size(); ++output) {
      const auto found = sparse_sums_.extract(step.first_gradient + output);
      if (!found) continue;
      Tensor sum = found.mapped().total();
      add_to(gradients_of(step)[output],
             as_accumulator(step.node) != nullptr ? std::move(sum) : sum.to_dense());
    }
  }

  static void add_to(Tensor& total, Tensor gradient) {
    total = total.defined() ? sum_of(std::move(total), std::move(gradient)) : std::move(gradient);
  }

  /// These keep the graph alive.
  std::vector<Edge> roots_;
  Interceptions interceptions_;
  std::array<std::byte, 4096> first_block_;
  std::pmr::monotonic_buffer_resource arena_{first_block_.data(), first_block_.size()};
  std::pmr::unordered_map<const Node*, Step> steps_{&arena_};
  std::pmr::vector<Step*> order_{&arena_};
  std::pmr::vector<Step*> children_{&arena_};
  std::pmr::vector<Tensor> gradients_{&arena_};
  /// By the place of their total in `gradients_`.
  std::pmr::unordered_map<size_t, SparseSum> sparse_sums_{&arena_};
};

}  // namespace

void backward(const variable_list& outputs, const variable_list& grad_outputs,
              std::optional<bool> retain_graph, bool create_graph, const variable_list& inputs) {
  const ModeGuard mode({create_graph, thread_mode.tangents});
  Pass pass("backward", outputs, grad_outputs);
  if (!inputs.empty()) pass.check_fits(inputs);
  for (size_t i = 0; i < inputs.size(); ++i) {
    pass.keep(input_edge("backward", inputs, i));
    inputs[i].retain_grad();
  }
  if (inputs.empty()) pass.keep_all();
  pass.run_and_deliver(retain_graph.value_or(create_graph));
}

variable_list grad(const variable_list& outputs, const variable_list& inputs,
                   const variable_list& grad_outputs, std::optional<bool> retain_graph,
                   bool create_graph, bool allow_unused) {
  const ModeGuard mode({create_graph, thread_mode.tangents});
  Pass pass("grad", outputs, grad_outputs);
  pass.check_fits(inputs);
  const auto check_used = [&](size_t i, bool used) {
    LACUNA_REQUIRE_STATE(used || allow_unused,
                         "grad: the outputs do not depend on input {}. Pass allow_unused to get an "
                         "undefined tensor for it.",
                         i);
  };
  std::vector<Edge> edges;
  for (size_t i = 0; i < inputs.size(); ++i) {
    check_used(i, pass.keep(edges.emplace_back(input_edge("grad", inputs, i))));
  }
  pass.run(retain_graph.value_or(create_graph));

  variable_list gradients(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor* gradient = pass.arrived(edges[i].node.get(), edges[i].output);
    check_used(i, gradient != nullptr && gradient->defined());
    if (gradient != nullptr && gradient->defined())
      gradients[i] = export_gradient(*gradient, inputs[i]);
  }
  return gradients;
}

}  // namespace lacuna::autograd
