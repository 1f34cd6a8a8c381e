// SpMM and SDDMM are both sums over segments: of a row's entries, and of a dot product's terms.

#include <array>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "cuda/memory.h"
#include "cuda/segments.h"
#include "kernels/sparse_products.h"

namespace lacuna::gpu {
namespace {

/// The most that a thread can load with one instruction.
constexpr int kWidestLoad = 16;

/// Neighbouring elements that one thread loads together, reading an entry's indices once for all.
template <class T, int kCount>
struct alignas(sizeof(T) * kCount) Pack {
  using Element = T;
  static constexpr int kSize = kCount;

  std::array<T, kCount> elements;
};

/// Calls `visitor` with the widest pack into which rows of `width` in all the arrays divide.
template <class Visitor, class... Arrays>
void visit_pack(ScalarType dtype, int64_t width, const Visitor& visitor, const Arrays*... arrays) {
  kernels::visit_floating(dtype, [&]<class T>(T) {
    using Wide = Pack<T, kWidestLoad / sizeof(T)>;
    const bool fits = width % Wide::kSize == 0 && aligned_to(sizeof(Wide), arrays...);
    return fits ? visitor(Wide()) : visitor(Pack<T, 1>());
  });
}

/// A segment is an output row, and a column is one pack of one head.
template <class P>
struct WeightedRows {
  using State = P;
  using T = typename P::Element;

  const int32_t* dense_row_of;
  const T* values;
  const P* dense;
  P* output;
  int64_t heads;
  int64_t packs_per_head;
  const int32_t* order;
  const P* addend;

  LACUNA_PORTABLE static P identity() { return {}; }
  LACUNA_PORTABLE static P merge(P a, P b) {
    for (int i = 0; i < P::kSize; ++i) a.elements[i] += b.elements[i];
    return a;
  }
  LACUNA_PORTABLE P term(int64_t /*segment*/, int64_t entry, int64_t column) const {
    const T weight =
        values[(order != nullptr ? order[entry] : entry) * heads + column / packs_per_head];
    P pack = dense[dense_row_of[entry] * (heads * packs_per_head) + column];
    for (T& element : pack.elements) element *= weight;
    return pack;
  }
  LACUNA_PORTABLE void finish(int64_t segment, int64_t column, P total) const {
    const int64_t place = segment * (heads * packs_per_head) + column;
    output[place] = addend != nullptr ? merge(total, addend[place]) : total;
  }
};

/// The same for blocks. A segment is a row of blocks, and a column is one pack of one of its rows.
template <class P>
struct WeightedBlocks : WeightedRows<P> {
  int64_t block_columns;

  LACUNA_PORTABLE P term(int64_t /*segment*/, int64_t entry, int64_t column) const {
    const int64_t packs = this->packs_per_head;
    const auto* weights = this->values + (entry * this->heads + column / packs) * block_columns;
    const P* from =
        this->dense + this->dense_row_of[entry] * block_columns * packs + column % packs;
    P total = {};
    for (int64_t j = 0; j < block_columns; ++j) {
      const P pack = from[j * packs];
      for (int i = 0; i < P::kSize; ++i) total.elements[i] += weights[j] * pack.elements[i];
    }
    return total;
  }
};

/// A segment is an output row, and a column is one of its elements.
template <class T>
struct BestMessages {
  struct State {
    T message;
    /// -1 before the first.
    std::conditional_t<sizeof(T) == 4, int32_t, int64_t> entry;
  };

  kernels::SpmmSelect args;

  LACUNA_PORTABLE static State identity() { return {0, -1}; }
  LACUNA_PORTABLE static State merge(State a, State b) {
    if (a.entry < 0 || b.entry < 0) return a.entry < 0 ? b : a;
    const State early = a.entry < b.entry ? a : b;
    const State late = a.entry < b.entry ? b : a;
    return std::isnan(early.message) || late.message <= early.message ? early : late;
  }
  LACUNA_PORTABLE State term(int64_t /*segment*/, int64_t entry, int64_t column) const {
    const T message =
        static_cast<const T*>(args.values)[entry] *
        static_cast<const T*>(args.dense)[args.rows.indices[entry] * args.width + column];
    return {args.largest ? message : -message, static_cast<int32_t>(entry)};
  }
  LACUNA_PORTABLE void finish(int64_t segment, int64_t column, State best) const {
    const int64_t element = segment * args.width + column;
    if (args.extremes != nullptr) {
      static_cast<T*>(args.extremes)[element] =
          args.largest || best.entry < 0 ? best.message : -best.message;
    } else {
      args.output[element] = best.entry < 0 ? 0 : static_cast<int32_t>(best.entry);
    }
  }
};

/// A segment is one head of one entry, and its rows are the packs of that dot product.
template <class P>
struct Dots {
  using T = typename P::Element;
  using State = T;

  const int32_t* x_row_of;
  const int32_t* y_row_of;
  const P* x;
  const P* y;
  T* output;
  int64_t heads;
  int64_t packs_per_head;

  LACUNA_PORTABLE static T identity() { return 0; }
  LACUNA_PORTABLE static T merge(T a, T b) { return a + b; }
  LACUNA_PORTABLE T term(int64_t segment, int64_t row, int64_t /*column*/) const {
    const int64_t entry = segment / heads;
    const int64_t packs_per_row = heads * packs_per_head;
    const int64_t pack = row - entry * packs_per_row;
    const P a = x[x_row_of[entry] * packs_per_row + pack];
    const P b = y[y_row_of[entry] * packs_per_row + pack];
    T dot = a.elements[0] * b.elements[0];
    for (int i = 1; i < P::kSize; ++i) dot += a.elements[i] * b.elements[i];
    return dot;
  }
  LACUNA_PORTABLE void finish(int64_t segment, int64_t /*column*/, T total) const {
    output[segment] = total;
  }
};

}  // namespace

void spmm(const kernels::Spmm& args) {
  const auto multiply = [&]<class P>(P) {
    const int64_t packs = args.width / P::kSize;
    // The rows of a block lie in the output as heads do.
    const WeightedRows<P> rows = {args.columns,
                                  static_cast<const typename P::Element*>(args.values),
                                  static_cast<const P*>(args.dense),
                                  static_cast<P*>(args.output),
                                  args.heads * args.block_rows,
                                  packs,
                                  args.order,
                                  static_cast<const P*>(args.addend)};
    if (args.block_rows * args.block_columns == 1)
      return reduce_segments(args.rows, rows.heads * packs, rows);
    reduce_segments(args.rows, rows.heads * packs, WeightedBlocks<P>{rows, args.block_columns});
  };
  visit_pack(args.dtype, args.width, multiply, args.dense, args.output, args.addend);
}

void spmm_select(const kernels::SpmmSelect& args) {
  kernels::visit_floating(args.dtype, [&]<class T>(T) {
    reduce_segments({args.row_count, args.rows.entries, args.rows.offsets, 0}, args.width,
                    BestMessages<T>{args});
  });
}

void sddmm(const kernels::Sddmm& args) {
  const auto multiply = [&]<class P>(P) {
    const int64_t packs = args.width / P::kSize;
    const int64_t dots = args.entries * args.heads;
    reduce_segments({.count = dots, .rows = dots * packs, .offsets = nullptr, .length = packs}, 1,
                    Dots<P>{args.rows, args.columns, static_cast<const P*>(args.x),
                            static_cast<const P*>(args.y),
                            static_cast<typename P::Element*>(args.output), args.heads, packs});
  };
  visit_pack(args.dtype, args.width, multiply, args.x, args.y);
}

}  // namespace lacuna::gpu
