#include "lacuna/autograd/anomaly_mode.h"

#include <optional>

#include "autograd/hooks.h"
#include "autograd/meta.h"
#include "autograd/observer.h"
#include "autograd/tools/describe.h"
#include "tensor/raw.h"

namespace lacuna::autograd {
namespace {

using profiler::Kind;

struct Found {
  size_t tensor;
  DimVector coordinates;
};

std::optional<Found> first_nan(std::span<const Tensor> tensors) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!tensors[i].defined() || !tensors[i].is_floating_point()) continue;
    const Tensor places = raw::elements(tensors[i]).isnan().flatten().nonzero();
    if (places.numel() > 0) return Found{i, coordinates_of(tensors[i], places[0].item<int64_t>())};
  }
  return std::nullopt;
}

/// An op or a gradient rule may pass through NaN on its way, and mask it out again.
bool is_within_a_rule(const Call& call) {
  for (const Call* outer = call.outer; outer != nullptr; outer = outer->outer) {
    if (outer->kind != Kind::Scope) return true;
  }
  return false;
}

/// A view computes nothing, and may show memory that is yet to be written.
bool is_view(const Call& call, std::span<const Tensor> results) {
  return !results.empty() && call.inputs.size() == 1 && call.inputs[0].defined() &&
         !results[0].is_same(call.inputs[0]) &&
         results[0].impl().storage() == call.inputs[0].impl().storage();
}

class NanObserver final : public Observer {
 public:
  explicit NanObserver(AnomalyOptions options) : options_(options) {}

  void observe(const Call& call, std::span<const Tensor> results) override {
    if (call.kind == Kind::Op) check_op(call, results);
    if (call.kind == Kind::Backward) check_gradients(call, results);
  }

 private:
  void check_op(const Call& call, std::span<const Tensor> results) {
    const bool is_inner = is_within_a_rule(call);
    std::string origin = message("op {} under the guard, on {}", is_inner ? ops_ + 1 : ++ops_,
                                 describe(call.inputs));
    for (const Call* outer = call.outer; outer != nullptr; outer = outer->outer)
      origin += message(", in \"{}\"", outer->name);
    for (const Tensor& result : results) {
      const AutogradMeta* meta = find_meta(result);
      if (meta != nullptr && meta->history.node)
        meta->history.node->listeners(true)->origin = origin;
    }
    if (!options_.check_forward || is_inner || is_view(call, results)) return;
    const std::optional<Found> made = first_nan(results);
    if (!made) return;
    const std::optional<Found> given = first_nan(call.inputs);
    fail<Error>(
        "anomaly: {} returned NaN at {}. It is {}. {} If the NaN is meant, turn check_forward off.",
        call.name, made->coordinates, origin,
        given ? message("Input {} held NaN at {} already, from the data or an in-place write.",
                        given->tensor, given->coordinates)
              : "Its inputs held none: keep them finite and within its domain.");
  }

  static void check_gradients(const Call& call, std::span<const Tensor> gradients) {
    const std::optional<Found> made = first_nan(gradients);
    if (!made) return;
    const Listeners* listeners = call.node->listeners();
    fail<Error>(
        "anomaly: the gradient of {} is NaN for its input {}, at stored element {}. It is {}. {}",
        call.name, made->tensor, made->coordinates,
        listeners != nullptr && !listeners->origin.empty()
            ? listeners->origin
            : "an op from outside the guard, which gave " + describe_output(*call.node, 0),
        first_nan(call.inputs)
            ? "The gradient that it got held NaN already: look at hooks, and at what was passed "
              "to backward."
            : "The gradient that it got held none: keep its inputs where its derivative is "
              "finite, even those whose results are masked out later.");
  }

  AnomalyOptions options_;
  int64_t ops_ = 0;
};

}  // namespace

DetectAnomalyGuard::DetectAnomalyGuard(AnomalyOptions options)
    : observer_(std::make_unique<NanObserver>(options)) {}

DetectAnomalyGuard::~DetectAnomalyGuard() = default;

}  // namespace lacuna::autograd
