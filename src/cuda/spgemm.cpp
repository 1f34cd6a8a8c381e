// Sparse times sparse on known patterns. A sub-warp walks one line for its entry of the output, and
// finds the matching entries of the other operand by bisection.

#include <cstdint>

#include "cuda/bisect.h"
#include "cuda/launch.h"
#include "kernels/sparse_products.h"

namespace lacuna::gpu {
namespace {

/// The entry at (row, column), or -1.
LACUNA_PORTABLE int64_t find(const kernels::Csr& lines, int64_t row, int64_t column) {
  const int64_t entry =
      first_above(lines.indices, lines.offsets[row], lines.offsets[row + 1], column) - 1;
  return entry >= lines.offsets[row] && lines.indices[entry] == column ? entry : -1;
}

template <class T>
struct MultiplyEntry {
  using State = double;

  kernels::Spgemm args;

  LACUNA_PORTABLE static double merge(double a, double b) { return a + b; }
  LACUNA_PORTABLE double contribute(const ThreadCoord& coord) const {
    const int64_t entry = coord.item;
    const T* given = static_cast<const T*>(args.given);
    const T* right = static_cast<const T*>(args.right_values);
    const kernels::Csr own = args.to_left ? args.left : args.product;
    const int64_t row = first_above(own.offsets, 0, args.rows, entry) - 1;
    const int64_t column = own.indices[entry];
    double total = 0;
    if (args.to_left) {
      for (int64_t b = args.right.offsets[column] + int64_t{coord.lane};
           b < args.right.offsets[column + 1]; b += coord.lanes) {
        total +=
            static_cast<double>(given[find(args.product, row, args.right.indices[b])]) * right[b];
      }
    } else {
      for (int64_t a = args.left.offsets[row] + int64_t{coord.lane}; a < args.left.offsets[row + 1];
           a += coord.lanes) {
        const int64_t b = find(args.right, args.left.indices[a], column);
        if (b >= 0) total += static_cast<double>(given[a]) * right[b];
      }
    }
    return total;
  }
  LACUNA_PORTABLE void finish(const ThreadCoord& coord, double total) const {
    static_cast<T*>(args.output)[coord.item] = static_cast<T>(total);
  }
};

}  // namespace

void spgemm(const kernels::Spgemm& args) {
  // A long line is walked for many entries, so the typical walk is longer than the average line.
  const int64_t walked = args.to_left ? args.product.entries : 2 * args.left.entries;
  const SubWarps sub_warps(args.to_left ? args.left.entries : args.product.entries, 1,
                           walked / args.rows);
  kernels::visit_floating(args.dtype,
                          [&]<class T>(T) { launch_sub_warps(sub_warps, MultiplyEntry<T>{args}); });
}

}  // namespace lacuna::gpu
