#include "lacuna/autograd/custom_function.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <optional>
#include <utility>

#include "autograd/boundary.h"
#include "autograd/in_place.h"
#include "autograd/op.h"
#include "autograd/tools/rule_reports.h"
#include "autograd/values.h"
#include "support/assigned.h"
#include "tensor/raw.h"

namespace lacuna::autograd {
namespace {

using detail::CustomCall;

std::optional<uint32_t> find_same(const variable_list& tensors, const Tensor& wanted) {
  const auto found =
      std::ranges::find_if(tensors, [&](const Tensor& tensor) { return tensor.is_same(wanted); });
  return found != tensors.end() ? std::optional<uint32_t>(found - tensors.begin()) : std::nullopt;
}

bool strays_from_pattern(const Tensor& gradient, const Tensor& form) {
  const auto nonzeros = [](const Tensor& tensor) {
    return values_of(tensor.coalesce()).count_nonzero().item<int64_t>();
  };
  return !is_dense(gradient) && !is_dense(form) &&
         nonzeros(gradient.sparse_mask(form)) < nonzeros(gradient);
}

class CustomNode final : public Node,
                         public AutogradContext,
                         public std::enable_shared_from_this<CustomNode> {
 public:
  explicit CustomNode(const CustomCall& call) : call_(call) { call_.inputs.clear(); }

  variable_list run(const variable_list& inputs,
                    const std::function<variable_list(AutogradContext*)>& forward) {
    const ObserverScope observed(*this, /*backward=*/false, inputs);
    const Tracking tracking = attach_inputs(inputs);
    {
      const ModeGuard untracked({});
      returned_ = forward(this);
    }
    check_writes(inputs);
    variable_list outputs = own_outputs(inputs, tracking);
    save(inputs, outputs, tracking);
    if (tracking.tangents) {
      const variable_list tangents = output_tangents();
      for (size_t i = 0; i < outputs.size(); ++i) {
        if (tangents[i].defined()) ensure_meta(outputs[i]).tangent = tangents[i];
      }
    }
    if (!dirty_.empty()) write_dirty(inputs, outputs, tracking);
    returned_ = to_save_ = dirty_ = constant_ = {};
    observed.finish(outputs);
    return outputs;
  }

  std::string name() const override {
    const std::unique_ptr<char, void (*)(void*)> text(
        abi::__cxa_demangle(call_.type->name(), nullptr, nullptr, nullptr), std::free);
    std::string full = text ? text.get() : call_.type->name();
    constexpr std::string_view kNoise = "(anonymous namespace)::";
    for (size_t at = full.find(kNoise); at != std::string::npos; at = full.find(kNoise))
      full.erase(at, kNoise.size());
    return full;
  }

  void backward(std::span<const Tensor> gradients, std::span<Request> requests) override {
    variable_list given;
    for (size_t i = 0; i < gradients.size(); ++i) {
      // The graph shares gradients among edges, and a rule may write to the ones it gets.
      const Tensor gradient = or_zeros(gradients[i], output_forms_[i]);
      given.push_back(gradient.defined() ? export_gradient(gradient.clone(), output_forms_[i])
                                         : Tensor());
    }
    const Assigned running(running_, {this, requests});
    const variable_list results = call_.backward(this, std::move(given));
    const std::string op = name();
    LACUNA_REQUIRE(results.size() == call_.argument_count,
                   "{}: backward returned {} gradients for {} arguments. Return one for each, "
                   "undefined for those that are not tensors.",
                   op, results.size(), call_.argument_count);
    for (size_t i = 0; i < results.size(); ++i) {
      LACUNA_REQUIRE(!results[i].defined() || std::ranges::binary_search(call_.positions, i),
                     "{}: backward returned a gradient for argument {}, which is not a tensor. "
                     "Return them in the order of the arguments.",
                     op, i);
    }
    for (size_t i = 0; i < requests.size(); ++i) {
      const Tensor& result = results[call_.positions[i]];
      if (!requests[i].wanted || !result.defined()) continue;
      const Tensor& form = input_forms_[i];
      const bool broadcast = is_dense(result) && broadcasts_to(form.sizes(), result.sizes());
      requests[i].gradient =
          import_gradient(op.c_str(), broadcast ? result.sum_to_size(form.sizes()) : result, form);
      if (off_pattern_report != nullptr && strays_from_pattern(result, form))
        *off_pattern_report = op;
    }
  }

  void release_saved() override {
    for (Kept& kept : saved_) {
      // Declared before the lock, so that it is freed after it.
      SavedTensor released;
      const std::lock_guard lock(mutex_);
      std::swap(released, kept.tensor);
    }
  }

  void save_for_backward(variable_list tensors) override { to_save_ = std::move(tensors); }
  void mark_dirty(const variable_list& inputs) override { dirty_ = inputs; }
  void mark_non_differentiable(const variable_list& outputs) override { constant_ = outputs; }
  void set_materialize_grads(bool materialize) override { materialize_ = materialize; }

  bool needs_input_grad(size_t index) const override {
    LACUNA_REQUIRE(
        index < wanted_.size(),
        "needs_input_grad: index is {}, but {} has {} tensor arguments. Count only those.", index,
        name(), wanted_.size());
    return running_.first == this ? running_.second[index].wanted : wanted_[index];
  }

  variable_list get_saved_variables() override {
    variable_list tensors;
    // The outputs' tangents have histories that lead back here, so they are derived again.
    variable_list tangents;
    for (const Kept& kept : saved_) {
      if (!kept.defined) {
        tensors.emplace_back();
        continue;
      }
      const bool differentiable = kept.output && differentiable_[*kept.output];
      const Edge history = differentiable && recorded_ ? Edge{shared_from_this(), *kept.output}
                           : kept.input                ? next_edges()[*kept.input]
                                                       : Edge();
      const SavedTensor saved = [&] {
        const std::lock_guard lock(mutex_);
        return kept.tensor;
      }();
      tensors.push_back(saved.unpack(*this, history));
      if (differentiable && thread_mode.tangents && !input_tangents_.empty()) {
        if (tangents.empty()) tangents = output_tangents();
        tensors.back() = with_derivatives(tensors.back(), thread_mode.gradients ? history : Edge(),
                                          tangents[*kept.output]);
      }
    }
    return tensors;
  }

 private:
  struct Kept {
    bool defined;
    std::optional<uint32_t> input;
    std::optional<uint32_t> output;
    SavedTensor tensor;
  };

  Tensor or_zeros(const Tensor& derivative, const Tensor& form) const {
    return derivative.defined() || !materialize_ || !form.defined() ? derivative
                                                                    : zeros_for(Slot(form));
  }

  Tracking attach_inputs(const variable_list& inputs) {
    std::vector<TensorRef> defined;
    std::ranges::copy_if(inputs, std::back_inserter(defined), &Tensor::defined);
    const Tracking tracking = tracking_of(defined);
    if (tracking.tangents && call_.jvp == nullptr)
      throw NoForwardRule(
          message("{}: an input is a dual, but the function has no forward-mode rule. Define jvp "
                  "beside backward.",
                  name()));
    std::vector<Edge> edges;
    for (const Tensor& input : inputs) {
      edges.push_back(tracking.gradients && input.defined() ? gradient_edge(input) : Edge());
      wanted_.push_back(edges.back().node != nullptr);
      input_forms_.push_back(tracking && input.defined() ? stand_in_for(input) : Tensor());
      versions_.push_back(input.defined() ? input._version() : 0);
      if (tracking.tangents)
        input_tangents_.push_back(input.defined() ? tangent_of(input) : Tensor());
    }
    connect(std::move(edges));
    recorded_ = tracking.gradients;
    return tracking;
  }

  void check_writes(const variable_list& inputs) const {
    for (const Tensor& tensor : dirty_) {
      LACUNA_REQUIRE(find_same(inputs, tensor) && find_same(returned_, tensor),
                     "{}: a tensor given to mark_dirty must be an input, and be returned.", name());
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      const bool tracked = wanted_[i] || (!input_tangents_.empty() && input_tangents_[i].defined());
      LACUNA_REQUIRE(
          !tracked || inputs[i]._version() == versions_[i] || find_same(dirty_, inputs[i]),
          "{}: forward wrote in place to input {}, which requires grad or is a dual. "
          "Declare it with "
          "mark_dirty, or write to a clone().",
          name(), i);
    }
  }

  /// Outputs with a history, and elements, of their own: a write to one that were an alias of an
  /// input or of another output could not be followed.
  variable_list own_outputs(const variable_list& inputs, Tracking tracking) {
    const ModeGuard untracked({});
    variable_list outputs;
    for (const Tensor& result : returned_) {
      LACUNA_REQUIRE(result.defined(),
                     "{}: forward returned an undefined tensor. Return an empty one instead.",
                     name());
      const auto shares = [&](const Tensor& other) {
        return other.defined() && other.impl().storage() == result.impl().storage();
      };
      const bool aliased =
          std::ranges::any_of(inputs, shares) || std::ranges::any_of(outputs, shares);
      const Tensor own = tracking && aliased ? result.clone() : result;
      outputs.push_back(
          !tracking && find_same(inputs, result)
              ? result
              : Tensor(own.impl().shallow_copy_and_detach(own.impl().version_counter(), true)));
      if (!tracking) continue;
      output_forms_.push_back(stand_in_for(result));
      differentiable_.push_back(result.is_floating_point() && !find_same(constant_, result));
      const uint32_t number = add_output(result);
      if (tracking.gradients && differentiable_.back())
        set_history(outputs.back(), {shared_from_this(), number});
    }
    return outputs;
  }

  void save(const variable_list& inputs, const variable_list& outputs, Tracking tracking) {
    saved_.clear();
    if (!tracking) return;
    for (const Tensor& tensor : to_save_) {
      Kept& kept = saved_.emplace_back(
          Kept{tensor.defined(), find_same(inputs, tensor), find_same(returned_, tensor), {}});
      // An input returned as it came is still that input; one that was written is the output.
      if (kept.input) (find_same(dirty_, tensor) ? kept.input : kept.output).reset();
      if (kept.defined)
        kept.tensor = {kept.output ? outputs[*kept.output] : tensor,
                       tracking.tangents && kept.input};
    }
  }

  void write_dirty(const variable_list& inputs, variable_list& outputs, Tracking tracking) {
    for (const Tensor& tensor : dirty_) {
      Tensor& output = outputs[*find_same(returned_, tensor)];
      if (tracking) overwrite("mark_dirty", tensor, values_of(output));
      tensor.impl().version_counter().bump();
      output = tensor;
    }
    // Again, now that the versions have moved.
    save(inputs, outputs, tracking);
  }

  variable_list output_tangents() {
    const ModeGuard no_second_tangent({thread_mode.gradients, false});
    variable_list given(call_.argument_count);
    for (size_t i = 0; i < input_tangents_.size(); ++i) {
      const Tensor tangent = or_zeros(input_tangents_[i], input_forms_[i]);
      if (tangent.defined()) given[call_.positions[i]] = export_tangent(tangent, input_forms_[i]);
    }
    variable_list tangents = call_.jvp(this, std::move(given));
    const std::string op = name();
    LACUNA_REQUIRE(tangents.size() == output_forms_.size(),
                   "{}: jvp returned {} tangents for {} outputs. Return one for each.", op,
                   tangents.size(), output_forms_.size());
    for (size_t i = 0; i < tangents.size(); ++i) {
      tangents[i] = differentiable_[i] && tangents[i].defined()
                        ? import_tangent(op.c_str(), tangents[i], output_forms_[i])
                        : Tensor();
    }
    return tangents;
  }

  /// This thread's innermost `backward`. Passes that share a node may want different gradients.
  static inline thread_local std::pair<const CustomNode*, std::span<const Request>> running_;

  CustomCall call_;
  /// Guards the tensors of `saved_`.
  std::mutex mutex_;
  bool materialize_ = true;
  bool recorded_ = false;
  std::vector<bool> wanted_;
  std::vector<bool> differentiable_;
  std::vector<int64_t> versions_;
  variable_list input_forms_;
  variable_list output_forms_;
  variable_list input_tangents_;
  std::vector<Kept> saved_;

  // Held only while `run` lasts.
  variable_list returned_;
  variable_list to_save_;
  variable_list dirty_;
  variable_list constant_;
};

}  // namespace

variable_list CustomCall::run(const std::function<variable_list(AutogradContext*)>& forward) const {
  return std::make_shared<CustomNode>(*this)->run(inputs, forward);
}

}  // namespace lacuna::autograd
