#include "ops/elementwise/pointwise.h"

#include "ops/shape/metadata.h"
#include "sparse/pattern/align.h"
#include "tensor/index_checks.h"

namespace lacuna {
namespace {

int priority_of(const Operand& operand) {
  return operand.is_number() ? 0 : operand.tensor().dim() == 0 ? 1 : 2;
}

ScalarType own_type(const Operand& operand) {
  const ScalarType dtype = operand.tensor().dtype();
  return operand.is_number() && dtype == kFloat64 ? kFloat32 : dtype;
}

/// A result lies in memory as its operands do, so that all are walked in step. Channels-last wins
/// from any position; otherwise the first operand of the result's sizes decides.
Geometry result_geometry(const char* op, IntArrayRef sizes, Inputs inputs) {
  const Geometry* model = nullptr;
  for (const Tensor& input : inputs) {
    const Geometry& geometry = input.impl().geometry();
    if (geometry.sizes != sizes || geometry.is_expanded()) continue;
    if (model == nullptr) model = &geometry;
    if (sizes.size() < 4 || geometry.is_contiguous()) continue;
    Geometry copy = geometry.for_copy(op, MemoryFormat::Preserve);
    if (copy.is_contiguous(sizes.size() == 4 ? MemoryFormat::ChannelsLast
                                             : MemoryFormat::ChannelsLast3d))
      return copy;
  }
  return model == nullptr || model->is_contiguous() ? Geometry::packed(op, sizes)
                                                    : model->for_copy(op, MemoryFormat::Preserve);
}

}  // namespace

ScalarType result_type(const char* op, Operands operands) {
  std::array<std::optional<ScalarType>, 3> by_priority;
  for (size_t i = 0; i < operands.size(); ++i) {
    const Operand& operand = operands[i];
    check_defined(op, i == 0 ? "input" : "other", operand.tensor());
    std::optional<ScalarType>& known = by_priority[priority_of(operand)];
    known = promote_types(known.value_or(kBool), own_type(operand));
  }
  ScalarType result = kBool;
  for (const std::optional<ScalarType>& dtype : by_priority) {
    if (dtype && dtype_kind(*dtype) >= dtype_kind(result)) result = *dtype;
  }
  return result;
}

void fit_target(Call call, ScalarType dtype, IntArrayRef sizes) {
  const Tensor& target = *call.into;
  const char* name = call.resizes ? "out" : "self";
  LACUNA_REQUIRE_TYPE(
      dtype_kind(dtype) <= dtype_kind(target.dtype()),
      "{}: the result is {}, which {}, being {}, cannot hold. Use the out-of-place op.", call.op,
      dtype, name, target.dtype());
  if (sizes == target.sizes()) return;
  LACUNA_REQUIRE(call.resizes,
                 "{}: the result has sizes {}, but self has {}. Use the out-of-place op.", call.op,
                 sizes, target.sizes());
  if (is_dense(target)) resize(call.op, target, sizes, std::nullopt);
}

Tensor evaluate(Call call, Function function, ScalarType dtype, ScalarType compute, Inputs inputs) {
  DimVector sizes = inputs[0]->sizes();
  const Tensor* placed = call.into;
  for (const Tensor& input : inputs) {
    check_dense(call.op, "an operand", input);
    if (is_host_number(input)) continue;
    if (placed == nullptr) placed = &input;
    check_same_device(call.op, "one operand", *placed, "another", input);
    if (sizes != input.sizes()) sizes = broadcast_sizes(call.op, sizes, input.sizes());
  }
  if (call.into != nullptr) fit_target(call, dtype, sizes);
  Tensor output = call.into != nullptr
                      ? *call.into
                      : raw::allocate(result_geometry(call.op, sizes, inputs), dtype,
                                      placed != nullptr ? placed->device() : kCPU);
  const auto guard = unless_device_error(output);
  raw::map_into(output, function, compute, inputs);
  if (call.into != nullptr) output.impl().version_counter().bump();
  return output;
}

Tensor with_wide_floats(const Tensor& tensor) {
  if (!tensor.defined() || !tensor.is_floating_point()) return tensor;
  return tensor.to(kernels::compute_type(tensor.dtype()));
}

Saved with_wide_floats(Saved saved) {
  for (Tensor& input : saved.inputs) input = with_wide_floats(input);
  saved.outputs[0] = with_wide_floats(saved.output());
  return saved;
}

Tensor evaluate_gradient(Function function, const Tensor& grad, const Saved& saved, size_t count) {
  const std::array<TensorRef, 4> operands = {grad, saved.input(0), saved.input(1), saved.input(2)};
  return evaluate("backward", function, grad.dtype(), kernels::compute_type(grad.dtype()),
                  Inputs(operands).slice(0, 1 + count));
}

bool sums_a_gradient(Inputs inputs) {
  return std::ranges::any_of(inputs, [&](const Tensor& own) {
    return own.requires_grad() && std::ranges::any_of(inputs, [&](const Tensor& other) {
             return !broadcasts_to(other.sizes(), own.sizes());
           });
  });
}

Tensor scaled_product(double scale, const Tensor& a, const Tensor& b) {
  return addcmul(a.new_zeros({}), a, b, scale);
}

Tensor on_stored(const char* op, const Operand& a, const Operand& b,
                 FunctionRef<Tensor(const Operand&, const Operand&)> on_dense) {
  const bool a_sparse = !is_dense(a.tensor());
  const bool b_sparse = !is_dense(b.tensor());
  const Tensor& stored = a_sparse ? a.tensor() : b.tensor();
  const auto with_stand_in = [&](const Tensor& values) {
    return on_dense(a_sparse ? values : a, b_sparse ? values : b);
  };
  LACUNA_REQUIRE((a_sparse || a.tensor().dim() == 0) && (b_sparse || b.tensor().dim() == 0),
                 "{}: one operand is sparse and the other dense. Use to_dense(), or sparse_mask.",
                 op);
  // On the CPU if it can be, so that the host does not wait for the answer.
  const Tensor& other = a_sparse ? b.tensor() : a.tensor();
  const Device device = is_dense(other) && other.is_cuda() ? stored.device() : kCPU;
  LACUNA_REQUIRE(
      !with_stand_in(raw::full(1, 0, stored.dtype(), device)).item<bool>(),
      "{}: the unstored entries of a sparse operand would not stay 0. Use its values() or "
      "to_dense().",
      op);
  if (!a_sparse || !b_sparse) return zero_preserving(op, stored, with_stand_in);
  const sparse::Aligned aligned = sparse::on_union(op, a.tensor(), b.tensor());
  return aligned.with(on_dense(aligned.first, aligned.second));
}

}  // namespace lacuna
