#include "lacuna/data/datasets.h"

#include <algorithm>

#include "lacuna/data/transforms.h"
#include "lacuna/ops/factories.h"
#include "support/check.h"

namespace lacuna::data {

TensorDataset::TensorDataset(Tensor data, Tensor target)
    : data_(std::move(data)), target_(std::move(target)) {
  LACUNA_REQUIRE(data_.defined() && data_.dim() > 0,
                 "TensorDataset: data is undefined or has no dims. Put the samples along dim 0.");
  LACUNA_REQUIRE(!target_.defined() || (target_.dim() > 0 && target_.size(0) == data_.size(0)),
                 "TensorDataset: data has sizes {}, but target has {}. Give one target per sample.",
                 data_.sizes(), target_.sizes());
}

Example<> TensorDataset::get_batch(ArrayRef<size_t> indices) {
  const Tensor index = empty(static_cast<int64_t>(indices.size()), kInt64);
  std::ranges::copy(indices, index.data_ptr<int64_t>());
  const auto rows_of = [&](const Tensor& all) {
    return all.defined() ? all.index_select(0, index.to(all.device())) : all;
  };
  return {rows_of(data_), rows_of(target_)};
}

Example<> transforms::detail::stacked(const std::vector<Example<>>& samples) {
  const auto stack_of = [&](Tensor Example<>::*member) {
    std::vector<Tensor> tensors;
    tensors.reserve(samples.size());
    for (const Example<>& sample : samples) tensors.push_back(sample.*member);
    return std::ranges::any_of(tensors, &Tensor::defined) ? stack(tensors) : Tensor();
  };
  return {stack_of(&Example<>::data), stack_of(&Example<>::target)};
}

Tensor transforms::detail::normalized(const Tensor& input, const std::vector<double>& mean,
                                      const std::vector<double>& stddev) {
  const auto by_channel = [&](const std::vector<double>& values) {
    LACUNA_REQUIRE(
        values.size() == 1 || (input.dim() >= 3 && std::ssize(values) == input.size(-3)),
        "Normalize: data has sizes {}, but {} values are given. Give one, or one per channel.",
        input.sizes(), values.size());
    const Tensor listed = tensor(
        values,
        TensorOptions(input.is_floating_point() ? input.dtype() : kFloat32).device(input.device()));
    return values.size() == 1 ? listed[0] : listed.view({-1, 1, 1});
  };
  return (input - by_channel(mean)) / by_channel(stddev);
}

}  // namespace lacuna::data
