// Writes to copies that look like views, which would else do nothing.

#include "harness/fixture.h"

namespace lacuna::test {
namespace {

LACUNA_SUITE(LostWrites, layouts());

TEST_P(LostWrites, ToElementsAndSlicesRaise) {
  const Tensor a = matrix_a();
  const Tensor row = a[0];

  EXPECT_RAISES(a[0][0] = 5, "copy of a part of a sparse tensor", "values()", "clone()");
  EXPECT_RAISES(a[1] = row, "copy of a part");
  EXPECT_RAISES(row.mul_(2), "mul_", "copy of a part");
  EXPECT_RAISES(row.zero_(), "zero_", "copy of a part");
  EXPECT_RAISES(row.values().fill_(1), "fill_", "copy of a part");
  EXPECT_RAISES(hybrid_y()[0].add_(1), "add_", "copy of a part");
  for (const Tensor& part : {a.narrow(1, 1, 2), a.slice(0, 1), a.diagonal(), a.unbind(1)[2],
                             a.chunk(2)[0], a.unsqueeze(0), a.unsqueeze(0).clone().squeeze(0),
                             a.flatten(), a.reshape({3, 2}), a.to_sparse_bsr({2, 3}).t()})
    EXPECT_RAISES(part.neg_(), "neg_", "copy of a part");
  EXPECT_SPARSE(a, {{1, _, 2}, {_, 3, _}});
}

TEST_P(LostWrites, ToIndicesRaise) {
  const Tensor coo = matrix_a().to_sparse();
  const Tensor csr = coo.to_sparse_csr();
  const Tensor csc = coo.to_sparse_csc();

  for (const Tensor& indices : {coo.indices(), coo._indices()[0], csr.crow_indices(),
                                csr.col_indices(), csc.ccol_indices(), csc.row_indices()}) {
    EXPECT_RAISES(indices.add_(1), "add_", "indices", "clone()");
    EXPECT_RAISES(indices[0] = 1, "indices");
    EXPECT_RAISES(add_out(indices, indices, 1), "add_out", "indices");
  }
  EXPECT_DENSE(coo.indices().clone().add_(1), {{1, 1, 2}, {1, 3, 2}});
}

TEST_P(LostWrites, AreNoConcernOfCopiesThatAreMeantOrAdopted) {
  const Tensor a = matrix_a();
  const Tensor parameter = a.narrow(0, 0, 1).requires_grad_();
  nn::Module module;
  const Tensor buffer = module.register_buffer("edges", a.to_sparse().indices());

  EXPECT_SPARSE(a.narrow_copy(0, 0, 1).mul_(2), {{2, _, 4}});
  EXPECT_SPARSE(a.clone().unsqueeze_(0).squeeze_(0).mul_(2), {{2, _, 4}, {_, 6, _}});
  EXPECT_SPARSE(parameter.data().mul_(2), {{2, _, 4}});
  EXPECT_SPARSE(linear(a[1], a).mul_(2), {_, 18});
  EXPECT_DENSE(buffer.mul_(2), {{0, 0, 2}, {0, 4, 2}});
}

}  // namespace
}  // namespace lacuna::test
