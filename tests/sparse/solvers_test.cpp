#include "lacuna/solvers.h"

#include <cmath>
#include <filesystem>

#include "autograd/true_derivatives.h"
#include "harness/fixture.h"
#include "sparse/all_layouts.h"

namespace lacuna::test {
namespace {

using Solver = std::function<Tensor(const Tensor&, const Tensor&)>;
constexpr Tolerance kSolved = {1e-10, 1e-10};

class Solvers : public DeviceTest {
 protected:
  static sparse::IterativeOptions tight() { return sparse::IterativeOptions().rtol(1e-14); }

  std::vector<Solver> general() const {
    std::vector<Solver> solvers = {
        [](const Tensor& a, const Tensor& b) { return sparse::bicgstab(a, b, tight()); }};
    if (device().is_cpu()) solvers.emplace_back(sparse::spsolve);
    return solvers;
  }
  std::vector<Solver> all() const {
    std::vector<Solver> solvers = general();
    solvers.emplace_back(
        [](const Tensor& a, const Tensor& b) { return sparse::cg(a, b, tight()); });
    return solvers;
  }

  Tensor definite() const {
    return sparse({{4, 1, _, _}, {1, 3, _, 1}, {_, _, 2, _}, {_, 1, _, 5}});
  }
  /// Needs pivoting.
  Tensor lopsided() const { return sparse({{_, 2, 1}, {3, _, _}, {1, -1, 4}}); }

  /// Of a path, with uneven weights: singular unless it is shifted.
  Tensor laplacian(int64_t n, double shift) const {
    const Tensor i = arange(n - 1, device());
    const Tensor w = 2 + i.to(kFloat64).sin();
    return sparse_coo_tensor(stack({cat({i, i + 1, i, i + 1}), cat({i, i + 1, i + 1, i})}),
                             cat({w + shift, w, -w, -w}), {n, n});
  }
};
INSTANTIATE_TEST_SUITE_P(, Solvers, testing::ValuesIn(devices()),
                         testing::PrintToStringParamName());

TEST_P(Solvers, TakeEveryLayoutAndVectorsOrColumns) {
  for (const Solver& solve : all()) {
    for (const Layout layout : kSparseLayouts) {
      const Tensor a = in_layout(definite(), layout, {2, 2});
      EXPECT_DENSE(solve(a, dense({6, 11, 6, 22})), {1, 2, 3, 4}, kSolved);
      EXPECT_DENSE(solve(a, dense({{6, 11, 6, 22}, {0, 0, 0, 0}, {0, 0, 2, 0}}).t()),
                   {{1, 0, 0}, {2, 0, 0}, {3, 0, 1}, {4, 0, 0}}, kSolved);
    }
    EXPECT_DENSE(solve(coo({{0, 1, 0}, {0, 1, 0}}, {1, 4, 1}, {2, 2}), dense({2, 2})), {1, 0.5},
                 kSolved);
    EXPECT_EQ(solve(zeros({0, 0}, on().layout(kSparse)), zeros(0, on())).numel(), 0);
    for (const ScalarType dtype : kFloatingDtypes) {
      const Tensor x = solve(definite().to(dtype), dense({6, 11, 6, 22}, dtype));
      EXPECT_EQ(x.dtype(), dtype);
      EXPECT_DENSE(x, {1, 2, 3, 4}, kSolved);
    }
  }
}

TEST_P(Solvers, TakeUnsymmetricAndIndefiniteMatrices) {
  for (const Solver& solve : general()) {
    EXPECT_DENSE(solve(lopsided(), dense({7, 3, 11})), {1, 2, 3}, kSolved);
    EXPECT_DENSE(solve(sparse({{_, 1}, {1, _}}), dense({1, 0})), {0, 1}, kSolved);
    EXPECT_DENSE(solve(sparse({{1, 2}, {2, 1}}), dense({5, 4})), {1, 2}, kSolved);
  }
}

TEST_P(Solvers, AreNotMisledByScale) {
  for (const Solver& solve : all()) {
    EXPECT_DENSE(solve(definite(), dense({6, 11, 6, 22}) * 1e-200) * 1e200, {1, 2, 3, 4}, kSolved);
    EXPECT_DENSE(solve(sparse({{1, _}, {_, 1e-30}}), dense({1, 2e-30})), {1, 2}, kSolved);
  }
}

TEST_P(Solvers, PivotWellWhateverTheUnitsOfAnEquation) {
  const Tensor b = leaf({1e20, 2});

  const Tensor x = sparse::spsolve(sparse({{2, 1e20}, {1, 1}}).cpu(), b.cpu()).to(device());
  x[0].backward();

  EXPECT_DENSE(x, {1, 1}, kSolved);
  EXPECT_DENSE(b.grad() * dense({1e20, 1}), {-1, 1}, kSolved);
}

TEST_P(Solvers, GiveTheMatrixAGradientOnItsPattern) {
  for (const Solver& solve : general()) {
    const Tensor a = sparse({{2, 1}, {_, 4}}).requires_grad_();
    const Tensor b = leaf({4, 8});

    solve(a, b).sum().backward();

    // x is (1, 2), and the adjoint is (1/2, 1/8).
    EXPECT_SPARSE(a.grad(), {{-0.5, -1}, {_, -0.25}}, kSolved);
    EXPECT_DENSE(b.grad(), {0.5, 0.125}, kSolved);
  }
}

TEST_P(Solvers, HaveTrueDerivativesToSecondOrder) {
  for (const Solver& solve : general()) {
    expect_true_derivatives([&](const Tensors& x) { return solve(x[0], x[1]); },
                            {sparse({{2, 1}, {_, 4}}).requires_grad_(), leaf({{1, 2}, {3, -1}})});
  }
  expect_true_derivatives(
      [](const Tensors& x) { return sparse::cg(x[0] + x[0].t(), x[1], tight()); },
      {sparse({{2, 1}, {_, 4}}).requires_grad_(), leaf({1, 2})});
}

TEST_P(Solvers, RaiseIfTheMatrixIsWrittenBeforeBackward) {
  for (const Solver& solve : all()) {
    const Tensor a = definite();
    const Tensor x = solve(a, leaf({1, 2, 3, 4}));
    a.mul_(2);

    EXPECT_RAISES(x.sum().backward(), "in place");
  }
}

TEST_P(Solvers, ConvergeOnALargerSystemOrSayThatTheyDidNot) {
  const Tensor a = laplacian(200, 0.5);
  const Tensor x = linspace(-1, 1, 200, on()).cos();
  const Tensor b = a.mv(x);

  for (const Solver& solve : all()) EXPECT_DENSE(solve(a, b), read(x), kSolved);
  EXPECT_DENSE(sparse::cg(a, b, tight().jacobi(false)), read(x), kSolved);
  EXPECT_RAISES(sparse::cg(a, b, tight().max_iter(3)), "cg", "after 3 iterations");
  EXPECT_RAISES(sparse::bicgstab(a, b, tight().max_iter(3)), "bicgstab", "did not converge");
  EXPECT_RAISES(sparse::cg(laplacian(8, 0), ones(8, on())), "did not converge");
  EXPECT_RAISES(sparse::bicgstab(laplacian(8, 0), ones(8, on())), "did not converge");
}

TEST_P(Solvers, CheckTheirArguments) {
  for (const Solver& solve : all()) {
    EXPECT_RAISES(solve(eye(2, on()), dense({1, 2})), "a is dense");
    EXPECT_RAISES(solve(matrix_a(), dense({1, 2})), "[n, n]");
    EXPECT_RAISES(solve(lopsided(), dense({1, 2, 3}, kFloat32)), "float32");
    EXPECT_RAISES(solve(sparse({{kNaN}}), dense({1})), "NaN");
  }
  EXPECT_RAISES(sparse::cg(sparse({{1}}), dense({kInf})), "cg", "infinity");
  EXPECT_RAISES(sparse::cg(sparse({{1}}), dense({1}), tight().max_iter(0)), "max_iter");
}

TEST_P(Solvers, RefuseToFactoriseASingularMatrixOrOneOnAGpu) {
  const auto solve = [&](const Tensor& a) { return sparse::spsolve(a, ones(a.size(0), on())); };
  if (device().is_cuda()) {
    EXPECT_RAISES(solve(definite()), "spsolve", "cpu()");
    return;
  }
  EXPECT_RAISES(solve(sparse({{1, 1}, {_, 0}})), "singular", "row 1");
  EXPECT_RAISES(solve(sparse({{1, _}, {1, _}})), "singular", "column 1");
  EXPECT_RAISES(solve(sparse({{1, 2}, {2, 4}})), "singular");
  EXPECT_RAISES(solve(sparse({{1, 1, 1}, {1, _, _}, {1, _, _}})), "singular");
  EXPECT_RAISES(solve(sparse({{0.1, 0.2, 0.3}, {0.4, 0.5, 0.6}, {0.7, 0.8, 0.9}})), "singular");
  for (const int64_t n : {5, 100, 5000}) EXPECT_RAISES(solve(laplacian(n, 0)), "singular") << n;
}

TEST_P(Solvers, JudgeSingularityAtThePrecisionOfTheInput) {
  std::vector<Solver> solvers = {
      [](const Tensor& a, const Tensor& b) { return sparse::cg(a, b); },
      [](const Tensor& a, const Tensor& b) { return sparse::bicgstab(a, b); }};
  if (device().is_cpu()) solvers.emplace_back(sparse::spsolve);
  for (const Solver& solve : solvers) {
    for (const ScalarType dtype : {kFloat32, kFloat16, kBFloat16}) {
      for (const int64_t n : {3, 20, 200}) {
        const Tensor singular = laplacian(n, 0).to(dtype);
        const Tensor point_source = eye(n, on(dtype))[0];
        EXPECT_THROW(solve(singular, ones(n, on(dtype))), Error) << n << ' ' << dtype;
        EXPECT_THROW(solve(singular, point_source), Error) << n << ' ' << dtype;
      }
    }
    EXPECT_RAISES(solve(laplacian(5, 0).to(kFloat32), ones(5, on(kFloat32))), "singular");
    // Each shifted row sums to the shift, so ones solve for that.
    const Tensor ill_conditioned = laplacian(50, 1e-4).to(kFloat32);
    const Tensor b = ill_conditioned.to(kFloat64).mv(ones(50, on())).to(kFloat32);
    EXPECT_TRUE(allclose(solve(ill_conditioned, b), ones_like(b), 1e-3));
  }
}

TEST(Spsolve, SolvesNarrowSystemsThatRoundingCannotMakeSingular) {
  constexpr int64_t kSize = 100;
  const Tensor i = arange(kSize, kFloat64);
  const Tensor diagonal = eye(kSize, kFloat64);
  const Tensor above = diagonal.roll({1}, {1}).triu();
  const Tensor stencil = 2 * diagonal - above - above.t();
  const Tensor columns = ((i * i).sin() * 20).exp();
  const Tensor rows = ((i * i * i).sin() * 20).exp();
  const Tensor parabola = (i + 1) * (kSize - i) / 2;
  const auto solve = [](const Tensor& a, const Tensor& b, ScalarType dtype) {
    return sparse::spsolve(a.to(dtype).to_sparse(), b.to(dtype)).to(kFloat64);
  };

  // Its condition number is far beyond bfloat16, but its entries are exact.
  EXPECT_TRUE(allclose(solve(stencil, ones_like(i), kBFloat16), parabola, 0x1p-8));
  EXPECT_TRUE(allclose(solve(rows.unsqueeze(1) * stencil * columns, rows, kFloat32) * columns,
                       parabola, 1e-3));
  // A triangle stays regular however its entries are rounded.
  const Tensor triangle = diagonal - 0.3 * ones_like(diagonal).tril(-1);
  EXPECT_TRUE(allclose(solve(triangle, ones_like(i), kFloat32), pow(1.3, i), 1e-4));
  const Tensor ring = 0.3 * (2 * diagonal - diagonal.roll({1}, {0}) - diagonal.roll({-1}, {0}));
  EXPECT_RAISES(solve(rows.unsqueeze(1) * ring * columns, rows, kFloat32), "singular", "float32");
}

TEST(Spsolve, LosesNoDigitsToTheUnitsOfEquationsAndUnknowns) {
  constexpr int64_t kSize = 300;
  const Tensor i = arange(kSize, kFloat64);
  const Tensor diagonal = eye(kSize, kFloat64);
  const Tensor band = 4 * diagonal - diagonal.roll({1}, {0}) - diagonal.roll({-1}, {0});
  const Tensor x = 2 + i.sin();
  const auto units = [](const Tensor& phases, double decades) {
    return (phases.sin() * decades * std::log(10)).exp();
  };
  for (const double decades : {7, 15, 50}) {
    const Tensor columns = units(i * i, decades);
    for (const Tensor& rows : {ones_like(i), columns, units(i * i * i, decades)}) {
      const Tensor a = (rows.unsqueeze(1) * columns * band).to_sparse();

      const Tensor found = sparse::spsolve(a, rows * band.mv(x)) * columns;

      EXPECT_LT((found - x).abs().max().item<double>(), 1e-12) << decades;
    }
    const Tensor singular = ((band - 2 * diagonal) * columns).to_sparse();
    EXPECT_RAISES(sparse::spsolve(singular, x), "singular");
  }
}

TEST(Spsolve, LeavesOnlyRoundingInTheResidualOfRealMatrices) {
  const auto folder = std::filesystem::path(LACUNA_DATA_DIR) / "matrices";
  if (!std::filesystem::is_directory(folder)) GTEST_SKIP() << "There is no folder " << folder;
  for (const char* name : {"olm1000.mtx", "bcsstk13.mtx", "adder_dcop_05.mtx"}) {
    const Tensor a = io::load(folder / name).to(kFloat64);
    const Tensor b = a.mv(ones(a.size(0), kFloat64));

    const Tensor x = sparse::spsolve(a, b);

    EXPECT_LT(((a.mv(x) - b).norm() / a.abs().mv(x.abs()).norm()).item<double>(), 1e-14) << name;
  }
}

}  // namespace
}  // namespace lacuna::test
