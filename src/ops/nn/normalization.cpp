// Layer and batch normalisation are one op, which differs in the dims that share statistics.

#include "lacuna/ops/normalization.h"

#include "autograd/op.h"
#include "ops/nn/images.h"
#include "support/float_range.h"
#include "support/recomputation.h"
#include "support/widened.h"
#include "tensor/backend.h"
#include "tensor/raw.h"

namespace lacuna {
namespace {

using Statistics = kernels::Normalize::Statistics;

/// The input less its mean and times `scale`, in tracked ops.
struct Standardized {
  Tensor values;
  Tensor scale;
};

/// Returns the output, and the moments [3, groups]: the mean, variance and scale.
struct Normalize {
  static constexpr size_t differentiable_outputs = 1;
  const char* name;
  Statistics statistics;
  /// The input in memory: [rows, channels, length].
  std::array<int64_t, 3> shape;
  MemoryFormat format;
  /// The dims that share statistics.
  DimVector dims;
  /// The sizes in which weight and bias broadcast over the input.
  DimVector parameter_sizes;
  double eps;

  /// `mean` and `variance` are undefined unless the statistics are given. Only `input` may be
  /// narrow.
  std::array<Tensor, 2> forward(const Tensor& input, const Tensor& weight, const Tensor& bias,
                                const Tensor& mean, const Tensor& variance) const {
    const int64_t groups = shape[statistics == Statistics::OfRows ? 0 : 1];
    const Tensor moments = raw::empty({3, groups}, weight.dtype(), input.device());
    if (statistics == Statistics::Given) {
      raw::copy(moments[0], mean);
      raw::copy(moments[1], variance);
    }
    const Tensor output = empty_like_input(input);
    if (output.numel() > 0) {
      Backend(input.device())
          ->normalize(for_kernel(input, weight, raw::data(bias), moments, output));
    }
    return {output, moments};
  }

  static Saves saves(size_t) { return Saves::inputs(2) | Saves::output(1); }

  Tensor backward(const Saved& saved, const Tensor& incoming, size_t input) const {
    const Tensor grad = widened(incoming);
    const Tensor& weight = saved.input(1);
    if (input == 0) return along(standardize(saved), grad * weight.reshape(parameter_sizes));
    const Tensor terms = input == 1 ? grad * standardize(saved).values : grad;
    return terms.sum_to_size(parameter_sizes).reshape(weight.sizes());
  }

  /// The kernel finds all three gradients at once.
  void fused_backward(const Saved& saved, const Tensor& grad, Requests requests) const {
    const Tensor& input = saved.input(0);
    const Tensor& weight = saved.input(1);
    const bool is_empty = input.numel() == 0;
    requests[0].gradient = empty_like_input(input);
    for (autograd::Node::Request& request : requests.subspan(1, 2)) {
      request.gradient = is_empty ? raw::full(weight.sizes(), 0, weight.dtype(), input.device())
                                  : raw::empty(weight.sizes(), weight.dtype(), input.device());
    }
    if (is_empty) return;
    Backend(input.device())
        ->normalize_backward(
            {.forward = for_kernel(input, weight, nullptr, saved.output(1), requests[0].gradient),
             .grad = raw::data(packed_as(grad, format)),
             .weight_grad = raw::data(requests[1].gradient),
             .bias_grad = raw::data(requests[2].gradient)});
  }

  Tensor tangent(const Saved& saved, Inputs tangents) const {
    const Standardized x = standardize(saved);
    return along(x, widened(tangents[0])) * saved.input(1).reshape(parameter_sizes) +
           x.values * tangents[1]->reshape(parameter_sizes) + tangents[2]->reshape(parameter_sizes);
  }

  Standardized standardize(const Saved& saved) const {
    const Tensor input = widened(saved.input(0));
    if (statistics == Statistics::Given) {
      const Tensor& moments = saved.output(1);
      const Tensor scale = moments[2].reshape(parameter_sizes);
      return {(input - moments[0].reshape(parameter_sizes)) * scale, scale};
    }
    const Tensor centred = input - input.mean(dims, true);
    // Only the CPU has made sure that the squares fit.
    const Tensor wide = input.is_cpu() ? centred : centred.to(kFloat64);
    const Tensor scale = (wide.square().mean(dims, true) + eps).rsqrt().to(input.dtype());
    return {centred * scale, scale};
  }

  /// The derivative of `standardize` along `direction`. Its Jacobian is symmetric.
  Tensor along(const Standardized& x, const Tensor& direction) const {
    if (statistics == Statistics::Given) return direction * x.scale;
    return (direction - direction.mean(dims, true) -
            x.values * (direction * x.values).mean(dims, true)) *
           x.scale;
  }

  Tensor empty_like_input(const Tensor& input) const {
    return raw::allocate(Geometry::packed(name, input.sizes(), format), input.dtype(),
                         input.device());
  }

  kernels::Normalize for_kernel(const Tensor& input, const Tensor& weight, const void* bias,
                                const Tensor& moments, const Tensor& output) const {
    const auto moment = [&](int64_t row) {
      return raw::data<std::byte>(moments) + row * moments.size(1) * elementSize(moments.dtype());
    };
    return {.dtype = weight.dtype(),
            .statistics = statistics,
            .rows = shape[0],
            .channels = shape[1],
            .length = shape[2],
            .eps = eps,
            .input = raw::data(input),
            .weight = raw::data(weight),
            .bias = bias,
            .mean = moment(0),
            .variance = moment(1),
            .scale = moment(2),
            .output = raw::data(output),
            .storage = input.dtype()};
  }
};

void check_input(const char* op, const Tensor& input, double eps) {
  check_dense(op, "input", input);
  check_floating(op, "input", input);
  LACUNA_REQUIRE(eps >= 0, "{}: eps is {}, but must not be negative.", op, eps);
}

void check_optional(const char* op, const char* name, const Tensor& tensor, IntArrayRef sizes,
                    const Tensor& input) {
  if (!tensor.defined()) return;
  check_dense(op, name, tensor);
  check_same_device(op, "input", input, name, tensor);
  if (tensor.dtype() != kernels::compute_type(input.dtype()))
    check_same_dtype(op, "input", input, name, tensor);
  LACUNA_REQUIRE(tensor.sizes() == sizes, "{}: {} has sizes {}, but an input of sizes {} needs {}.",
                 op, name, tensor.sizes(), input.sizes(), sizes);
}

/// Whether the variances overflowed float32, or underflowed beside a tiny `eps`. A GPU sums them in
/// float64.
bool lost_variances(const Normalize& op, const Tensor& moments) {
  if (op.statistics == Statistics::Given || moments.dtype() != kFloat32 || !moments.is_cpu())
    return false;
  const float smallest = op.eps * kLargestSafeSquare < 1 ? 1 / kLargestSafeSquare : 0;
  return !has_magnitudes_within(raw::subrange(moments, 1, 1), smallest, kLargestSafeSquare);
}

/// Returns the output and the moments.
std::array<Tensor, 2> normalize(const Normalize& op, const Tensor& input, const Tensor& weight,
                                const Tensor& bias, IntArrayRef sizes, const Tensor& mean = {},
                                const Tensor& variance = {}) {
  check_optional(op.name, "weight", weight, sizes, input);
  check_optional(op.name, "bias", bias, sizes, input);
  const auto run_in = [&](ScalarType dtype) {
    const auto given_or = [&](const Tensor& parameter, int neutral) {
      return parameter.defined() ? parameter.to(dtype).contiguous()
                                 : raw::full(sizes, neutral, dtype, input.device());
    };
    const ScalarType storage = dtype == kFloat32 ? raw::storage_type(input) : dtype;
    std::array<Tensor, 2> results =
        autograd::apply(op, input.to(storage).contiguous(op.format), given_or(weight, 1),
                        given_or(bias, 0), mean, variance);
    results[0] = results[0].to(input.dtype());
    return results;
  };
  std::array<Tensor, 2> results = run_in(kernels::compute_type(input.dtype()));
  if (input.numel() == 0 || !lost_variances(op, results[1])) return results;
  return run_in(kFloat64);
}

void check_running(const char* name, const Tensor& running, const Tensor& input) {
  check_optional("batch_norm", name, running, input.size(1), input);
  LACUNA_REQUIRE(!autograd::tracking_of({running}),
                 "batch_norm: {} is tracked, but has no derivative. Pass its detach().", name);
}

}  // namespace

Tensor layer_norm(const Tensor& input, IntArrayRef normalized_shape, const Tensor& weight,
                  const Tensor& bias, double eps) {
  constexpr const char* kOp = "layer_norm";
  check_input(kOp, input, eps);
  const int64_t first = input.dim() - std::ssize(normalized_shape);
  LACUNA_REQUIRE(
      !normalized_shape.empty() && first >= 0 && input.sizes().slice(first) == normalized_shape,
      "layer_norm: normalized_shape is {}, but must be one or more of the last sizes of input, {}.",
      normalized_shape, input.sizes());
  DimVector dims;
  for (int64_t dim = first; dim < input.dim(); ++dim) dims.push_back(dim);
  const int64_t rows = product(input.sizes().slice(0, first));
  const Normalize op = {.name = kOp,
                        .statistics = Statistics::OfRows,
                        .shape = {rows, product(normalized_shape), 1},
                        .format = MemoryFormat::Contiguous,
                        .dims = dims,
                        .parameter_sizes = normalized_shape,
                        .eps = eps};
  return normalize(op, input, weight, bias, normalized_shape)[0];
}

Tensor batch_norm(const Tensor& input, const Tensor& weight, const Tensor& bias,
                  const Tensor& running_mean, const Tensor& running_var, bool training,
                  double momentum, double eps, bool /*cudnn_enabled*/) {
  constexpr const char* kOp = "batch_norm";
  check_input(kOp, input, eps);
  LACUNA_REQUIRE(input.dim() >= 2,
                 "batch_norm: input has sizes {}, but must be [batch, channels, ...].",
                 input.sizes());
  check_running("running_mean", running_mean, input);
  check_running("running_var", running_var, input);
  const bool has_running = running_mean.defined() && running_var.defined();
  LACUNA_REQUIRE(has_running || (training && !running_mean.defined() && !running_var.defined()),
                 "batch_norm: running_mean or running_var is undefined. Pass both or, in training "
                 "only, neither.");
  const int64_t channels = input.size(1);
  const int64_t length = product(input.sizes().slice(2));
  const int64_t count = input.size(0) * length;
  LACUNA_REQUIRE(!training || count != 1,
                 "batch_norm: input has sizes {}, but training needs more than one value in each "
                 "channel. Use a larger batch, or call eval().",
                 input.sizes());

  const MemoryFormat format = format_of(input);
  Normalize op = {.name = kOp,
                  .statistics = training ? Statistics::OfChannels : Statistics::Given,
                  .shape = format == MemoryFormat::ChannelsLast
                               ? std::array<int64_t, 3>{count, channels, 1}
                               : std::array{input.size(0), channels, length},
                  .format = format,
                  .dims = {0},
                  .parameter_sizes = {channels},
                  .eps = eps};
  for (int64_t dim = 2; dim < input.dim(); ++dim) {
    op.dims.push_back(dim);
    op.parameter_sizes.push_back(1);
  }
  if (!training) return normalize(op, input, weight, bias, channels, running_mean, running_var)[0];
  const auto [output, moments] = normalize(op, input, weight, bias, channels);
  if (has_running && count > 0 && !is_recomputing) {
    const autograd::ModeGuard untracked({});
    const Tensor unbiased = moments[1] * (static_cast<double>(count) / (count - 1));
    running_mean.lerp_(moments[0], momentum);
    running_var.lerp_(unbiased, momentum);
  }
  return output;
}

}  // namespace lacuna
