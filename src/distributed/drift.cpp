#include "distributed/drift.h"

#include <algorithm>

#include "distributed/bucket.h"
#include "distributed/packed_sparse.h"
#include "support/check.h"

namespace lacuna::distributed {
namespace {

Tensor gradient_of(const Tensor& parameter, const DriftCheck::Gradients& gradients) {
  const auto found = gradients.find(&parameter.impl());
  return found != gradients.end() ? found->second : Tensor();
}

bool lists_rows_of(const Tensor& gradient, const Tensor& parameter) {
  return gradient.defined() && !is_dense(gradient) && is_dense(parameter) &&
         gradient.sizes() == parameter.sizes() && gradient.device() == parameter.device();
}

}  // namespace

void DriftCheck::mark(const nn::Module::Tensors& parameters, const Gradients& gradients) {
  for (const auto& item : parameters) {
    Mark& known = marks_[&item->impl()];
    known.version = item->_version();
    if (known.elements_read >= item->impl().geometry().numel()) known.elements_read = 0;
    const Tensor gradient = gradient_of(*item, gradients);
    if (lists_rows_of(gradient, *item)) {
      known.rows = gradient.detach();
      known.elements_read += gradient._values().numel();
    } else if (gradient.defined()) {
      known.rows.reset();
    }
  }
}

std::vector<int64_t> DriftCheck::checksums(const nn::Module::Tensors& parameters,
                                           const Gradients& gradients) const {
  const auto checksum_of = [&](const Tensor& parameter) -> int64_t {
    const Mark& known = marks_.at(&parameter.impl());
    const Tensor gradient = gradient_of(parameter, gradients);
    const Tensor values = stored(parameter).detach();
    const bool is_written = parameter._version() != known.version;
    const bool goes_by_rows = lists_rows_of(gradient.defined() ? gradient : known.rows, parameter);
    if (!goes_by_rows) return gradient.defined() || is_written ? checksum(values) : 0;
    if (known.elements_read >= values.numel()) return checksum(values);
    // A write on some ranks alone shows even if it is to other rows.
    std::vector<int64_t> parts = {is_written};
    for (const Tensor& rows : {gradient, known.rows}) {
      if (lists_rows_of(rows, parameter))
        parts.push_back(checksum(values.sparse_mask(rows)._values()));
    }
    return checksum(parts);
  };
  std::vector<int64_t> all;
  all.reserve(parameters.size());
  for (const auto& item : parameters) all.push_back(checksum_of(*item));
  return all;
}

void DriftCheck::compare(const nn::Module::Tensors& parameters, const RankMetadata& metadata,
                         size_t first) {
  for (size_t i = 0; i < parameters.size(); ++i) {
    const std::vector<int64_t> sums = metadata.column(first + i);
    const auto other = std::ranges::find_if(sums, [&](int64_t sum) { return sum != sums[0]; });
    LACUNA_REQUIRE_STATE(
        other == sums.end(),
        "{}: rank 0 and rank {} have written \"{}\" differently. Step, load and write it "
        "alike on all ranks, with the same rates and not by a rank's own samples as "
        "max_norm does. To go on from rank 0's values, broadcast it.",
        kDataParallel, other - sums.begin(), parameters[i].key());
  }
}

}  // namespace lacuna::distributed
