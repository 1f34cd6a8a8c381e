#include "tensor/index_checks.h"

#include "kernels/host.h"
#include "runtime/driver.h"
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

/// For the usual index, on the CPU. False if it is another, or has an element out of range.
bool copy_within(const Tensor& copy, const Tensor& index, int64_t size) {
  if (index.numel() == 0 || !index.is_cpu() || !index.is_contiguous() ||
      (index.dtype() != kInt64 && index.dtype() != kInt32))
    return false;
  return kernels::copy_indices_on_cpu(
      {index.numel(), size, index.dtype(), raw::data(index), copy.dtype(), raw::data(copy)});
}

void guard(const ErrorFormat& error_format, const Tensor& index, int64_t size,
           std::optional<int64_t> exception, ScalarType dtype, void* output) {
  if (index.numel() == 0) return;
  const Tensor input = raw::packed(index);
  const Backend on(index.device());
  runtime::cuda_gpu()->guard_indices({error_format, index.numel(), size, exception.has_value(),
                                      exception.value_or(0), index.dtype(), raw::data(input), dtype,
                                      output});
}

}  // namespace

Tensor checked_indices(const ErrorFormat& error_format, const Tensor& index, int64_t size,
                       ScalarType dtype, std::optional<int64_t> exception) {
  Tensor copy = raw::empty(index.sizes(), dtype, index.device());
  if (copy_within(copy, index, size)) return copy;
  // With a size of 0 there is no harmless index to carry on with.
  if (index.is_cpu() || size == 0) {
    check_now(error_format, index, size, exception);
    raw::copy(copy, index);
  } else {
    guard(error_format, index, size, exception, dtype, raw::data(copy));
  }
  return copy;
}

void check_none(const ErrorFormat& error_format, const Tensor& flags) {
  // As an index, true is out of range for a size of 1.
  if (flags.is_cuda()) return guard(error_format, flags, 1, std::nullopt, kInt32, nullptr);
  if (raw::count_flags(raw::packed(flags)) > 0) check_now(error_format, flags, 1, std::nullopt);
}

}  // namespace lacuna
