#include <algorithm>
#include <type_traits>

#include "cpu/parallel.h"
#include "kernels/sorting.h"

namespace lacuna::cpu {

void search_sorted(const kernels::SearchSorted& args) {
  constexpr int64_t kTaskValues = 1 << 11;
  kernels::visit_compute(args.dtype, [&]<class T>(T) {
    using Value = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
    for_each_range(args.rows * args.count, kTaskValues, [args](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const T* row = static_cast<const T*>(args.ascending) + i / args.count * args.length;
        const Value value = static_cast<const Value*>(args.values)[i];
        args.positions[i] = std::upper_bound(row, row + args.length - 1, value) - row;
      }
    });
  });
}

}  // namespace lacuna::cpu
