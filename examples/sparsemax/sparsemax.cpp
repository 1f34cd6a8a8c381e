// A sparse op with kernels of its own, written outside the library. docs/writing-a-kernel.md walks
// through this file.

#include "sparsemax.h"

#include <algorithm>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

namespace {

namespace sparse = lacuna::sparse;
using lacuna::Tensor;
using lacuna::autograd::AutogradContext;
using lacuna::autograd::variable_list;

std::span<const int32_t> as_span(const Tensor& indices) {
  return {indices.data_ptr<int32_t>(), static_cast<size_t>(indices.numel())};
}

/// Cuts the rows into tasks with about equally many entries, since rows differ widely in length.
struct RowTasks {
  explicit RowTasks(const sparse::Pattern& pattern) {
    constexpr int64_t kEntriesPerTask = 16384;
    const std::span offsets = as_span(pattern.csr().offsets);
    for (int64_t entry = 0; entry < pattern.nnz(); entry += kEntriesPerTask)
      first_rows.push_back(std::ranges::lower_bound(offsets, entry) - offsets.begin());
    first_rows.push_back(pattern.sizes()[0]);
  }

  std::vector<int64_t> first_rows;
};

/// Calls `kernel(first_entry, length)` for each row that has entries, on all threads.
template <class Kernel>
void for_each_row(const sparse::Pattern& pattern, const Kernel& kernel) {
  const std::span offsets = as_span(pattern.csr().offsets);
  const std::vector<int64_t>& first_rows = pattern.plan<RowTasks>().first_rows;
  lacuna::parallel_for(0, std::ssize(first_rows) - 1, 1, [&](int64_t task, int64_t end) {
    for (int64_t row = first_rows[task]; row < first_rows[end]; ++row) {
      const int64_t length = offsets[row + 1] - offsets[row];
      if (length > 0) kernel(offsets[row], length);
    }
  });
}

/// Projects one row onto the simplex: y = max(x - threshold, 0), where the threshold makes y sum to
/// 1. Michelot's method drops the entries below an estimate until none is left to drop.
template <class T>
void project_row(const T* x, T* y, int64_t length) {
  T largest = x[0];
  for (int64_t i = 1; i < length; ++i) largest = std::max(largest, x[i]);
  // Counted from the largest entry, the threshold is at least -1. Until the end, y lists the
  // entries that are still above it. No branch depends on an entry, since it would be mispredicted.
  int64_t count = 0;
  for (int64_t i = 0; i < length; ++i) {
    y[count] = x[i] - largest;
    count += !(y[count] <= -1);
  }
  T threshold = -1;
  for (int64_t before = 0; count != before && count > 1;) {
    threshold = (std::accumulate(y, y + count, T(0)) - 1) / static_cast<T>(count);
    before = std::exchange(count, 0);
    for (int64_t i = 0; i < before; ++i) {
      y[count] = y[i];
      count += !(y[i] <= threshold);
    }
  }
  for (int64_t i = 0; i < length; ++i) y[i] = std::max(x[i] - largest - threshold, T(0));
}

/// Multiplies by one row's Jacobian: where y is positive it subtracts the mean there, and
/// elsewhere it gives 0.
template <class T>
void centre_row(const T* y, const T* vector, T* result, int64_t length) {
  T sum = 0;
  T count = 0;
  for (int64_t i = 0; i < length; ++i) {
    const T is_positive = y[i] > 0;
    sum += is_positive * vector[i];
    count += is_positive;
  }
  const T mean = sum / count;
  for (int64_t i = 0; i < length; ++i) result[i] = T(y[i] > 0) * (vector[i] - mean);
}

/// Calls `body(T())` with the C++ type of the tensor's elements.
template <class Body>
void with_element_type(const Tensor& tensor, const Body& body) {
  tensor.dtype() == lacuna::kFloat32 ? body(float()) : body(double());
}

/// The Jacobian of sparsemax at its result `y`, times `vector`. That is linear and symmetric, so it
/// is its own backward, and derivatives of every order follow.
struct JacobianProduct : lacuna::autograd::Function<JacobianProduct> {
  static Tensor forward(AutogradContext* ctx, const sparse::Pattern& pattern, const Tensor& y,
                        const Tensor& vector) {
    ctx->saved_data["pattern"] = pattern;
    ctx->save_for_backward({y});
    const Tensor packed = vector.contiguous();
    Tensor result = lacuna::empty_like(y);
    with_element_type(y, [&]<class T>(T) {
      const T* const ys = y.data_ptr<T>();
      const T* const vectors = packed.data_ptr<T>();
      T* const results = result.data_ptr<T>();
      for_each_row(pattern, [=](int64_t first, int64_t length) {
        centre_row(ys + first, vectors + first, results + first, length);
      });
    });
    return result;
  }

  /// At the pattern and the result that `ctx` has saved.
  static Tensor of(AutogradContext* ctx, const Tensor& vector) {
    const auto& pattern = ctx->saved_data["pattern"].to<sparse::Pattern>();
    return apply(pattern, ctx->get_saved_variables()[0].detach(), vector);
  }

  static variable_list backward(AutogradContext* ctx, const variable_list& grads) {
    return {Tensor(), Tensor(), of(ctx, grads[0])};
  }
  static variable_list jvp(AutogradContext* ctx, const variable_list& tangents) {
    return {of(ctx, tangents[2])};
  }
};

/// Autograd sees only the dense values. The pattern is a constant beside them.
struct Sparsemax : lacuna::autograd::Function<Sparsemax> {
  static Tensor forward(AutogradContext* ctx, const sparse::Pattern& pattern,
                        const Tensor& values) {
    const Tensor x = values.contiguous();
    Tensor y = lacuna::empty_like(x);
    with_element_type(x, [&]<class T>(T) {
      const T* const xs = x.data_ptr<T>();
      T* const ys = y.data_ptr<T>();
      for_each_row(pattern, [=](int64_t first, int64_t length) {
        project_row(xs + first, ys + first, length);
      });
    });
    ctx->saved_data["pattern"] = pattern;
    ctx->save_for_backward({y});
    return y;
  }

  static variable_list backward(AutogradContext* ctx, const variable_list& grads) {
    return {Tensor(), JacobianProduct::of(ctx, grads[0])};
  }
  static variable_list jvp(AutogradContext* ctx, const variable_list& tangents) {
    return {JacobianProduct::of(ctx, tangents[1])};
  }
};

}  // namespace

Tensor sparsemax(const Tensor& input) {
  LACUNA_CHECK(input.dim() == 2 && input.sparse_dim() == 2 && input.is_cpu() &&
                   (input.dtype() == lacuna::kFloat32 || input.dtype() == lacuna::kFloat64),
               "sparsemax: input must be a sparse float32 or float64 matrix on the CPU.");
  const Tensor unique = input.coalesce();
  const sparse::Pattern pattern = unique.pattern();
  const Tensor values = sparse::stored_values(unique);
  const Tensor by_rows = pattern.csr().permutation;
  if (!by_rows.defined()) return pattern.with_values(Sparsemax::apply(pattern, values));
  // CSC and the blocked layouts store their values in another order than row by row.
  const Tensor result = Sparsemax::apply(pattern, values.index_select(0, by_rows));
  return pattern.with_values(lacuna::zeros_like(values).index_copy(0, by_rows, result));
}
