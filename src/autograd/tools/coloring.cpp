// Greedy colourings. Each line or vertex lists the colours that it has met, so that none costs more
// than entries times colours, as the passes themselves do.

#include "autograd/tools/coloring.h"

#include <algorithm>
#include <numeric>
#include <span>

#include "lacuna/sparse.h"
#include "tensor/pattern.h"
#include "tensor/raw.h"

namespace lacuna::autograd {
namespace {

using Numbers = std::vector<int32_t>;
constexpr int32_t kNone = -1;

Numbers to_host(const Tensor& vector) {
  const Tensor host = vector.cpu();
  return {raw::data<int32_t>(host), raw::data<int32_t>(host) + host.numel()};
}

Tensor to_device(std::span<const int32_t> numbers, Device device) {
  const Tensor host = raw::empty(std::ssize(numbers), kInt64, kCPU);
  std::ranges::copy(numbers, raw::data<int64_t>(host));
  return host.to(device);
}

/// The coordinates of the entries in each line.
struct Neighbours {
  Neighbours(const PatternImpl& pattern, int64_t dim)
      : offsets(to_host(pattern.compressed(dim).offsets)),
        indices(to_host(pattern.compressed(dim).indices)) {}

  int32_t size() const { return static_cast<int32_t>(offsets.size() - 1); }
  std::span<const int32_t> operator[](int32_t line) const {
    return std::span(indices).subspan(offsets[line], offsets[line + 1] - offsets[line]);
  }

  Numbers offsets;
  Numbers indices;
};

/// For each line, the colours that another that meets it may not take.
class Taken {
 public:
  explicit Taken(Numbers offsets)
      : begins_(std::move(offsets)), ends_(begins_), colors_(begins_.back()) {}

  std::span<int32_t> at(int32_t line) {
    return std::span(colors_).subspan(begins_[line], ends_[line] - begins_[line]);
  }
  void add(int32_t line, int32_t color) { colors_[ends_[line]++] = color; }
  void keep_below(int32_t line, int32_t bound) {
    ends_[line] -=
        std::ssize(std::ranges::remove_if(at(line), [=](int32_t c) { return c >= bound; }));
  }

 private:
  Numbers begins_;
  Numbers ends_;
  Numbers colors_;
};

/// Finds the lowest colour that was not forbidden since the last was chosen.
class Palette {
 public:
  void forbid(int32_t color) { forbidden_in_[color] = round_; }
  int32_t choose() {
    int32_t color = 0;
    while (color < count() && forbidden_in_[color] == round_) ++color;
    if (color == count()) forbidden_in_.push_back(round_);
    ++round_;
    return color;
  }
  int32_t count() const { return static_cast<int32_t>(forbidden_in_.size()); }

 private:
  Numbers forbidden_in_;
  int32_t round_ = 0;
};

/// Entry e is read from the pass of line `seeds[e]`, at element `elements[e]`.
PassPlan make_plan(const Numbers& colors, int32_t count, const Numbers& seeds,
                   const Numbers& elements, Device device) {
  Numbers starts(count + 1);
  for (const int32_t seed : seeds) ++starts[colors[seed] + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  Numbers next = starts;
  Numbers places(seeds.size());
  Numbers reads(seeds.size());
  for (size_t entry = 0; entry < seeds.size(); ++entry) {
    places[entry] = next[colors[seeds[entry]]]++;
    reads[places[entry]] = elements[entry];
  }
  PassPlan plan = {to_device(colors, device), {}, to_device(places, device)};
  for (int32_t color = 0; color < count; ++color) {
    plan.reads.push_back(to_device(
        std::span(reads).subspan(starts[color], starts[color + 1] - starts[color]), device));
  }
  return plan;
}

PassPlan color_lines(const PatternImpl& pattern, int64_t dim) {
  const Neighbours lines(pattern, dim);
  Taken taken(to_host(pattern.compressed(1 - dim).offsets));
  Palette palette;
  Numbers colors(lines.size(), kNone);
  for (int32_t line = 0; line < lines.size(); ++line) {
    if (lines[line].empty()) continue;
    for (const int32_t crossed : lines[line]) {
      for (const int32_t color : taken.at(crossed)) palette.forbid(color);
    }
    colors[line] = palette.choose();
    for (const int32_t crossed : lines[line]) taken.add(crossed, colors[line]);
  }
  return make_plan(colors, palette.count(), to_host(pattern.coordinates(dim)),
                   to_host(pattern.coordinates(1 - dim)), pattern.device());
}

/// A restricted star colouring: neighbours differ, and so do those neighbours of a vertex whose
/// colours are below its own. An entry then stands alone in the pass of the lower of its two
/// colours. Busy vertices go first, so that theirs are the low ones.
PassPlan color_symmetric(const PatternImpl& pattern) {
  const Tensor ends = pattern.indices();
  const Tensor both_ways = sparse_coo_tensor(
      cat({ends, ends.flip(0)}, 1), raw::full(2 * pattern.nnz(), 1, kFloat32, pattern.device()),
      pattern.sizes());
  const Neighbours neighbors(*coalesced_pattern(both_ways), 0);
  Numbers order(neighbors.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int32_t v) { return neighbors[v].size(); });

  Taken taken(neighbors.offsets);
  Palette palette;
  Numbers colors(neighbors.size(), kNone);
  for (const int32_t vertex : order) {
    if (neighbors[vertex].empty()) continue;
    for (const int32_t other : neighbors[vertex]) {
      if (other == vertex) continue;
      if (colors[other] != kNone) palette.forbid(colors[other]);
      for (const int32_t color : taken.at(other)) palette.forbid(color);
    }
    const int32_t color = colors[vertex] = palette.choose();
    taken.keep_below(vertex, color);
    for (const int32_t other : neighbors[vertex]) {
      if (colors[other] == kNone || color < colors[other]) taken.add(other, color);
    }
  }

  Numbers seeds = to_host(pattern.coordinates(0));
  Numbers elements = to_host(pattern.coordinates(1));
  for (size_t entry = 0; entry < seeds.size(); ++entry) {
    if (colors[elements[entry]] < colors[seeds[entry]]) std::swap(seeds[entry], elements[entry]);
  }
  return make_plan(colors, palette.count(), seeds, elements, pattern.device());
}

/// The lines that cross the longest line of the other dim all need colours of their own.
int64_t fewest_colors(const PatternImpl& pattern, int64_t dim) {
  return run_lengths(pattern.compressed(1 - dim).offsets).max().item<int64_t>();
}

}  // namespace

const PassPlan& plan_for_lines(const PatternImpl& pattern, int64_t dim) {
  return pattern.derived({"line colors", {dim}}, [&] { return color_lines(pattern, dim); });
}

bool columns_are_cheaper(const PatternImpl& pattern) {
  return pattern.derived({"columns are cheaper", {}}, [&] {
    if (pattern.nnz() == 0) return false;
    // The bounds spare colouring the side that a full line makes hopeless, in quadratic time.
    const int64_t rows = fewest_colors(pattern, 0);
    const int64_t columns = fewest_colors(pattern, 1);
    const auto count = [&](int64_t dim) { return plan_for_lines(pattern, dim).count(); };
    return columns < rows ? count(1) < rows || count(1) < count(0)
                          : columns < count(0) && count(1) < count(0);
  });
}

const PassPlan& plan_for_symmetric(const PatternImpl& pattern) {
  return pattern.derived({"star colors", {}}, [&] { return color_symmetric(pattern); });
}

}  // namespace lacuna::autograd
