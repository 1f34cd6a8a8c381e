#include "graph/edges.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "autograd/meta.h"
#include "sparse/ops/index_ops.h"
#include "sparse/pattern/coalesced_view.h"
#include "sparse/pattern/edge_list.h"
#include "tensor/memo.h"
#include "tensor/raw.h"

namespace lacuna::graph {
namespace {

/// Other edges between the nodes of `model`. They are sorted and unique unless it is an edge list.
PatternPtr edges_like(const PatternImpl& model, std::vector<Tensor> ends) {
  if (model.is_edge_list()) return PatternImpl::of_edges(model.sizes(), std::move(ends));
  const int64_t count = ends[0].numel();
  return std::make_shared<PatternImpl>(model.sizes(), count, std::move(ends), model.device(), true);
}

int64_t loop_count(const PatternImpl& pattern) {
  return std::min(pattern.sizes()[0], pattern.sizes()[1]);
}

}  // namespace

void check_adjacency(const char* op, const Tensor& adjacency) {
  check_defined(op, "adjacency", adjacency);
  LACUNA_REQUIRE(pattern_dim(adjacency) == 2,
                 "{}: adjacency is {} with sizes {}, but must be a sparse matrix. Use to_sparse(), "
                 "or for an edge list graph::from_edge_index.",
                 op, adjacency.layout(), adjacency.sizes());
}

void check_square(const char* op, const Tensor& adjacency) {
  check_adjacency(op, adjacency);
  LACUNA_REQUIRE(adjacency.size(0) == adjacency.size(1),
                 "{}: adjacency has sizes {}, but must be square.", op, adjacency.sizes());
}

Edges::Edges(const char* op, const Tensor& adjacency, Order order)
    : op_(op), adjacency_(adjacency) {
  check_adjacency(op, adjacency);
  const PatternPtr& stored = adjacency.impl().pattern();
  sorts_ = order == Order::Sorted || !(stored->is_edge_list() || stored->has_repeats());
  pattern_ = sorts_                   ? sparse::sorted_with_repeats(stored)
             : stored->is_edge_list() ? stored
                                      : stored->as_edge_list();
  if (adjacency.dtype() == kBool || stored->block_size().area() > 1) drop_zeros();
}

void Edges::drop_zeros() {
  const autograd::ModeGuard untracked({});
  Tensor flags = values(kBool);
  if (flags.dim() > 1) flags = flags.flatten(1).any(1);
  struct Kept {
    Tensor flags;
    Choice choice;
  };
  const auto& memo =
      pattern_->derived({"nonzero edges", {}}, [] { return std::make_shared<Memo<Kept>>(); });
  const auto kept = memo->get([&](const Kept& last) { return equal(last.flags, flags); },
                              [&] {
                                return Kept{flags.clone(), flagged(*pattern_, flags)};
                              });
  if (!kept->choice.pattern) return;
  nonzero_ = kept->choice.picks;
  pattern_ = kept->choice.pattern;
}

Edges::Choice Edges::flagged(const PatternImpl& pattern, const Tensor& flags) {
  const IndexMapPtr picks = sparse::picks_where(raw::contiguous(flags));
  if (picks->count() == pattern.nnz()) return {};
  return {edges_like(pattern, {picks->gather(pattern.coordinates(0), 0),
                               picks->gather(pattern.coordinates(1), 0)}),
          picks};
}

Edges::Choice Edges::looped(const PatternImpl& pattern, bool sorts) {
  const int64_t nodes = loop_count(pattern);
  const Tensor& rows = pattern.coordinates(0);
  const Tensor is_loop = rows == pattern.coordinates(1);
  PatternImpl::check_entry_count(nodes);
  PatternImpl::check_entry_count(pattern.nnz() + nodes);
  const Tensor others = raw::find_flags(~is_loop, kInt32);
  const Tensor loops = raw::find_flags(is_loop, kInt32);
  const Tensor ids = raw::iota(nodes, kInt32, pattern.device());
  // Counted from 1, since a node without a loop gets 0.
  const Tensor last = IndexMap(raw::gather(rows, loops), nodes, false)
                          .segment_reduce(kernels::ReduceKind::Max, loops + 1, 0);
  if (sorts && loops.numel() == nodes && last.all().item<bool>()) return {};

  Tensor picks = cat({others, where(last == 0, ids + pattern.nnz(), last - 1)});
  std::vector<Tensor> ends;
  for (const Tensor& along : pattern.coordinates())
    ends.push_back(cat({raw::gather(along, others), ids.to(along.dtype())}));
  if (sorts) {
    const IndexMapPtr order = PatternImpl::of_edges(pattern.sizes(), ends)->coalescing().map;
    for (Tensor& along : ends) along = sparse::sort_by_segment(along, order);
    picks = sparse::sort_by_segment(picks, order);
  }
  return {edges_like(pattern, std::move(ends)),
          std::make_shared<IndexMap>(picks, pattern.nnz() + nodes, true)};
}

Edges Edges::with_self_loops(double fill) const {
  const Choice& choice = pattern_->derived({"self loops", {sorts_ ? 1 : 0}},
                                           [&] { return looped(*pattern_, sorts_); });
  Edges result = *this;
  if (!choice.pattern) return result;
  result.pattern_ = choice.pattern;
  result.loops_ = choice.picks;
  result.fill_ = fill;
  return result;
}

Tensor Edges::values(ScalarType dtype) const {
  Tensor values = sparse::values_of(adjacency_);
  if (sorts_) values = sparse::sorted_values(*adjacency_.impl().pattern(), values);
  if (nonzero_) values = sparse::gather(values, nonzero_);
  values = values.to(dtype);
  if (!loops_) return values;
  const Tensor fills = raw::full(joined(loop_count(*pattern_), values.sizes().slice(1)), fill_,
                                 dtype, values.device());
  return sparse::gather(cat({values, fills}), loops_);
}

Tensor Edges::stored_places(const Tensor& edges) const {
  Tensor entries = nonzero_ ? raw::gather(nonzero_->targets(), edges) : edges;
  const PatternImpl& stored = *adjacency_.impl().pattern();
  if (!sorts_ || stored.is_coalesced()) return entries;
  const Tensor& order = stored.coalescing().map->groups().order;
  return order.defined() ? raw::gather(order, entries) : entries;
}

const IndexMapPtr& Edges::targets() const { return sparse::coordinate_map(*pattern_, 0); }
const IndexMapPtr& Edges::sources() const { return sparse::coordinate_map(*pattern_, 1); }

Tensor Edges::is_self_loop() const { return pattern_->coordinates(0) == pattern_->coordinates(1); }

Tensor Edges::to_format(const PatternPtr& pattern, const Tensor& values) const {
  return pattern->is_edge_list()
             ? sparse::from_values(pattern, kSparse, values)
             : sparse::CoalescedPattern(op_, "adjacency", adjacency_).with(pattern, values);
}

Tensor Edges::adjacency_with(const Tensor& values) const { return to_format(pattern_, values); }

Tensor Edges::adjacency_where(const Tensor& flags) const {
  const Choice choice = flagged(*pattern_, flags);
  const Tensor all = values(adjacency_.dtype());
  return choice.pattern ? to_format(choice.pattern, sparse::gather(all, choice.picks))
                        : adjacency_with(all.clone());
}

}  // namespace lacuna::graph
