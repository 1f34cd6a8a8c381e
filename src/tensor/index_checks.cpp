#include "tensor/index_checks.h"

#include "tensor/backend.h"
#include "tensor/raw.h"

namespace lacuna {
namespace {

void check_now(const ErrorFormat& error_format, const Tensor& index, int64_t size,
               std::optional<int64_t> exception) {
  std::optional<BadIndex> bad = find_out_of_range(index, size);
  if (bad && exception) {
    const Tensor wide = index.to(kInt64);
    bad = find_out_of_range(where(wide != *exception, wide, 0), size);
  }
  if (bad) runtime::DeviceError{error_format, bad->position, bad->value, size}.raise();
}

/// False if the kernel declines, and so leaves the check and the copy to the caller.
bool check_in_kernel(const ErrorFormat& error_format, const Tensor& index, int64_t size,
                     std::optional<int64_t> exception, ScalarType dtype, void* output) {
  return index.numel() == 0 || Backend(index.device())
                                   ->check_indices({.error_format = error_format,
                                                    .count = index.numel(),
                                                    .size = size,
                                                    .has_exception = exception.has_value(),
                                                    .exception = exception.value_or(0),
                                                    .input_dtype = index.dtype(),
                                                    .input = raw::data(raw::contiguous(index)),
                                                    .output_dtype = dtype,
                                                    .output = output});
}

}  // namespace

Tensor checked_indices(const ErrorFormat& error_format, const Tensor& index, int64_t size,
                       ScalarType dtype, std::optional<int64_t> exception) {
  Tensor copy = raw::empty(index.sizes(), dtype, index.device());
  if (!check_in_kernel(error_format, index, size, exception, dtype, raw::data(copy))) {
    check_now(error_format, index, size, exception);
    raw::copy(copy, index);
  }
  return copy;
}

void check_none(ErrorFormat error_format, const Tensor& flags) {
  error_format.is_index = false;
  // As an index, true is out of range for a size of 1.
  const Tensor index = raw::contiguous(flags);
  if (!check_in_kernel(error_format, index, 1, std::nullopt, kInt32, nullptr) &&
      raw::count_flags(index) > 0)
    check_now(error_format, index, 1, std::nullopt);
}

}  // namespace lacuna
