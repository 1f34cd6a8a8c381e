#pragma once

#include <cstdint>
#include <optional>

#include "lacuna/core/tensor.h"
#include "support/check.h"

// Checks that ops share. `op` is what the user called, and `name` is the argument.

namespace lacuna {

/// A tensor passed by reference inside a list, where a handle would cost two atomic operations.
class TensorRef {
 public:
  TensorRef(const Tensor& tensor) : tensor_(&tensor) {}
  operator const Tensor&() const { return *tensor_; }
  const Tensor* operator->() const { return tensor_; }

 private:
  const Tensor* tensor_;
};
using Inputs = ArrayRef<TensorRef>;

/// A set of dims, one bit each.
using DimSet = uint32_t;
constexpr DimSet only_dim(int64_t dim) { return DimSet{1} << dim; }
constexpr DimSet first_dims(int64_t count) { return only_dim(count) - 1; }
constexpr bool contains(DimSet dims, int64_t dim) { return (dims & only_dim(dim)) != 0; }

inline bool is_dense(const Tensor& tensor) { return tensor.layout() == kStrided; }
/// A 0-dim CPU tensor, which may join tensors on any device.
inline bool is_host_number(const Tensor& tensor) {
  return tensor.dim() == 0 && tensor.is_cpu() && is_dense(tensor);
}

inline void check_defined(const char* op, const char* name, const Tensor& tensor) {
  LACUNA_REQUIRE(tensor.defined(), "{}: {} is an undefined tensor. Give it a value first.", op,
                 name);
}

inline void check_dense(const char* op, const char* name, const Tensor& tensor) {
  check_defined(op, name, tensor);
  LACUNA_REQUIRE_TYPE(is_dense(tensor),
                      "{}: {} is {}, but must be dense. Use its values() or to_dense().", op, name,
                      tensor.layout());
}

void check_sparse(const char* op, const char* name, const Tensor& tensor);
void check_floating(const char* op, const char* name, const Tensor& tensor);
void check_same_device(const char* op, const char* name_a, const Tensor& a, const char* name_b,
                       const Tensor& b);
void check_same_dtype(const char* op, const char* name_a, const Tensor& a, const char* name_b,
                      const Tensor& b);
/// A dense tensor of bools.
void check_mask(const char* op, const char* name, const Tensor& mask);
/// A dense tensor of integers.
void check_index_type(const char* op, const char* name, const Tensor& index);

/// Raises if `dtype` is an integer one that `value` is beyond the range of.
void check_representable(const char* op, Scalar value, ScalarType dtype);

struct BadIndex {
  /// In row-major order.
  int64_t position;
  int64_t value;
};
/// The first element of `index` outside [0, size), if any.
std::optional<BadIndex> find_out_of_range(const Tensor& index, int64_t size);

/// `dim` counted from the front. A 0-dim tensor admits 0 and -1.
inline int64_t wrap_dim(const char* op, int64_t dim, int64_t rank) {
  const int64_t bound = rank > 0 ? rank : 1;
  LACUNA_REQUIRE_INDEX(dim >= -bound && dim < bound,
                       "{}: dim {} is out of range for {} dims. Pass one from {} to {}.", op, dim,
                       rank, -bound, bound - 1);
  return dim < 0 ? dim + bound : dim;
}

/// The dims that a reduction lists; all of them for an empty list.
DimSet reduced_dims(const char* op, IntArrayRef dims, int64_t rank);
/// `sizes` after a reduction over `dims`.
DimVector reduced_sizes(IntArrayRef sizes, DimSet dims, bool keepdim);

/// The product of `sizes`, or nothing if it overflows.
std::optional<int64_t> checked_product(IntArrayRef sizes);
/// The product of some of a dense tensor's sizes.
inline int64_t product(IntArrayRef sizes) {
  int64_t count = 1;
  for (const int64_t size : sizes) count *= size;
  return count;
}

DimVector joined(IntArrayRef front, IntArrayRef back);
DimVector broadcast_sizes(const char* op, IntArrayRef a, IntArrayRef b);
bool broadcasts_to(IntArrayRef from, IntArrayRef to);

}  // namespace lacuna
