#include "kernels/table.h"

#include "cpu/memory.h"

namespace lacuna::kernels {

const Table& cpu_table() {
#define LACUNA_ENTRY(Result, name, Args) .name = cpu::name,
  static constexpr Table kTable = {
      .allocator = [](int) -> runtime::Allocator& { return cpu::allocator(); },
      .asynchronous = false,
      .takes_narrow_floats = true,
      .mixes_memory_formats = true,
      .fuses_gemm = true,
      LACUNA_KERNELS(LACUNA_ENTRY, LACUNA_ENTRY)};
#undef LACUNA_ENTRY
  return kTable;
}

}  // namespace lacuna::kernels
