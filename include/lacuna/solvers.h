#pragma once

#include <cstdint>
#include <optional>

#include "lacuna/core/option.h"
#include "lacuna/core/tensor.h"

// The x for which `mm(a, x)` is `b`. `a` is sparse, [n, n], in any layout, and `b` is dense, [n] or
// [n, k], with the same floating dtype. The work is done in float64.
//
// Gradients come from one more solve, with the transpose, and never from unrolling the method. That
// of `a` lies on its pattern. Forward mode and higher orders work.
//
// In float32 and the 16-bit floats, rounding can make a singular matrix look regular. So all three
// raise if a change in the last digits of the entries would make `a` singular and decide the
// solution. Entries with few digits, such as the small integers of a stencil, count as exact.

namespace lacuna::sparse {

/// By factorisation, on one thread of the CPU: Cholesky's if `a` is symmetric and positive
/// definite, and otherwise LU with scaled rows. The factors live as long as the graph, and serve
/// every derivative. The fill-reducing order is cached on the pattern. Raises if `a` is singular,
/// or if its condition number after scaling rows and columns is above 1e15.
Tensor spsolve(const Tensor& a, const Tensor& b);

struct IterativeOptions {
  /// A column is solved once |b - a x| <= max(rtol * |b|, atol), in the 2-norm.
  LACUNA_OPTION(double, rtol) = 1e-8;
  /// It also applies to the solves for derivatives, whose `b` may be far smaller.
  LACUNA_OPTION(double, atol) = 0;
  /// By default 10 n.
  LACUNA_OPTION(std::optional<int64_t>, max_iter);
  /// Whether to precondition by the diagonal.
  LACUNA_OPTION(bool, jacobi) = true;
};

// These run on either device. They check the true residual, and raise if it is not small enough
// within `max_iter` iterations, or if the solution shows that `a` is singular but for rounding.

/// Conjugate gradients, for a symmetric positive definite `a`.
Tensor cg(const Tensor& a, const Tensor& b, const IterativeOptions& options = {});
/// Stabilised biconjugate gradients, for a general `a`.
Tensor bicgstab(const Tensor& a, const Tensor& b, const IterativeOptions& options = {});

}  // namespace lacuna::sparse
