#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string_view>
#include <tuple>

#include "lacuna/core/fwd.h"
#include "lacuna/core/scalar_type.h"

// `sum`, `mean`, `amax`, `amin`, `prod`, `logsumexp` and `norm` also take sparse tensors, whose
// unstored entries count as 0. Their layouts are those of `sparse::sum`, but `logsumexp` is dense.
//
// An empty list of dims means all of them. Long sums are pairwise, and every result is the same to
// the bit on any number of threads.

namespace lacuna {

/// Bool and integers sum to int64. For a sparse input this is `sparse::sum`.
Tensor sum(const Tensor& input, std::optional<ScalarType> dtype = std::nullopt);
Tensor sum(const Tensor& input, IntArrayRef dims, bool keepdim = false,
           std::optional<ScalarType> dtype = std::nullopt);

/// Needs a floating dtype. The mean of no elements is NaN.
Tensor mean(const Tensor& input, std::optional<ScalarType> dtype = std::nullopt);
Tensor mean(const Tensor& input, IntArrayRef dims, bool keepdim = false,
            std::optional<ScalarType> dtype = std::nullopt);

/// NaN wins. Tied elements share the gradient evenly.
Tensor amax(const Tensor& input, IntArrayRef dims = {}, bool keepdim = false);
Tensor amin(const Tensor& input, IntArrayRef dims = {}, bool keepdim = false);
Tensor max(const Tensor& input);
Tensor min(const Tensor& input);

/// The same as `maximum` and `minimum`.
Tensor max(const Tensor& input, const Tensor& other);
Tensor min(const Tensor& input, const Tensor& other);

/// The extreme values along `dim` and their first positions, which alone get the gradient.
std::tuple<Tensor, Tensor> max(const Tensor& input, int64_t dim, bool keepdim = false);
std::tuple<Tensor, Tensor> min(const Tensor& input, int64_t dim, bool keepdim = false);

/// The first position of the extreme value along `dim`, or in the flattened input.
Tensor argmax(const Tensor& input, std::optional<int64_t> dim = std::nullopt, bool keepdim = false);
Tensor argmin(const Tensor& input, std::optional<int64_t> dim = std::nullopt, bool keepdim = false);

/// These give bool tensors, of uint8 too.
Tensor all(const Tensor& input, IntArrayRef dims = {}, bool keepdim = false);
Tensor any(const Tensor& input, IntArrayRef dims = {}, bool keepdim = false);

/// For dense inputs; see `sparse::softmax` for sparse ones.
Tensor softmax(const Tensor& input, int64_t dim);
Tensor log_softmax(const Tensor& input, int64_t dim);

/// Bool and integers multiply in int64. The gradient is right at zeros, to any order.
Tensor prod(const Tensor& input, std::optional<ScalarType> dtype = std::nullopt);
Tensor prod(const Tensor& input, int64_t dim, bool keepdim = false,
            std::optional<ScalarType> dtype = std::nullopt);

/// Running sums along `dim`. Bool and integers sum to int64.
Tensor cumsum(const Tensor& input, int64_t dim, std::optional<ScalarType> dtype = std::nullopt);

/// The variance. If `unbiased` it divides by n - 1, and otherwise by n. The overloads with an `int`
/// keep `var(x, 0)` from reading its dim as a bool.
Tensor var(const Tensor& input, bool unbiased = true);
Tensor var(const Tensor& input, int dim);
Tensor var(const Tensor& input, int64_t dim);
Tensor var(const Tensor& input, IntArrayRef dims, bool unbiased = true, bool keepdim = false);

/// The square root of `var`. Where it is 0, so is its gradient.
Tensor std(const Tensor& input, bool unbiased = true);
Tensor std(const Tensor& input, int dim);
Tensor std(const Tensor& input, int64_t dim);
Tensor std(const Tensor& input, IntArrayRef dims, bool unbiased = true, bool keepdim = false);

/// log(sum(exp(input))), safe from overflow. Where all elements are -inf, so is the result.
Tensor logsumexp(const Tensor& input, IntArrayRef dims, bool keepdim = false);

/// The vector p-norm, for any p, or if sparse for p >= 0; 0 counts nonzeros. The gradient of a norm
/// of zero is 0.
Tensor norm(const Tensor& input, Scalar p = 2, IntArrayRef dims = {}, bool keepdim = false);
/// Keeps a literal 0 from being read as a null string.
template <std::same_as<int> Int>
Tensor norm(const Tensor& input, Int p, IntArrayRef dims = {}, bool keepdim = false);
/// `kind` is "fro", the same as p = 2.
Tensor norm(const Tensor& input, std::string_view kind, IntArrayRef dims = {},
            bool keepdim = false);

/// As int64. NaN is not zero.
Tensor count_nonzero(const Tensor& input, IntArrayRef dims = {});

const Tensor& sum_out(const Tensor& out, const Tensor& input, IntArrayRef dims,
                      bool keepdim = false);
const Tensor& mean_out(const Tensor& out, const Tensor& input, IntArrayRef dims,
                       bool keepdim = false);

}  // namespace lacuna
