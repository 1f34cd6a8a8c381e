// Plain serial stand-ins for CUB, cuSPARSE and cuBLAS.

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <tuple>
#include <vector>

#include "cuda/emulated/queue.h"
#include "cuda/platform.h"
#include "kernels/gemm.h"
#include "kernels/indexing.h"
#include "kernels/solve.h"
#include "kernels/sorting.h"
#include "kernels/sparse_products.h"
#include "support/check.h"

namespace lacuna::gpu {
namespace {

using Matrix = kernels::Gemm::Matrix;

template <class T>
T element(const Matrix& matrix, int64_t batch, int64_t row, int64_t column) {
  const int64_t offset =
      matrix.transposed ? row * matrix.row_stride + column : column * matrix.row_stride + row;
  return static_cast<const T*>(matrix.data)[batch * matrix.batch_stride + offset];
}

/// cuBLAS demands this even of a matrix with one stored column, whose stride is never used.
void check_stride(const Matrix& matrix, int64_t rows, int64_t columns) {
  const int64_t length = matrix.transposed ? columns : rows;
  LACUNA_REQUIRE_STATE(matrix.row_stride >= length,
                       "cuBLAS would refuse a leading dimension of {} for stored columns of {}.",
                       matrix.row_stride, length);
}

template <class Key>
void sort_as(const kernels::Sort& args, const int32_t* values) {
  const auto* keys = static_cast<const Key*>(args.keys);
  // Like a radix sort, this ignores the higher bits.
  const auto digits = [&](int64_t i) {
    return static_cast<uint64_t>(keys[i]) << std::max(64 - args.bits, 0);
  };
  std::vector<int64_t> order(args.count);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](int64_t a, int64_t b) { return digits(a) < digits(b); });
  for (int64_t i = 0; i < args.count; ++i) {
    static_cast<Key*>(args.sorted)[i] = keys[order[i]];
    args.order[i] = values[order[i]];
  }
}

template <class Index>
void find_as(const kernels::FindFlags& args) {
  auto* next = static_cast<Index*>(args.positions);
  for (int64_t i = 0; i < args.count; ++i) {
    if (kernels::element_at<bool>(args.flags, i) != 0) *next++ = static_cast<Index>(i);
  }
}

template <class T>
void multiply_as(const kernels::Gemm& args) {
  T* next = static_cast<T*>(args.output);
  for (int64_t batch = 0; batch < args.batches; ++batch) {
    for (int64_t column = 0; column < args.n; ++column) {
      for (int64_t row = 0; row < args.m; ++row) {
        double sum = 0;
        for (int64_t i = 0; i < args.k; ++i) {
          sum += double{element<T>(args.a, batch, row, i)} * element<T>(args.b, batch, i, column);
        }
        *next++ = static_cast<T>(sum);
      }
    }
  }
}

template <class T>
void solve_as(kernels::TriangularSolve args) {
  const std::vector<T> ones(args.size, 1);
  args.diagonal = ones.data();
  for (int64_t column = 0; column < args.width; ++column)
    kernels::solve_columns<T, 1>(args, column, 1);
}

}  // namespace

void sort_pairs(const kernels::Sort& args, const int32_t* values) {
  queue([=] { kernels::visit_index(args.dtype, [&]<class T>(T) { sort_as<T>(args, values); }); });
}

void sum_flags(const bool* flags, int64_t count, int64_t* total) {
  queue([=] {
    const auto* const bytes = reinterpret_cast<const uint8_t*>(flags);
    *total = count - std::count(bytes, bytes + count, 0);
  });
}

void find_flags(const kernels::FindFlags& args) {
  queue([=] { kernels::visit_index(args.dtype, [&]<class T>(T) { find_as<T>(args); }); });
}

void column_major_gemm(const kernels::Gemm& args) {
  check_stride(args.a, args.m, args.k);
  check_stride(args.b, args.k, args.n);
  queue([=] { kernels::visit_floating(args.dtype, [&]<class T>(T) { multiply_as<T>(args); }); });
}

void solve_unit_triangle(const kernels::TriangularSolve& args, std::shared_ptr<void>& analysis) {
  if (!analysis) analysis = std::make_shared<kernels::TriangularSolve>(args);
  const auto& analysed = *static_cast<const kernels::TriangularSolve*>(analysis.get());
  const auto fixed = [](const kernels::TriangularSolve& of) {
    return std::tuple(of.dtype, of.upper, of.width, of.rows.offsets, of.rows.indices, of.values);
  };
  LACUNA_REQUIRE_STATE(fixed(args) == fixed(analysed),
                       "cuSPARSE would solve with a stale analysis.");
  queue([=] { kernels::visit_floating(args.dtype, [&]<class T>(T) { solve_as<T>(args); }); });
}

}  // namespace lacuna::gpu
