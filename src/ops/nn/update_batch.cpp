#include "ops/nn/update_batch.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "autograd/in_place.h"
#include "autograd/meta.h"
#include "kernels/update.h"
#include "ops/nn/gradient_rows.h"
#include "runtime/graph.h"
#include "support/duplicates.h"
#include "tensor/backend.h"
#include "tensor/raw.h"

namespace lacuna {
namespace {

// The kernel's coefficients for a step. A third state tensor makes Adam AMSGrad, and centres
// RMSprop.

kernels::SgdCoefficients coefficients_of(const SgdStep& step, bool /*has_third_buffer*/) {
  return {step.lr, step.momentum, step.dampening, step.weight_decay, step.nesterov};
}

kernels::AdamCoefficients coefficients_of(const AdamStep& step, bool has_third_buffer) {
  const auto bias_correction = [&](double beta) {
    return 1 - std::pow(beta, static_cast<double>(step.number));
  };
  return {.step_size = step.lr / bias_correction(step.beta1),
          .beta1 = step.beta1,
          .beta2 = step.beta2,
          .denominator_scale = 1 / std::sqrt(bias_correction(step.beta2)),
          .eps = step.eps,
          .weight_decay = step.decoupled ? 0 : step.weight_decay,
          .decay_factor = step.decoupled ? 1 - step.lr * step.weight_decay : 1,
          .amsgrad = has_third_buffer};
}

kernels::RmsCoefficients coefficients_of(const AdagradStep& step, bool /*has_third_buffer*/) {
  return {step.lr, 1, 1, step.eps, step.weight_decay, 0, false};
}

kernels::RmsCoefficients coefficients_of(const RmspropStep& step, bool has_third_buffer) {
  return {step.lr,           step.alpha,    1 - step.alpha,  step.eps,
          step.weight_decay, step.momentum, has_third_buffer};
}

using StateFlags = std::array<bool, kernels::Update::kMaxState>;

StateFlags used_state(const kernels::UpdateCoefficients& coefficients) {
  if (const auto* sgd = std::get_if<kernels::SgdCoefficients>(&coefficients))
    return {sgd->momentum != 0};
  if (const auto* adam = std::get_if<kernels::AdamCoefficients>(&coefficients))
    return {true, true, adam->amsgrad};
  const auto& rms = std::get<kernels::RmsCoefficients>(coefficients);
  return {true, rms.momentum != 0, rms.centered};
}

/// Has each replay of the graph being captured compute the rule anew. Returns where on the device.
const void* rule_on_device(const ParameterUpdate& update) {
  runtime::Graph& graph = *runtime::Graph::capturing();
  graph.add_check(update.replay->check);
  return std::visit(
      [&]<class Step>(const Step&) -> const void* {
        return graph.add_input(
            [next_step = update.replay->next_step, has_third_buffer = update.state[2].defined()] {
              return coefficients_of(std::get<Step>(next_step()), has_third_buffer);
            });
      },
      update.step);
}

}  // namespace

bool is_lazy(const UpdateStep& step) {
  if (const auto* sgd = std::get_if<SgdStep>(&step))
    return sgd->momentum == 0 && sgd->weight_decay == 0;
  if (const auto* adagrad = std::get_if<AdagradStep>(&step)) return adagrad->weight_decay == 0;
  const auto* adam = std::get_if<AdamStep>(&step);
  return adam != nullptr && adam->lazy;
}

/// One call of the kernel.
struct UpdateBatch::Launch {
  /// With master weights, they are the operand `kParameter`, and the 16-bit parameter `kHasMaster`.
  static constexpr size_t kParameter = 0;
  static constexpr size_t kFirstState = 1;
  static constexpr size_t kHasMaster = kFirstState + kernels::Update::kMaxState;
  static constexpr size_t kGrad = kHasMaster + 1;
  static constexpr size_t kOperands = kGrad + 1;

  kernels::UpdateCoefficients coefficients;
  const void* device_rule = nullptr;
  std::array<Tensor, kOperands> operands = {};
  /// The kernel reads all operands in this order, and in its compute type.
  Geometry geometry = {};
  /// Scratch copies of the operands that have another order or dtype.
  std::array<Tensor, kOperands> staged = {};
  /// Of a sparse gradient, whose values are the operand `kGrad`.
  Tensor rows = {};
  bool lazy = false;

  Device device() const { return operands[kParameter].device(); }
  ScalarType compute_type() const { return kernels::compute_type(operands[kParameter].dtype()); }
  ScalarType kernel_dtype(size_t i) const {
    const Tensor& reduced = operands[kHasMaster];
    if (i == kGrad && reduced.defined() && operands[kGrad].dtype() == reduced.dtype())
      return raw::storage_type(reduced);
    return i == kHasMaster ? reduced.dtype() : compute_type();
  }

  /// Calls `visit(operand, offset)` for each operand to stage, and returns the bytes that all take.
  template <class Visit>
  size_t lay_out_scratch(const Visit& visit) const {
    constexpr size_t kAlignment = 64;
    size_t bytes = 0;
    for (size_t i = 0; i < kOperands; ++i) {
      const Tensor& operand = operands[i];
      if (!operand.defined() || (i == kGrad && rows.defined())) continue;
      if (operand.dtype() == kernel_dtype(i) && operand.strides() == geometry.strides) continue;
      const size_t offset = (bytes + kAlignment - 1) / kAlignment * kAlignment;
      visit(i, offset);
      bytes = offset + geometry.numel() * elementSize(kernel_dtype(i));
    }
    return bytes;
  }

  void* data(size_t i) const {
    return operands[i].defined() ? raw::data(staged[i].defined() ? staged[i] : operands[i])
                                 : nullptr;
  }

  void run() const {
    for (size_t i = 0; i < kOperands; ++i) {
      if (staged[i].defined()) raw::copy(staged[i], operands[i]);
    }
    kernels::SparseRows sparse = {};
    if (rows.defined()) {
      sparse = {rows.numel(), product(operands[kGrad].sizes().slice(1)), raw::data<int64_t>(rows),
                lazy};
    }
    Backend(device())->update(
        {.coefficients = coefficients,
         .dtype = compute_type(),
         .count = geometry.numel(),
         .parameter = data(kParameter),
         .grad = data(kGrad),
         .state = {data(kFirstState), data(kFirstState + 1), data(kFirstState + 2)},
         .sparse = rows.defined() ? &sparse : nullptr,
         .device_rule = device_rule,
         .reduced = data(kHasMaster),
         .reduced_dtype =
             operands[kHasMaster].defined() ? kernel_dtype(kHasMaster) : compute_type(),
         .grad_dtype = kernel_dtype(kGrad)});
    for (size_t i = 0; i < kGrad; ++i) {
      if (staged[i].defined()) raw::copy(operands[i], staged[i]);
      if (operands[i].defined()) operands[i].impl().version_counter().bump();
    }
  }
};

UpdateBatch::UpdateBatch(const char* op) : op_(op) {}
UpdateBatch::~UpdateBatch() = default;

void UpdateBatch::add(const ParameterUpdate& update) {
  const autograd::ModeGuard untracked({});
  const Tensor& parameter = update.parameter;
  const Tensor& grad = update.grad;
  const auto check = [&](const char* name, const Tensor& tensor) {
    check_floating(op_, name, tensor);
    check_same_device(op_, "parameter", parameter, name, tensor);
    LACUNA_REQUIRE(tensor.sizes() == parameter.sizes(),
                   "{}: parameter has sizes {}, but {} has {}. Give them the same.", op_,
                   parameter.sizes(), name, tensor.sizes());
  };
  const auto written = [&](const char* name, const Tensor& tensor) -> const Tensor& {
    check_dense(op_, name, tensor);
    check(name, tensor);
    autograd::check_writable(op_, tensor);
    return tensor;
  };

  Launch launch = {std::visit(
      [&](const auto& step) -> kernels::UpdateCoefficients {
        return coefficients_of(step, update.state[2].defined());
      },
      update.step)};
  launch.operands[Launch::kParameter] = written("parameter", parameter);
  if (update.master.defined() && isReducedFloatingType(parameter.dtype())) {
    LACUNA_REQUIRE_TYPE(update.master.dtype() == kFloat32,
                        "{}: master is {}, but must be float32. Convert it.", op_,
                        update.master.dtype());
    launch.operands[Launch::kParameter] = written("master", update.master);
    launch.operands[Launch::kHasMaster] = parameter;
  }
  const StateFlags used = used_state(launch.coefficients);
  for (size_t i = 0; i < used.size(); ++i) {
    if (used[i])
      launch.operands[Launch::kFirstState + i] = written("a state buffer", update.state[i]);
  }
  check("grad", grad);

  if (update.replay) launch.device_rule = rule_on_device(update);
  if (parameter.numel() == 0) return;
  if (!is_dense(grad)) {
    return add_sparse(std::move(launch), is_uncoalesced(grad) ? upcast_entries(grad) : grad,
                      is_lazy(update.step));
  }
  launch.operands[Launch::kGrad] = grad;
  launch.geometry = parameter.impl().geometry().for_copy(op_, MemoryFormat::Preserve);
  launches_.push_back(std::move(launch));
}

void UpdateBatch::add_sparse(Launch launch, const Tensor& grad, bool lazy) {
  const auto is_packed = [](const Tensor& each) { return !each.defined() || each.is_contiguous(); };
  if (lazy && isReducedFloatingType(launch.operands[Launch::kParameter].dtype()) &&
      std::ranges::all_of(launch.operands, is_packed))
    return add_on_gathered_rows(std::move(launch), grad);
  launch.geometry = Geometry::packed(op_, grad.sizes());
  launch.lazy = lazy;
  for (const auto& [rows, values] : gradient_rows(op_, grad, lazy)) {
    if (lazy && rows.numel() == 0) continue;
    launch.rows = rows;
    launch.operands[Launch::kGrad] = raw::contiguous(values, launch.compute_type());
    launches_.push_back(launch);
  }
}

/// A 16-bit parameter without master weights has to be converted, so only these rows are.
void UpdateBatch::add_on_gathered_rows(Launch launch, const Tensor& grad) {
  const auto [rows, values] = coalesced_rows(op_, grad);
  if (rows.numel() == 0) return;
  const int64_t width = product(values.sizes().slice(1));
  for (Tensor& operand : launch.operands) {
    if (!operand.defined()) continue;
    const Tensor whole = raw::reshaped(operand, {operand.numel() / width, width});
    operand = raw::gather(whole, rows);
    copies_.push_back({whole, operand, rows});
  }
  launch.operands[Launch::kGrad] = values.reshape({rows.numel(), width});
  launch.geometry = Geometry::packed(op_, {rows.numel(), width});
  UpdateBatch on_copies(op_);
  on_copies.launches_.push_back(std::move(launch));
  on_copies.run();
}

void UpdateBatch::add_copy(const Tensor& to, const Tensor& from) {
  autograd::check_writable(op_, to);
  copies_.push_back({to, from});
}

/// Launches run one after another, so those of a device share one block.
void UpdateBatch::allocate_scratch() {
  std::vector<Storage> blocks;
  const auto block_on = [&](Device device) {
    for (const Storage& block : blocks) {
      if (block->device() == device) return block;
    }
    size_t bytes = 0;
    for (const Launch& launch : launches_) {
      if (launch.device() == device)
        bytes = std::max(bytes, launch.lay_out_scratch([](size_t, size_t) {}));
    }
    return blocks.emplace_back(Storage::make(bytes, device));
  };
  for (Launch& launch : launches_) {
    launch.lay_out_scratch([&](size_t i, size_t offset) {
      const ScalarType dtype = launch.kernel_dtype(i);
      Geometry geometry = launch.geometry;
      geometry.offset = static_cast<int64_t>(offset / elementSize(dtype));
      launch.staged[i] =
          Tensor(IntrusivePtr<TensorImpl>::make(block_on(launch.device()), dtype, geometry));
    });
  }
}

void UpdateBatch::run() {
  allocate_scratch();
  // Copies go first, or they would undo the step of a parameter that shares their storage.
  for (const auto& [to, from, rows] : copies_) {
    rows.defined() ? raw::scatter_into(to, from, rows, 0) : raw::copy(to, from);
    to.impl().version_counter().bump();
  }
  for (const Launch& launch : launches_) launch.run();
}

}  // namespace lacuna
