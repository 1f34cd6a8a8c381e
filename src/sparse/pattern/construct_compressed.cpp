// The constructors of CSR, CSC, BSR and BSC.

#include <optional>
#include <utility>
#include <vector>

#include "lacuna/sparse.h"
#include "sparse/pattern/coalesced_view.h"
#include "sparse/pattern/construct.h"
#include "tensor/raw.h"

namespace lacuna {
namespace {

class Constructor {
 public:
  Constructor(const char* op, Layout layout, const Tensor& compressed, const Tensor& plain,
              const Tensor& values, const TensorOptions& options)
      : op_(op),
        by_columns_(is_by_columns(layout)),
        compressed_name_(by_columns_ ? "ccol_indices" : "crow_indices"),
        plain_name_(by_columns_ ? "row_indices" : "col_indices"),
        compressed_(compressed),
        plain_(plain),
        options_(options) {
    LACUNA_REQUIRE(layout != kStrided && layout != kSparse,
                   "{}: the layout in options is {}. Name a compressed one, such as kSparseCsr.",
                   op, layout);
    sparse::check_layout_option(op, options, layout);
    check_index_type(op, compressed_name_, compressed);
    check_index_type(op, plain_name_, plain);
    LACUNA_REQUIRE(compressed.dim() > 0 && compressed.size(-1) > 0 &&
                       (plain.dim() == 1 || (plain.dim() == compressed.dim() &&
                                             plain.sizes().slice(0, plain.dim() - 1) == batch())),
                   "{}: {} has sizes {} and {} {}, but they must be [batch..., lines + 1] and "
                   "[batch..., nnz] or [nnz].",
                   op, compressed_name_, compressed.sizes(), plain_name_, plain.sizes());
    const Tensor own = sparse::converted_values(op, values, {compressed, plain}, options);
    const int64_t leading = plain.dim() + (is_blocked(layout) ? 2 : 0);
    LACUNA_REQUIRE(own.dim() >= leading && own.sizes().slice(0, plain.dim()) == plain.sizes(),
                   "{}: {} has sizes {}, but values has {}. Pass one {} per entry.", op,
                   plain_name_, plain.sizes(), own.sizes(), is_blocked(layout) ? "block" : "value");
    format_ = {layout, is_blocked(layout) ? BlockSize{own.size(leading - 2), own.size(leading - 1)}
                                          : BlockSize()};
    PatternImpl::check_entry_count(product(own.sizes().slice(0, leading)));
    values_ = leading == 1 ? own : own.flatten(0, leading - 1);
  }

  DimVector smallest_sizes() const {
    const int64_t lines = compressed_.size(-1) - 1;
    const int64_t across = std::min<int64_t>(sparse::size_to_hold(plain_), INT32_MAX);
    return joined(joined(batch(), {(by_columns_ ? across : lines) * format_.block.rows,
                                   (by_columns_ ? lines : across) * format_.block.columns}),
                  values_.sizes().slice(1));
  }

  Tensor build(IntArrayRef sizes) const {
    const int64_t rows = compressed_.dim() - 1;
    const IntArrayRef whole = sparse::sparse_sizes(op_, sizes, rows + 2, values_.sizes().slice(1));
    sparse::check_format(op_, whole, format_);
    LACUNA_REQUIRE(whole.slice(0, rows) == batch(),
                   "{}: sizes {} must start with the batch {} of {}.", op_, sizes, batch(),
                   compressed_name_);
    // Counted in blocks, with the compressed dim first.
    DimVector ordered = joined(
        batch(), {whole[rows] / format_.block.rows, whole[rows + 1] / format_.block.columns});
    if (by_columns_) std::swap(ordered[rows], ordered[rows + 1]);

    const Device device = values_.device();
    const Tensor line_of_entry = raw::expand_offsets(
        raw::copy_of(joined_offsets(ordered[rows]), kInt32, device), plain_.numel());
    std::vector<Tensor> coordinates =
        PatternImpl::at_positions(IntArrayRef(ordered).slice(0, rows + 1), line_of_entry)
            ->coordinates();
    coordinates.push_back(sparse::own_coordinates(op_, plain_name_, plain_.flatten(),
                                                  rows + (by_columns_ ? 0 : 1), ordered[rows + 1],
                                                  device));
    PatternPtr pattern = sparse::as_coalesced(std::make_shared<PatternImpl>(
        ordered, plain_.numel(), std::move(coordinates), device, false));
    LACUNA_REQUIRE(
        pattern,
        "{}: {} repeats or is out of order within a {}. Sort each, or build a COO tensor "
        "and convert it.",
        op_, plain_name_, by_columns_ ? "column" : "row");
    if (by_columns_) pattern = PatternPtr(pattern->transposed(rows, rows + 1));
    if (is_blocked(format_.layout)) pattern = PatternImpl::of_blocks(pattern, format_.block);
    return sparse::finish(sparse::from_values(std::move(pattern), format_.layout, values_),
                          options_);
  }

 private:
  IntArrayRef batch() const { return compressed_.sizes().slice(0, compressed_.dim() - 1); }

  /// The offsets of all lines of all matrices, checked.
  Tensor joined_offsets(int64_t lines) const {
    LACUNA_REQUIRE(compressed_.size(-1) - 1 == lines,
                   "{}: {} has {} elements, but {} {} need one more than that.", op_,
                   compressed_name_, compressed_.size(-1), lines, by_columns_ ? "columns" : "rows");
    const Tensor offsets = compressed_.reshape({product(batch()), lines + 1}).to(kInt64);
    const Tensor ends = offsets.select(1, -1);
    const int64_t nnz = plain_.size(-1);
    const Tensor fits = plain_.dim() == 1 ? (ends <= nnz) & (ends.sum() == nnz) : ends == nnz;
    const Tensor wrong = nonzero((offsets.select(1, 0) != 0) | ~fits);
    LACUNA_REQUIRE(
        wrong.numel() == 0,
        "{}: {} runs from {} to {}, but must run from 0 to nnz, and there are {} entries.", op_,
        compressed_name_, offsets[wrong[0].item<int64_t>()][0].item<int64_t>(),
        ends[wrong[0].item<int64_t>()].item<int64_t>(), nnz);
    LACUNA_REQUIRE(ends.numel() > 0 || plain_.numel() == 0,
                   "{}: the batch is empty, but {} lists entries.", op_, plain_name_);
    const Tensor falls = nonzero(offsets.slice(1, 1) < offsets.slice(1, 0, -1));
    LACUNA_REQUIRE(falls.numel() == 0,
                   "{}: {} decreases after element {}, but offsets must ascend.", op_,
                   compressed_name_, falls[0][1].item<int64_t>());
    return constant_pad_nd((offsets.slice(1, 1) + (ends.cumsum(0) - ends).unsqueeze(1)).flatten(),
                           {1, 0});
  }

  const char* op_;
  bool by_columns_;
  const char* compressed_name_;
  const char* plain_name_;
  const Tensor& compressed_;
  const Tensor& plain_;
  TensorOptions options_;
  sparse::Format format_;
  Tensor values_;
};

}  // namespace

#define LACUNA_DEFINE(name, layout)                                                       \
  Tensor name(const Tensor& compressed, const Tensor& plain, const Tensor& values,        \
              IntArrayRef sizes, const TensorOptions& options) {                          \
    return Constructor(#name, (layout), compressed, plain, values, options).build(sizes); \
  }                                                                                       \
  Tensor name(const Tensor& compressed, const Tensor& plain, const Tensor& values,        \
              const TensorOptions& options) {                                             \
    const Constructor constructor(#name, (layout), compressed, plain, values, options);   \
    return constructor.build(constructor.smallest_sizes());                               \
  }
LACUNA_DEFINE(sparse_csr_tensor, kSparseCsr)
LACUNA_DEFINE(sparse_csc_tensor, kSparseCsc)
LACUNA_DEFINE(sparse_bsr_tensor, kSparseBsr)
LACUNA_DEFINE(sparse_bsc_tensor, kSparseBsc)
LACUNA_DEFINE(sparse_compressed_tensor, options.layout())
#undef LACUNA_DEFINE

}  // namespace lacuna
