#include "autograd/tools/gradcheck_subject.h"

#include <algorithm>

#include "autograd/boundary.h"
#include "autograd/meta.h"
#include "autograd/tools/describe.h"
#include "autograd/values.h"
#include "lacuna/autograd/forward_ad.h"
#include "tensor/raw.h"

namespace lacuna::autograd {
namespace {

int64_t stored_count(const Tensor& tensor) { return product(Slot(tensor).sizes); }

Tensor as_vector(const Tensor& tensor) {
  return raw::contiguous(raw::elements(tensor), kFloat64).flatten();
}

/// Moves the stored elements for as long as it lives. That is done in place, so that a function
/// which reaches the tensor by another route, as a module does its parameters, sees it too.
class Nudge {
 public:
  Nudge(const Tensor& tensor, const Tensor& move)
      : elements_(raw::elements(tensor)),
        original_(raw::copy_of(elements_, tensor.dtype(), tensor.device())) {
    raw::copy(elements_, original_ + move.view(original_.sizes()));
  }
  Nudge(const Nudge&) = delete;
  Nudge& operator=(const Nudge&) = delete;
  ~Nudge() { raw::copy(elements_, original_); }

 private:
  Tensor elements_;
  Tensor original_;
};

}  // namespace

Tensor stored_gradient(const Tensor& output, const Tensor& input, const Tensor& weights,
                       bool create_graph) {
  const Tensor gradient = output.requires_grad()
                              ? grad({output}, {input}, {weights}, true, create_graph, true)[0]
                              : Tensor();
  return gradient.defined() ? import_gradient("gradcheck", gradient, input)
                            : zeros_for(Slot(input));
}

Subject::Subject(const char* op, const CheckedFunction& function, const variable_list& inputs)
    : op_(op), function_(function), inputs_(inputs), outputs_(function(inputs)) {
  for (Tensor& output : outputs_) {
    if (!output.defined() || !output.is_floating_point()) {
      output = Tensor();
    } else if (!is_dense(output)) {
      output = output.coalesce();
    }
  }
  LACUNA_REQUIRE(
      std::ranges::any_of(outputs_, &Tensor::defined),
      "{}: the function has no floating result, so there is nothing to check. Return one.", op);
  value_ = joined_elements(outputs_);
}

Tensor Subject::joined_elements(const variable_list& outputs) const {
  LACUNA_REQUIRE(outputs.size() == outputs_.size(),
                 "{}: the function gave {} results and then {}. Check at a point where they hold "
                 "still.",
                 op_, outputs_.size(), outputs.size());
  variable_list parts;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& first = outputs_[i];
    if (!first.defined()) continue;
    LACUNA_REQUIRE(
        outputs[i].sizes() == first.sizes() && outputs[i].layout() == first.layout(),
        "{}: the result's sizes went from {} to {} when an input moved by eps. Check at a "
        "point where they hold still.",
        op_, first.sizes(), outputs[i].sizes());
    const Tensor elements = is_dense(first) ? outputs[i] : values_of(outputs[i].sparse_mask(first));
    parts.push_back(elements.flatten().to((parts.empty() ? first : parts[0]).device(), kFloat64));
  }
  return parts.size() == 1 ? parts[0] : cat(parts);
}

bool Subject::repeats() const {
  return joined_elements(function_(inputs_)).detach().allclose(value_.detach(), 0, 0, true);
}

Tensor Subject::value_after(size_t input, const Tensor& move) const {
  const Nudge nudge(inputs_[input], move);
  // A copy, since the value may be a view of the input.
  return raw::copy_of(joined_elements(function_(inputs_)), kFloat64, value_.device());
}

Tensor Subject::numeric(size_t input, const Tensor& direction, double eps) const {
  const Tensor above = value_after(input, direction * eps);
  return (above - value_after(input, direction * -eps)) / (2 * eps);
}

Tensor Subject::forward(size_t input, const Tensor& direction) const {
  const Tensor& primal = inputs_[input];
  const Tensor stored = direction.view(Slot(primal).sizes);
  const Tensor dual =
      forward_ad::make_dual(primal, is_dense(primal) ? stored : with_values(primal, stored));
  variable_list duals = inputs_;
  std::ranges::replace_if(
      duals, [&](const Tensor& other) { return other.is_same(primal); }, dual);
  const Tensor tangent = tangent_of(joined_elements(function_(duals)));
  return as_vector(tangent.defined() ? tangent : zeros_for(Slot(value_)));
}

Tensor Subject::reverse(size_t input, const Tensor& weights) const {
  return as_vector(stored_gradient(value_, inputs_[input], weights, false));
}

Tensor Subject::reverse_if_coalesced(size_t input, const Tensor& weights) const {
  variable_list merged = inputs_;
  merged[input] = inputs_[input].coalesce();
  const Tensor value = joined_elements(function_(merged));
  return as_vector(stored_gradient(value, inputs_[input], weights, false));
}

int64_t Subject::columns(size_t input) const { return stored_count(inputs_[input]); }

Tensor Subject::unit_direction(size_t input, int64_t column) const {
  return as_vector(unit_vector(Slot(inputs_[input]), column));
}

Tensor Subject::unit_weights(int64_t row) const { return unit_vector(Slot(value_), row); }

std::pair<size_t, DimVector> Subject::locate(int64_t row) const {
  for (size_t i = 0;; ++i) {
    if (!outputs_[i].defined()) continue;
    if (row < stored_count(outputs_[i])) return {i, coordinates_of(outputs_[i], row)};
    row -= stored_count(outputs_[i]);
  }
}

}  // namespace lacuna::autograd
