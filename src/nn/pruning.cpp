#include "lacuna/nn/pruning.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include "lacuna/autograd/grad_mode.h"
#include "lacuna/ops/factories.h"
#include "lacuna/sparse.h"
#include "support/check.h"
#include "support/widened.h"

namespace lacuna::nn::pruning {
namespace {

bool is_blocked(Layout layout) { return layout == kSparseBsr || layout == kSparseBsc; }

int64_t share(const char* op, const char* name, double fraction, int64_t count) {
  LACUNA_REQUIRE(fraction >= 0 && fraction <= 1, "{}: {} is {}, but must be from 0 to 1.", op, name,
                 fraction);
  return std::llround(fraction * static_cast<double>(count));
}

Tensor magnitudes(const Tensor& values) { return widened(values).abs(); }

template <class T>
void list_largest(const Tensor& scores, int64_t* places, int64_t count) {
  const auto beats = [](T a, T b) { return a > b || (std::isnan(a) && !std::isnan(b)); };
  const Tensor copy = scores.clone();
  T* const best = copy.data_ptr<T>();
  std::nth_element(best, best + count - 1, best + copy.numel(), beats);
  const T bar = best[count - 1];
  int64_t ties = std::count_if(best, best + count, [&](T score) { return !beats(score, bar); });
  const T* const all = scores.data_ptr<T>();
  for (int64_t place = 0, found = 0; found < count; ++place) {
    if (beats(all[place], bar) || (!beats(bar, all[place]) && ties-- > 0)) places[found++] = place;
  }
}

/// The ascending places of the `count` largest of `scores`. `topk` would also order them by score,
/// which takes several times the memory.
Tensor largest(const Tensor& scores, int64_t count) {
  const Tensor places = empty(count, kInt64);
  const Tensor on_host =
      scores.to(kCPU, scores.dtype() == kFloat32 ? kFloat32 : kFloat64).contiguous();
  const auto list = on_host.dtype() == kFloat32 ? list_largest<float> : list_largest<double>;
  if (count > 0) list(on_host, places.data_ptr<int64_t>(), count);
  return places.to(scores.device());
}

/// A matrix as cells that are stored whole: its blocks, or else its entries. They are numbered row
/// by row.
class Grid {
 public:
  Grid(const char* op, IntArrayRef sizes, Layout layout, IntArrayRef blocksize)
      : sizes_(sizes), layout_(layout), blocksize_(blocksize) {
    LACUNA_REQUIRE(sizes.size() == 2 && std::min(sizes[0], sizes[1]) >= 0 &&
                       std::max(sizes[0], sizes[1]) <= INT32_MAX,
                   "{}: the sizes are {}, but must be those of a matrix, each below 2^31.", op,
                   sizes);
    LACUNA_REQUIRE(
        layout != kStrided && blocksize.size() == (is_blocked(layout) ? 2U : 0U),
        "{}: the layout is {} and blocksize {}. Pass a sparse layout, with [rows, columns] "
        "if it is kSparseBsr or kSparseBsc.",
        op, layout, blocksize);
    if (blocksize.empty()) return;
    height_ = blocksize[0];
    width_ = blocksize[1];
    LACUNA_REQUIRE(height_ > 0 && width_ > 0 && sizes[0] % height_ == 0 && sizes[1] % width_ == 0,
                   "{}: blocksize {} does not divide the sizes {}. Pass one that does.", op,
                   blocksize, sizes);
  }

  static Grid of(const char* op, const Tensor& weight) {
    LACUNA_REQUIRE(weight.defined() && weight.layout() != kStrided && weight.dim() == 2 &&
                       weight.dense_dim() == 0 && weight.is_floating_point(),
                   "{}: weight must be a floating sparse matrix without dense dims.", op);
    const Tensor values = weight._values();
    return {op, weight.sizes(), weight.layout(), values.sizes().slice(1)};
  }

  int64_t height() const { return height_; }
  int64_t rows() const { return sizes_[0] / height_; }
  int64_t columns() const { return sizes_[1] / width_; }
  int64_t size() const { return rows() * columns(); }

  /// The magnitude of each cell in some whole rows of a dense matrix.
  Tensor dense_scores(const Tensor& band) const {
    const Tensor scores = magnitudes(band);
    if (height_ * width_ == 1) return scores.flatten();
    return scores.reshape({band.size(0) / height_, height_, columns(), width_})
        .sum({1, 3})
        .flatten();
  }

  /// The magnitude of each stored cell, as a sparse vector.
  Tensor stored_scores(const Tensor& matrix) const {
    const Tensor unique = matrix.coalesce();
    if (!is_blocked(layout_))
      return unique.with_values(magnitudes(unique.values())).to_sparse().flatten();
    const Tensor scores = magnitudes(unique.values()).sum({1, 2});
    const Tensor cells = layout_ == kSparseBsr
                             ? sparse_csr_tensor(unique.crow_indices(), unique.col_indices(),
                                                 scores, {rows(), columns()})
                             : sparse_csc_tensor(unique.ccol_indices(), unique.row_indices(),
                                                 scores, {rows(), columns()});
    return cells.to_sparse().flatten();
  }

  /// A matrix that stores just `cells`. It costs least if they ascend.
  Tensor pattern(Tensor cells) const {
    const int64_t count = cells.numel();
    const TensorOptions options = cells.options().dtype(kFloat32);
    // Each step drops the one before it, with what that has cached.
    cells = sparse_coo_tensor(cells.unsqueeze(0), ones(count, options.dtype(kBool)), {size()});
    cells = cells.coalesce();
    cells = cells.reshape({rows(), columns()});
    if (!is_blocked(layout_)) {
      cells = cells.to_sparse(layout_);
      return cells.with_values(ones(count, options));
    }
    cells = cells.to_sparse(layout_ == kSparseBsr ? kSparseCsr : kSparseCsc);
    const Tensor values = ones({count, height_, width_}, options);
    return layout_ == kSparseBsr
               ? sparse_bsr_tensor(cells.crow_indices(), cells.col_indices(), values, sizes_)
               : sparse_bsc_tensor(cells.ccol_indices(), cells.row_indices(), values, sizes_);
  }

 private:
  DimVector sizes_;
  Layout layout_;
  DimVector blocksize_;
  int64_t height_ = 1;
  int64_t width_ = 1;
};

/// Where most draws would be repeats, there are few enough numbers to list them all.
bool is_crowded(int64_t used, int64_t range) { return used > range / 4; }

/// `count` distinct random numbers below `range` that are not among the distinct ones `taken`.
Tensor draw_at_once(int64_t count, int64_t range, const Tensor& taken) {
  Tensor drawn = arange(is_crowded(taken.numel() + count, range) ? range : 0, taken.options());
  while (true) {
    drawn = unique(drawn);
    const auto [numbers, places, times] = unique(cat({drawn, taken, taken}), true, false, true);
    drawn = numbers.masked_select(times == 1);
    if (drawn.numel() >= count) break;
    drawn = cat({drawn, randint(range, {2 * (count - drawn.numel())}, taken.options())});
  }
  return drawn.index_select(0, randperm(drawn.numel(), taken.options()).narrow(0, 0, count));
}

/// How many of `count` draws without replacement fall among the `first` of `first + second` things.
int64_t draws_among_first(int64_t count, int64_t first, int64_t second) {
  const Tensor draws = rand(count, kFloat64);
  int64_t left = first;
  for (const double draw : std::span(draws.data_ptr<double>(), count)) {
    const bool hits =
        second == 0 || draw * static_cast<double>(left + second) < static_cast<double>(left);
    --(hits ? left : second);
  }
  return first - left;
}

/// As `draw_at_once`, but ascending, and by halves of the range, since that takes over a hundred
/// bytes for each number. `taken` ascends.
Tensor draw_distinct(int64_t count, int64_t range, const Tensor& taken) {
  constexpr int64_t kMostAtOnce = 1 << 16;
  const int64_t used = count + taken.numel();
  if ((is_crowded(used, range) ? range : used) <= kMostAtOnce)
    return std::get<0>(draw_at_once(count, range, taken).sort());
  const int64_t half = range / 2;
  const auto below = (taken < half).sum().item<int64_t>();
  const int64_t share_below =
      draws_among_first(count, half - below, range - half - (taken.numel() - below));
  const Tensor lower = draw_distinct(share_below, half, taken.slice(0, 0, below));
  const Tensor upper =
      draw_distinct(count - share_below, range - half, taken.slice(0, below) - half);
  return cat({lower, upper.add_(half)});
}

/// The best `count` of the scored cells that it is shown.
class Shortlist {
 public:
  explicit Shortlist(int64_t count) : count_(count) {}

  /// `scores` are those of the cells from `first` on, and negative for any that must not win.
  void consider(const Tensor& scores, int64_t first) {
    const Tensor places = (scores > bar_).nonzero().flatten();
    cells_.push_back(places + first);
    scores_.push_back(scores.index_select(0, places));
    held_ += places.numel();
    if (held_ >= 2 * count_) trim();
  }

  Tensor cells() {
    trim();
    return cells_[0];
  }

 private:
  void trim() {
    scores_ = {cat(scores_)};
    const Tensor places = largest(scores_[0], count_);
    scores_ = {scores_[0].index_select(0, places)};
    cells_ = {cat(cells_).index_select(0, places)};
    bar_ = scores_[0].min().item<double>();
    held_ = count_;
  }

  int64_t count_;
  int64_t held_ = 0;
  /// What a later cell has to beat.
  double bar_ = -1;
  std::vector<Tensor> cells_;
  std::vector<Tensor> scores_;
};

/// The `count` cells with the largest gradient that are not among the ascending ones `taken`.
Tensor steepest_absent(const Grid& grid, int64_t count, const Tensor& taken,
                       const std::vector<GradientFactors>& uses) {
  // Enough for an efficient product, and few enough to stay in the cache.
  constexpr int64_t kBandElements = 1 << 16;
  const int64_t row_elements = grid.height() * uses[0].input.size(1);
  const int64_t band_rows = std::max<int64_t>(1, std::max(kBandElements, count) / row_elements);
  const Tensor on_host = taken.cpu().contiguous();
  const int64_t* const listed = on_host.data_ptr<int64_t>();
  const auto taken_before = [&](int64_t row) {
    return std::lower_bound(listed, listed + taken.numel(), row * grid.columns()) - listed;
  };

  Shortlist best(count);
  for (int64_t row = 0; row < grid.rows(); row += band_rows) {
    const int64_t end = std::min(grid.rows(), row + band_rows);
    Tensor band;
    for (const auto& [input, grad_output] : uses) {
      const Tensor term =
          grad_output.slice(1, row * grid.height(), end * grid.height()).t().mm(input);
      band = band.defined() ? band.add_(term) : term;
    }
    const int64_t first = row * grid.columns();
    const Tensor scores = grid.dense_scores(band).nan_to_num_();
    scores.index_fill_(0, taken.slice(0, taken_before(row), taken_before(end)) - first, -1);
    best.consider(scores, first);
  }
  return best.cells();
}

/// `grow(grid, count, stored cells)` chooses the new cells.
template <class Grow>
Tensor regrow(const char* op, const Tensor& weight, double fraction, const Grow& grow) {
  const NoGradGuard no_grad;
  const Grid grid = Grid::of(op, weight);
  Tensor cells = [&] {
    const Tensor stored = grid.stored_scores(weight);
    const Tensor taken = stored.indices()[0];
    const int64_t count =
        std::min(share(op, "fraction", fraction, taken.numel()), grid.size() - taken.numel());
    if (count == 0) return Tensor();
    const Tensor grown = grow(grid, count, taken);
    return cat({taken.index_select(0, largest(stored.values(), taken.numel() - count)), grown});
  }();
  if (!cells.defined()) return weight.detach().coalesce().clone();
  return weight.sparse_mask(grid.pattern(std::move(cells)));
}

}  // namespace

Tensor random_pattern(int64_t rows, int64_t columns, double density, Layout layout,
                      IntArrayRef blocksize) {
  const Grid grid("random_pattern", {rows, columns}, layout, blocksize);
  const int64_t count = share("random_pattern", "density", density, grid.size());
  return grid.pattern(draw_distinct(count, grid.size(), empty(0, kInt64)));
}

Tensor by_magnitude(const Tensor& weight, double density, Layout layout, IntArrayRef blocksize) {
  const NoGradGuard no_grad;
  LACUNA_REQUIRE_TYPE(weight.defined() && weight.layout() == kStrided,
                      "by_magnitude: weight must be a dense matrix. Use its to_dense().");
  const Grid grid("by_magnitude", weight.sizes(), layout, blocksize);
  const int64_t count = share("by_magnitude", "density", density, grid.size());
  Tensor cells = largest(grid.dense_scores(weight), count);
  return weight.sparse_mask(grid.pattern(std::move(cells)));
}

Tensor regrow_at_random(const Tensor& weight, double fraction) {
  return regrow("regrow_at_random", weight, fraction,
                [](const Grid& grid, int64_t count, const Tensor& taken) {
                  return draw_distinct(count, grid.size(), taken);
                });
}

Tensor regrow_by_gradient(const Tensor& weight, double fraction,
                          const std::vector<GradientFactors>& uses) {
  constexpr const char* kOp = "regrow_by_gradient";
  Grid::of(kOp, weight);
  LACUNA_REQUIRE(!uses.empty(), "{}: uses is empty. Pass the factors of at least one batch.", kOp);
  for (const auto& [input, grad_output] : uses) {
    LACUNA_REQUIRE(
        input.dim() == 2 && input.size(1) == weight.size(1) &&
            grad_output.sizes() == IntArrayRef({input.size(0), weight.size(0)}),
        "{}: weight has sizes {}, input {} and grad_output {}, but they must be [out, in], "
        "[batch, in] and [batch, out].",
        kOp, weight.sizes(), input.sizes(), grad_output.sizes());
  }
  return regrow(kOp, weight, fraction, [&](const Grid& grid, int64_t count, const Tensor& taken) {
    return steepest_absent(grid, count, taken, uses);
  });
}

}  // namespace lacuna::nn::pruning
