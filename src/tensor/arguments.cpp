#include "tensor/arguments.h"

#include <cmath>

#include "tensor/raw.h"

namespace lacuna {

void check_sparse(const char* op, const char* name, const Tensor& tensor) {
  check_defined(op, name, tensor);
  LACUNA_REQUIRE_TYPE(!is_dense(tensor),
                      "{}: {} is dense, but must be sparse. Convert it with to_sparse().", op,
                      name);
}

void check_floating(const char* op, const char* name, const Tensor& tensor) {
  check_defined(op, name, tensor);
  LACUNA_REQUIRE_TYPE(tensor.is_floating_point(),
                      "{}: {} is {}, but must be floating. Convert it with to(kFloat32).", op, name,
                      tensor.dtype());
}

void check_same_device(const char* op, const char* name_a, const Tensor& a, const char* name_b,
                       const Tensor& b) {
  LACUNA_REQUIRE(a.device() == b.device(),
                 "{}: {} is on {}, but {} is on {}. Move one with to(device).", op, name_a,
                 a.device(), name_b, b.device());
}

void check_same_dtype(const char* op, const char* name_a, const Tensor& a, const char* name_b,
                      const Tensor& b) {
  LACUNA_REQUIRE_TYPE(a.dtype() == b.dtype(),
                      "{}: {} is {}, but {} is {}. Convert one with to(dtype).", op, name_a,
                      a.dtype(), name_b, b.dtype());
}

void check_mask(const char* op, const char* name, const Tensor& mask) {
  check_dense(op, name, mask);
  LACUNA_REQUIRE_TYPE(mask.dtype() == kBool, "{}: {} is {}, but must be bool. Compare it with 0.",
                      op, name, mask.dtype());
}

void check_index_type(const char* op, const char* name, const Tensor& index) {
  check_dense(op, name, index);
  LACUNA_REQUIRE_TYPE(isIntegralType(index.dtype(), false),
                      "{}: {} is {}, but must hold integers. Convert it with to(kInt64).", op, name,
                      index.dtype());
}

void check_representable(const char* op, Scalar value, ScalarType dtype) {
  if (!isIntegralType(dtype, false) || (dtype == kInt64 && !value.isFloatingPoint())) return;
  const double bound =
      std::ldexp(1, 8 * static_cast<int>(elementSize(dtype)) - (dtype == kUInt8 ? 0 : 1));
  // As in libtorch, a negative number may stand for an unsigned one.
  LACUNA_REQUIRE(value.toDouble() >= -bound && value.toDouble() < bound,
                 "{}: {} does not fit {}. Use a wider dtype.", op, value.toDouble(), dtype);
}

std::optional<BadIndex> find_out_of_range(const Tensor& index, int64_t size) {
  const Tensor outside = raw::empty(index.sizes(), kBool, index.device());
  raw::map_into(outside, kernels::Function::outside, kInt64, {index, raw::number(size)});
  if (raw::count_flags(outside) == 0) return std::nullopt;
  const auto position = raw::find_flags(outside, kInt64)[0].item<int64_t>();
  return BadIndex{position, index.flatten()[position].item<int64_t>()};
}

DimSet reduced_dims(const char* op, IntArrayRef dims, int64_t rank) {
  if (dims.empty()) return first_dims(rank);
  DimSet set = 0;
  for (const int64_t listed : dims) {
    const int64_t dim = wrap_dim(op, listed, rank);
    LACUNA_REQUIRE(!contains(set, dim), "{}: dim {} appears twice in {}. List each dim once.", op,
                   dim, dims);
    set |= only_dim(dim);
  }
  return set & first_dims(rank);
}

DimVector reduced_sizes(IntArrayRef sizes, DimSet dims, bool keepdim) {
  DimVector result;
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    if (!contains(dims, dim)) {
      result.push_back(sizes[dim]);
    } else if (keepdim) {
      result.push_back(1);
    }
  }
  return result;
}

std::optional<int64_t> checked_product(IntArrayRef sizes) {
  int64_t count = 1;
  bool overflows = false;
  for (const int64_t size : sizes) {
    if (size == 0) return 0;
    overflows |= __builtin_mul_overflow(count, size, &count);
  }
  return overflows ? std::nullopt : std::optional(count);
}

DimVector joined(IntArrayRef front, IntArrayRef back) {
  DimVector sizes = front;
  sizes.append(back);
  return sizes;
}

DimVector broadcast_sizes(const char* op, IntArrayRef a, IntArrayRef b) {
  DimVector sizes = a.size() >= b.size() ? a : b;
  const IntArrayRef shorter = a.size() >= b.size() ? b : a;
  for (size_t dim = 0; dim < shorter.size(); ++dim) {
    int64_t& size = sizes[sizes.size() - shorter.size() + dim];
    LACUNA_REQUIRE(
        size == shorter[dim] || size == 1 || shorter[dim] == 1,
        "{}: sizes {} and {} do not broadcast. From the last dim back, each pair must be "
        "equal or hold a 1.",
        op, a, b);
    if (size == 1) size = shorter[dim];
  }
  return sizes;
}

bool broadcasts_to(IntArrayRef from, IntArrayRef to) {
  return from.size() <= to.size() &&
         std::equal(from.begin(), from.end(), to.end() - from.size(),
                    [](int64_t a, int64_t b) { return a == b || a == 1; });
}

}  // namespace lacuna
