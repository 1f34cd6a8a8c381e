#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <utility>
#include <variant>

#include "lacuna/core/tensor.h"

// The parts of a NumPy subscript: `x[1, 2:5, None, ..., mask]` is
// `x.index({1, Slice(2, 5), None, Ellipsis, mask})`.

namespace lacuna::indexing {

/// A new dim of size 1, or within a `Slice` a bound left out.
inline constexpr std::nullopt_t None = std::nullopt;

struct EllipsisIndexType {};
/// All the dims that nothing else indexes. It may also be written "...".
inline constexpr EllipsisIndexType Ellipsis;

/// Python's `start:stop:step`.
struct Slice {
  Slice(std::optional<int64_t> from = None, std::optional<int64_t> to = None,
        std::optional<int64_t> by = None)
      : start(from), stop(to), step(by.value_or(1)) {}

  std::optional<int64_t> start;
  std::optional<int64_t> stop;
  int64_t step;
};

/// One part of a subscript. Each kind converts to it.
struct TensorIndex {
  TensorIndex(std::nullopt_t none) : value(none) {}
  TensorIndex(EllipsisIndexType ellipsis) : value(ellipsis) {}
  /// Raises unless `text` is "...".
  TensorIndex(const char* text);
  template <std::integral T>
  TensorIndex(T position) : value(static_cast<int64_t>(position)) {}
  /// True adds a dim of size 1, and false one of size 0.
  TensorIndex(bool flag);
  TensorIndex(Slice slice) : value(slice) {}
  /// Integer positions, which may be negative, or a bool mask over as many dims as it has.
  TensorIndex(Tensor tensor) : value(std::move(tensor)) {}

  std::variant<std::nullopt_t, EllipsisIndexType, int64_t, Slice, Tensor> value;
};

}  // namespace lacuna::indexing
