// Between the offsets of segments and the segment of each row. Both ways are a bisection per
// output, so a long segment and a long gap cost no more than any other.

#include <cstdint>

#include "cuda/bisect.h"
#include "cuda/launch.h"
#include "kernels/indexing.h"

namespace lacuna::gpu {
namespace {

struct FindSegment {
  kernels::ExpandOffsets args;

  LACUNA_PORTABLE void operator()(int64_t row) const {
    args.ids[row] =
        static_cast<int32_t>(first_above(args.segments.offsets, 0, args.segments.count, row) - 1);
  }
};

struct FindStart {
  kernels::CompressIds args;

  LACUNA_PORTABLE void operator()(int64_t segment) const {
    args.offsets[segment] = static_cast<int32_t>(first_above(args.ids, 0, args.count, segment - 1));
  }
};

}  // namespace

void expand_offsets(const kernels::ExpandOffsets& args) {
  launch(args.segments.rows, FindSegment{args});
}

void compress_ids(const kernels::CompressIds& args) { launch(args.segments + 1, FindStart{args}); }

}  // namespace lacuna::gpu
