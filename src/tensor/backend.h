#pragma once

#include "kernels/table.h"
#include "lacuna/core/device.h"

namespace lacuna {

/// `device` with its index filled in. Raises if this build or this machine lacks it.
Device resolve(Device device);

/// For asking what a resolved device provides. Its kernels are called through `Backend`.
inline const kernels::Table& table_of(Device device) {
  return device.is_cpu() ? kernels::cpu_table() : *kernels::cuda_table();
}

/// The kernels of one resolved device, which is current for as long as this object lives:
/// `Backend(device)->gemm(args)`.
class Backend {
 public:
  explicit Backend(Device device) : table_(table_of(device)) {
    if (!device.is_cpu()) switch_to(device.index());
  }
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  ~Backend() {
    if (previous_ != -1) switch_back();
  }

  const kernels::Table* operator->() const { return &table_; }

 private:
  void switch_to(int index);
  void switch_back() const noexcept;

  const kernels::Table& table_;
  int previous_ = -1;
};

}  // namespace lacuna
