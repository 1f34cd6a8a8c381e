// A sparse op with kernels of its own, written outside the library. docs/writing-a-kernel.md walks
// through this file.

#include "sparsemax.h"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

namespace {

namespace sparse = lacuna::sparse;
using lacuna::Tensor;
using lacuna::autograd::AutogradContext;
using lacuna::autograd::variable_list;

struct Row {
  int32_t first_entry;
  int32_t length;
};

/// The rows that have entries, in tasks of about equally many entries. Each task's rows are sorted
/// by length, so that the processor can predict where the loops over a row end.
struct RowTasks {
  explicit RowTasks(const sparse::Pattern& pattern) {
    constexpr int32_t kEntriesPerTask = 16384;
    const Tensor offsets = pattern.csr().offsets;
    const int32_t* const starts = offsets.data_ptr<int32_t>();
    for (int64_t row = 0; row < pattern.sizes()[0]; ++row) {
      if (starts[row + 1] == starts[row]) continue;
      if (tasks.empty() || starts[row] - first_entries.back() >= kEntriesPerTask) {
        tasks.emplace_back();
        first_entries.push_back(starts[row]);
      }
      tasks.back().push_back({starts[row], starts[row + 1] - starts[row]});
    }
    first_entries.push_back(pattern.nnz());
    for (std::vector<Row>& rows : tasks) std::ranges::stable_sort(rows, {}, &Row::length);
  }

  std::vector<std::vector<Row>> tasks;
  /// Of each task, and then the number of entries.
  std::vector<int64_t> first_entries;
};

/// Calls `kernel(first_entry, length)` for each row that has entries, on all threads. A task's part
/// of the `arrays` is fetched first, since the processor cannot guess the order of its rows.
template <class T, class Kernel>
void for_each_row(const sparse::Pattern& pattern, std::initializer_list<const T*> arrays,
                  const Kernel& kernel) {
  const RowTasks& plan = pattern.plan<RowTasks>();
  lacuna::parallel_for(0, std::ssize(plan.tasks), 1, [&](int64_t task, int64_t) {
    for (int64_t i = plan.first_entries[task]; i < plan.first_entries[task + 1];
         i += 64 / sizeof(T)) {
      for (const T* array : arrays) __builtin_prefetch(array + i);
    }
    for (const Row& row : plan.tasks[task]) kernel(row.first_entry, row.length);
  });
}

/// The four largest of `x`, in descending order. Here and below no branch depends on an entry,
/// since it would often be mispredicted.
template <class T>
std::array<T, 4> top_four(const T* x, int64_t length) {
  std::array<T, 4> top;
  top.fill(-std::numeric_limits<T>::infinity());
  for (int64_t i = 0; i < length; ++i) {
    T value = x[i];
    for (T& kept : top) value = std::min(std::exchange(kept, std::max(kept, value)), value);
  }
  return top;
}

/// Michelot's method: estimates the threshold from the `count` candidates, and drops those below
/// it until none is left to drop.
template <class T>
T threshold_among(T* candidates, int64_t count) {
  while (true) {
    const T threshold = (std::accumulate(candidates, candidates + count, T(0)) - 1) / T(count);
    const int64_t before = std::exchange(count, 0);
    for (int64_t i = 0; i < before; ++i) {
      candidates[count] = candidates[i];
      count += !(candidates[i] <= threshold);
    }
    if (count == before) return threshold;
  }
}

/// Projects one row onto the simplex: y = max(x - threshold, 0), with the threshold that makes y
/// sum to 1. Entries are counted from the largest, which keeps their digits.
template <class T>
void project_row(const T* x, T* y, int64_t length) {
  const auto [largest, second, third, fourth] = top_four(x, length);
  // Most rows keep three entries or fewer, and then this is their threshold.
  T threshold =
      std::max({T(-1), (second - largest - 1) / 2, (second - largest + (third - largest) - 1) / 3});
  if (fourth - largest > threshold) {
    int64_t count = 0;
    for (int64_t i = 0; i < length; ++i) {
      y[count] = x[i] - largest;
      count += !(y[count] <= threshold);
    }
    threshold = threshold_among(y, count);
  }
  for (int64_t i = 0; i < length; ++i) y[i] = std::max(x[i] - largest, threshold) - threshold;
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
      for_each_row<T>(pattern, {ys, vectors, results}, [=](int64_t first, int64_t length) {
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
      for_each_row<T>(pattern, {xs, ys}, [=](int64_t first, int64_t length) {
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
