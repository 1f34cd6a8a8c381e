// The properties of a tensor.

#include "lacuna/core/tensor.h"

#include <cmath>
#include <utility>

#include "kernels/portable.h"
#include "tensor/arguments.h"
#include "tensor/pattern.h"
#include "tensor/raw.h"

namespace lacuna {
namespace {

const Geometry& dense_geometry(const char* op, const Tensor& tensor) {
  check_dense(op, "the tensor", tensor);
  return tensor.impl().geometry();
}

const PatternImpl& pattern_of(const char* op, const Tensor& tensor) {
  check_sparse(op, "the tensor", tensor);
  return *tensor.impl().pattern();
}

int64_t at_dim(const char* op, IntArrayRef values, int64_t dim) {
  LACUNA_REQUIRE_INDEX(!values.empty(), "{}: dim is {}, but the tensor has no dims.", op, dim);
  return values[wrap_dim(op, dim, static_cast<int64_t>(values.size()))];
}

}  // namespace

void Tensor::raise_undefined() {
  fail(
      "The tensor is undefined. Check defined(), and give it a value first; a grad() has none "
      "before backward.");
}

int64_t Tensor::size(int64_t dim) const { return at_dim("size", sizes(), dim); }

int64_t Tensor::numel() const {
  if (is_dense(*this)) return impl_->geometry().numel();
  const std::optional<int64_t> count = checked_product(sizes());
  LACUNA_REQUIRE(
      count,
      "numel: the element count of sizes {} overflows int64. _nnz() counts the stored entries.",
      sizes());
  return *count;
}

IntArrayRef Tensor::strides() const { return dense_geometry("strides", *this).strides; }
int64_t Tensor::stride(int64_t dim) const { return at_dim("stride", strides(), dim); }
int64_t Tensor::storage_offset() const { return dense_geometry("storage_offset", *this).offset; }

bool Tensor::is_contiguous(MemoryFormat format) const {
  return dense_geometry("is_contiguous", *this).is_contiguous(format);
}

void* Tensor::data_ptr() const {
  check_dense("data_ptr", "the tensor", *this);
  return impl_->data();
}

void* Tensor::data_ptr_of(ScalarType dtype) const {
  void* data = data_ptr();
  LACUNA_REQUIRE_TYPE(
      dtype == impl_->dtype(),
      "data_ptr: asked for {}, but the tensor is {}. Ask for its own type, or convert it "
      "with to(dtype).",
      dtype, impl_->dtype());
  return data;
}

void Tensor::check_accessible(ScalarType dtype, size_t dims) const {
  check_dense("accessor", "the tensor", *this);
  LACUNA_REQUIRE(
      is_cpu() && dtype == impl_->dtype() && dims == sizes().size(),
      "accessor: asked for {} with {} dims on the CPU, but the tensor is {} {} on {}. Ask "
      "for what it is, or convert it.",
      dtype, dims, impl_->dtype(), sizes(), device());
}

Scalar Tensor::item() const {
  check_defined("item", "the tensor", *this);
  LACUNA_REQUIRE(
      checked_product(sizes()) == 1,
      "item: the tensor has sizes {}, but must have one element. Index or reduce it first.",
      sizes());
  if (!is_dense(*this)) return detach().to_dense().item();
  const Tensor host = is_cpu() ? *this : raw::copy_of(*this, dtype(), kCPU);
  return visit_dtype(dtype(), [&]<class T>(T) {
    return Scalar(static_cast<T>(kernels::element_at<T>(host.impl_->data(), 0)));
  });
}

Scalar Tensor::item_within(int64_t lowest, uint64_t highest) const {
  const Scalar value = item();
  const double real = std::trunc(value.toDouble());
  const bool fits =
      value.isFloatingPoint()
          ? real >= static_cast<double>(lowest) && real < static_cast<double>(highest) + 1
          : value.toLong() >= lowest && std::cmp_less_equal(value.toLong(), highest);
  LACUNA_REQUIRE(
      fits, "item: {} does not fit the integer type asked for. Ask for a wider or a floating one.",
      value.toDouble());
  return value;
}

int64_t Tensor::sparse_dim() const {
  return is_dense(*this) || is_sparse() ? pattern_dim(*this) : 2;
}
int64_t Tensor::dense_dim() const { return dim() - pattern_dim(*this); }

int64_t Tensor::_nnz() const {
  const PatternImpl& pattern = pattern_of("_nnz", *this);
  return is_sparse() ? pattern.nnz() : IntArrayRef(pattern.entry_sizes(kSparseCsr)).back();
}

bool Tensor::is_coalesced() const {
  return pattern_of("is_coalesced", *this).is_coalesced() || !is_sparse();
}

Operand::Operand(Scalar number) : number_(raw::number(number)) {}

}  // namespace lacuna
