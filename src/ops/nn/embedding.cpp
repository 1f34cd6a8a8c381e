#include "lacuna/ops/embedding.h"

#include <memory>

#include "autograd/in_place.h"
#include "autograd/op.h"
#include "autograd/staleness.h"
#include "sparse/ops/index_ops.h"
#include "sparse/ops/spmm.h"
#include "sparse/pattern/coalesced_view.h"
#include "support/widened.h"
#include "tensor/backend.h"
#include "tensor/index_checks.h"
#include "tensor/raw.h"

namespace lacuna {
namespace {

/// The rows of a table that a lookup reads, and how the table is to get their gradients.
struct Reads {
  /// A vector pattern with an entry for each index, in their order.
  PatternPtr pattern;
  int64_t padding;
  bool by_frequency;
  bool is_sparse;

  const Tensor& rows() const { return pattern->coordinates(0); }
  /// From each read to its place among the distinct rows.
  const IndexMapPtr& ranks() const { return pattern->coalescing().map; }

  /// For a dense gradient on an asynchronous device, from each read to its row. Finding the
  /// distinct rows would make the host wait, so sums are taken for all. Otherwise null.
  IndexMapPtr to_all_rows() const {
    if (is_sparse || by_frequency || !table_of(rows().device()).asynchronous) return nullptr;
    IndexMapPtr map = IndexMap::uncached(rows(), pattern->sizes()[0]);
    return map->segments().targets.defined() ? nullptr : map;
  }

  /// The table's gradient, from `sums` for the distinct rows.
  Tensor gradient(Tensor sums) const {
    if (by_frequency) sums = sums / ranks()->counts().unsqueeze(1);
    const PatternPtr& seen = pattern->coalescing().pattern;
    Tensor grad = sparse::from_values(seen, kSparse, sums);
    if (padding != -1)
      grad =
          sparse::CoalescedView("embedding", "grad", grad).where(seen->coordinates(0) != padding);
    return is_sparse ? grad : grad.to_dense();
  }
};

/// `rows` are in range, and nobody will write them.
PatternPtr listing(const Tensor& rows, int64_t range) {
  return std::make_shared<PatternImpl>(range, rows.numel(), std::vector{rows}, rows.device(),
                                       false);
}

struct Lookup {
  static constexpr const char* name = "embedding";
  Reads reads;

  Tensor forward(const Tensor& table) const { return raw::gather(table, reads.rows()); }
  Tensor backward(const Saved&, const Tensor& grad, size_t) const {
    if (reads.is_sparse && reads.padding == -1 && !reads.by_frequency)
      return sparse::from_values(reads.pattern, kSparse, grad);
    if (!reads.is_sparse && !reads.by_frequency) {
      const int64_t range = reads.pattern->sizes()[0];
      return sparse::gather_backward(unless_padding(grad), IndexMap::uncached(reads.rows(), range),
                                     0, {range, grad.size(1)});
    }
    // A sum may not fit a narrow float until it is divided. The engine converts the result.
    return reads.gradient(sparse::segment_sum(widened(grad), reads.ranks()));
  }
  Tensor tangent(const Saved&, Inputs tangents) const {
    return unless_padding(autograd::apply(*this, static_cast<const Tensor&>(tangents[0])));
  }
  Tensor unless_padding(const Tensor& per_read) const {
    return reads.padding == -1 ? per_read
                               : where((reads.rows() != reads.padding).unsqueeze(1), per_read, 0);
  }
};

/// The sum over each run, as int32 `offsets` marks them off, of `factors` times `picks` of `rows`.
/// Unlike the entries of a sparse matrix, picks may repeat and come in any order.
Tensor sum_runs(const Tensor& offsets, const Tensor& picks, const Tensor& factors,
                const Tensor& rows) {
  const DimVector sizes = {offsets.numel() - 1, rows.size(1)};
  if (picks.numel() == 0 || rows.numel() == 0)
    return raw::full(sizes, 0, rows.dtype(), rows.device());
  Tensor sums = raw::empty(sizes, rows.dtype(), rows.device());
  raw::spmm_into(sums, offsets, picks, raw::contiguous(factors), raw::contiguous(rows), 1);
  return sums;
}

/// Reads in bags: a matrix [bags, rows of the table] that may have duplicates.
struct Bags {
  Reads reads;
  Tensor offsets;

  int64_t count() const { return offsets.numel() - 1; }
  Tensor bag_of_each() const { return raw::expand_offsets(offsets, reads.pattern->nnz()); }
  /// The same matrix with `columns` in place of the rows read.
  PatternPtr matrix(const Tensor& columns, int64_t range) const {
    return std::make_shared<PatternImpl>(IntArrayRef{count(), range}, columns.numel(),
                                         std::vector{bag_of_each(), columns}, columns.device(),
                                         false);
  }
};

/// The weighted sum of each bag, which never holds a row for each index.
struct BagSum {
  static constexpr const char* name = "embedding_bag";
  static constexpr ForwardRule forward_rule = ForwardRule::Multilinear;
  Bags bags;

  Tensor forward(const Tensor& factors, const Tensor& table) const {
    return sum_runs(bags.offsets, bags.reads.rows(), factors, table);
  }

  static Saves saves(size_t input) { return Saves::input(1 - input); }

  void backward(const Saved& saved, const Tensor& incoming, Requests requests) const {
    const Tensor grad = incoming.contiguous();
    const Reads& reads = bags.reads;
    if (requests[0].wanted) {
      const Tensor& table = saved.input(1);
      requests[0].gradient = sparse::sddmm(bags.matrix(reads.rows(), table.size(0)), grad, table);
    }
    if (!requests[1].wanted) return;
    // The transpose has the same form: each distinct row is a bag of rows of `grad`.
    const IndexMapPtr all = reads.to_all_rows();
    const IndexMapPtr& map = all ? all : reads.ranks();
    const IndexMap::Groups& by_row = map->segments();
    const Tensor sources = bags.bag_of_each();
    const Tensor picks = by_row.order.defined() ? raw::gather(sources, by_row.order) : sources;
    const BagSum transposed = {{{listing(picks, bags.count()), -1, false, false}, by_row.offsets}};
    const Tensor sums =
        autograd::apply(transposed, sparse::sort_by_segment(saved.input(0), map), grad);
    requests[1].gradient = all ? sums : reads.gradient(sums);
  }
};

/// One element of the table for each bag and column: that in the row of the read `chosen` for it.
struct BagPick {
  static constexpr const char* name = "embedding_bag";
  static constexpr ForwardRule forward_rule = ForwardRule::Linear;
  Reads reads;
  /// int32 [bags, width].
  Tensor chosen;

  /// Where the chosen elements lie in an array that has the row `rows[i]` for read i.
  IndexMapPtr elements(const Tensor& rows, int64_t range) const {
    const int64_t width = chosen.size(1);
    return std::make_shared<IndexMap>(raw::gather(rows, chosen), range * width, false,
                                      IndexMap::AlongDim{chosen.size(0), range, width});
  }

  Tensor forward(const Tensor& table) const {
    return raw::reshaped(elements(reads.rows(), table.size(0))->gather(table, 0, 2),
                         chosen.sizes());
  }
  Tensor backward(const Saved&, const Tensor& grad, size_t) const {
    const IndexMap& ranks = *reads.ranks();
    return reads.gradient(
        sparse::segment_sum(grad.flatten(), elements(ranks.targets(), ranks.range()))
            .view({ranks.range(), chosen.size(1)}));
  }
};

Tensor bag_maxima(const Bags& bags, const Tensor& table, const Tensor& ones) {
  const Tensor chosen = raw::empty({bags.count(), table.size(1)}, kInt32, table.device());
  raw::spmm_select_into(chosen, bags.offsets, bags.reads.rows(), ones, table, /*largest=*/true);
  return where((run_lengths(bags.offsets) > 0).unsqueeze(1),
               autograd::apply(BagPick{bags.reads, chosen}, table), 0);
}

/// A flat copy of `indices`, so that backward cannot be led astray by a later write to them.
Tensor checked_rows(const char* op, const Tensor& weight, const Tensor& indices,
                    int64_t padding_idx) {
  check_dense(op, "weight", weight);
  LACUNA_REQUIRE(weight.dim() == 2, "{}: weight has sizes {}, but must be [rows, width].", op,
                 weight.sizes());
  check_index_type(op, "indices", indices);
  check_same_device(op, "weight", weight, "indices", indices);
  const int64_t rows = weight.size(0);
  LACUNA_REQUIRE_INDEX(
      padding_idx >= -1 && padding_idx < rows,
      "{}: padding_idx is {}, but weight has {} rows. Pass one of them, or -1 for none.", op,
      padding_idx, rows);
  return raw::reshaped(
      checked_indices(
          {"{0}: indices[{1}] is {2}, but weight has {3} rows. Indices start at 0.", op}, indices,
          rows, raw::index_type(rows)),
      indices.numel());
}

/// Where each bag starts, and then the number of indices, as int32.
Tensor bag_offsets(const Tensor& indices, const Tensor& offsets, bool include_last) {
  constexpr const char* kOp = "embedding_bag";
  const int64_t count = indices.numel();
  PatternImpl::check_entry_count(count);
  LACUNA_REQUIRE(indices.dim() == (offsets.defined() ? 1 : 2),
                 "{}: indices has sizes {}. Pass a vector with offsets, or [bags, length] without.",
                 kOp, indices.sizes());
  if (!offsets.defined())
    return raw::iota(indices.size(0) + 1, kInt32, indices.device()) * indices.size(1);
  check_index_type(kOp, "offsets", offsets);
  check_same_device(kOp, "indices", indices, "offsets", offsets);
  LACUNA_REQUIRE(offsets.dim() == 1 && (offsets.numel() > 0 || !include_last),
                 "{}: offsets has sizes {}, but must list where each bag starts{}.", kOp,
                 offsets.sizes(), include_last ? ", and where the last ends" : "");
  Tensor bounds = offsets.to(kInt64);
  LACUNA_REQUIRE(count == 0 || offsets.numel() > (include_last ? 1 : 0),
                 "{}: offsets must mark off a bag for the {} indices.", kOp, count);
  if (!include_last) bounds = cat({bounds, raw::full(1, count, kInt64, indices.device())});
  const Tensor wrong = (bounds[0] != 0) | (bounds[-1] != count) |
                       (bounds.slice(0, 1) < bounds.slice(0, 0, -1)).any();
  check_none(
      {include_last
           ? "{0}: offsets must start at 0, never fall, and end at {4}, the number of indices."
           : "{0}: offsets must start at 0, never fall, and not pass {4}, the number of indices.",
       kOp, count},
      wrong);
  // A GPU raises later, and until then the last bag has all the indices.
  if (table_of(bounds.device()).asynchronous) {
    const Tensor is_end = raw::iota(bounds.numel(), kInt32, bounds.device()) == bounds.numel() - 1;
    bounds = where(wrong, is_end.to(kInt64) * count, bounds);
  }
  return raw::copy_of(bounds, kInt32, indices.device());
}

void check_bag_settings(const Tensor& weight, const Tensor& indices, const BagSettings& settings) {
  constexpr const char* kOp = "embedding_bag";
  check_floating(kOp, "weight", weight);
  const std::string_view mode = settings.mode;
  LACUNA_REQUIRE(mode == "sum" || mode == "mean" || mode == "max",
                 R"({}: mode is "{}". Pass "sum", "mean" or "max".)", kOp, mode);
  const Tensor& factors = settings.per_sample_weights;
  if (!factors.defined()) return;
  LACUNA_REQUIRE(mode == "sum", R"({}: per_sample_weights needs the mode "sum", not "{}".)", kOp,
                 mode);
  check_dense(kOp, "per_sample_weights", factors);
  check_same_device(kOp, "weight", weight, "per_sample_weights", factors);
  check_same_dtype(kOp, "weight", weight, "per_sample_weights", factors);
  LACUNA_REQUIRE(factors.sizes() == indices.sizes(),
                 "{}: per_sample_weights has sizes {}, but indices has {}. Give them the same.",
                 kOp, factors.sizes(), indices.sizes());
}

}  // namespace

Tensor embedding(const Tensor& weight, const Tensor& indices, int64_t padding_idx,
                 bool scale_grad_by_freq, bool sparse) {
  const Tensor rows = checked_rows("embedding", weight, indices, padding_idx);
  const Reads reads = {listing(rows, weight.size(0)), padding_idx, scale_grad_by_freq, sparse};
  const Tensor found = autograd::apply(Lookup{reads}, weight);
  return indices.dim() == 1 ? found : found.view(joined(indices.sizes(), weight.size(1)));
}

Tensor embedding_bag(const Tensor& weight, const Tensor& indices, const Tensor& offsets,
                     const BagSettings& settings) {
  Tensor rows = checked_rows("embedding_bag", weight, indices, settings.padding_idx);
  check_bag_settings(weight, indices, settings);
  Tensor bounds = bag_offsets(indices, offsets, settings.include_last_offset);
  if (settings.max_norm) embedding_renorm_(weight, indices, *settings.max_norm, settings.norm_type);
  const ScalarType dtype = kernels::compute_type(weight.dtype());
  Tensor factors = settings.per_sample_weights.defined()
                       ? settings.per_sample_weights.flatten().to(dtype)
                       : raw::full(rows.numel(), 1, dtype, weight.device());
  if (settings.padding_idx != -1) {
    const IndexMapPtr kept = sparse::picks_where(rows != settings.padding_idx);
    bounds = raw::compress_ids(kept->gather(raw::expand_offsets(bounds, rows.numel()), 0),
                               bounds.numel() - 1);
    rows = kept->gather(rows, 0);
    factors = sparse::gather(factors, kept);
  }

  Bags bags = {{listing(rows, weight.size(0)), -1, settings.scale_grad_by_freq, settings.sparse},
               bounds};
  Tensor table = weight;
  if (weight.dtype() != dtype || !weight.is_contiguous() || rows.dtype() != kInt32) {
    // The kernels cannot read this table, so they get a copy of the distinct rows seen.
    const IndexMapPtr ranks = bags.reads.ranks();
    const Reads distinct = {bags.reads.pattern->coalescing().pattern, -1, false, settings.sparse};
    table = autograd::apply(Lookup{distinct}, weight).to(dtype);
    bags.reads = {listing(ranks->targets(), ranks->range()), -1, settings.scale_grad_by_freq,
                  false};
  }
  if (settings.mode == "max" && rows.numel() > 0 && weight.size(1) > 0)
    return bag_maxima(bags, table, factors).to(weight.dtype());
  Tensor sums = autograd::apply(BagSum{bags}, factors, table);
  if (settings.mode == "mean")
    sums = sums / run_lengths(bounds).clamp_min(1).unsqueeze(1).to(dtype);
  return sums.to(weight.dtype());
}

const Tensor& embedding_renorm_(const Tensor& weight, const Tensor& indices, double max_norm,
                                double norm_type) {
  constexpr const char* kOp = "embedding_renorm_";
  // PyTorch's, so that a scaled row is not found too long again.
  constexpr double kMargin = 1e-7;
  const autograd::ModeGuard untracked({});
  const Tensor listed = checked_rows(kOp, weight, indices, -1);
  check_floating(kOp, "weight", weight);
  autograd::check_writable(kOp, weight);
  LACUNA_REQUIRE(max_norm > 0 && norm_type > 0,
                 "{}: max_norm is {} and norm_type {}, but both must be above 0.", kOp, max_norm,
                 norm_type);
  const Tensor rows = listing(listed, weight.size(0))->coalescing().pattern->coordinates(0);
  const Tensor values = sparse::for_kernel(raw::gather(weight, rows));
  const Tensor norms = values.norm(norm_type, {1}, true);
  const Tensor too_long = norms > max_norm;
  if (raw::count_flags(too_long) == 0) return weight;
  const Tensor scaled =
      (values * where(too_long, max_norm / (norms + kMargin), 1)).to(weight.dtype());
  raw::scatter_into(weight, scaled, rows, 0);
  weight.impl().version_counter().bump();
  // Rows that were looked up before are short enough already.
  autograd::StalenessCheck::overlook_last_write(weight);
  return weight;
}

}  // namespace lacuna
