#pragma once

#include <cstdint>
#include <iosfwd>
#include <optional>

#include "lacuna/core/device.h"
#include "lacuna/core/scalar_type.h"

namespace lacuna {

/// How a tensor presents its elements: dense, coordinates (COO), compressed rows or columns (CSR,
/// CSC), or compressed rows or columns of blocks (BSR, BSC).
enum class Layout : uint8_t { Strided, Sparse, SparseCsr, SparseCsc, SparseBsr, SparseBsc };
inline constexpr Layout kStrided = Layout::Strided;
inline constexpr Layout kSparse = Layout::Sparse;
inline constexpr Layout kSparseCsr = Layout::SparseCsr;
inline constexpr Layout kSparseCsc = Layout::SparseCsc;
inline constexpr Layout kSparseBsr = Layout::SparseBsr;
inline constexpr Layout kSparseBsc = Layout::SparseBsc;

const char* toString(Layout layout);
std::ostream& operator<<(std::ostream& stream, Layout layout);

/// The order of a dense tensor's dims in memory. It never changes values or gradients.
///
/// `clone`, `to` and the `_like` factories default to `Preserve`. That keeps the strides of a
/// source that fills one block of memory. A source with gaps gives a packed result, which is
/// channels-last if its strides are in that order, and otherwise contiguous.
///
/// An elementwise result is channels-last if any operand of its sizes is, and otherwise preserves
/// the first such operand. `cat` is channels-last if all its inputs are.
enum class MemoryFormat : uint8_t { Contiguous, Preserve, ChannelsLast, ChannelsLast3d };

/// The properties of a new tensor. It records which fields were set: factories default the rest to
/// float32, CPU, strided and no gradient, while `to` and `*_like` take them from the source.
class TensorOptions {
 public:
  TensorOptions() = default;
  TensorOptions(ScalarType dtype) : dtype_(dtype) {}
  TensorOptions(Device device) : device_(device) {}
  TensorOptions(DeviceType device) : device_(device) {}
  TensorOptions(Layout layout) : layout_(layout) {}
  TensorOptions(MemoryFormat format) : memory_format_(format) {}

  [[nodiscard]] TensorOptions dtype(ScalarType value) const {
    return with(&TensorOptions::dtype_, value);
  }
  [[nodiscard]] TensorOptions device(Device value) const {
    return with(&TensorOptions::device_, value);
  }
  [[nodiscard]] TensorOptions device(DeviceType type, int index) const {
    return device({type, index});
  }
  [[nodiscard]] TensorOptions layout(Layout value) const {
    return with(&TensorOptions::layout_, value);
  }
  [[nodiscard]] TensorOptions requires_grad(bool value) const {
    return with(&TensorOptions::requires_grad_, value);
  }
  [[nodiscard]] TensorOptions memory_format(MemoryFormat value) const {
    return with(&TensorOptions::memory_format_, value);
  }
  /// For dense CPU tensors; see `Tensor::pin_memory`.
  [[nodiscard]] TensorOptions pinned_memory(bool value) const {
    return with(&TensorOptions::pinned_memory_, value);
  }

  ScalarType dtype() const { return dtype_.value_or(kFloat32); }
  Device device() const { return device_.value_or(kCPU); }
  Layout layout() const { return layout_.value_or(kStrided); }
  bool requires_grad() const { return requires_grad_.value_or(false); }
  bool pinned_memory() const { return pinned_memory_.value_or(false); }

  std::optional<ScalarType> dtype_opt() const { return dtype_; }
  std::optional<Device> device_opt() const { return device_; }
  std::optional<Layout> layout_opt() const { return layout_; }
  std::optional<bool> requires_grad_opt() const { return requires_grad_; }
  std::optional<MemoryFormat> memory_format_opt() const { return memory_format_; }

  bool has_dtype() const { return dtype_.has_value(); }
  bool has_device() const { return device_.has_value(); }
  bool has_layout() const { return layout_.has_value(); }
  bool has_requires_grad() const { return requires_grad_.has_value(); }
  bool has_memory_format() const { return memory_format_.has_value(); }

  /// These options, with every field that is set in `other` replaced.
  [[nodiscard]] TensorOptions merge_in(TensorOptions other) const {
    if (!other.dtype_) other.dtype_ = dtype_;
    if (!other.device_) other.device_ = device_;
    if (!other.layout_) other.layout_ = layout_;
    if (!other.requires_grad_) other.requires_grad_ = requires_grad_;
    if (!other.memory_format_) other.memory_format_ = memory_format_;
    if (!other.pinned_memory_) other.pinned_memory_ = pinned_memory_;
    return other;
  }

 private:
  template <class T>
  TensorOptions with(std::optional<T> TensorOptions::*field, T value) const {
    TensorOptions changed = *this;
    changed.*field = value;
    return changed;
  }

  std::optional<Device> device_;
  std::optional<ScalarType> dtype_;
  std::optional<Layout> layout_;
  std::optional<bool> requires_grad_;
  std::optional<MemoryFormat> memory_format_;
  std::optional<bool> pinned_memory_;
};

/// These start a chain of options, as in `dtype(kFloat64).device(kCUDA)`.
inline TensorOptions dtype(ScalarType value) { return value; }
inline TensorOptions device(Device value) { return value; }
inline TensorOptions layout(Layout value) { return value; }
inline TensorOptions requires_grad(bool value = true) {
  return TensorOptions().requires_grad(value);
}

}  // namespace lacuna
