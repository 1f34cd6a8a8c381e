#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "lacuna/core/fwd.h"
#include "lacuna/core/scalar.h"

// A view shares its source's elements and version counter.
//
// Sparse tensors take `reshape`, `flatten`, `squeeze`, `unsqueeze`, `permute`, `transpose`, `t`,
// `slice`, `narrow`, `select`, the splits, `diagonal`, `tril`, `triu`, `cat` and `stack`. There the
// results are copies, but for transposes of layouts without blocks, and no op mixes sparse dims
// with dense ones.

namespace lacuna {

/// A view if the strides allow one, else a copy. One size may be -1, to be inferred.
Tensor reshape(const Tensor& input, IntArrayRef sizes);
/// `reshape` with the dims from `start_dim` to `end_dim`, both included, as one.
Tensor flatten(const Tensor& input, int64_t start_dim = 0, int64_t end_dim = -1);

// These give views.
/// Drops all dims of size 1, or just `dim` if it has that size.
Tensor squeeze(const Tensor& input);
Tensor squeeze(const Tensor& input, int64_t dim);
/// Adds a dim of size 1 at `dim`.
Tensor unsqueeze(const Tensor& input, int64_t dim);
/// Dim i of the result is `dims[i]` of the input.
Tensor permute(const Tensor& input, IntArrayRef dims);
/// Swaps two dims.
Tensor transpose(const Tensor& input, int64_t dim0, int64_t dim1);
/// The transpose of a matrix. Fewer dims stay as they are.
Tensor t(const Tensor& input);
/// As a Python slice: bounds may be negative, and are clamped.
Tensor slice(const Tensor& input, int64_t dim = 0, std::optional<int64_t> start = std::nullopt,
             std::optional<int64_t> end = std::nullopt, int64_t step = 1);
/// `length` slices from `start`. Unlike `slice`, it raises if they pass the end.
Tensor narrow(const Tensor& input, int64_t dim, int64_t start, int64_t length);
/// The same, as a copy.
Tensor narrow_copy(const Tensor& input, int64_t dim, int64_t start, int64_t length);
/// The slice at `index`, without `dim`.
Tensor select(const Tensor& input, int64_t dim, int64_t index);
/// Pieces of `size` along `dim`; the last may be shorter.
std::vector<Tensor> split(const Tensor& input, int64_t size, int64_t dim = 0);
std::vector<Tensor> split(const Tensor& input, IntArrayRef sizes, int64_t dim = 0);
/// Pieces of `sizes`, which add up to the size of `dim`.
std::vector<Tensor> split_with_sizes(const Tensor& input, IntArrayRef sizes, int64_t dim = 0);
/// At most `chunks` pieces of equal size; the last may be shorter.
std::vector<Tensor> chunk(const Tensor& input, int64_t chunks, int64_t dim = 0);
/// Every `select` along `dim`.
std::vector<Tensor> unbind(const Tensor& input, int64_t dim = 0);
/// Moves one dim, and keeps the order of the others.
Tensor movedim(const Tensor& input, int64_t source, int64_t destination);
/// Splits `dim` into `sizes`, of which one may be -1.
Tensor unflatten(const Tensor& input, int64_t dim, IntArrayRef sizes);
/// The elements (i, i + offset) of two dims, as a new last dim.
Tensor diagonal(const Tensor& input, int64_t offset = 0, int64_t dim1 = 0, int64_t dim2 = 1);
/// Any geometry within the input's storage, by default from its own offset. Elements may overlap.
Tensor as_strided(const Tensor& input, IntArrayRef sizes, IntArrayRef strides,
                  std::optional<int64_t> offset = std::nullopt);

// These give copies.

/// Tiles the input, `repeats[i]` times along dim i. Extra repeats add leading dims.
Tensor repeat(const Tensor& input, IntArrayRef repeats);
/// Repeats each slice along `dim`, or each element of the flattened input.
Tensor repeat_interleave(const Tensor& input, int64_t repeats,
                         std::optional<int64_t> dim = std::nullopt);
/// Reverses each of `dims`.
Tensor flip(const Tensor& input, IntArrayRef dims);
/// Rotates along each of `dims`, or without any as if the input were flat.
Tensor roll(const Tensor& input, IntArrayRef shifts, IntArrayRef dims = {});
/// Zeroes the last two dims above, or below, their `diagonal`.
Tensor tril(const Tensor& input, int64_t diagonal = 0);
Tensor triu(const Tensor& input, int64_t diagonal = 0);
/// A matrix with a vector on a diagonal, or that diagonal of a matrix.
Tensor diag(const Tensor& input, int64_t diagonal = 0);
/// `amounts` holds pairs (before, after) from the last dim backwards; a negative one crops. `mode`
/// is "constant", "reflect", "replicate" or "circular".
Tensor pad(const Tensor& input, IntArrayRef amounts, std::string_view mode = "constant",
           std::optional<double> value = std::nullopt);
/// `pad` in the mode "constant".
Tensor constant_pad_nd(const Tensor& input, IntArrayRef amounts, Scalar value = 0);

/// Joins tensors along an existing dim.
Tensor cat(TensorList tensors, int64_t dim = 0);
const Tensor& cat_out(const Tensor& out, TensorList tensors, int64_t dim = 0);
/// Joins tensors of equal sizes along a new dim.
Tensor stack(TensorList tensors, int64_t dim = 0);

}  // namespace lacuna
