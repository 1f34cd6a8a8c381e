#include "ops/indexing/positions.h"
#include "sparse/ops/shape.h"
#include "tensor/backend.h"
#include "tensor/index_map.h"
#include "tensor/raw.h"

namespace lacuna {
namespace {

/// The positions of the first `kept` elements in order along `dim`, by default all.
Tensor ranked(const char* op, const Tensor& input, int64_t dim, bool descending,
              std::optional<int64_t> kept) {
  check_dense(op, "input", input);
  dim = wrap_dim(op, dim, input.dim());
  const Tensor lines =
      input.dim() == 0 ? input.detach().unsqueeze(0) : input.detach().transpose(dim, -1);
  const int64_t length = lines.size(-1);
  const int64_t count = kept.value_or(length);
  LACUNA_REQUIRE(count >= (input.dim() == 0 ? 1 : 0) && count <= length,
                 "{}: k is {}, but dim {} has {} elements.", op, count, dim, length);
  LACUNA_REQUIRE(length <= INT32_MAX,
                 "{}: dim {} has {} elements, but the limit is 2^31 - 1. Sort it in parts.", op,
                 dim, length);

  const Tensor order =
      raw::empty(joined(lines.sizes().slice(0, lines.dim() - 1), count), kInt64, input.device());
  if (order.numel() > 0) {
    const Tensor rows = raw::contiguous(lines, kernels::compute_type(input.dtype()));
    Backend(input.device())
        ->argsort({.dtype = rows.dtype(),
                   .descending = descending,
                   .rows = order.numel() / count,
                   .length = length,
                   .kept = count,
                   .input = raw::data(rows),
                   .order = raw::data<int64_t>(order)});
  }
  return input.dim() == 0 ? order.squeeze(0) : raw::contiguous(order.transpose(dim, -1));
}

}  // namespace

Tensor argsort(const Tensor& input, int64_t dim, bool descending) {
  return in_format_of(input, ranked("argsort", input, dim, descending, std::nullopt));
}

std::tuple<Tensor, Tensor> sort(const Tensor& input, int64_t dim, bool descending) {
  const Tensor order = ranked("sort", input, dim, descending, std::nullopt);
  return {in_format_of(input, gather_distinct(input, dim, order)), in_format_of(input, order)};
}

std::tuple<Tensor, Tensor> topk(const Tensor& input, int64_t k, int64_t dim, bool largest,
                                bool /*sorted*/) {
  if (input.defined() && !is_dense(input))
    return sparse::topk_with_zeros(input, k, wrap_dim("topk", dim, input.dim()), largest);
  const Tensor order = ranked("topk", input, dim, largest, k);
  return {gather_distinct(input, dim, order), order};
}

Tensor unique(const Tensor& input) { return std::get<0>(unique(input, true, false, false)); }

std::tuple<Tensor, Tensor, Tensor> unique(const Tensor& input, bool /*sorted*/, bool return_inverse,
                                          bool return_counts) {
  check_dense("unique", "input", input);
  const Tensor flat = input.detach().flatten();
  const Tensor order = ranked("unique", flat, 0, false, std::nullopt);
  const Tensor ascending = raw::gather(flat, order);
  const Tensor offsets = run_offsets(ascending);
  const Tensor starts = offsets.slice(0, 0, -1);

  const auto none = [&] { return raw::empty(0, kInt64, input.device()); };
  const int64_t count = flat.numel();
  return {raw::gather(ascending, starts),
          return_inverse ? raw::scatter(raw::expand_offsets(offsets, count), order, count)
                               .to(kInt64)
                               .view(input.sizes())
                         : none(),
          return_counts ? run_lengths(offsets).to(kInt64) : none()};
}

}  // namespace lacuna
