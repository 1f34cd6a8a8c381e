#pragma once

#include <cstdint>
#include <functional>
#include <vector>

// All that lacuna asks of Eigen, which is slow to compile and so stays behind this header.

namespace lacuna::sparse {

/// A square matrix by rows, with ascending columns in each.
struct HostMatrix {
  int32_t size;
  const int32_t* offsets;
  const int32_t* columns;
  const double* values;
};

/// A permutation that keeps the factors sparse. It follows from the pattern alone.
using FillOrder = std::vector<int32_t>;
FillOrder order_for_cholesky(const HostMatrix& matrix);
FillOrder order_for_lu(const HostMatrix& matrix);

/// Solves with the matrix or its transpose, for row-major [size, count] arrays, from any thread.
using Factors =
    std::function<void(const double* rhs, double* solution, int64_t count, bool transposed)>;

/// Empty unless the symmetric `matrix` is positive definite.
Factors cholesky(const HostMatrix& matrix, const FillOrder& order);
/// With partial pivoting. Empty if a pivot is zero.
Factors lu(const HostMatrix& matrix, const FillOrder& order);

}  // namespace lacuna::sparse
