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
      .locate = cpu::locate,
      .scan = cpu::scan,
      .rank = cpu::rank,
      .softmax = cpu::softmax,
      .softmax_backward = cpu::softmax_backward,
      .gather = cpu::gather,
      .scatter = cpu::scatter,
      .gather_lines = cpu::gather_lines,
      .scatter_lines = cpu::scatter_lines,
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
