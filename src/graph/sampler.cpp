#include <algorithm>
#include <numeric>
#include <span>
#include <utility>

#include "graph/edges.h"
#include "lacuna/graph.h"
#include "lacuna/parallel.h"
#include "sparse/ops/index_ops.h"
#include "sparse/pattern/coalesced_view.h"
#include "tensor/backend.h"
#include "tensor/memo.h"
#include "tensor/raw.h"

namespace lacuna::graph {
namespace {

constexpr const char* kSampler = "NeighborSampler";

/// Fills `chosen` with distinct numbers below `range`, one for each draw, by Floyd's method.
/// `taken` is all false before and after.
void choose(int64_t range, const int64_t* draws, std::span<int32_t> chosen,
            std::vector<bool>& taken) {
  if (std::ssize(taken) < range) taken.resize(range);
  int64_t top = range - std::ssize(chosen);
  for (int32_t& choice : chosen) {
    // The high bits of the product scale a draw below 2^63 without a division.
    const auto drawn =
        static_cast<int64_t>((static_cast<__uint128_t>(*draws++) * (top + 1)) >> 63U);
    choice = static_cast<int32_t>(taken[drawn] ? top : drawn);
    taken[choice] = true;
    ++top;
  }
  for (const int32_t choice : chosen) taken[choice] = false;
}

/// Entries of the graph, target after target.
struct Picks {
  Tensor offsets;
  Tensor entries;
};

Picks pick_edges(const PatternImpl& graph, const Tensor& targets, int64_t fanout, uint64_t seed,
                 uint64_t stream) {
  constexpr int64_t kTargetsPerTask = 256;
  const Tensor& rows = graph.compressed(0).offsets;
  const Tensor starts = raw::gather(rows, targets);
  const Tensor degrees = raw::gather(rows.slice(0, 1), targets) - starts;
  const Tensor counts =
      fanout < 0 ? degrees : degrees.clamp_max(std::min(fanout, PatternImpl::kMaxEntries));
  const Tensor wide_offsets = constant_pad_nd(counts.cumsum(0), {1, 0});
  const auto total = wide_offsets[-1].item<int64_t>();
  PatternImpl::check_entry_count(total);
  Picks picks = {wide_offsets.to(kInt32), raw::empty(total, kInt32, kCPU)};
  if (total == 0) return picks;

  const Tensor draws = raw::empty(fanout < 0 ? 0 : total, kInt64, kCPU);
  if (fanout >= 0)
    Backend(kCPU)->random({.dtype = kInt64,
                           .count = total,
                           .seed = seed,
                           .stream = stream,
                           .output = raw::data(draws)});
  const int32_t* offsets = raw::data<int32_t>(picks.offsets);
  parallel_for(0, targets.numel(), kTargetsPerTask, [&](int64_t first, int64_t last) {
    std::vector<bool> taken;
    for (int64_t i = first; i < last; ++i) {
      const std::span chosen(raw::data<int32_t>(picks.entries) + offsets[i],
                             offsets[i + 1] - offsets[i]);
      const int32_t start = raw::data<int32_t>(starts)[i];
      const int32_t degree = raw::data<int32_t>(degrees)[i];
      if (std::ssize(chosen) == degree) {
        std::iota(chosen.begin(), chosen.end(), start);
      } else {
        choose(degree, raw::data<int64_t>(draws) + offsets[i], chosen, taken);
        for (int32_t& entry : chosen) entry += start;
      }
    }
  });
  return picks;
}

struct Numbering {
  /// The targets, and then the other neighbours in ascending order.
  Tensor nodes;
  /// The place in `nodes` of each neighbour.
  Tensor places;
};

/// By sorting, since a table of all nodes would cost time by the size of the graph.
/// `rows` has the place in `targets` that each neighbour was drawn for.
Numbering number_nodes(const Tensor& targets, const Tensor& rows, const Tensor& neighbours,
                       int64_t node_count) {
  const int64_t known = targets.numel();
  if (neighbours.numel() == 0) return {targets, neighbours};
  const Tensor all = cat({targets, neighbours});
  const IndexMapPtr distinct = IndexMap::ranking(all, node_count - 1);
  const Tensor firsts = distinct->first_sources();
  const Tensor is_new = firsts >= known;
  const Tensor places = where(is_new, is_new.cumsum(0, kInt32) + (known - 1), firsts);
  Numbering numbering = {cat({targets, raw::gather(all, firsts.masked_select(is_new))}),
                         raw::gather(places, distinct->targets().slice(0, known))};
  // Each copy of a repeated seed must see its self loop as one, or a layer would add another.
  if (numbering.nodes.numel() > distinct->range())
    numbering.places = where(neighbours == raw::gather(targets, rows), rows, numbering.places);
  return numbering;
}

/// An adjacency as it was when it was last sampled.
struct SampledGraph {
  explicit SampledGraph(const Tensor& adjacency)
      : seen(adjacency), edges(kSampler, adjacency, Edges::Order::Sorted), on_cpu(edges.pattern()) {
    check_square(kSampler, adjacency);
    sparse::check_format(kSampler, on_cpu->sizes(), {kSparseCsr});
    if (!adjacency.is_cpu())
      on_cpu = edges.pattern()->derived({"on the CPU", {}}, [&] { return on_cpu->to(kCPU); });
  }

  Fingerprint seen;
  Edges edges;
  PatternPtr on_cpu;
};

}  // namespace

struct NeighborSampler::Source {
  std::shared_ptr<const SampledGraph> current() const {
    return memo.get([&](const SampledGraph& last) { return last.seen.matches(adjacency); },
                    [&] { return SampledGraph(adjacency); });
  }

  Tensor adjacency;
  Memo<SampledGraph> memo;
};

NeighborSampler::NeighborSampler(const Tensor& adjacency, std::vector<int64_t> fanouts)
    : source_(std::make_shared<Source>()), fanouts_(std::move(fanouts)) {
  check_square(kSampler, adjacency);
  LACUNA_REQUIRE(!fanouts_.empty() && std::ranges::min(fanouts_) >= -1,
                 "{}: fanouts is {}. Give one count for each layer, or -1 for all neighbours.",
                 kSampler, IntArrayRef(fanouts_));
  source_->adjacency = adjacency;
  source_->current();
}

Sample NeighborSampler::sample(const Tensor& seeds, std::optional<uint64_t> random_seed) const {
  const std::shared_ptr<const SampledGraph> whole = source_->current();
  const PatternImpl& graph = *whole->on_cpu;
  const int64_t node_count = graph.sizes()[0];
  check_index_type(kSampler, "seeds", seeds);
  LACUNA_REQUIRE(seeds.dim() == 1, "{}: seeds has sizes {}, but must be a vector of nodes.",
                 kSampler, seeds.sizes());
  if (const auto bad = find_out_of_range(seeds, node_count)) {
    fail<IndexError>("{}: seeds[{}] is {}, but the graph has {} nodes, numbered from 0.", kSampler,
                     bad->position, bad->value, node_count);
  }
  const Tensor values = sparse::values_of(source_->adjacency);
  if (!random_seed) random_seed = raw::random({}, kInt64, kCPU).item<int64_t>();

  const Device device = values.device();
  Tensor targets = raw::copy_of(seeds, kInt32, kCPU);
  std::vector<Tensor> blocks(fanouts_.size());
  for (size_t hop = 0; hop < fanouts_.size(); ++hop) {
    const Picks picks = pick_edges(graph, targets, fanouts_[hop], *random_seed, hop);
    const Tensor rows = raw::expand_offsets(picks.offsets, picks.entries.numel());
    const Numbering numbering =
        number_nodes(targets, rows, raw::gather(graph.coordinates(1), picks.entries), node_count);
    PatternPtr pattern =
        PatternImpl::of_edges({targets.numel(), numbering.nodes.numel()}, {rows, numbering.places});
    Tensor edges = picks.entries;
    // CSR cannot hold repeats.
    if (!graph.is_edge_list()) {
      edges = sparse::sort_by_segment(edges, pattern->coalescing().map);
      pattern = PatternPtr(sorted(pattern));
    }
    const Tensor places = whole->edges.stored_places(edges.to(device));
    blocks[fanouts_.size() - 1 - hop] = sparse::from_values(
        device.is_cpu() ? pattern : pattern->to(device),
        graph.is_edge_list() ? kSparse : kSparseCsr,
        sparse::gather(values, std::make_shared<IndexMap>(places, values.size(0), false)));
    targets = numbering.nodes;
  }
  return {targets.to(device, kInt64), std::move(blocks)};
}

}  // namespace lacuna::graph
