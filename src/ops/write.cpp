// Writing a tensor's elements in place.

#include "ops/write.h"

#include "autograd/in_place.h"
#include "ops/shape/metadata.h"
#include "sparse/ops/index_ops.h"
#include "sparse/pattern/align.h"
#include "sparse/pattern/construct.h"

namespace lacuna {
namespace {

/// Makes the sparse `self` stand for the same values as `source`. Its pattern stays if it can, so
/// that the write reaches its aliases.
void assign_sparse(const char* op, const Tensor& self, const Tensor& source, bool resizes) {
  LACUNA_REQUIRE_TYPE(
      !is_dense(source),
      "{}: self is sparse, and cannot take a dense result. Use the out-of-place op, or "
      "sparse_mask.",
      op);
  const Tensor moved = source.to(self.device(), self.dtype());
  if (!resizes) sparse::check_alike(op, self, moved);
  const PatternImpl& stored = *self.impl().pattern();
  if (self.is_sparse() && moved.sizes() == self.sizes() &&
      stored.same_entries(*moved.impl().pattern()))
    return autograd::overwrite(op, self, sparse::values_of(moved));
  LACUNA_REQUIRE(
      !stored.is_edge_list() || !stored.has_repeats(),
      "{}: self is an edge list that repeats an edge, and the result has one value for all "
      "the repeats. Write to its values(), or coalesce() it first.",
      op);
  const sparse::CoalescedPattern own(op, "self", self);
  sparse::check_format(op, moved.impl().pattern()->sizes(), own.format);
  const sparse::CoalescedView entries(op, "source", moved);
  const bool same_entries = entries.pattern->same_entries(*own.pattern);
  const Tensor result = same_entries
                            ? own.with(entries.values)
                            : sparse::to_format(entries.pattern, entries.values, own.format);
  // Other entries may still fill the same blocks.
  if (moved.sizes() != self.sizes() ||
      !(same_entries || result.impl().pattern()->same_entries(*own.stored))) {
    autograd::check_writable(op, self);
    return autograd::rebind(op, self, result.clone());
  }
  if (own.stored.get() == &stored) return autograd::overwrite(op, self, sparse::values_of(result));
  // The first of each set of duplicates takes the value, and the others become zero.
  const Tensor firsts = self.impl().pattern()->coalescing().map->first_sources();
  autograd::overwrite(
      op, self,
      sparse::segment_sum(entries.values, std::make_shared<IndexMap>(firsts, self._nnz(), true)));
}

const Tensor& write(Call call, Operands operands, Compute compute) {
  const Tensor& target = *call.into;
  autograd::check_writable(call.op, target);
  const auto is_alias = [&](const Operand& operand) {
    return operand.tensor().impl().storage() == target.impl().storage();
  };
  bool tracked = false;
  bool direct = is_dense(target);
  for (const Operand& operand : operands) {
    const Tensor& tensor = operand.tensor();
    check_defined(call.op, "an operand", tensor);
    tracked = tracked || autograd::is_tracked_write(target, tensor);
    // A kernel may write the very elements that it reads, but no others.
    direct = direct && is_dense(tensor) &&
             (!is_alias(operand) ||
              (!call.resizes && tensor.impl().geometry() == target.impl().geometry()));
  }

  Tensor result;
  if (tracked) {
    // The op may save its operands, and must not be left holding the ones about to be overwritten.
    std::vector<Tensor> copies(operands.size());
    std::vector<Operand> safe = operands.vec();
    for (size_t i = 0; i < safe.size(); ++i) {
      if (is_alias(safe[i])) safe[i] = copies[i] = safe[i].tensor().clone();
    }
    result = compute(call.op, safe);
  } else {
    result = compute(direct ? call : call.op, operands);
  }
  if (result.is_same(target)) return target;
  LACUNA_REQUIRE(
      !call.resizes || is_dense(result) || !is_dense(target),
      "{}: the result is sparse, but out is dense. Pass a sparse out, or use to_dense().", call.op);

  if (!is_host_number(result))
    check_same_device(call.op, "the result", result, "its destination", target);
  // Resized where it lies, `out` might overlap its base in a way that no history can describe.
  const bool renews =
      tracked && call.resizes && is_dense(target) && result.sizes() != target.sizes();
  fit_target(call, result.dtype(), renews ? target.sizes() : result.sizes());
  if (renews) return renew(call.op, target, result);
  if (is_dense(target)) {
    autograd::overwrite(call.op, target, result.to_dense());
  } else {
    assign_sparse(call.op, target, result, call.resizes);
  }
  return target;
}

}  // namespace

const Tensor& write_in_place(const char* op, const Tensor& self, Operands operands,
                             Compute compute) {
  return write({op, &self}, operands, compute);
}

const Tensor& write_out(const char* op, const Tensor& out, Operands operands, Compute compute) {
  check_defined(op, "out", out);
  return write({op, &out, true}, operands, compute);
}

const Tensor& Tensor::copy_(const Tensor& source, bool non_blocking) const {
  check_defined("copy_", "self", *this);
  check_defined("copy_", "source", source);
  if (!is_dense(*this)) {
    assign_sparse("copy_", *this, source, false);
    return *this;
  }
  check_dense("copy_", "source", source);
  LACUNA_REQUIRE(broadcasts_to(source.sizes(), sizes()),
                 "copy_: source has sizes {}, which do not broadcast to self's {}.", source.sizes(),
                 sizes());
  if (non_blocking && source.device() != device() && !autograd::is_tracked_write(*this, source)) {
    autograd::check_writable("copy_", *this);
    raw::copy(*this, source, non_blocking);
    impl().version_counter().bump();
    return *this;
  }
  autograd::overwrite("copy_", *this, source);
  return *this;
}

const Tensor& Tensor::fill_(const Operand& value) const {
  check_dense("fill_", "self", *this);
  check_dense("fill_", "value", value.tensor());
  LACUNA_REQUIRE(value.tensor().dim() == 0,
                 "fill_: value has sizes {}, but must be a single number. Use copy_.",
                 value.tensor().sizes());
  if (value.is_number()) check_representable("fill_", value.tensor().item(), dtype());
  autograd::overwrite("fill_", *this, value.tensor());
  return *this;
}

const Tensor& Tensor::zero_() const {
  check_defined("zero_", "self", *this);
  if (is_dense(*this)) {
    autograd::overwrite("zero_", *this, raw::number(0));
  } else {
    autograd::check_writable("zero_", *this);
    const PatternPtr none = PatternImpl::without_entries(impl_->pattern()->sizes(), device());
    autograd::rebind("zero_", *this,
                     sparse::to_format(none, sparse::values_of(*this).narrow(0, 0, 0).clone(),
                                       sparse::format_of(*this)));
  }
  return *this;
}

}  // namespace lacuna
