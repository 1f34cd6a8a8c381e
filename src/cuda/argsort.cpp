// The order of each row's elements: one stable sort of all elements by value, and another by row.

#include <algorithm>
#include <bit>
#include <cstdint>

#include "cuda/launch.h"
#include "cuda/memory.h"
#include "kernels/order_key.h"
#include "kernels/sorting.h"

namespace lacuna::gpu {
namespace {

template <class T>
struct WriteKeys {
  const T* input;
  bool descending;
  kernels::OrderKey<T>* keys;
  int32_t* positions;

  LACUNA_PORTABLE void operator()(int64_t i) const {
    keys[i] = kernels::order_key(input[i], descending);
    positions[i] = static_cast<int32_t>(i);
  }
};

struct WriteRows {
  const int32_t* positions;
  int32_t length;
  int32_t* rows;

  LACUNA_PORTABLE void operator()(int64_t i) const { rows[i] = positions[i] / length; }
};

struct KeepFirst {
  const int32_t* positions;
  int32_t length;
  int64_t kept;
  int64_t* order;

  LACUNA_PORTABLE void operator()(int64_t i) const {
    order[i] = positions[i / kept * length + i % kept] % length;
  }
};

template <class T>
void argsort_rows(const kernels::Argsort& args, int64_t first, int64_t rows) {
  const int64_t count = rows * args.length;
  const auto length = static_cast<int32_t>(args.length);
  const auto keys = scratch<kernels::OrderKey<T>>(2 * count);
  const auto positions = scratch<int32_t>(count);
  const auto by_value = scratch<int32_t>(count);
  launch(count, WriteKeys<T>{static_cast<const T*>(args.input) + first * args.length,
                             args.descending, keys.data(), positions.data()});
  sort_pairs({sizeof(T) == 4 ? kInt32 : kInt64, count, 8 * sizeof(T), keys.data(),
              keys.data() + count, by_value.data()},
             positions.data());
  if (rows > 1) {
    const auto row_keys = scratch<int32_t>(2 * count);
    launch(count, WriteRows{by_value.data(), length, row_keys.data()});
    const auto bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(rows - 1)));
    sort_pairs({kInt32, count, bits, row_keys.data(), row_keys.data() + count, positions.data()},
               by_value.data());
  }
  launch(rows * args.kept, KeepFirst{rows > 1 ? positions.data() : by_value.data(), length,
                                     args.kept, args.order + first * args.kept});
}

}  // namespace

void argsort(const kernels::Argsort& args) {
  const int64_t rows_at_once = INT32_MAX / args.length;
  kernels::visit_compute(args.dtype, [&]<class T>(T) {
    for (int64_t first = 0; first < args.rows; first += rows_at_once)
      argsort_rows<T>(args, first, std::min(rows_at_once, args.rows - first));
  });
}

}  // namespace lacuna::gpu
