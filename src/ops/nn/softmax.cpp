// The softmax of a dense tensor, which is a segment softmax whose segments have equal length.

#include "sparse/ops/softmax.h"

#include "lacuna/ops/reductions.h"
#include "tensor/arguments.h"

namespace lacuna {
namespace {

Tensor dense_softmax(const char* op, const Tensor& input, int64_t dim, bool log) {
  check_floating(op, "input", input);
  LACUNA_REQUIRE_TYPE(
      is_dense(input),
      "{0}: input is sparse. Use sparse::{0} over its stored entries, or to_dense().", op);
  return sparse::dense_softmax(input, wrap_dim(op, dim, input.dim()), log,
                               /*masked=*/false);
}

}  // namespace

Tensor softmax(const Tensor& input, int64_t dim) {
  return dense_softmax("softmax", input, dim, false);
}

Tensor log_softmax(const Tensor& input, int64_t dim) {
  return dense_softmax("log_softmax", input, dim, true);
}

}  // namespace lacuna
