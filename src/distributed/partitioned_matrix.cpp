#include "lacuna/distributed/partitioned_matrix.h"

#include <utility>

#include "distributed/packed_sparse.h"
#include "distributed/partition.h"
#include "lacuna/ops/factories.h"
#include "lacuna/sparse.h"
#include "support/check.h"
#include "support/duplicates.h"
#include "support/widened.h"

namespace lacuna::distributed {
namespace {

constexpr const char* kName = "PartitionedMatrix";

void check_matrix(const char* op, const char* name, const Tensor& matrix) {
  LACUNA_REQUIRE(matrix.defined() && !is_dense(matrix) && matrix.sparse_dim() == 2 &&
                     matrix.dim() == 2 + matrix.dense_dim() && matrix.dense_dim() <= 1,
                 "{}: {} must be a sparse matrix, with one dense dim at most. Use to_sparse_csr().",
                 op, name);
  Channel::instance().check_device(op, matrix.device());
}

std::shared_ptr<Partition> make_plan(const ProcessGroup& group, const Tensor& rows,
                                     std::optional<int64_t> own_columns) {
  check_matrix(kName, "rows", rows);
  const int64_t columns = own_columns.value_or(rows.size(0));
  LACUNA_REQUIRE(columns >= 0 && columns <= rows.size(1),
                 "{}: this rank is to hold {} feature rows, but the matrix has {} columns. Pass "
                 "own_columns, from 0 to that.",
                 kName, columns, rows.size(1));
  return std::make_shared<Partition>(group, rows, columns);
}

/// Graph layers count each repeat as an edge, so those must not be merged.
bool has_repeats(const Tensor& matrix) {
  return is_uncoalesced(matrix) && matrix.detach().coalesce()._nnz() < matrix._nnz();
}

/// Rows `first` to `end` of a COO matrix, with its entries in their order.
Tensor stored_rows(const Tensor& coo, int64_t first, int64_t end) {
  const Tensor indices = coo._indices();
  const Tensor picks = ((indices[0] >= first) & (indices[0] < end)).nonzero().flatten();
  const Tensor own = indices.index_select(1, picks);
  std::vector<int64_t> sizes = coo.sizes().vec();
  sizes[0] = end - first;
  return sparse_coo_tensor(stack({own[0] - first, own[1]}),
                           sparse::stored_values(as_edge_list(coo)).index_select(0, picks), sizes);
}

/// The values of the inner part, and of the outer.
std::pair<Tensor, Tensor> divide_values(const Partition& plan, const Tensor& rows) {
  const Tensor values = rows.to_sparse().coalesce().values();
  return {values.index_select(0, plan.inner.places), values.index_select(0, plan.outer.places)};
}

Route route_for(const char* op, const Partition& plan) {
  Route route = plan.route;
  route.op = op;
  return route;
}

}  // namespace

PartitionedMatrix::PartitionedMatrix(const ProcessGroup& group, const Tensor& rows,
                                     std::optional<int64_t> own_columns)
    : plan_(group.channel().reporting(kName, [&] { return make_plan(group, rows, own_columns); })),
      rows_(rows) {}

PartitionedMatrix::PartitionedMatrix(std::shared_ptr<const Partition> plan, Tensor rows)
    : plan_(std::move(plan)), rows_(std::move(rows)) {}

PartitionedMatrix PartitionedMatrix::split(const ProcessGroup& group, const Tensor& whole) {
  constexpr const char* kOp = "PartitionedMatrix::split";
  return group.channel().reporting(kOp, [&] {
    check_matrix(kOp, "whole", whole);
    const int64_t n = whole.size(0);
    LACUNA_REQUIRE(whole.size(1) == n,
                   "{}: whole has sizes {}, but must be square. Construct from each rank's rows.",
                   kOp, whole.sizes());
    const bool keeps_order = has_repeats(whole);
    const Tensor by_rows = (is_uncoalesced(whole) ? whole.coalesce() : whole).to_sparse_csr();
    group.channel().run({kOp, message("of {}, {}", describe(by_rows), describe_pattern(by_rows))});
    const Tensor work_before = by_rows.crow_indices().cpu() + arange(n + 1);
    const auto bound = [&](int rank) {
      return (work_before * group.size() < work_before[n] * rank).sum().item<int64_t>();
    };
    const int64_t first = bound(group.rank());
    const int64_t end = bound(group.rank() + 1);
    return PartitionedMatrix(
        group, keeps_order ? stored_rows(whole, first, end) : by_rows.slice(0, first, end));
  });
}

int64_t PartitionedMatrix::first_row() const { return plan_->first_row; }
int64_t PartitionedMatrix::first_column() const { return plan_->first_column; }
int64_t PartitionedMatrix::halo_size() const { return plan_->outer.pattern.size(1); }

PartitionedMatrix PartitionedMatrix::with_values(const Tensor& values) const {
  const Tensor rows = rows_.with_values(values);
  check_matrix("PartitionedMatrix::with_values", "the result", rows);
  return {plan_, rows};
}

void PartitionedMatrix::check_pattern(const char* op) const {
  LACUNA_REQUIRE(
      rows_.impl().pattern() == plan_->pattern,
      "{}: rows has changed its pattern or device since the plan was made. Construct the "
      "matrix again, on all ranks.",
      op);
}

void PartitionedMatrix::check_features(const char* op, const Tensor& x) const {
  LACUNA_REQUIRE_TYPE(x.defined() && is_dense(x), "{}: x must be a dense tensor. Use to_dense().",
                      op);
  LACUNA_REQUIRE(x.dim() > 0 && x.size(0) == plan_->own_columns,
                 "{}: x has sizes {}, but this rank holds {} feature rows. Pass only those.", op,
                 x.sizes(), plan_->own_columns);
  LACUNA_REQUIRE(x.device() == plan_->requested.device(),
                 "{}: x is on {}, but the matrix on {}. Move it with to(device).", op, x.device(),
                 plan_->requested.device());
  Channel::instance().check_device(op, x.device());
}

Tensor PartitionedMatrix::mm(const Tensor& x) const {
  constexpr const char* kOp = "PartitionedMatrix::mm";
  return Channel::instance().reporting(kOp, [&] {
    check_pattern(kOp);
    check_features(kOp, x);
    LACUNA_REQUIRE(
        x.dtype() == rows_.dtype() && x.dim() == rows_.dim() &&
            (x.dim() == 2 || x.size(1) == rows_.size(2)),
        "{}: rows is {} and x {}. Give them one dtype, and x the sizes [rows, k], or with "
        "heads [rows, heads, k].",
        kOp, describe(rows_), describe(x));
    // The shares of the ranks may overflow a narrow dtype where their sum does not.
    const bool widens = x.is_floating_point();
    const auto [inner, outer] = divide_values(*plan_, widens ? upcast_entries(rows_) : rows_);
    return multiply(plan_, route_for(kOp, *plan_), inner, outer, widens ? widened(x) : x)
        .to(x.dtype());
  });
}

Tensor PartitionedMatrix::sources(const Tensor& x) const {
  constexpr const char* kOp = "PartitionedMatrix::sources";
  return Channel::instance().reporting(kOp, [&] {
    check_features(kOp, x);
    return cat({x, plan_->fetch(x, route_for(kOp, *plan_)).receive()});
  });
}

Tensor PartitionedMatrix::block() const {
  check_pattern("PartitionedMatrix::block");
  const Partition& plan = *plan_;
  const Tensor coo = rows_.to_sparse();
  const Tensor indices = coo._indices();
  const Tensor columns = indices[1] - plan.first_column;
  const Tensor far = ((columns < 0) | (columns >= plan.own_columns)).nonzero().flatten();
  const auto [halo, places, counts] = unique(columns.index_select(0, far), true, true);
  std::vector<int64_t> sizes = rows_.sizes().vec();
  sizes[1] = plan.own_columns + halo_size();
  const Tensor edges =
      sparse_coo_tensor(stack({indices[0], columns.index_copy(0, far, places + plan.own_columns)}),
                        sparse::stored_values(as_edge_list(coo)), sizes);
  return has_repeats(coo) ? edges : edges.coalesce();
}

}  // namespace lacuna::distributed
