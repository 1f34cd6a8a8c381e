#include "arguments.h"

#include <algorithm>

#include "tensor/arguments.h"

namespace lacuna::python {

Tensor Arguments::operator[](std::string_view name) const {
  const auto found = std::ranges::find(settings_.names, name);
  return found == settings_.names.end() ? Tensor() : tensors_[found - settings_.names.begin()];
}

Tensor Arguments::floating(const char* name) const {
  Tensor tensor = (*this)[name];
  if (!tensor.defined()) return tensor;
  check_floating(op_, name, tensor);
  check_same_dtype(op_, settings_.names[0].c_str(), tensors_[0], name, tensor);
  return tensor;
}

Tensor Arguments::rows(const char* name, int64_t count, const char* things) const {
  Tensor tensor = floating(name);
  LACUNA_REQUIRE(!tensor.defined() || (tensor.dim() > 0 && tensor.size(0) == count),
                 "{}: {} has sizes {}, but must have a row for each of the {} {}.", op_, name,
                 tensor.sizes(), count, things);
  return tensor;
}

Tensor Arguments::operand(const char* name) const {
  if (!settings_.structures.contains(name)) return (*this)[name];
  const PatternImpl& pattern = *structure(name).pattern();
  const Tensor values = (*this)[name];
  LACUNA_REQUIRE(!pattern.has_repeats() && values.dim() > 0 && values.size(0) == pattern.nnz(),
                 "{}: {} repeats an index or lacks a value, which its layout forbids. Make it as "
                 "COO, and call coalesce().",
                 op_, name);
  return structure(name).with_values(values);
}

}  // namespace lacuna::python
