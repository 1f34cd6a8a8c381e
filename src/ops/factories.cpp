#include "ops/factories.h"

#include <cmath>

#include "ops/copy.h"
#include "sparse/pattern/coalesced_view.h"
#include "sparse/pattern/construct.h"
#include "tensor/backend.h"
#include "tensor/raw.h"

namespace lacuna {
namespace {

/// `options`, with the dtype that numbers of `kind` get unless one is set.
TensorOptions for_kind(ScalarType kind, const TensorOptions& options) {
  return TensorOptions(kind == kFloat64 ? kFloat32 : kind).merge_in(options);
}

void check_strided(const char* op, const TensorOptions& options) {
  LACUNA_REQUIRE_TYPE(
      options.layout() == kStrided,
      "{}: makes dense tensors only, not {} ones. Ask for kStrided, or use with_values on "
      "a sparse tensor.",
      op, options.layout());
}

Tensor allocate_as(const char* op, const Geometry& geometry, const TensorOptions& options) {
  if (!options.pinned_memory())
    return raw::allocate(geometry, options.dtype(), options.device(), op);
  LACUNA_REQUIRE(options.device().is_cpu(), "{}: device is {}, but only CPU memory is pinned.", op,
                 options.device());
  return raw::allocate_pinned(geometry, options.dtype(), op);
}

Tensor filled(const Tensor& tensor, Scalar value, const TensorOptions& options) {
  check_representable("full", value, tensor.dtype());
  raw::copy(tensor, raw::number(value));
  return finish(tensor, options);
}

Tensor sparse_zeros(const char* op, IntArrayRef sizes, int64_t sparse_dim,
                    const TensorOptions& options, std::optional<MemoryFormat> format,
                    BlockSize block = {}) {
  check_sparse_format(op, chosen_format(op, options, format, MemoryFormat::Preserve));
  return sparse::without_entries(op, sizes, sparse_dim, options, block);
}

/// Undefined if the result is to be dense.
Tensor sparse_zeros_like(const char* op, const Tensor& input, const TensorOptions& options,
                         std::optional<MemoryFormat> format) {
  check_defined(op, "input", input);
  const TensorOptions merged = input.options().merge_in(options);
  if (merged.layout() == kStrided) return {};
  if (is_dense(input)) return sparse_zeros(op, input.sizes(), input.dim(), merged, format);
  return sparse_zeros(op, input.sizes(), pattern_dim(input), merged, format,
                      sparse::format_of(input).block);
}

Tensor borrow(void* data, const Geometry& geometry, std::function<void(void*)> deleter,
              const TensorOptions& options) {
  check_strided("from_blob", options);
  const auto element_size = static_cast<int64_t>(elementSize(options.dtype()));
  geometry.check_within("from_blob", INT64_MAX / element_size);
  LACUNA_REQUIRE(data != nullptr || geometry.numel() == 0,
                 "from_blob: data is null, but sizes {} need elements.", geometry.sizes);
  LACUNA_REQUIRE(reinterpret_cast<uintptr_t>(data) % element_size == 0,
                 "from_blob: data is not aligned for {}. Copy it to an aligned buffer.",
                 options.dtype());
  // Everything that can raise comes first, so that after an error the memory is still the caller's.
  const Device device = resolve(options.device());
  finish(raw::empty(0, options.dtype(), kCPU), options);
  const std::shared_ptr<void> owner =
      deleter ? std::shared_ptr<void>(data, std::move(deleter)) : nullptr;
  const auto storage =
      Storage::make(data, static_cast<size_t>(geometry.extent() * element_size), device, owner);
  return finish(Tensor(IntrusivePtr<TensorImpl>::make(storage, options.dtype(), geometry)),
                options);
}

/// `options` over the dtype and device of `tensor`.
TensorOptions like(const Tensor& tensor, const TensorOptions& options) {
  return tensor.options().layout(kStrided).merge_in(options);
}

int64_t arange_length(Scalar start, Scalar end, Scalar step, bool integral) {
  const double steps = (end.toDouble() - start.toDouble()) / step.toDouble();
  LACUNA_REQUIRE(step.toDouble() != 0 && steps >= 0 && steps < 0x1p62,
                 "arange: steps of {} do not lead from {} to {}. Pass finite bounds, and a nonzero "
                 "step with the sign of their difference.",
                 step.toDouble(), start.toDouble(), end.toDouble());
  if (!integral) return static_cast<int64_t>(std::ceil(steps));
  const int64_t distance = end.toLong() - start.toLong();
  return std::max<int64_t>(
      0, distance / step.toLong() + static_cast<int64_t>(distance % step.toLong() != 0));
}

}  // namespace

Tensor allocate(const char* op, IntArrayRef sizes, const TensorOptions& options,
                std::optional<MemoryFormat> format) {
  check_strided(op, options);
  return allocate_as(
      op, Geometry::packed(op, sizes, chosen_format(op, options, format, MemoryFormat::Contiguous)),
      options);
}

Tensor allocate_like(const char* op, const Tensor& input, const TensorOptions& options,
                     std::optional<MemoryFormat> format) {
  check_defined(op, "input", input);
  const TensorOptions merged = input.options().merge_in(options);
  check_strided(op, merged);
  const Geometry source =
      is_dense(input) ? input.impl().geometry() : Geometry::packed(op, input.sizes());
  return allocate_as(
      op, source.for_copy(op, chosen_format(op, options, format, MemoryFormat::Preserve)), merged);
}

TensorData::TensorData(std::initializer_list<TensorData> rows) : sizes_({std::ssize(rows)}) {
  for (const TensorData& row : rows) {
    LACUNA_REQUIRE(row.sizes_ == rows.begin()->sizes_,
                   "tensor: one row has sizes {} and another {}. Give all rows the same.",
                   rows.begin()->sizes_, row.sizes_);
    numbers_.insert(numbers_.end(), row.numbers_.begin(), row.numbers_.end());
    kind_ = std::max(kind_, row.kind_);
  }
  if (rows.size() > 0) sizes_.append(rows.begin()->sizes_);
}

Tensor tensor(const TensorData& data, const TensorOptions& options) {
  const Tensor result = allocate("tensor", data.sizes_, for_kind(data.kind_, options));
  const Tensor host = raw::empty(data.sizes_, data.kind_, kCPU);
  visit_dtype(data.kind_, [&]<class T>(T) {
    std::ranges::transform(data.numbers_, raw::data<T>(host),
                           [](Scalar number) { return number.to<T>(); });
  });
  raw::copy(result, host);
  return finish(result, options);
}

Tensor from_blob(void* data, IntArrayRef sizes, const TensorOptions& options) {
  return from_blob(data, sizes, std::function<void(void*)>(), options);
}

Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides, const TensorOptions& options) {
  return borrow(data, {sizes, strides}, {}, options);
}

Tensor from_blob(void* data, IntArrayRef sizes, std::function<void(void*)> deleter,
                 const TensorOptions& options) {
  return borrow(data,
                Geometry::packed("from_blob", sizes,
                                 options.memory_format_opt().value_or(MemoryFormat::Contiguous)),
                std::move(deleter), options);
}

Tensor empty(IntArrayRef sizes, const TensorOptions& options, std::optional<MemoryFormat> format) {
  if (options.layout() != kStrided)
    return sparse_zeros("empty", sizes, std::ssize(sizes), options, format);
  return finish(allocate("empty", sizes, options, format), options);
}

Tensor zeros(IntArrayRef sizes, const TensorOptions& options) {
  if (options.layout() != kStrided)
    return sparse_zeros("zeros", sizes, std::ssize(sizes), options, std::nullopt);
  return filled(allocate("zeros", sizes, options), 0, options);
}

Tensor ones(IntArrayRef sizes, const TensorOptions& options) {
  return filled(allocate("ones", sizes, options), 1, options);
}

Tensor full(IntArrayRef sizes, Scalar value, const TensorOptions& options) {
  return filled(allocate("full", sizes, for_kind(value.type(), options)), value, options);
}

Tensor scalar_tensor(Scalar value, const TensorOptions& options) {
  return filled(allocate("scalar_tensor", {}, options), value, options);
}

Tensor eye(int64_t n, const TensorOptions& options) { return eye(n, n, options); }

Tensor eye(int64_t rows, int64_t columns, const TensorOptions& options) {
  const int64_t n = std::min(rows, columns);
  if (options.layout() == kStrided) {
    const Tensor result = filled(allocate("eye", {rows, columns}, options), 0, {});
    raw::copy(result.diagonal(), raw::number(1));
    return finish(result, options);
  }
  sparse::check_sizes("eye", {rows, columns});
  sparse::check_format("eye", {rows, columns}, {kSparseCsr});
  const Tensor along = raw::iota(n, kInt32, options.device());
  const auto pattern = std::make_shared<PatternImpl>(
      IntArrayRef{rows, columns}, n, std::vector{along, along}, along.device(), true);
  return finish(sparse::to_format(pattern, raw::full(n, 1, options.dtype(), along.device()),
                                  {options.layout()}),
                options);
}

Tensor linspace(Scalar start, Scalar end, int64_t steps, const TensorOptions& options) {
  const Tensor result = allocate("linspace", steps, options);
  const Tensor counts = raw::iota(steps, raw::index_type(steps), result.device());
  const double step =
      (end.toDouble() - start.toDouble()) / static_cast<double>(std::max<int64_t>(steps - 1, 1));
  raw::map_into(result, kernels::Function::add_scaled, kFloat64,
                {raw::number(start), counts, raw::number(step)});
  if (steps > 1) raw::copy(result[-1], raw::number(end));
  return finish(result, options);
}

Tensor arange(Scalar end, const TensorOptions& options) { return arange(0, end, 1, options); }
Tensor arange(Scalar start, Scalar end, const TensorOptions& options) {
  return arange(start, end, 1, options);
}

Tensor arange(Scalar start, Scalar end, Scalar step, const TensorOptions& options) {
  const ScalarType kind =
      promote_types(promote_types(kInt64, start.type()), promote_types(end.type(), step.type()));
  const int64_t length = arange_length(start, end, step, kind == kInt64);
  const Tensor result = allocate("arange", length, for_kind(kind, options));
  raw::map_into(result, kernels::Function::add_scaled, kind,
                {raw::number(start), raw::iota(length, raw::index_type(length), result.device()),
                 raw::number(step)});
  return finish(result, options);
}

Tensor empty_like(const Tensor& input, const TensorOptions& options,
                  std::optional<MemoryFormat> format) {
  const Tensor sparse = sparse_zeros_like("empty_like", input, options, format);
  return sparse.defined() ? sparse
                          : finish(allocate_like("empty_like", input, options, format), options);
}

Tensor zeros_like(const Tensor& input, const TensorOptions& options,
                  std::optional<MemoryFormat> format) {
  const Tensor sparse = sparse_zeros_like("zeros_like", input, options, format);
  return sparse.defined() ? sparse
                          : filled(allocate_like("zeros_like", input, options, format), 0, options);
}

Tensor ones_like(const Tensor& input, const TensorOptions& options,
                 std::optional<MemoryFormat> format) {
  return filled(allocate_like("ones_like", input, options, format), 1, options);
}

Tensor full_like(const Tensor& input, Scalar value, const TensorOptions& options,
                 std::optional<MemoryFormat> format) {
  return filled(allocate_like("full_like", input, options, format), value, options);
}

Tensor Tensor::new_empty(IntArrayRef sizes, const TensorOptions& options) const {
  return empty(sizes, like(*this, options));
}
Tensor Tensor::new_zeros(IntArrayRef sizes, const TensorOptions& options) const {
  return zeros(sizes, like(*this, options));
}
Tensor Tensor::new_ones(IntArrayRef sizes, const TensorOptions& options) const {
  return ones(sizes, like(*this, options));
}
Tensor Tensor::new_full(IntArrayRef sizes, Scalar value, const TensorOptions& options) const {
  return full(sizes, value, like(*this, options));
}

}  // namespace lacuna
