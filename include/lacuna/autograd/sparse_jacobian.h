#pragma once

#include <cstdint>

#include "lacuna/autograd/functional.h"

// Jacobians and Hessians whose nonzeros are known to lie within a pattern. Columns that share no
// row get one colour and share a pass, as do rows that share no column, so the cost follows the
// number of colours and not the size.

namespace lacuna::autograd {

enum class JacobianMode : uint8_t {
  /// Whichever has fewer colours. It is reverse on a tie, and for a function without a forward
  /// rule.
  Auto,
  /// A call of the function for each colour of the columns, all with the same random numbers.
  Forward,
  /// One call, and a backward pass for each colour of the rows.
  Reverse,
};

/// How the passes for a pattern are shared. It is found once and cached with the pattern, which all
/// tensors that have it share, such as the results of `with_values` and `sparse_jacobian`.
struct Coloring {
  /// `Forward` if columns are coloured, and otherwise `Reverse`.
  JacobianMode mode;
  int64_t count;
  /// int64: from 0 to `count` - 1 for each column or row, or -1 for one without entries.
  Tensor colors;
};

/// The colouring that `sparse_jacobian` uses for `pattern`.
Coloring jacobian_coloring(const Tensor& pattern, JacobianMode mode = JacobianMode::Auto);
/// Uses symmetry, so that a full row and column cost one colour between them.
Coloring hessian_coloring(const Tensor& pattern);

struct SparseJacobianOptions {
  JacobianMode mode = JacobianMode::Auto;
  /// Spends one more pass, in a random direction, to raise if the pattern misses a nonzero. It sees
  /// those above about 1e-7 of their row or column in float64, and 1e-4 in float32.
  bool check_pattern = true;
  bool create_graph = false;
};

struct SparseHessianOptions {
  bool check_pattern = true;
  bool create_graph = false;
};

/// The Jacobian of `function` at `x`, at the entries of `pattern`, zeros included.
///
/// `pattern` is sparse, [elements of the result, elements of x] in row-major order, and its values
/// are ignored. A sparse `x` or result stands for its coalesced values. The Jacobian has the layout
/// and coalesced entries of `pattern`, and the dtype of `x`, which need not require grad.
Tensor sparse_jacobian(const UnaryFunction& function, const Tensor& x, const Tensor& pattern,
                       const SparseJacobianOptions& options = {});

/// The same for the Hessian of a function with one element. `pattern` holds both triangles.
Tensor sparse_hessian(const UnaryFunction& function, const Tensor& x, const Tensor& pattern,
                      const SparseHessianOptions& options = {});

}  // namespace lacuna::autograd
