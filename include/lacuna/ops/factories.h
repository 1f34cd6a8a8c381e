#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <type_traits>
#include <vector>

#include "lacuna/core/tensor.h"

namespace lacuna {

/// What `tensor` takes: a number, nested braces of numbers, or a vector.
class TensorData {
 public:
  TensorData() : sizes_({0}), kind_(kFloat64) {}
  template <class T>
  requires std::is_arithmetic_v<T> TensorData(T number)
      : numbers_(1, Scalar(number)), kind_(Scalar(number).type()) {}
  TensorData(std::initializer_list<TensorData> rows);
  template <class T>
  TensorData(ArrayRef<T> numbers)
      : sizes_({static_cast<int64_t>(numbers.size())}),
        numbers_(numbers.begin(), numbers.end()),
        kind_(Scalar(T()).type()) {}
  template <class T>
  TensorData(const std::vector<T>& numbers)
      : sizes_({static_cast<int64_t>(numbers.size())}),
        numbers_(numbers.begin(), numbers.end()),
        kind_(Scalar(T()).type()) {}

 private:
  friend Tensor tensor(const TensorData& data, const TensorOptions& options);

  DimVector sizes_;
  std::vector<Scalar> numbers_;
  /// The widest `Scalar::type` among the numbers.
  ScalarType kind_ = kBool;
};

/// A copy of `data`. With no dtype given, integers give int64 and other numbers float32.
Tensor tensor(const TensorData& data, const TensorOptions& options = {});
/// A tensor on the caller's memory, which must outlive it and its aliases.
Tensor from_blob(void* data, IntArrayRef sizes, const TensorOptions& options = {});
Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides,
                 const TensorOptions& options = {});
/// Calls `deleter(data)` once the last alias is gone.
Tensor from_blob(void* data, IntArrayRef sizes, std::function<void(void*)> deleter,
                 const TensorOptions& options = {});

/// Uninitialised. With a sparse layout, `empty` and `zeros` give a tensor without entries.
Tensor empty(IntArrayRef sizes, const TensorOptions& options = {},
             std::optional<MemoryFormat> format = std::nullopt);
Tensor zeros(IntArrayRef sizes, const TensorOptions& options = {});
Tensor ones(IntArrayRef sizes, const TensorOptions& options = {});
/// With no dtype given, it follows `value` as in `tensor`.
Tensor full(IntArrayRef sizes, Scalar value, const TensorOptions& options = {});
/// The identity matrix. With a sparse layout it stores only the diagonal.
Tensor eye(int64_t n, const TensorOptions& options = {});
Tensor eye(int64_t rows, int64_t columns, const TensorOptions& options = {});
/// A 0-dim tensor.
Tensor scalar_tensor(Scalar value, const TensorOptions& options = {});

/// `start`, `start + step` and so on, short of `end`. With no dtype given, integers give int64.
Tensor arange(Scalar end, const TensorOptions& options = {});
Tensor arange(Scalar start, Scalar end, const TensorOptions& options = {});
Tensor arange(Scalar start, Scalar end, Scalar step, const TensorOptions& options = {});

/// `steps` evenly spaced numbers from `start` to `end`, both included.
Tensor linspace(Scalar start, Scalar end, int64_t steps, const TensorOptions& options = {});

// Random numbers follow `manual_seed`, and are the same on any number of threads and any device.

/// Uniform on [0, 1).
Tensor rand(IntArrayRef sizes, const TensorOptions& options = {});
/// Standard normal.
Tensor randn(IntArrayRef sizes, const TensorOptions& options = {});
/// `mean + std * randn(sizes)`.
Tensor normal(double mean, double std, IntArrayRef sizes, const TensorOptions& options = {});
/// 1 with each element's probability, else 0.
Tensor bernoulli(const Tensor& probabilities);
/// int64 [..., samples]: positions along the last dim, drawn in proportion to `weights`.
Tensor multinomial(const Tensor& weights, int64_t samples, bool replacement = false);
/// Uniform integers in [low, high); int64 by default.
Tensor randint(int64_t high, IntArrayRef sizes, const TensorOptions& options = {});
Tensor randint(int64_t low, int64_t high, IntArrayRef sizes, const TensorOptions& options = {});
/// 0 to n - 1 in random order; int64 by default.
Tensor randperm(int64_t n, const TensorOptions& options = {});

// These take the sizes, the unset options and by default the memory format from `input`. Of a
// sparse input, `empty_like` and `zeros_like` give a tensor without entries, and the others raise.
Tensor empty_like(const Tensor& input, const TensorOptions& options = {},
                  std::optional<MemoryFormat> format = std::nullopt);
Tensor zeros_like(const Tensor& input, const TensorOptions& options = {},
                  std::optional<MemoryFormat> format = std::nullopt);
Tensor ones_like(const Tensor& input, const TensorOptions& options = {},
                 std::optional<MemoryFormat> format = std::nullopt);
Tensor full_like(const Tensor& input, Scalar value, const TensorOptions& options = {},
                 std::optional<MemoryFormat> format = std::nullopt);
Tensor rand_like(const Tensor& input, const TensorOptions& options = {},
                 std::optional<MemoryFormat> format = std::nullopt);
Tensor randn_like(const Tensor& input, const TensorOptions& options = {},
                  std::optional<MemoryFormat> format = std::nullopt);
Tensor randint_like(const Tensor& input, int64_t high, const TensorOptions& options = {},
                    std::optional<MemoryFormat> format = std::nullopt);
Tensor randint_like(const Tensor& input, int64_t low, int64_t high,
                    const TensorOptions& options = {},
                    std::optional<MemoryFormat> format = std::nullopt);

}  // namespace lacuna
