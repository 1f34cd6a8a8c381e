// Copies that change dtype, device or memory format.

#include "ops/copy.h"

#include "autograd/op.h"
#include "sparse/pattern/coalesced_view.h"
#include "tensor/backend.h"
#include "tensor/raw.h"

namespace lacuna {
namespace {

struct Copy {
  static constexpr ForwardRule forward_rule = ForwardRule::Symmetric;
  const char* name;
  ScalarType dtype;
  Device device;
  MemoryFormat format;
  bool non_blocking = false;
  bool pins = false;

  Tensor forward(const Tensor& input) const {
    const Geometry geometry = input.impl().geometry().for_copy(name, format);
    Tensor output =
        pins ? raw::allocate_pinned(geometry, dtype, name) : raw::allocate(geometry, dtype, device);
    raw::copy(output, input, non_blocking);
    return output;
  }

  /// The engine converts it back.
  static Tensor backward(const Saved&, const Tensor& grad, size_t) { return grad; }
};

Tensor copy_any(const Copy& copy, const Tensor& input) {
  if (is_dense(input)) return autograd::apply(copy, input);
  // A cast is not linear, so duplicates are summed first. But it must merge no edges.
  const Tensor source =
      copy.dtype != input.dtype() && !input.is_edge_list() ? input.coalesce() : input;
  const PatternPtr& pattern = source.impl().pattern();
  return sparse::from_values(copy.device == input.device() ? pattern : pattern->to(copy.device),
                             source.layout(), autograd::apply(copy, sparse::values_of(source)));
}

}  // namespace

MemoryFormat chosen_format(const char* op, const TensorOptions& options,
                           std::optional<MemoryFormat> format, MemoryFormat otherwise) {
  LACUNA_REQUIRE(!format || !options.has_memory_format(),
                 "{}: a memory format is given both in options and as an argument. Give it once.",
                 op);
  return format.value_or(options.memory_format_opt().value_or(otherwise));
}

void check_sparse_format(const char* op, MemoryFormat format) {
  LACUNA_REQUIRE(format == MemoryFormat::Preserve,
                 "{}: a sparse tensor has no memory format. Leave it out, or pass Preserve.", op);
}

Tensor Tensor::clone(std::optional<MemoryFormat> format) const {
  check_defined("clone", "self", *this);
  const MemoryFormat wanted = format.value_or(MemoryFormat::Preserve);
  if (!is_dense(*this)) check_sparse_format("clone", wanted);
  return copy_any({"clone", dtype(), device(), wanted}, *this);
}

Tensor Tensor::contiguous(MemoryFormat format) const {
  check_dense("contiguous", "self", *this);
  LACUNA_REQUIRE(format != MemoryFormat::Preserve,
                 "contiguous: Preserve names no format. Pass Contiguous or a channels-last one.");
  return impl_->geometry().is_contiguous(format)
             ? *this
             : copy_any({"contiguous", dtype(), device(), format}, *this);
}

Tensor Tensor::pin_memory() const {
  check_dense("pin_memory", "self", *this);
  LACUNA_REQUIRE(is_cpu(), "pin_memory: self is on {}, but only CPU memory is pinned.", device());
  if (is_pinned()) return *this;
  return copy_any({"pin_memory", dtype(), kCPU, MemoryFormat::Preserve, false, true}, *this);
}

Tensor Tensor::to(const TensorOptions& options, bool non_blocking, bool copy,
                  std::optional<MemoryFormat> format) const {
  check_defined("to", "self", *this);
  LACUNA_REQUIRE_TYPE(
      options.layout_opt().value_or(layout()) == layout(),
      "to: self is {}, but options ask for {}. Use to_dense(), to_sparse() or to_sparse_csr().",
      layout(), options.layout());
  LACUNA_REQUIRE(!options.requires_grad(),
                 "to: options ask for requires_grad. Call requires_grad_() on the result.");
  LACUNA_REQUIRE(!options.pinned_memory(),
                 "to: options ask for pinned memory. Call pin_memory() on the result.");
  const Device target = options.has_device() ? resolve(options.device()) : device();
  const bool overlaps = non_blocking && is_dense(*this);
  const Copy op = {"to",     options.dtype_opt().value_or(dtype()),
                   target,   chosen_format("to", options, format, MemoryFormat::Preserve),
                   overlaps, overlaps && is_cuda() && target.is_cpu()};
  if (!is_dense(*this)) check_sparse_format("to", op.format);
  const bool unchanged = op.dtype == dtype() && op.device == device() &&
                         (op.format == MemoryFormat::Preserve || is_contiguous(op.format));
  return unchanged && !copy ? *this : copy_any(op, *this);
}

}  // namespace lacuna
