#include "sparse/linalg/factorization.h"

#define EIGEN_DONT_PARALLELIZE
#define EIGEN_MPL2_ONLY

#include <Eigen/SparseCholesky>
#include <Eigen/SparseLU>
#include <algorithm>
#include <memory>
#include <new>

namespace lacuna::sparse {
namespace {

using Matrix = Eigen::SparseMatrix<double>;
using Permutation = Eigen::PermutationMatrix<Eigen::Dynamic, Eigen::Dynamic, int32_t>;
using Vector = Eigen::VectorXd;

/// Eigen goes by columns, so this is the transpose.
Matrix transpose_of(const HostMatrix& matrix) {
  return Eigen::Map<const Matrix>(matrix.size, matrix.size, matrix.offsets[matrix.size],
                                  matrix.offsets, matrix.columns, matrix.values);
}

template <class Ordering>
Permutation find_order(const Matrix& matrix) {
  Permutation permutation;
  Ordering()(matrix, permutation);
  return permutation;
}

FillOrder to_vector(const Permutation& permutation) {
  return {permutation.indices().begin(), permutation.indices().end()};
}

/// Eigen's solvers make their own ordering object, so one that is known reaches them through here.
struct KnownOrder {
  static inline thread_local const FillOrder* order = nullptr;

  template <class Any>
  void operator()(const Any&, Permutation& permutation) const {
    permutation.resize(std::ssize(*order));
    std::ranges::copy(*order, permutation.indices().data());
  }
};

template <class Solver>
std::shared_ptr<Solver> factorize(const Matrix& matrix, const FillOrder& order) {
  KnownOrder::order = &order;
  return std::make_shared<Solver>(matrix);
}

/// Gives `solve`, which maps one `Vector` to another, the interface of `Factors`.
template <class Solve>
Factors on_arrays(int64_t size, const Solve& solve) {
  return [size, solve](const double* rhs, double* solution, int64_t count, bool transposed) {
    const Eigen::InnerStride<> stride(count);
    for (int64_t i = 0; i < count; ++i) {
      const Vector column =
          Eigen::Map<const Vector, 0, Eigen::InnerStride<>>(rhs + i, size, stride);
      Eigen::Map<Vector, 0, Eigen::InnerStride<>>(solution + i, size, stride) =
          solve(column, transposed);
    }
  };
}

}  // namespace

FillOrder order_for_cholesky(const HostMatrix& matrix) {
  return to_vector(find_order<Eigen::AMDOrdering<int32_t>>(transpose_of(matrix)));
}

FillOrder order_for_lu(const HostMatrix& matrix) {
  return to_vector(find_order<Eigen::COLAMDOrdering<int32_t>>(transpose_of(matrix).transpose()));
}

Factors cholesky(const HostMatrix& matrix, const FillOrder& order) {
  const auto factors = factorize<Eigen::SimplicialLLT<Matrix, Eigen::Lower, KnownOrder>>(
      transpose_of(matrix), order);
  if (factors->info() != Eigen::Success) return {};
  return on_arrays(matrix.size,
                   [factors](const Vector& rhs, bool) -> Vector { return factors->solve(rhs); });
}

Factors lu(const HostMatrix& matrix, const FillOrder& order) {
  const auto factors =
      factorize<Eigen::SparseLU<Matrix, KnownOrder>>(transpose_of(matrix).transpose(), order);
  // Eigen tells a lack of memory from a singular matrix only in words.
  const std::string failure = factors->lastErrorMessage();
  if (failure.starts_with("UNABLE")) throw std::bad_alloc();
  if (!failure.empty()) return {};
  return on_arrays(matrix.size, [factors](const Vector& rhs, bool transposed) -> Vector {
    if (transposed) return factors->transpose().solve(rhs);
    return factors->solve(rhs);
  });
}

}  // namespace lacuna::sparse
