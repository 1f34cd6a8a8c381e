#include "kernels/solve.h"

#include "cpu/parallel.h"
#include "kernels/sparse_products.h"

namespace lacuna::cpu {

void triangular_solve(const kernels::TriangularSolve& args) {
  constexpr int kColumns = 16;
  kernels::visit_floating(args.dtype, [&]<class T>(T) {
    for_each_range(args.width, kColumns, [&](int64_t begin, int64_t end) {
      // Constant counts let the compiler keep the sums in registers.
      if (end - begin == kColumns)
        return kernels::solve_columns<T, kColumns>(args, begin, kColumns);
      if (end - begin == 1) return kernels::solve_columns<T, 1>(args, begin, 1);
      kernels::solve_columns<T, kColumns>(args, begin, end - begin);
    });
  });
}

}  // namespace lacuna::cpu
