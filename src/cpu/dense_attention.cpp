// Attention by tiles of queries and keys, as in FlashAttention. A tile of scores has a row for each
// key and the queries in its lanes. So softmax needs no sum across lanes, and the keys and values
// are read where they lie.

#include "kernels/dense_attention.h"

#include <algorithm>
#include <array>
#include <limits>

#include "cpu/memory.h"
#include "cpu/parallel.h"
#include "kernels/portable.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/dense_attention.cpp"
#include <hwy/foreach_target.h>

#include "cpu/block_product-inl.h"
#include "cpu/exp_nonpositive-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lacuna::cpu::HWY_NAMESPACE {
namespace {

using kernels::ceil_div;
using kernels::DenseAttention;
using kernels::DenseAttentionBackward;

constexpr int64_t kTileQueries = 64;
constexpr int64_t kTileKeys = 16 * kBlockRows;

/// A number for each query of a tile.
template <class T>
using PerQuery = std::array<T, kTileQueries>;

/// Some queries of one head. Arrays that are called columns have rows of `kTileQueries`, and a
/// column for each query.
template <class T>
class QueryTile {
 public:
  using P = Pack<T>;

  /// `scratch` has room for `width` rows of columns.
  QueryTile(const DenseAttention& args, int64_t head, int64_t tile, T* scratch)
      : args_(args),
        head_(head),
        first_(tile * kTileQueries),
        count_(std::min(kTileQueries, args.queries - first_)),
        scaled_queries_(scratch) {
    to_columns(rows_in(args.query, args.width),
               [scratch, scale = args.scale](P query, int64_t at)
                   HWY_ATTR { (query * P(scale)).store(scratch + at); });
  }

  int64_t count() const { return count_; }
  /// The count, padded to whole packs.
  int64_t lanes() const { return ceil_div(count_, P::kLanes) * P::kLanes; }
  /// Of the first query, among those of all heads.
  int64_t position() const { return head_ * args_.queries + first_; }
  int64_t keys_seen() const {
    return args_.is_causal ? std::min(args_.keys, first_ + count_) : args_.keys;
  }

  /// Its part of an array [heads, queries, width].
  Window<T> rows_in(const void* array, int64_t width) const {
    return {static_cast<const T*>(array) + position() * width, width, count_, width};
  }
  /// The tile of keys from `key`, in an array [heads, keys, width].
  Window<T> keys_in(const void* array, int64_t width, int64_t key) const {
    return {static_cast<const T*>(array) + (head_ * args_.keys + key) * width, width,
            std::min(kTileKeys, keys_seen() - key), width};
  }

  /// Calls `store(pack, place)` for the columns that hold `rows`.
  template <class Store>
  static HWY_INLINE void to_columns(Window<T> rows, Store store) {
    pack<T, T>(rows, nullptr, true, [store](P value, int64_t i, int64_t j) HWY_ATTR {
      store(value, i * kTileQueries + j);
    });
  }
  static void copy_to_columns(T* columns, Window<T> rows) {
    to_columns(rows, [columns](P value, int64_t at) HWY_ATTR { value.store(columns + at); });
  }
  void copy_to_rows(void* array, int64_t width, const T* columns) const {
    T* const rows = static_cast<T*>(array) + position() * width;
    pack<T, T>({columns, kTileQueries, width, count_}, nullptr, true,
               [rows, width](P value, int64_t i, int64_t j) HWY_ATTR {
                 if (j + P::kLanes <= width) return value.store(rows + i * width + j);
                 value.store(rows + i * width + j, typename P::Part(width - j));
               });
  }

  /// output = matrix times columns, plus what the output held if it `accumulates`.
  void multiply(T* output, Window<T> matrix, const T* columns, bool accumulates) const {
    multiply_block<T>({.m = matrix.rows,
                       .n = lanes(),
                       .k = matrix.columns,
                       .a = {matrix.data, matrix.stride, 1},
                       .b = {columns, kTileQueries},
                       .output = {output, kTileQueries},
                       .addend = {accumulates ? output : nullptr, kTileQueries}});
  }
  /// The same with the transpose of the matrix.
  void multiply_transposed(T* output, Window<T> matrix, const T* columns, bool accumulates) const {
    multiply_block<T>({.m = matrix.columns,
                       .n = lanes(),
                       .k = matrix.rows,
                       .a = {matrix.data, 1, matrix.stride},
                       .b = {columns, kTileQueries},
                       .output = {output, kTileQueries},
                       .addend = {accumulates ? output : nullptr, kTileQueries}});
  }

  /// Writes columns with a row for each of the tile of keys from `key`, and returns their number.
  int64_t score(T* scores, int64_t key) const {
    const Window<T> keys = keys_in(args_.key, args_.width, key);
    const DenseAttention::Bias& bias = args_.bias;
    if (bias.data != nullptr) {
      const T* const own = static_cast<const T*>(bias.data) + bias.offsets[head_];
      copy_to_columns(scores,
                      {own + first_ * bias.row_stride + key, bias.row_stride, count_, keys.rows});
    }
    multiply(scores, keys, scaled_queries_, bias.data != nullptr);
    if (args_.is_causal) {
      for (int64_t row = std::max<int64_t>(first_ + 1 - key, 0); row < keys.rows; ++row)
        std::fill_n(scores + row * kTileQueries, key + row - first_, -kInfinity<T>);
    }
    return keys.rows;
  }

 private:
  const DenseAttention& args_;
  int64_t head_;
  int64_t first_;
  int64_t count_;
  const T* scaled_queries_;
};

/// In rows of columns.
int64_t forward_scratch(const DenseAttention& args) {
  return args.width + args.value_width + kTileKeys;
}

/// The totals are relative to the largest score so far, and shrink whenever that grows. The sums
/// are always a weighted mean of the values so far, and so cannot overflow.
template <class T>
void attend_tile(const DenseAttention& args, int64_t head, int64_t index, T* scratch) {
  using P = Pack<T>;
  const QueryTile<T> tile(args, head, index, scratch);
  T* const sums = scratch + args.width * kTileQueries;
  T* const weights = sums + args.value_width * kTileQueries;
  const auto scale_sums = [&](int64_t j, P factor) HWY_ATTR {
    for (T* at = sums + j; at < weights; at += kTileQueries) (P::load(at) * factor).store(at);
  };
  PerQuery<T> shifts;
  // Finite, so that a score of -inf gets the weight 0 and not NaN.
  shifts.fill(std::numeric_limits<T>::lowest());
  PerQuery<T> totals = {};
  PerQuery<T> factors = {};

  for (int64_t key = 0; key < tile.keys_seen(); key += kTileKeys) {
    const int64_t end = tile.score(weights, key) * kTileQueries;
    for (int64_t j = 0; j < tile.count(); j += P::kLanes) {
      const P before = P::load(&shifts[j]);
      P shift = before;
      for (int64_t at = j; at < end; at += kTileQueries)
        shift = hn::Max(shift.raw, P::load(weights + at).raw);
      P total(0);
      for (int64_t at = j; at < end; at += kTileQueries) {
        const P weight = exp_nonpositive(P::load(weights + at) - shift);
        weight.store(weights + at);
        total = total + weight;
      }
      const P earlier = P::load(&totals[j]) * exp_nonpositive(before - shift);
      total = total + earlier;
      const P factor = math::select(total == P(0), P(0), P(1) / total);
      for (int64_t at = j; at < end; at += kTileQueries)
        (P::load(weights + at) * factor).store(weights + at);
      if (key > 0) scale_sums(j, earlier * factor);
      total.store(&totals[j]);
      factor.store(&factors[j]);
      shift.store(&shifts[j]);
    }
    tile.multiply_transposed(sums, tile.keys_in(args.value, args.value_width, key), weights,
                             key > 0);
  }

  for_each_pack<T>(tile.count(), [&](int64_t j, auto lanes) HWY_ATTR {
    P factor = P::load(&factors[j]);
    if (args.bias.data == nullptr) {
      // With no mask to hide them, scores that are all -inf give NaN, as in softmax.
      const P poison = math::select(factor == P(0), P(std::numeric_limits<T>::quiet_NaN()), P(1));
      scale_sums(j, poison);
      factor = factor * poison;
    }
    factor.store(static_cast<T*>(args.factors) + tile.position() + j, lanes);
    P::load(&shifts[j]).store(static_cast<T*>(args.shifts) + tile.position() + j, lanes);
  });
  tile.copy_to_rows(args.output, args.value_width, sums);
}

/// A row that `multiply_block` can read in whole packs.
int64_t padded(int64_t width) { return ceil_div(width, 16) * 16; }

int64_t backward_scratch(const DenseAttention& args) {
  return 3 * padded(args.width) + 2 * padded(args.value_width) + 2 * kTileKeys;
}

/// Every `step`th tile from `first`.
struct Share {
  int64_t first;
  int64_t step;
};

/// Adds the terms of one tile of queries and a share of the keys.
template <class T>
void differentiate_tile(const DenseAttentionBackward& backward, int64_t head, int64_t index,
                        Share keys, T* scratch) {
  using P = Pack<T>;
  const DenseAttention& args = backward.forward;
  const auto take = [&](int64_t rows) {
    return std::exchange(scratch, scratch + rows * kTileQueries);
  };
  const QueryTile<T> tile(args, head, index, take(args.width));
  if (keys.first * kTileKeys >= tile.keys_seen()) return;
  const auto padded_copy = [&](Window<T> rows) HWY_ATTR {
    const int64_t stride = padded(rows.columns);
    T* const copy = take(stride);
    pack<T, T>(rows, nullptr, false,
               [=](P value, int64_t i, int64_t j) HWY_ATTR { value.store(copy + i * stride + j); });
    return Window<T>{copy, stride, rows.rows, rows.columns};
  };
  const Window<T> query_rows = padded_copy(tile.rows_in(args.query, args.width));
  const Window<T> grad_rows = padded_copy(tile.rows_in(backward.grad, args.value_width));
  T* const grad = take(args.value_width);
  T* const query_grad = take(args.width);
  T* const weights = take(kTileKeys);
  T* const score_grad = take(kTileKeys);
  tile.copy_to_columns(grad, grad_rows);
  tile.copy_to_columns(query_grad, tile.rows_in(backward.query_grad, args.width));

  PerQuery<T> shifts = {};
  PerQuery<T> factors = {};
  std::copy_n(tile.rows_in(args.shifts, 1).data, tile.count(), shifts.data());
  std::copy_n(tile.rows_in(args.factors, 1).data, tile.count(), factors.data());
  // The weighted mean of the weights' gradients is the output times its own gradient.
  PerQuery<T> means = {};
  tile.to_columns(tile.rows_in(args.output, args.value_width), [&](P output, int64_t at) HWY_ATTR {
    T* const mean = &means[static_cast<uint64_t>(at) % kTileQueries];
    output.times_plus(P::load(grad + at), P::load(mean)).store(mean);
  });

  const auto add_to_keys = [&](void* array, int64_t key, const T* columns,
                               Window<T> rows) HWY_ATTR {
    const Window<T> sums = tile.keys_in(array, rows.columns, key);
    multiply_block<T>({.m = sums.rows,
                       .n = sums.columns,
                       .k = rows.rows,
                       .a = {columns, kTileQueries, 1},
                       .b = {rows.data, rows.stride},
                       .output = {const_cast<T*>(sums.data), sums.stride},
                       .addend = {sums.data, sums.stride}});
  };
  for (int64_t key = keys.first * kTileKeys; key < tile.keys_seen(); key += keys.step * kTileKeys) {
    const int64_t end = tile.score(weights, key) * kTileQueries;
    tile.multiply(score_grad, tile.keys_in(args.value, args.value_width, key), grad, false);
    for (int64_t j = 0; j < tile.count(); j += P::kLanes) {
      const P shift = P::load(&shifts[j]);
      const P factor = P::load(&factors[j]);
      const P mean = P::load(&means[j]);
      const P scale(args.scale);
      for (int64_t at = j; at < end; at += kTileQueries) {
        const P weight = exp_nonpositive(P::load(weights + at) - shift) * factor;
        weight.store(weights + at);
        (weight * (P::load(score_grad + at) - mean) * scale).store(score_grad + at);
      }
    }
    add_to_keys(backward.value_grad, key, weights, grad_rows);
    add_to_keys(backward.key_grad, key, score_grad, query_rows);
    tile.multiply_transposed(query_grad, tile.keys_in(args.key, args.width, key), score_grad, true);
  }
  tile.copy_to_rows(backward.query_grad, args.width, query_grad);
}

/// Calls `task(i, scratch)` for each i below `count`. Together they score all pairs once.
template <class T, class Task>
void for_each_task(const DenseAttention& args, int64_t count, int64_t scratch_rows,
                   const Task& task) {
  const double pairs =
      static_cast<double>(args.heads * args.queries) * static_cast<double>(args.keys);
  const auto grain = static_cast<int64_t>(static_cast<double>(count) * kTaskElements / 4 / pairs);
  for_each_range(count, grain, [&](int64_t begin, int64_t end) {
    const runtime::Scratch<T> scratch(allocator(), scratch_rows * kTileQueries);
    for (int64_t i = begin; i < end; ++i) task(i, scratch.data());
  });
}

template <class T>
void attend(const DenseAttention& args) {
  const int64_t tiles = ceil_div(args.queries, kTileQueries);
  for_each_task<T>(args, args.heads * tiles, forward_scratch(args), [&](int64_t task, T* scratch) {
    attend_tile(args, task / tiles, task % tiles, scratch);
  });
}

/// A task adds to the gradients of both its queries and its keys. If heads are too few to keep the
/// cores busy, both are dealt into shares, and each round pairs those anew. So every row has one
/// writer at a time, and its terms come in a fixed order.
template <class T>
void differentiate(const DenseAttentionBackward& backward) {
  constexpr int64_t kEnoughTasks = 32;
  const DenseAttention& args = backward.forward;
  const int64_t tiles = ceil_div(args.queries, kTileQueries);
  const int64_t shares =
      std::min({ceil_div(kEnoughTasks, args.heads), tiles, ceil_div(args.keys, 2 * kTileKeys)});
  for (int64_t round = 0; round < shares; ++round) {
    for_each_task<T>(args, args.heads * shares, backward_scratch(args),
                     [&](int64_t task, T* scratch) {
                       for (int64_t tile = task % shares; tile < tiles; tile += shares)
                         differentiate_tile(backward, task / shares, tile,
                                            {(task + round) % shares, shares}, scratch);
                     });
  }
}

}  // namespace

void run_dense_attention(const DenseAttention& args) {
  kernels::visit_floating(args.dtype, [&]<class T>(T) { attend<T>(args); });
}

void run_dense_attention_backward(const DenseAttentionBackward& args) {
  kernels::visit_floating(args.forward.dtype, [&]<class T>(T) { differentiate<T>(args); });
}

}  // namespace lacuna::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lacuna::cpu {

HWY_EXPORT(run_dense_attention);
HWY_EXPORT(run_dense_attention_backward);

void dense_attention(const kernels::DenseAttention& args) {
  HWY_DYNAMIC_DISPATCH(run_dense_attention)(args);
}

void dense_attention_backward(const kernels::DenseAttentionBackward& args) {
  HWY_DYNAMIC_DISPATCH(run_dense_attention_backward)(args);
}

}  // namespace lacuna::cpu
#endif
