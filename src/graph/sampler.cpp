#include <algorithm>
#include <array>
#include <atomic>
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

constexpr int64_t kTargetsPerTask = 256;

Tensor ints(int64_t count) { return raw::empty(count, kInt32, kCPU); }
int32_t* data(const Tensor& ints) { return raw::data<int32_t>(ints); }

/// Fills `chosen` with distinct numbers below `range`, one for each draw, by Floyd's method.
/// `taken` is all 0 before and after.
void choose(int64_t range, const int64_t* draws, std::span<int32_t> chosen,
            std::vector<uint8_t>& taken) {
  if (std::ssize(taken) < range) taken.resize(range);
  uint8_t* flags = taken.data();
  int64_t top = range - std::ssize(chosen);
  for (int32_t& choice : chosen) {
    // The high bits of the product scale a draw below 2^63 without a division.
    const auto drawn =
        static_cast<int64_t>((static_cast<__uint128_t>(*draws++) * (top + 1)) >> 63U);
    // Arithmetic, since a branch on this could not be predicted.
    const int64_t free = drawn + flags[drawn] * (top - drawn);
    flags[free] = 1;
    choice = static_cast<int32_t>(free);
    ++top;
  }
  for (const int32_t choice : chosen) flags[choice] = 0;
}

/// Where the picks of each target start, and then their number.
Tensor pick_offsets(const int32_t* rows, const Tensor& targets, int64_t fanout) {
  Tensor offsets = ints(targets.numel() + 1);
  const std::span counts(data(offsets) + 1, targets.numel());
  const int64_t most = fanout < 0 ? PatternImpl::kMaxEntries : fanout;
  parallel_for(0, targets.numel(), 8 * kTargetsPerTask, [&](int64_t first, int64_t last) {
    std::transform(data(targets) + first, data(targets) + last, &counts[first], [=](int32_t node) {
      return std::min<int64_t>(rows[node + 1] - rows[node], most);
    });
  });
  int64_t total = data(offsets)[0] = 0;
  for (int32_t& count : counts) count = static_cast<int32_t>(total += count);
  PatternImpl::check_entry_count(total);
  return offsets;
}

/// Edges of the graph, target after target.
struct Picks {
  Tensor offsets;
  Tensor entries;
  /// The targets, and then the source of each entry.
  Tensor nodes;
};

Picks pick_edges(const PatternImpl& graph, const Tensor& targets, int64_t fanout, uint64_t seed,
                 uint64_t stream) {
  const int32_t* rows = data(graph.compressed(0).offsets);
  const int32_t* columns = data(graph.coordinates(1));
  const int64_t known = targets.numel();
  Picks picks = {pick_offsets(rows, targets, fanout), {}, {}};
  const int32_t* offsets = data(picks.offsets);
  picks.entries = ints(offsets[known]);
  picks.nodes = ints(known + offsets[known]);

  const Tensor draws = raw::empty(fanout < 0 ? 0 : offsets[known], kInt64, kCPU);
  if (draws.numel() > 0)
    Backend(kCPU)->random({.dtype = kInt64,
                           .count = draws.numel(),
                           .seed = seed,
                           .stream = stream,
                           .output = raw::data(draws)});
  parallel_for(0, known, kTargetsPerTask, [&](int64_t first, int64_t last) {
    int32_t* entries = data(picks.entries);
    int32_t* nodes = data(picks.nodes);
    std::copy(data(targets) + first, data(targets) + last, nodes + first);
    std::vector<uint8_t> taken;
    for (int64_t i = first; i < last; ++i) {
      const std::span chosen(entries + offsets[i], entries + offsets[i + 1]);
      const int32_t start = rows[nodes[i]];
      const int32_t degree = rows[nodes[i] + 1] - start;
      __builtin_prefetch(columns + start);
      if (std::ssize(chosen) == degree) {
        std::iota(chosen.begin(), chosen.end(), start);
      } else {
        choose(degree, raw::data<int64_t>(draws) + offsets[i], chosen, taken);
        for (int32_t& entry : chosen) entry += start;
      }
    }
    // In a loop of their own, many of these reads wait for memory at once.
    std::transform(entries + offsets[first], entries + offsets[last],
                   nodes + known + offsets[first], [=](int32_t entry) { return columns[entry]; });
  });
  return picks;
}

struct Numbering {
  /// The targets, and then the other neighbours in ascending order.
  Tensor nodes;
  /// The place in `nodes` of each neighbour.
  Tensor places;
  bool repeats_targets = false;
};

/// Numbers the `known` targets and their neighbours, which `all` lists in that order. It sorts,
/// since a table of all nodes would cost time by the size of the graph.
Numbering number_nodes(const Tensor& all, int64_t known, int64_t node_count) {
  const int64_t count = all.numel();
  if (count == known) return {all, ints(0)};
  const raw::Sorted sorted = raw::sort(all, node_count - 1);
  const int32_t* keys = data(sorted.keys);
  const int32_t* order = data(sorted.order);

  // A task has whole runs of one node. The sort is stable, so a target leads its run.
  constexpr int64_t kGrain = 1 << 12;
  const auto for_each_of_task = [=](int64_t first, int64_t last, auto visit) {
    const auto run_from = [=](int64_t i) {
      return i == 0 ? 0 : std::upper_bound(keys + i, keys + count, keys[i - 1]) - keys;
    };
    int32_t previous = -1;
    for (int64_t i = run_from(first), end = run_from(last); i < end; previous = keys[i++])
      visit(keys[i], order[i], keys[i] != previous);
  };
  // The place of each task's first node that is no target.
  std::vector<int64_t> starts(kernels::ceil_div(count, kGrain) + 1, known);
  std::atomic<int64_t> distinct = 0;
  parallel_for(0, count, kGrain, [&](int64_t first, int64_t last) {
    int64_t runs = 0;
    int64_t fresh = 0;
    for_each_of_task(first, last, [&](int32_t /*node*/, int32_t position, bool leads) {
      runs += int64_t{leads};
      fresh += int64_t{leads} & int64_t{position >= known};
    });
    starts[first / kGrain + 1] = fresh;
    distinct += runs;
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());

  const Tensor nodes = ints(starts.back());
  const Tensor places = ints(count);
  std::copy_n(data(all), known, data(nodes));
  parallel_for(0, count, kGrain, [&](int64_t first, int64_t last) {
    for_each_of_task(
        first, last,
        [known, nodes = data(nodes), places = data(places), next = starts[first / kGrain],
         place = int64_t{0}](int32_t node, int32_t position, bool leads) mutable {
          // Arithmetic selects the place, as a branch could not be predicted.
          const int64_t is_fresh = int64_t{leads} & int64_t{position >= known};
          place += int64_t{leads} * (position + is_fresh * (next - position) - place);
          next += is_fresh;
          nodes[place] = node;
          places[position] = static_cast<int32_t>(place);
        });
  });
  return {nodes, raw::subrange(places, known, count - known), nodes.numel() > distinct};
}

/// The edges of a block: the place of each one's source, and its entry in the graph.
struct Block {
  Tensor sources;
  Tensor entries;
};

/// Orders the edges of each target by their sources, which are distinct.
Block sort_rows(const Block& block, const Tensor& offsets) {
  // A source's rank is how many are smaller. Counting those takes no branch on them, which makes up
  // for its square cost. It reads whole groups of sources, and so past the end of a row.
  constexpr int64_t kAtOnce = 12;
  constexpr int64_t kLongestCounted = 128;
  const int64_t count = block.entries.numel();
  Block sorted = {ints(count), ints(count)};
  parallel_for(0, offsets.numel() - 1, kTargetsPerTask, [&](int64_t first, int64_t last) {
    const int32_t* sources = data(block.sources);
    const int32_t* entries = data(block.entries);
    const auto move = [=, to_sources = data(sorted.sources), to_entries = data(sorted.entries)](
                          int64_t from, int64_t to) {
      to_sources[to] = sources[from];
      to_entries[to] = entries[from];
    };
    std::vector<int32_t> order;
    for (int64_t row = first; row < last; ++row) {
      const int64_t begin = data(offsets)[row];
      const int64_t end = data(offsets)[row + 1];
      if (end - begin > kLongestCounted || end + kAtOnce > count) {
        order.resize(end - begin);
        std::iota(order.begin(), order.end(), begin);
        std::ranges::sort(order, {}, [=](int32_t i) { return sources[i]; });
        for (int64_t i = begin; i < end; ++i) move(order[i - begin], i);
        continue;
      }
      for (int64_t start = begin; start < end; start += kAtOnce) {
        std::array<int32_t, kAtOnce> ranks{};
        for (int64_t other = begin; other < end; ++other) {
#pragma omp simd
          for (int64_t i = 0; i < kAtOnce; ++i)
            ranks[i] += sources[other] < sources[start + i] ? 1 : 0;
        }
        for (int64_t i = start; i < std::min(end, start + kAtOnce); ++i)
          move(i, begin + ranks[i - start]);
      }
    }
  });
  return sorted;
}

void check_seeds(const Tensor& seeds, int64_t node_count) {
  check_index_type(kSampler, "seeds", seeds);
  LACUNA_REQUIRE(seeds.dim() == 1, "{}: seeds has sizes {}, but must be a vector of nodes.",
                 kSampler, seeds.sizes());
  if (const auto bad = find_out_of_range(seeds, node_count)) {
    fail<IndexError>("{}: seeds[{}] is {}, but the graph has {} nodes, numbered from 0.", kSampler,
                     bad->position, bad->value, node_count);
  }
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
  check_seeds(seeds, node_count);
  const Tensor values = sparse::values_of(source_->adjacency);
  if (!random_seed) random_seed = raw::random({}, kInt64, kCPU).item<int64_t>();

  const Device device = values.device();
  Tensor targets = raw::copy_of(seeds, kInt32, kCPU);
  std::vector<Tensor> blocks(fanouts_.size());
  for (size_t hop = 0; hop < fanouts_.size(); ++hop) {
    const Picks picks = pick_edges(graph, targets, fanouts_[hop], *random_seed, hop);
    const Tensor rows = raw::expand_offsets(picks.offsets, picks.entries.numel());
    const Numbering numbering = number_nodes(picks.nodes, targets.numel(), node_count);
    Block block = {numbering.places, picks.entries};
    // Each copy of a repeated seed must see its self loop as one, or a layer would add another.
    if (numbering.repeats_targets) {
      const Tensor is_loop = picks.nodes.slice(0, targets.numel()) == raw::gather(targets, rows);
      block.sources = where(is_loop, rows, block.sources);
    }
    // CSR cannot hold repeats.
    if (!graph.is_edge_list()) block = sort_rows(block, picks.offsets);
    const DimVector sizes = {targets.numel(), numbering.nodes.numel()};
    const std::vector ends = {rows, block.sources};
    const PatternPtr pattern =
        graph.is_edge_list() ? PatternImpl::of_edges(sizes, ends)
                             : std::make_shared<PatternImpl>(sizes, rows.numel(), ends, kCPU, true);
    const Tensor places = whole->edges.stored_places(block.entries.to(device));
    blocks[fanouts_.size() - 1 - hop] = sparse::from_values(
        device.is_cpu() ? pattern : pattern->to(device),
        graph.is_edge_list() ? kSparse : kSparseCsr,
        sparse::gather(values, std::make_shared<IndexMap>(places, values.size(0), false)));
    targets = numbering.nodes;
  }
  return {targets.to(device, kInt64), std::move(blocks)};
}

Subgraph NeighborSampler::subgraph(const Tensor& seeds, std::optional<uint64_t> random_seed) const {
  const std::shared_ptr<const SampledGraph> whole = source_->current();
  const PatternImpl& graph = *whole->on_cpu;
  const int64_t node_count = graph.sizes()[0];
  check_seeds(seeds, node_count);
  if (!random_seed) random_seed = raw::random({}, kInt64, kCPU).item<int64_t>();

  Subgraph result;
  result.nodes_per_hop = {seeds.numel()};
  Tensor nodes = raw::copy_of(seeds, kInt32, kCPU);
  std::vector<Tensor> ends;
  std::vector<Tensor> entries;
  for (size_t hop = 0; hop < fanouts_.size(); ++hop) {
    const int64_t known = nodes.numel();
    const int64_t done = known - result.nodes_per_hop.back();
    const Picks picks = pick_edges(graph, nodes.slice(0, done), fanouts_[hop], *random_seed, hop);
    const Numbering numbering =
        number_nodes(cat({nodes.slice(0, 0, done), picks.nodes}), known, node_count);
    const int64_t edges = picks.entries.numel();
    ends.push_back(stack({numbering.places, raw::expand_offsets(picks.offsets, edges) + done}));
    entries.push_back(picks.entries);
    nodes = numbering.nodes;
    result.nodes_per_hop.push_back(nodes.numel() - known);
    result.edges_per_hop.push_back(edges);
  }
  const Device device = source_->adjacency.device();
  result.nodes = nodes.to(device, kInt64);
  result.edge_index = cat(ends, 1).to(device, kInt64);
  result.edges = whole->edges.stored_places(cat(entries).to(device)).to(kInt64);
  return result;
}

}  // namespace lacuna::graph
