#pragma once

#include <array>
#include <cstdint>

#include "kernels/portable.h"
#include "kernels/sparse_products.h"

namespace lacuna::kernels {

/// Solves for up to `kColumns` right-hand sides from `column` on, by substitution. Rows depend on
/// each other, so only columns can be shared among threads. Sums are carried in float64.
template <class T, int kColumns>
LACUNA_PORTABLE void solve_columns(const TriangularSolve& args, int64_t column, int64_t columns) {
  const T* values = static_cast<const T*>(args.values);
  const T* rhs = static_cast<const T*>(args.rhs) + column;
  T* solution = static_cast<T*>(args.solution) + column;
  for (int64_t step = 0; step < args.size; ++step) {
    const int64_t row = args.upper ? args.size - 1 - step : step;
    std::array<double, kColumns> rest;
    for (int64_t j = 0; j < columns; ++j) rest[j] = rhs[row * args.width + j];
    for (int64_t entry = args.rows.offsets[row]; entry < args.rows.offsets[row + 1]; ++entry) {
      const int64_t known = args.rows.indices[entry];
      if (args.upper ? known <= row : known >= row) continue;
      const double factor = values[entry];
      for (int64_t j = 0; j < columns; ++j) rest[j] -= factor * solution[known * args.width + j];
    }
    const double pivot = static_cast<const T*>(args.diagonal)[row];
    for (int64_t j = 0; j < columns; ++j)
      solution[row * args.width + j] = static_cast<T>(rest[j] / pivot);
  }
}

}  // namespace lacuna::kernels
