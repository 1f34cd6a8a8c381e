#include "kernels/table.h"

#include "cpu/kernels.h"

namespace lacuna::kernels {

const Table& cpu_table() {
  static constexpr Table kTable = {
      .allocator = [](int) -> runtime::Allocator& { return cpu::allocator(); },
      .map = cpu::map,
      .iota = cpu::iota,
      .random = cpu::random,
      .update = cpu::update,
      .reduce = cpu::reduce,
      .arg_reduce = cpu::arg_reduce,
      .scan = cpu::scan,
      .argsort = cpu::argsort,
      .softmax = cpu::softmax,
      .softmax_backward = cpu::softmax_backward,
      .gather = cpu::gather,
      .scatter = cpu::scatter,
      .gather_along_dim = cpu::gather_along_dim,
      .scatter_along_dim = cpu::scatter_along_dim,
      .gemm = cpu::gemm,
      .spmm = cpu::spmm,
      .sddmm = cpu::sddmm,
      .spmm_select = cpu::spmm_select,
      .spgemm = cpu::spgemm,
      .triangular_solve = cpu::triangular_solve,
      .sort = cpu::sort,
      .count_flags = cpu::count_flags,
      .find_flags = cpu::find_flags,
      .expand_offsets = cpu::expand_offsets,
      .compress_ids = cpu::compress_ids,
      .layers = cpu::layers,
  };
  return kTable;
}

}  // namespace lacuna::kernels
