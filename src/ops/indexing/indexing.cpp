// Reading a tensor at an index.

#include "ops/indexing/positions.h"
#include "sparse/ops/index_ops.h"
#include "sparse/ops/shape.h"
#include "tensor/index_checks.h"
#include "tensor/pattern.h"
#include "tensor/raw.h"

namespace lacuna {

Tensor index_select(const Tensor& input, int64_t dim, const Tensor& index) {
  if (input.defined() && !is_dense(input) && input.dim() > 0) {
    dim = wrap_dim("index_select", dim, input.dim());
    return sparse::index_select_entries(input, dim,
                                        slices_at("index_select", input, dim, index)->targets());
  }
  const Tensor source = with_a_dim("index_select", "input", input);
  dim = wrap_dim("index_select", dim, source.dim());
  const Tensor result = sparse::gather(source, slices_at("index_select", source, dim, index), dim);
  return input.dim() == 0 ? result.squeeze(0) : result;
}

Tensor gather(const Tensor& input, int64_t dim, const Tensor& index) {
  const Tensor source = with_a_dim("gather", "input", input);
  dim = wrap_dim("gather", dim, source.dim());
  if (const Tensor slices = as_slice_index(source, dim, index); slices.defined())
    return sparse::gather(source, slices_at("gather", source, dim, slices), dim);
  const Tensor picked =
      sparse::gather(source, elements_at("gather", source, dim, index), 0, source.dim());
  return picked.view(index.sizes());
}

Tensor masked_select(const Tensor& input, const Tensor& mask) {
  check_dense("masked_select", "input", input);
  check_mask("masked_select", "mask", mask);
  check_same_device("masked_select", "input", input, "mask", mask);
  const DimVector sizes = broadcast_sizes("masked_select", input.sizes(), mask.sizes());
  // Dims at either end over which the mask only repeats are taken whole.
  Tensor varying = mask.expand(sizes);
  const auto repeats = [&](int64_t dim) {
    return varying.size(dim) > 0 && varying.stride(dim) == 0;
  };
  while (varying.dim() > 1 && repeats(-1)) varying = varying.select(-1, 0);
  int64_t first = 0;
  for (; varying.dim() > 1 && repeats(0); ++first) varying = varying.select(0, 0);
  const Tensor flags = raw::contiguous(varying);
  const auto picks = std::make_shared<IndexMap>(
      raw::find_flags(flags, raw::index_type(flags.numel())), flags.numel(), true);
  return sparse::gather(input.expand(sizes), picks, first, flags.dim()).flatten();
}

Tensor one_hot(const Tensor& index, int64_t classes) {
  check_index_type("one_hot", "index", index);
  LACUNA_REQUIRE(
      classes >= 0 || (classes == -1 && index.numel() > 0),
      "one_hot: classes is {}. Pass their number, or -1 to take it from an index that is "
      "not empty.",
      classes);
  if (classes == -1)
    classes = std::clamp<int64_t>(index.max().item<int64_t>(), 0, INT64_MAX - 1) + 1;
  const Tensor checked = checked_indices(
      {"{0}: index[{1}] is {2}, which is out of range for {3} classes. Classes start at 0.",
       "one_hot"},
      index, classes, kInt64);
  Tensor result = raw::allocate(Geometry::packed("one_hot", joined(index.sizes(), classes)), kInt64,
                                index.device());
  raw::map_into(result, kernels::Function::eq, kInt64,
                {checked.unsqueeze(-1), raw::iota(classes, kInt64, index.device())});
  return result;
}

Tensor nonzero(const Tensor& input) {
  check_dense("nonzero", "input", input);
  const Tensor positions =
      raw::find_flags(raw::contiguous(input, kBool), raw::index_type(input.numel()));
  return raw::contiguous(PatternImpl::at_positions(input.sizes(), positions)->indices().t());
}

}  // namespace lacuna
