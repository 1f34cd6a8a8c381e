#include "programs/samples.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>
#include <string_view>
#include <utility>

namespace lacuna::test::programs {
namespace {

using table::Input;
using table::Sample;

int64_t short_size(Dice& dice) {
  return dice.percent(3) ? 0 : dice.one_of(std::array{1, 1, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 5, 6});
}

/// The first input that is no index.
size_t lead_of(const Sample& sample) { return sample.inputs[0].index ? 1 : 0; }

/// A sample whose leading input has new sizes, and what it takes to make the rest fit them.
struct Draft {
  Sample& sample;
  Dice& dice;
  int64_t elements;
  const Shape sizes = sample.inputs[lead_of(sample)].sizes;
  const int64_t rank = std::ssize(sizes);
  const int64_t sparse_dim = sample.inputs[lead_of(sample)].sparse_dim.value_or(0);
  /// The one to work along, and its size.
  const int64_t dim = rank == 0 ? 0 : dice.below(rank);
  const int64_t size = rank == 0 ? 1 : sizes[dim];

  int64_t signed_dim() { return dice.percent(30) ? dim - rank : dim; }
  Shape with(int64_t length) const {
    Shape changed = sizes;
    changed[dim] = length;
    return changed;
  }
  /// A size for a new dim of an input or result that has `others` elements without it.
  int64_t length(int64_t others) {
    const int64_t room = std::max<int64_t>(elements / std::max<int64_t>(others, 1), 2);
    return elements <= kTiny ? short_size(dice) : dice.between(1, dice.between(1, room));
  }
  /// Uniform, in order, or crowded on a few. A `bound` of 0 leaves no valid index.
  bool set_index(size_t input, const Shape& shape, int64_t bound) {
    Array index = Array::full(shape, 0);
    if (bound == 0 && index.numel() > 0) return false;
    const int64_t crowding = dice.percent(25) ? 80 : 0;
    for (double& value : index.values)
      value = static_cast<double>(dice.percent(crowding) ? bound / 2 : dice.below(bound));
    if (dice.percent(25)) std::ranges::sort(index.values);
    sample.inputs[input] = table::index(index);
    return true;
  }
  bool set_ints(const Shape& ints) {
    sample.ints = ints;
    return true;
  }
  /// For the rows that move entries, which end with how many sparse dims the result has.
  bool set_ints(Shape ints, int64_t more_sparse_dims) {
    if (!sample.inputs[0].sparse_dim) return set_ints(ints);
    ints.push_back(sparse_dim + more_sparse_dims);
    return sparse_dim > 0 && set_ints(ints);
  }
};

Shape factors_of(int64_t number, Dice& dice) {
  Shape factors = {number};
  for (int64_t more = dice.below(3); more > 0; --more) {
    factors.push_back(draw_divisor(factors[0], dice));
    factors[0] /= factors.back();
  }
  return factors;
}

bool reshaping(Draft& d) { return d.set_ints(factors_of(product(d.sizes), d.dice)); }

/// Sizes of 0 and 1 would leave open where the sparse dims end.
bool sparse_reshaping(Draft& d) {
  const Shape front =
      factors_of(product({d.sizes.begin(), d.sizes.begin() + d.sparse_dim}), d.dice);
  const Shape all = joined(front, {d.sizes.begin() + d.sparse_dim, d.sizes.end()});
  return (d.sparse_dim == d.rank || std::ranges::min(all) > 1) &&
         d.set_ints(all, std::ssize(front) - d.sparse_dim);
}

bool flattening(Draft& d) { return d.set_ints({d.sizes[0], d.sizes[1] * d.sizes[2], d.sizes[3]}); }

bool expanding(Draft& d) {
  Shape sizes = joined(Shape(d.dice.below(2), 1), d.sizes);
  for (int64_t& size : sizes) size = size == 1 ? d.length(product(sizes)) : size;
  return d.set_ints(sizes, std::ssize(sizes) - d.rank);
}

bool summing_to_size(Draft& d) {
  Shape sizes(d.sizes.begin() + d.dice.between(0, d.rank), d.sizes.end());
  for (int64_t& size : sizes) size = d.dice.percent(50) ? 1 : size;
  return d.set_ints(sizes);
}

bool permuting(Draft& d) {
  Shape dims;
  for (int64_t i = 0; i < d.rank; ++i) dims.insert(dims.begin() + d.dice.between(0, i), i);
  return d.set_ints(dims);
}

bool along_one_dim(Draft& d) { return d.rank > 0 && d.set_ints({d.signed_dim()}); }
bool along_two_dims(Draft& d) {
  return d.rank > 0 && d.set_ints({d.signed_dim(), d.dice.below(d.rank)});
}
bool sparse_squeezing(Draft& d) {
  return d.rank > 0 && d.set_ints({d.dim}, d.size == 1 && d.dim < d.sparse_dim ? -1 : 0);
}

bool slicing(Draft& d) {
  const int64_t start = d.dice.below(d.size / 2 + 1);
  const int64_t end = std::max(start, d.size - d.dice.below(d.size / 2 + 1));
  const int64_t step = d.dice.between(1, 3);
  return d.rank > 0 &&
         d.set_ints({d.signed_dim(), start, end, step, (end - start + step - 1) / step});
}

bool narrowing(Draft& d) {
  const int64_t length = d.dice.percent(5) ? 0 : d.dice.between((d.size + 1) / 2, d.size);
  return d.rank > 0 && d.set_ints({d.signed_dim(), d.dice.between(0, d.size - length), length}, 0);
}

bool selecting(Draft& d) {
  return d.rank > 0 && d.size > 0 &&
         d.set_ints({d.signed_dim(), d.dice.between(-d.size, d.size - 1)},
                    d.dim < d.sparse_dim ? -1 : 0);
}

bool splitting(Draft& d) {
  if (d.rank == 0 || d.size == 0) return false;
  const int64_t length = d.dice.between(1, d.size);
  return d.set_ints({d.signed_dim(), length, (d.size - 1) % length + 1});
}

/// An offset, and the sizes and strides of two dims, which may overlap.
bool windowing(Draft& d) {
  const int64_t count = product(d.sizes);
  if (count == 0) return false;
  Shape ints = {d.dice.below((count + 1) / 2)};
  int64_t room = count - 1 - ints[0];
  for (int i = 0; i < 2; ++i) {
    const int64_t stride = d.dice.between(1, 3);
    const int64_t steps = std::min(d.dice.between(0, room / stride), int64_t{3});
    ints.insert(ints.end(), {steps + 1, stride});
    room -= steps * stride;
  }
  return d.set_ints(ints);
}

bool indexing_slices(Draft& d) {
  if (d.rank == 0) return false;
  const int64_t count = d.length(product(d.with(1)));
  std::vector<Input>& inputs = d.sample.inputs;
  if (inputs.size() > 2 && !inputs[2].sizes.empty()) inputs[2].sizes = d.with(count);
  return d.set_index(1, {count}, d.size) && d.set_ints({d.signed_dim()}, 0);
}

bool indexing_rows(Draft& d) { return d.dim == 0 && indexing_slices(d); }

bool indexing_elements(Draft& d) {
  if (d.rank == 0) return false;
  Shape sizes = d.sizes;
  for (int64_t& size : sizes) size -= size > 1 && d.dice.percent(20) ? 1 : 0;
  sizes[d.dim] = d.length(product(d.with(1)));
  if (!d.set_index(1, sizes, d.size)) return false;
  sizes[d.dice.below(d.rank)] += d.dice.percent(20) ? 1 : 0;
  if (d.sample.inputs.size() > 2) d.sample.inputs[2].sizes = sizes;
  return d.set_ints({d.signed_dim()});
}

bool classifying(Draft& d) {
  const int64_t dim = d.rank == 1 ? 0 : 1;
  Shape sizes = d.sizes;
  sizes.erase(sizes.begin() + dim);
  return d.sizes[dim] > 0 && d.set_index(1, sizes, d.sizes[dim]);
}

bool looking_up(Draft& d) {
  const int64_t width = 1 + d.dice.below(4);
  return d.set_index(1, {d.length(width * d.sizes[1]), width}, d.sizes[0]);
}

bool segmenting(Draft& d) {
  if (d.rank == 0) return false;
  const int64_t count = d.length(product({d.sizes.begin() + 1, d.sizes.end()}));
  return d.set_index(1, {d.sizes[0]}, count) && d.set_ints({count});
}

/// The values lead, and duplicates are common.
bool assembling(Draft& d) {
  if (d.rank == 0) return false;
  const Shape block(d.sizes.begin() + 1, d.sizes.end());
  const int64_t side = 1 + std::lround(std::sqrt(d.length(product(block))));
  const Shape sizes(d.dice.between(1, 2), side);
  return d.set_index(0, {std::ssize(sizes), d.sizes[0]}, side) && d.set_ints(joined(sizes, block));
}

bool blocking(Draft& d) {
  const int64_t dense_dim = d.sample.ints[0];
  return d.set_ints({dense_dim, draw_divisor(d.sizes[d.rank - dense_dim - 2], d.dice),
                     draw_divisor(d.sizes[d.rank - dense_dim - 1], d.dice)});
}

bool sorting(Draft& d) { return d.set_ints({d.signed_dim(), d.dice.below(2), d.size}); }
bool ranking(Draft& d) {
  return d.set_ints({d.signed_dim(), d.dice.below(2), d.dice.between(d.size > 0, d.size)});
}
bool sparse_ranking(Draft& d) {
  return d.set_ints({d.dice.between(0, d.size), d.signed_dim(), d.dice.below(2)});
}

bool convolving(Draft& d) {
  const int64_t groups = d.dice.percent(30) ? draw_divisor(d.sizes[1], d.dice) : 1;
  const int64_t padding = d.dice.below(2);
  const int64_t dilation = d.dice.percent(20) ? 2 : 1;
  const int64_t outputs = d.dice.between(1, d.elements <= kTiny ? 2 : 18) * groups;
  Shape filters = {outputs, d.sizes[1] / groups};
  for (int64_t i = 2; i < d.rank; ++i) {
    filters.push_back(d.dice.one_of(std::array{1, 2, 3, 3}));
    if (d.sizes[i] == 0 || (filters[i] - 1) * dilation >= d.sizes[i] + 2 * padding) return false;
  }
  d.sample.inputs[1].sizes = filters;
  if (d.sample.inputs.size() > 2) d.sample.inputs[2].sizes = {outputs};
  return product(d.sizes) * outputs / groups <= 20 * d.elements &&
         d.set_ints({d.dice.percent(30) ? 2 : 1, padding, dilation, groups});
}

/// The mask leads. A query, key, value or bias keeps its rank.
bool attending(Draft& d) {
  if (d.rank == 3 && d.sizes[2] == 0) return false;
  const int64_t heads = d.dice.between(1, 3);
  const int64_t room = std::max({d.sizes[0], d.sizes[1], product(d.sizes) / 16}) * heads;
  const std::array widths = {std::max<int64_t>(d.length(room), 1), d.length(room)};
  for (size_t i = 1; i < d.sample.inputs.size(); ++i) {
    Shape& sizes = d.sample.inputs[i].sizes;
    if (sizes.size() == 3) sizes[i < 4 ? 1 : 2] = heads;
    sizes[0] = d.sizes[i == 2 || i == 3 ? 1 : 0];
    (i < 4 ? sizes.back() : sizes[1]) = i < 4 ? widths[i / 3] : d.sizes[1];
  }
  return true;
}

bool halving(Draft& d) { return d.size % 2 == 0 && along_one_dim(d); }
/// The result is the square of its input, or overflows in one order of the factors only.
bool few(Draft& d) { return product(d.sizes) <= kTiny; }
/// A product over an empty dim is 1, and so dense.
bool few_but_some(Draft& d) { return few(d) && product(d.sizes) > 0; }
bool any(Draft& /*draft*/) { return true; }

enum class Sizing : uint8_t {
  /// Sizes that are equal in the sample stay equal, and those of 1 stay 1.
  Linked,
  /// Each size of the leading input is free.
  Free,
  /// So is its rank.
  AnyRank,
  /// Each may grow.
  Growing,
  Fixed
};

struct Recipe {
  Sizing sizing;
  /// Makes the rest fit, or says that it cannot.
  bool (*fit)(Draft&) = any;
};

/// The rows whose integers or indices depend on their sizes. Any other keeps its integers.
const std::map<std::string_view, Recipe>& recipes() {
  static const auto kAll = [] {
    std::map<std::string_view, Recipe> all;
    const auto add = [&](Recipe recipe, std::initializer_list<std::string_view> names) {
      for (const std::string_view name : names) all.emplace(name, recipe);
    };
    using enum Sizing;
    add({AnyRank, reshaping}, {"reshape", "view"});
    add({AnyRank, sparse_reshaping}, {"sparse_reshape"});
    add({Free, flattening}, {"flatten"});
    add({AnyRank, expanding}, {"expand", "sparse_expand"});
    add({AnyRank, summing_to_size}, {"sum_to_size"});
    add({AnyRank, permuting}, {"permute"});
    add({AnyRank, along_one_dim},
        {"sum_dims", "mean_dims", "softmax", "log_softmax", "cumsum", "squeeze_dim", "unsqueeze",
         "sparse_sum_dims", "sparse_softmax"});
    add({AnyRank, along_two_dims}, {"transpose", "transpose_", "movedim"});
    add({AnyRank, sparse_squeezing}, {"sparse_squeeze"});
    add({AnyRank, slicing}, {"slice"});
    add({AnyRank, narrowing},
        {"narrow", "split_piece", "sparse_narrow", "sparse_narrow_copy", "sparse_split"});
    add({AnyRank, selecting}, {"select", "unbind_piece", "sparse_select"});
    add({AnyRank, splitting}, {"split"});
    add({AnyRank, windowing}, {"window", "as_strided", "as_strided_of_view"});
    add({AnyRank, indexing_slices},
        {"index_select", "index_copy", "index_fill", "index_fill_number", "index_add",
         "index_add_scaled", "sparse_index_select"});
    add({Free, indexing_rows}, {"scatter_add_of_rows"});
    add({AnyRank, indexing_elements}, {"gather", "scatter", "scatter_number", "scatter_add"});
    add({Free, classifying}, {"nll_loss", "cross_entropy", "smoothed_cross_entropy"});
    add({Free, looking_up},
        {"embedding", "embedding_bag_sum", "embedding_bag_mean", "embedding_bag_max"});
    add({AnyRank, segmenting}, {"segment_sum", "segment_mean", "segment_max", "segment_softmax"});
    add({AnyRank, assembling}, {"sparse_coo_tensor"});
    add({Free, blocking}, {"to_bsr", "values_of_bsr", "offsets_of_bsr", "indices_of_bsr", "to_bsc",
                           "values_of_bsc", "offsets_of_bsc", "indices_of_bsc"});
    add({AnyRank, sorting}, {"sort_values", "sort_positions", "argsort"});
    add({AnyRank, ranking}, {"topk_values", "topk_positions"});
    add({Free, sparse_ranking}, {"stored_topk", "topk_of_sparse", "topk_indices_of_sparse"});
    add({Free, convolving}, {"conv1d", "conv2d"});
    add({Free, attending}, {"attention", "sddmm"});
    add({AnyRank, halving}, {"glu"});
    add({Free, few}, {"diag", "prod", "prod_dim", "prod_keepdim_to_float64",
                      "prod_of_all_of_sparse", "stored_prod"});
    add({Free, few_but_some}, {"prod_of_sparse"});
    add({Linked}, {"einsum_of_one", "eye", "eye_rectangular"});
    add({Growing},
        {"pad_constant", "constant_pad_nd", "pad_reflect", "pad_replicate", "pad_circular",
         "max_pool1d", "max_pool2d", "max_pool1d_indices", "max_pool2d_indices", "avg_pool1d",
         "avg_pool2d", "adaptive_avg_pool1d", "adaptive_avg_pool2d", "unbind"});
    add({Fixed},
        {"write_through_view", "linspace", "arange", "split_with_sizes", "chunk", "unflatten",
         "sparse_slice_by_twos", "index", "index_put", "index_put_accumulating"});
    return all;
  }();
  return kAll;
}

Recipe recipe_for(const table::Op& op, const Sample& sample) {
  if (const auto found = recipes().find(op.name); found != recipes().end()) return found->second;
  if (std::ranges::any_of(sample.inputs,
                          [](const Input& input) { return input.index.has_value(); }))
    return {Sizing::Fixed};
  return {sample.inputs.size() == 1 ? Sizing::Free : Sizing::Linked};
}

/// Grows the `free` sizes at uneven rates for as long as `fits`.
template <class Fits>
void grow(std::vector<int64_t*> free, int64_t elements, Dice& dice, const Fits& fits) {
  if (free.empty()) return;
  for (int favourites = 0; favourites < 3; ++favourites) free.push_back(dice.one_of(free));
  for (int failures = 0; failures < 3;) {
    int64_t& size = *dice.one_of(free);
    const int64_t before = std::exchange(size, size + dice.between(1, size + 1));
    if (size <= elements && fits()) continue;
    size = before;
    ++failures;
  }
}

void resize_lead(Shape& sizes, bool only_grow, int64_t elements, Dice& dice) {
  std::vector<int64_t*> free;
  for (int64_t& size : sizes) {
    size = only_grow ? size + dice.below(2) : short_size(dice);
    if (elements <= kTiny) continue;
    size = std::max<int64_t>(size, 1);
    free.push_back(&size);
  }
  grow(free, elements, dice, [&] { return product(sizes) <= elements; });
}

/// How many elements broadcasting would give, or 0 if the sample has no size of 1 to stretch.
double broadcast_count(const std::vector<Input>& inputs,
                       const std::map<int64_t, int64_t>& renamed) {
  Numbers from_last;
  bool stretches = false;
  for (const Input& input : inputs) {
    from_last.resize(std::max(from_last.size(), input.sizes.size()));
    for (size_t i = 0; i < input.sizes.size(); ++i) {
      const int64_t size = input.sizes[input.sizes.size() - 1 - i];
      from_last[i] = std::max<double>(from_last[i], renamed.at(size));
      stretches = stretches || size == 1;
    }
  }
  return std::accumulate(from_last.begin(), from_last.end(), stretches ? 1.0 : 0.0,
                         std::multiplies());
}

bool resize_linked(Drawn& drawn, const Array* given, int64_t elements, Dice& dice) {
  std::vector<Input>& inputs = drawn.sample.inputs;
  std::map<int64_t, int64_t> renamed = {{1, 1}};
  for (int64_t d = 0; given != nullptr && d < given->dim(); ++d) {
    const auto known = renamed.emplace(inputs[*drawn.given].sizes[d], given->sizes[d]).first;
    if (known->second != given->sizes[d]) return false;
  }
  std::vector<int64_t*> free;
  for (const Input& input : inputs) {
    for (const int64_t size : input.sizes) {
      const auto [place, is_new] = renamed.emplace(size, short_size(dice));
      if (!is_new || elements <= kTiny) continue;
      place->second = std::max<int64_t>(place->second, 1);
      free.push_back(&place->second);
    }
  }
  // A product's work is bounded by that of all sizes, each as often as it occurs in one input.
  const auto fits = [&] {
    double work = 1;
    for (const auto& [size, now] : renamed) {
      int64_t times = 0;
      for (const Input& input : inputs)
        times = std::max<int64_t>(times, std::ranges::count(input.sizes, size));
      work *= std::pow(now, times);
    }
    return std::max(work, broadcast_count(inputs, renamed)) <= 32.0 * elements &&
           std::ranges::all_of(inputs, [&](const Input& input) {
             int64_t count = 1;
             for (const int64_t size : input.sizes) count *= renamed[size];
             return count <= elements;
           });
  };
  grow(free, elements, dice, fits);
  if (!fits()) return false;
  for (Input& input : inputs) {
    for (int64_t& size : input.sizes) size = renamed[size];
  }
  return true;
}

bool accepts(const Input& input, const Array& array, Sizing sizing) {
  if (input.index || input.dtype || input.sparse_dim.has_value() != array.is_sparse()) return false;
  if (sizing == Sizing::AnyRank) return true;
  if (input.sparse_dim != array.sparse_dim || input.sizes.size() != array.sizes.size())
    return false;
  if (sizing == Sizing::Fixed) return input.sizes == array.sizes;
  return sizing != Sizing::Growing ||
         std::ranges::equal(input.sizes, array.sizes, std::less_equal());
}

}  // namespace

int64_t draw_divisor(int64_t number, Dice& dice) {
  int64_t divisor = dice.between(1, std::clamp<int64_t>(number, 1, 17));
  while (number % divisor != 0) --divisor;
  return divisor;
}

std::optional<Drawn> draw_sample(const table::Op& op, const Array* given, int64_t elements,
                                 Dice& dice) {
  const Sample& original = op.samples[dice.below(std::ssize(op.samples))];
  if (original.refused) return std::nullopt;
  const auto [sizing, fit] = recipe_for(op, original);
  const bool any_input = sizing == Sizing::Linked || sizing == Sizing::Fixed;
  const size_t lead = any_input ? dice.below(std::ssize(original.inputs)) : lead_of(original);
  if (given != nullptr && !accepts(original.inputs[lead], *given, sizing)) return std::nullopt;

  Drawn drawn = {original, given != nullptr ? std::optional(lead) : std::nullopt};
  if (sizing == Sizing::Fixed) return drawn;
  if (sizing == Sizing::Linked)
    return resize_linked(drawn, given, elements, dice) ? std::optional(drawn) : std::nullopt;
  Input& input = drawn.sample.inputs[lead];
  if (given != nullptr) {
    input.sizes = given->sizes;
    input.sparse_dim = given->sparse_dim;
  } else {
    resize_lead(input.sizes, sizing == Sizing::Growing,
                fit == few || fit == few_but_some ? kTiny : elements, dice);
  }
  Draft draft = {drawn.sample, dice, elements};
  return fit(draft) ? std::optional(drawn) : std::nullopt;
}

}  // namespace lacuna::test::programs
