#include "cpu/spmm_panels.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "cpu/memory.h"
#include "cpu/parallel.h"
#include "cpu/prefetch.h"
#include "kernels/indexing.h"

namespace lacuna::cpu {
namespace {

/// The most vectors of each dense row that should be packed, so that they stay in a core's own
/// cache, which the whole rows would overflow. It is 0 if the copy would cost more than it saves.
int64_t vectors_to_pack(const kernels::Spmm& args, int64_t vectors, int64_t vector_bytes) {
  constexpr int64_t kLeastVectors = 4;
  constexpr int64_t kLeastReadsPerRow = 32;
  static const int64_t cache_bytes = std::max<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 512 << 10);
  const int64_t fitting = cache_bytes / (args.dense_rows * vector_bytes);
  const bool pays = vectors > fitting && fitting >= kLeastVectors &&
                    args.rows.rows * args.block_columns >= kLeastReadsPerRow * args.dense_rows;
  // The entries and the output need some of the cache too.
  return pays ? fitting * 3 / 4 : 0;
}

void pack_columns(const char* from, int64_t stride_bytes, int64_t rows, int64_t bytes, char* to) {
  for_each_range(rows, 4 * kTaskElements / bytes, [=](int64_t begin, int64_t end) {
    constexpr int64_t kAhead = 16;
    for (int64_t row = begin; row < end; ++row) {
      const char* source = from + row * stride_bytes;
      int64_t i = 0;
      for (; i + kCacheLineBytes <= bytes; i += kCacheLineBytes) {
        if (row + kAhead < rows) __builtin_prefetch(source + kAhead * stride_bytes + i, 0, 0);
        std::memcpy(to + row * bytes + i, source + i, kCacheLineBytes);
      }
      if (i < bytes) std::memcpy(to + row * bytes + i, source + i, bytes - i);
    }
  });
}

}  // namespace

void for_each_panel(const kernels::Spmm& args, Registers registers,
                    FunctionRef<void(const Panel&)> multiply) {
  // Rows that come from memory arrive fastest in parts of this size.
  constexpr int64_t kFarPanelBytes = 256;
  const int64_t element_bytes = elementSize(args.storage);
  const int64_t vector_bytes = registers.lanes * element_bytes;
  const int64_t total = args.heads * args.width;
  const int64_t vectors = kernels::ceil_div(total, registers.lanes);
  const int64_t packed = vectors_to_pack(args, vectors, vector_bytes);
  int64_t most = registers.vectors;
  if (packed > 0) most = std::min(most, packed);
  if (args.dense_rows * total * element_bytes > kSharedCacheBytes)
    most = std::min(most, kFarPanelBytes / vector_bytes);
  const int64_t step =
      kernels::ceil_div(vectors, kernels::ceil_div(vectors, most)) * registers.lanes;
  const auto in_place = [&](int64_t column) {
    return static_cast<const char*>(args.dense) + column * element_bytes;
  };
  const auto entries_per_task = [&](int64_t columns) {
    return kTaskElements / (4 + args.block_columns * (1 + args.block_rows) *
                                    kernels::ceil_div(columns, registers.lanes));
  };

  if (packed == 0) {
    // A task takes all panels of its rows, while their entries are in its cache.
    return for_each_segment_run(
        args.rows, entries_per_task(total), [&](int64_t first, int64_t last) {
          for (int64_t column = 0; column < total && first < last; column += step)
            multiply(
                {first, last, column, std::min(step, total - column), in_place(column), total});
        });
  }
  // In place, a panel's rows would compete for a few sets of the cache.
  const runtime::Scratch<char> copy(allocator(), args.dense_rows * step * element_bytes);
  for (int64_t column = 0; column < total; column += step) {
    const int64_t columns = std::min(step, total - column);
    pack_columns(in_place(column), total * element_bytes, args.dense_rows, columns * element_bytes,
                 copy.data());
    for_each_segment_run(args.rows, entries_per_task(columns), [&](int64_t first, int64_t last) {
      if (first < last) multiply({first, last, column, columns, copy.data(), columns});
    });
  }
}

InRowOrder::InRowOrder(const kernels::Spmm& args)
    : args_(args),
      values_(allocator(),
              args.order != nullptr ? args.rows.rows * args.heads * elementSize(args.dtype) : 0) {
  if (args.order == nullptr) return;
  gather({.batches = 1,
          .count = args.rows.rows,
          .range = args.rows.rows,
          .row_bytes = args.heads * static_cast<int64_t>(elementSize(args.dtype)),
          .index_dtype = kInt32,
          .index = args.order,
          .input = args.values,
          .output = values_.data()});
  args_.values = values_.data();
  args_.order = nullptr;
}

}  // namespace lacuna::cpu
