// Sparse times sparse on known patterns, a row at a time through a dense line of sums.

#include <tuple>

#include "cpu/memory.h"
#include "cpu/parallel.h"
#include "kernels/sparse_products.h"

namespace lacuna::cpu {
namespace {

template <class T>
void multiply_rows(const kernels::Spgemm& args, int64_t first, int64_t last) {
  const auto& [left, right, product] = std::tie(args.left, args.right, args.product);
  const T* given = static_cast<const T*>(args.given);
  const T* right_values = static_cast<const T*>(args.right_values);
  T* output = static_cast<T*>(args.output);
  // Only the places of the product's entries are ever touched, so the rest needs no clearing.
  const runtime::Scratch<double> scratch(allocator(), args.columns);
  double* line = scratch.data();

  for (int64_t row = first; row < last; ++row) {
    const int64_t begin = product.offsets[row];
    const int64_t end = product.offsets[row + 1];
    for (int64_t c = begin; c < end; ++c) line[product.indices[c]] = args.to_left ? given[c] : 0;
    for (int64_t a = left.offsets[row]; a < left.offsets[row + 1]; ++a) {
      const int64_t from = right.offsets[left.indices[a]];
      const int64_t to = right.offsets[left.indices[a] + 1];
      if (args.to_left) {
        double dot = 0;
        for (int64_t b = from; b < to; ++b) dot += line[right.indices[b]] * right_values[b];
        output[a] = static_cast<T>(dot);
      } else {
        const double factor = given[a];
        for (int64_t b = from; b < to; ++b) line[right.indices[b]] += factor * right_values[b];
      }
    }
    for (int64_t c = begin; c < end && !args.to_left; ++c)
      output[c] = static_cast<T>(line[product.indices[c]]);
  }
}

}  // namespace

void spgemm(const kernels::Spgemm& args) {
  const auto multiply = args.dtype == kFloat32 ? multiply_rows<float> : multiply_rows<double>;
  for_each_segment_run({args.rows, args.product.entries, args.product.offsets, 0},
                       kTaskElements / 2,
                       [&](int64_t first, int64_t last) { multiply(args, first, last); });
}

}  // namespace lacuna::cpu
