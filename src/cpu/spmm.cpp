// Chooses the kernel for an SpMM.

#include "cpu/memory.h"
#include "cpu/segment_sum.h"
#include "kernels/sparse_products.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/spmm.cpp"
#include <hwy/foreach_target.h>

#include "cpu/spmm-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lacuna::cpu::HWY_NAMESPACE {
namespace {

/// A matrix times a vector is a sum of products that need no row's bounds to be found.
template <class T>
void multiply_vector(const kernels::Spmm& args) {
  for_each_segment_run(args.rows, kTaskElements / 4, [&args](int64_t first, int64_t last) {
    if (first == last) return;
    const int32_t begin = args.rows.offsets[first];
    const int64_t entries = args.rows.offsets[last] - begin;
    const runtime::Scratch<T> products(allocator(), entries);
    const runtime::Scratch<int32_t> offsets(allocator(), last - first + 1);
    std::transform(args.rows.offsets + first, args.rows.offsets + last + 1, offsets.data(),
                   [begin](int32_t offset) { return offset - begin; });
    const T* values = static_cast<const T*>(args.values);
    const T* dense = static_cast<const T*>(args.dense);
    const int32_t* columns = args.columns + begin;
    T* product = products.data();
    for (int64_t i = 0; i < entries; ++i) product[i] = values[begin + i] * dense[columns[i]];
    segment_sum(args.dtype, {last - first, entries, offsets.data(), 0}, 1, product,
                static_cast<T*>(args.output) + first);
  });
}

template <class T>
void multiply_blocks(const kernels::Spmm& args) {
  // Four rows of this many packs take half of the registers.
  constexpr int64_t kPacks = sizeof(Pack<T>) == 64 ? 4 : 2;
  for_each_panel(args, registers_for<T>(kPacks), [&](const Panel& panel) {
    PanelExtras rows;
    for (; rows.block_row + 4 <= args.block_rows; rows.block_row += 4)
      multiply_panel<T, Weights::Block, 4, kPacks>(args, panel, rows);
    for (; rows.block_row + 2 <= args.block_rows; rows.block_row += 2)
      multiply_panel<T, Weights::Block, 2, kPacks>(args, panel, rows);
    if (rows.block_row < args.block_rows)
      multiply_panel<T, Weights::Block, 1, kPacks>(args, panel, rows);
  });
}

template <class Stored>
void multiply_entries(const kernels::Spmm& args, const Panel& panel) {
  if constexpr (!NarrowFloat<Stored>) {
    if (panel.column / args.width != (panel.column + panel.columns - 1) / args.width)
      return multiply_panel<Stored, Weights::ByHead>(args, panel);
    if constexpr (sizeof(Pack<Stored>) >= 32) {
      if (panel.columns <= Pack<Stored, 1>::kLanes)
        return multiply_panel<Stored, Weights::One, 1, 1, Pack<Stored, 1>>(args, panel);
    }
  }
  multiply_panel<Stored, Weights::One>(args, panel);
}

template <class Stored>
void multiply(const kernels::Spmm& args) {
  if constexpr (!NarrowFloat<Stored>) {
    if (args.block_rows * args.block_columns > 1) return multiply_blocks<Stored>(args);
    if (args.heads * args.width == 1 && args.addend == nullptr)
      return multiply_vector<Stored>(args);
  }
  for_each_panel(args, registers_for<Stored>(kMaxPanelPacks),
                 [&](const Panel& panel) { multiply_entries<Stored>(args, panel); });
}

}  // namespace

void run_spmm(const kernels::Spmm& args) {
  const InRowOrder sorted(args);
  kernels::visit_any_floating(args.storage,
                              [&]<class Stored>(Stored) { multiply<Stored>(sorted.args()); });
}

}  // namespace lacuna::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lacuna::cpu {

HWY_EXPORT(run_spmm);

void spmm(const kernels::Spmm& args) { HWY_DYNAMIC_DISPATCH(run_spmm)(args); }

}  // namespace lacuna::cpu
#endif
