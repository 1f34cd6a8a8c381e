#include <cstdint>

#include "cuda/launch.h"
#include "cuda/memory.h"
#include "kernels/indexing.h"
#include "kernels/scatter_along_dim.h"

namespace lacuna::gpu {
namespace {

using kernels::MoveRows;

/// nvcc moves this with one instruction.
struct alignas(16) WidestWord {
  uint64_t low;
  uint64_t high;
};

enum class Direction : uint8_t { Gather, Scatter };

/// A thread for each word of the listed array.
template <class Word>
struct MoveWord {
  MoveRows args;
  Direction direction;
  int64_t words_per_row;
  int64_t words_per_step;

  LACUNA_PORTABLE void operator()(int64_t listed) const {
    const int64_t listed_row = listed / words_per_row;
    const int64_t batch = args.batches == 1 ? 0 : listed_row / args.count;
    const int64_t i = listed_row - batch * args.count;
    const int64_t index = args.index_dtype == kInt32 ? static_cast<const int32_t*>(args.index)[i]
                                                     : static_cast<const int64_t*>(args.index)[i];
    const int64_t indexed =
        (batch * args.range + index) * words_per_step + listed - listed_row * words_per_row;
    const bool gathers = direction == Direction::Gather;
    static_cast<Word*>(args.output)[gathers ? listed : indexed] =
        static_cast<const Word*>(args.input)[gathers ? indexed : listed];
  }
};

/// Moves the rows in the first of the word types that they divide into.
template <class Word, class... Narrower>
void move_in(const MoveRows& args, Direction direction) {
  constexpr auto kBytes = static_cast<int64_t>(sizeof(Word));
  if constexpr (sizeof...(Narrower) > 0) {
    if (args.row_bytes % kBytes != 0 || args.step_bytes % kBytes != 0 ||
        !aligned_to(kBytes, args.input, args.output)) {
      return move_in<Narrower...>(args, direction);
    }
  }
  const int64_t words_per_row = args.row_bytes / kBytes;
  launch(args.batches * args.count * words_per_row,
         MoveWord<Word>{args, direction, words_per_row, args.step_bytes / kBytes});
}

void move_rows(const MoveRows& args, Direction direction) {
  move_in<WidestWord, uint64_t, uint32_t, uint16_t, uint8_t>(args, direction);
}

template <class T>
struct GatherElement {
  kernels::MoveAlongDim args;

  LACUNA_PORTABLE void operator()(int64_t i) const {
    const int64_t row = i / (args.length * args.width) * args.range + args.index[i];
    static_cast<T*>(args.output)[i] =
        static_cast<const T*>(args.input)[row * args.width + i % args.width];
  }
};

template <class T>
struct ScatterLine {
  kernels::MoveAlongDim args;

  LACUNA_PORTABLE void operator()(int64_t line) const {
    kernels::scatter_along_dim<T>(args, line / args.width, line % args.width, 1);
  }
};

}  // namespace

void gather(const MoveRows& args) { move_rows(args, Direction::Gather); }

void scatter(const MoveRows& args) { move_rows(args, Direction::Scatter); }

void gather_along_dim(const kernels::MoveAlongDim& args) {
  kernels::visit_compute(args.dtype, [&]<class T>(T) {
    launch(args.groups * args.length * args.width, GatherElement<T>{args});
  });
}

void scatter_along_dim(const kernels::MoveAlongDim& args) {
  kernels::visit_compute(
      args.dtype, [&]<class T>(T) { launch(args.groups * args.width, ScatterLine<T>{args}); });
}

}  // namespace lacuna::gpu
