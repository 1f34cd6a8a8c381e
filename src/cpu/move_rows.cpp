// Gathering and scattering rows. Only memory is at work here, so one instruction set serves.

#include <cstring>

#include "cpu/gather_runs.h"
#include "cpu/parallel.h"
#include "cpu/prefetch.h"
#include "kernels/indexing.h"

namespace lacuna::cpu {
namespace {

/// The hardware follows a longer row by itself.
constexpr int64_t kPrefetchedBytes = 256;

/// `kBytes` is the size of a row and of a step, or 0 for any.
template <class Index, bool kGather, int64_t kBytes>
void move_range(const kernels::MoveRows& args, int64_t begin, int64_t end) {
  const int64_t bytes = kBytes != 0 ? kBytes : args.row_bytes;
  const int64_t step = kBytes != 0 ? kBytes : args.step_bytes;
  const auto* index = static_cast<const Index*>(args.index);
  for (int64_t batch = begin / args.count; batch * args.count < end; ++batch) {
    const int64_t listed = batch * args.count * bytes;
    const int64_t indexed = batch * args.range * step;
    const char* input = static_cast<const char*>(args.input) + (kGather ? indexed : listed);
    char* output = static_cast<char*>(args.output) + (kGather ? listed : indexed);
    const int64_t last = std::min(args.count, end - batch * args.count);
    const RowPrefetcher prefetcher(kGather ? input : output, args.range, step, index, args.count);
    const auto move = [=](int64_t i) {
      std::memcpy(output + (kGather ? i * bytes : index[i] * step),
                  input + (kGather ? index[i] * step : i * bytes), bytes);
    };
    int64_t i = std::max<int64_t>(0, begin - batch * args.count);
    if constexpr (kGather && kBytes == 4 && sizeof(Index) == 4) {
      if (args.batches == 1) {
        i += gather_runs(reinterpret_cast<const uint32_t*>(input), args.range, index + i, last - i,
                         reinterpret_cast<uint32_t*>(output) + i);
      }
    }
    for (; i < std::min(last, prefetcher.end()); ++i) {
      prefetcher.ahead_of(i, std::min(bytes, kPrefetchedBytes));
      move(i);
    }
#pragma GCC unroll 4
    for (; i < last; ++i) move(i);
  }
}

template <class Index, bool kGather>
auto mover_for(int64_t row_bytes) {
  switch (row_bytes) {
    case 1:
      return move_range<Index, kGather, 1>;
    case 2:
      return move_range<Index, kGather, 2>;
    case 4:
      return move_range<Index, kGather, 4>;
    case 8:
      return move_range<Index, kGather, 8>;
    case 16:
      return move_range<Index, kGather, 16>;
    case 32:
      return move_range<Index, kGather, 32>;
    default:
      return move_range<Index, kGather, 0>;
  }
}

template <bool kGather>
void move_rows(const kernels::MoveRows& args) {
  const auto mover = kernels::visit_index(args.index_dtype, [&]<class Index>(Index) {
    return mover_for<Index, kGather>(args.step_bytes == args.row_bytes ? args.row_bytes : 0);
  });
  for_each_range(args.batches * args.count, kTaskElements / (2 + args.row_bytes / 4),
                 [&](int64_t begin, int64_t end) { mover(args, begin, end); });
}

}  // namespace

void gather(const kernels::MoveRows& args) { move_rows<true>(args); }
void scatter(const kernels::MoveRows& args) { move_rows<false>(args); }

}  // namespace lacuna::cpu
