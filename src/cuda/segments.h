#pragma once

#include <array>
#include <cstdint>

#include "cuda/bisect.h"
#include "cuda/launch.h"
#include "cuda/memory.h"
#include "cuda/sub_warps.h"
#include "kernels/portable.h"
#include "kernels/segment_bounds.h"

// Spreads segments of any mix of lengths evenly over threads, without a plan and without reading
// their offsets on the host.
//
// From its start, a segment is cut into whole blocks of 256 rows, or 32, which leaves a tail. Those
// blocks of level 1 are grouped likewise into blocks of level 2, and so on. A block of n rows holds
// exactly one row whose number is a multiple of n, and that multiple is the block's slot. So a
// launch over all slots finds every block, and a segment's blocks have consecutive slots.

namespace lacuna::gpu {

/// Counting the rows themselves as level 0.
inline constexpr int kMaxLevels = 8;

/// The half-open range [begin, end) of rows or slots that belong to one segment.
struct Run {
  int64_t segment;
  int64_t begin;
  int64_t end;
};

/// The blocks of a list of segments. At level 0 a block is a row, and its slot is its number.
class Blocks {
 public:
  /// Has as few levels as leave each of `lanes` threads a fair share of the top one.
  Blocks(const kernels::SegmentBounds& segments, int64_t width, int lanes) : segments_(segments) {
    // Work that cannot fill a GPU lasts as long as its longest walk, so it gets short blocks. Its
    // top level may be long, which costs time only if one segment has most rows, and saves a
    // launch.
    const bool is_ragged = segments.offsets != nullptr;
    const bool is_small = is_ragged && segments.rows * width <= int64_t{1} << 23U;
    bits_ = is_small ? 5 : 8;
    const int64_t longest = is_ragged ? segments.rows : segments.length;
    const auto share = [&] { return is_small && top_level_ > 0 ? 4096 : size(); };
    while (whole_blocks(longest, top_level_) > share() * lanes) ++top_level_;
  }

  /// How many blocks of one level make one of the next.
  LACUNA_PORTABLE int64_t size() const { return int64_t{1} << bits_; }
  LACUNA_PORTABLE int top_level() const { return top_level_; }
  LACUNA_PORTABLE int64_t slots(int level) const { return next_slot(segments_.rows, level); }

  /// The blocks one level down that make up the block in `slot`. Empty if the slot is unused.
  LACUNA_PORTABLE Run parts(int64_t slot, int level) const {
    const Run all = rows(segment_of(slot << (bits_ * level)));
    const int64_t block = slot - next_slot(all.begin, level);
    const int64_t first = next_slot(all.begin, level - 1) + block * size();
    const bool whole = block < whole_blocks(all.end - all.begin, level);
    return {all.segment, first, whole ? first + size() : first};
  }

  /// A segment's blocks of `level` that are part of no higher block.
  LACUNA_PORTABLE Run tail(int64_t segment, int level) const {
    const Run all = rows(segment);
    const int64_t count = whole_blocks(all.end - all.begin, level);
    const int64_t end = next_slot(all.begin, level) + count;
    return {segment, end - (level == top_level_ ? count : count & (size() - 1)), end};
  }

 private:
  LACUNA_PORTABLE int64_t whole_blocks(int64_t rows, int level) const {
    return rows >> (bits_ * level);
  }

  /// The slot of a block that starts at `row`.
  LACUNA_PORTABLE int64_t next_slot(int64_t row, int level) const {
    return whole_blocks(row + (int64_t{1} << (bits_ * level)) - 1, level);
  }

  LACUNA_PORTABLE Run rows(int64_t segment) const {
    return {segment, segments_.start(segment), segments_.start(segment + 1)};
  }

  /// The last segment that starts at or before `row`, which passes over empty ones.
  LACUNA_PORTABLE int64_t segment_of(int64_t row) const {
    if (segments_.offsets == nullptr) return row / segments_.length;
    return first_above(segments_.offsets, 0, segments_.count, row) - 1;
  }

  kernels::SegmentBounds segments_;
  int bits_;
  int top_level_ = 0;
};

/// What both kernels of `reduce_segments` know.
template <class Reducer>
struct ReduceTree {
  using State = typename Reducer::State;

  Reducer reducer;
  Blocks blocks;
  int64_t width;
  /// For each level from 1, the totals of its blocks: [slots, width].
  std::array<State*, kMaxLevels> totals;

  LACUNA_PORTABLE static State merge(State a, State b) { return Reducer::merge(a, b); }

  /// Adds to `total` the thread's share of a run of blocks of `level`.
  LACUNA_PORTABLE State reduce(State total, const Run& run, int level,
                               const ThreadCoord& coord) const {
    if (level == 0) {
      return reduce_terms(total, run, coord, [&](int64_t row) {
        return reducer.term(run.segment, row, coord.column);
      });
    }
    const State* column = totals[level] + coord.column;
    return reduce_terms(total, run, coord, [&](int64_t slot) { return column[slot * width]; });
  }

  template <class Term>
  LACUNA_PORTABLE static State reduce_terms(State total, const Run& run, const ThreadCoord& coord,
                                            const Term& term) {
    const int64_t step = coord.lanes;
    int64_t i = run.begin + coord.lane;
    // Four at a time keeps four loads in flight, and quarters the roundings of the running total.
    LACUNA_NO_UNROLL
    for (; i + 3 * step < run.end; i += 4 * step) {
      const std::array<State, 4> terms = {term(i), term(i + step), term(i + 2 * step),
                                          term(i + 3 * step)};
      total = merge(total, merge(merge(terms[0], terms[1]), merge(terms[2], terms[3])));
    }
    LACUNA_NO_UNROLL
    for (; i < run.end; i += step) total = merge(total, term(i));
    return total;
  }
};

/// A sub-warp for each slot of one level.
template <class Reducer>
struct ReduceBlocks : ReduceTree<Reducer> {
  using State = typename Reducer::State;

  int level;

  LACUNA_PORTABLE State contribute(const ThreadCoord& coord) const {
    return this->reduce(Reducer::identity(), this->blocks.parts(coord.item, level), level - 1,
                        coord);
  }
  LACUNA_PORTABLE void finish(const ThreadCoord& coord, State total) const {
    this->totals[level][coord.item * this->width + coord.column] = total;
  }
};

/// A sub-warp for each segment.
template <class Reducer>
struct ReduceTails : ReduceTree<Reducer> {
  using State = typename Reducer::State;

  LACUNA_PORTABLE State contribute(const ThreadCoord& coord) const {
    State total = this->reduce(Reducer::identity(), this->blocks.tail(coord.item, 0), 0, coord);
    LACUNA_NO_UNROLL
    for (int level = 1; level <= this->blocks.top_level(); ++level) {
      total = this->reduce(total, this->blocks.tail(coord.item, level), level, coord);
    }
    return total;
  }
  LACUNA_PORTABLE void finish(const ThreadCoord& coord, State total) const {
    this->reducer.finish(coord.item, coord.column, total);
  }
};

/// Reduces each of `width` columns of each segment, in an order that only the sizes decide.
/// Segments may be empty. A `Reducer` has:
///
///     using State = ...;                         // whole 32-bit words
///     static State identity();
///     static State merge(State, State);          // commutative, and associative but for rounding
///     State term(segment, row, column) const;
///     void finish(segment, column, State total) const;
template <class Reducer>
void reduce_segments(const kernels::SegmentBounds& segments, int64_t width,
                     const Reducer& reducer) {
  using State = typename Reducer::State;
  const SubWarps sub_warps(segments.count, width, segments.rows / segments.count);
  const Blocks blocks(segments, width, sub_warps.lanes());

  int64_t slots = 0;
  for (int level = 1; level <= blocks.top_level(); ++level) slots += blocks.slots(level);
  const auto totals = scratch<State>(slots * width);

  ReduceTree<Reducer> tree = {reducer, blocks, width, {}};
  State* unused = totals.data();
  for (int level = 1; level <= blocks.top_level(); ++level) {
    tree.totals[level] = unused;
    unused += blocks.slots(level) * width;
    launch_sub_warps(SubWarps(blocks.slots(level), width, blocks.size()),
                     ReduceBlocks<Reducer>{tree, level});
  }
  launch_sub_warps(sub_warps, ReduceTails<Reducer>{tree});
}

/// A sub-warp for each segment's tail, and then one for each slot of level 1.
template <class Visitor>
struct VisitRows {
  Visitor visitor;
  SubWarps sub_warps;
  Blocks blocks;
  int64_t segment_count;

  LACUNA_PORTABLE void operator()(int64_t thread) const {
    const ThreadCoord coord = sub_warps.coord(thread);
    if (!sub_warps.has_work(coord)) return;
    const Run run = coord.item < segment_count ? blocks.tail(coord.item, 0)
                                               : blocks.parts(coord.item - segment_count, 1);
    LACUNA_NO_UNROLL
    for (int64_t row = run.begin + coord.lane; row < run.end; row += coord.lanes) {
      visitor(run.segment, row, coord.column);
    }
  }
};

/// Calls `visitor(segment, row, column)` once for each element of [rows, width].
template <class Visitor>
void visit_segments(const kernels::SegmentBounds& segments, int64_t width, const Visitor& visitor) {
  const int64_t typical_rows = segments.rows / segments.count;
  const Blocks blocks(segments, width, /*lanes=*/1);
  const int64_t slots = blocks.top_level() > 0 ? blocks.slots(1) : 0;
  const SubWarps sub_warps(segments.count + slots, width, typical_rows);
  launch(sub_warps.threads(), VisitRows<Visitor>{visitor, sub_warps, blocks, segments.count});
}

}  // namespace lacuna::gpu
