// The terms of additive attention's scores, and their gradients, straight from the two rows.

#include <algorithm>
#include <vector>

#include "cpu/parallel.h"
#include "cpu/prefetch.h"
#include "kernels/sparse_products.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/additive_terms.cpp"
#include <hwy/foreach_target.h>

#include "cpu/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lacuna::cpu::HWY_NAMESPACE {
namespace {

/// The hardware follows a longer row by itself.
constexpr int64_t kPrefetchedRowBytes = 1024;

/// Where a pack of a row starts. The last one overlaps its neighbour rather than being masked,
/// since a masked load waits even for memory past the row, which is not prefetched.
template <class T>
HWY_INLINE int64_t start_of(int64_t pack, int64_t length) {
  static_assert(Pack<T>::kLanes <= kernels::AdditiveTerms::kShortestRow);
  return std::min(pack * Pack<T>::kLanes, length - Pack<T>::kLanes);
}

/// Calls `body(pack, start)` for each of those packs.
template <class T, class Body>
HWY_INLINE void cover_row(int64_t length, const Body& body) {
  for (int64_t pack = 0; pack * Pack<T>::kLanes < length; ++pack)
    body(pack, start_of<T>(pack, length));
}

/// Calls `write(entry, x, y, terms)` with the two rows that meet at each entry, and its output.
template <class T, class Write>
void for_each_entry(const kernels::AdditiveTerms& args, const Write& write) {
  const int64_t stride = args.heads * args.width;
  const int64_t row_bytes = stride * sizeof(T);
  for_each_range(args.entries, kTaskElements / stride, [&](int64_t begin, int64_t end) HWY_ATTR {
    // Copies, which the compiler knows that the stores do not change.
    const kernels::AdditiveTerms own = args;
    const Write own_write = write;
    const RowPrefetcher<int32_t> prefetcher(own.y, own.y_rows, row_bytes, own.columns,
                                            own.column_count);
    for (int64_t entry = begin; entry < end; ++entry) {
      prefetcher.ahead_of(entry, std::min(row_bytes, kPrefetchedRowBytes));
      own_write(entry, static_cast<const T*>(own.x) + own.rows[entry] * stride,
                static_cast<const T*>(own.y) + own.columns[entry] * stride,
                static_cast<T*>(own.output) + entry * stride);
    }
  });
}

template <class T>
void find_terms(const kernels::AdditiveTerms& args) {
  using P = Pack<T>;
  const T slope = static_cast<T>(args.slope);
  const T* weight = static_cast<const T*>(args.weight);
  const int64_t stride = args.heads * args.width;
  for_each_entry<T>(args, [=](int64_t, const T* x, const T* y, T* terms) HWY_ATTR {
    cover_row<T>(stride, [=](int64_t, int64_t i) HWY_ATTR {
      const P term = formulas::leaky_relu(P::load(x + i) + P::load(y + i), P(slope));
      (weight != nullptr ? term * P::load(weight + i) : term).store(terms + i);
    });
  });
}

template <class T>
void find_gradients(const kernels::AdditiveTerms& args) {
  using P = Pack<T>;
  const T slope = static_cast<T>(args.slope);
  const T* grad = static_cast<const T*>(args.grad);
  const int64_t heads = args.heads;
  const int64_t stride = heads * args.width;
  // A pack may span several heads. These are its first, and that of each lane counted from there.
  std::vector<int64_t> first_heads(kernels::ceil_div(stride, P::kLanes));
  std::vector<hwy::MakeSigned<T>> lane_heads(first_heads.size() * P::kLanes);
  for (int64_t pack = 0; pack < std::ssize(first_heads); ++pack) {
    const int64_t start = start_of<T>(pack, stride);
    first_heads[pack] = start / args.width;
    for (int64_t lane = 0; lane < P::kLanes; ++lane)
      lane_heads[pack * P::kLanes + lane] = (start + lane) / args.width - first_heads[pack];
  }
  const int64_t* first = first_heads.data();
  const auto* picks = lane_heads.data();
  const int64_t count = args.entries * heads;
  for_each_entry<T>(args, [=](int64_t entry, const T* x, const T* y, T* terms) HWY_ATTR {
    cover_row<T>(stride, [=](int64_t pack, int64_t i) HWY_ATTR {
      const int64_t at = entry * heads + first[pack];
      const P run = at + P::kLanes <= count ? P::load(grad + at)
                                            : P::load(grad + at, typename P::Part(count - at));
      const P factor = hn::TableLookupLanes(
          run.raw, hn::SetTableIndices(typename P::Tag(), picks + pack * P::kLanes));
      formulas::rectify_backward(factor, P::load(x + i) + P::load(y + i), P(slope))
          .store(terms + i);
    });
  });
}

}  // namespace

void run_additive_terms(const kernels::AdditiveTerms& args) {
  kernels::visit_floating(args.dtype, [&]<class T>(T) {
    args.grad == nullptr ? find_terms<T>(args) : find_gradients<T>(args);
  });
}

}  // namespace lacuna::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lacuna::cpu {

HWY_EXPORT(run_additive_terms);

void additive_terms(const kernels::AdditiveTerms& args) {
  HWY_DYNAMIC_DISPATCH(run_additive_terms)(args);
}

}  // namespace lacuna::cpu
#endif
