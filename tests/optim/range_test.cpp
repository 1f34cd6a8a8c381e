// If gradients and the result of a step or of clipping fit their dtype, so does all between them.

#include <cmath>

#include "lacuna/optim/lbfgs.h"
#include "optim/all_optimizers.h"

namespace lacuna::test {
namespace {

LACUNA_SUITE(StepRange, targets());

TEST_P(StepRange, SquaresBeyondFloat32GiveTheStepsOfFloat64) {
  using namespace optim;
  const Array slopes = {{1, 1e20, -1e25, 1e38, 1e-25, 1e-30, 2},
                        {2, -1e20, 1, 1e38, 3e-25, 1e-5, 1e30},
                        {3, 1, 1e24, -1e37, -1e-25, 1e-30, 1e30},
                        {4, 1e19, 1e25, 1e38, 1e-24, 1e-30, 1}};
  for (const double eps : {1e-8, 0.0}) {
    for (const auto& [name, make] :
         {recipe<Adam>("Adam", AdamOptions(1).eps(eps)),
          recipe<AdamW>("AMSGrad", AdamWOptions(1).eps(eps).betas({0.5, 0.01}).amsgrad(true)),
          recipe<SparseAdam>("SparseAdam", SparseAdamOptions(1).eps(eps)),
          recipe<Adagrad>("Adagrad", AdagradOptions(1).eps(eps)),
          recipe<RMSprop>("RMSprop", RMSpropOptions(0.1).eps(eps).momentum(0.5).centered(true))}) {
      const auto trained = [&, &maker = make](ScalarType dtype, bool is_sparse) {
        Tensor x = zeros({7}, on(dtype));
        OptimizerPtr optimizer = maker({x});
        for (const Tensor& grad : dense(slopes, dtype).unbind()) {
          x.mutable_grad() = is_sparse ? grad.to_sparse() : grad;
          optimizer->step();
          const auto state = optimizer->state_dict();
          optimizer = maker({x});
          optimizer->load_state_dict(state);
        }
        return x;
      };
      const Array expected = read(trained(kFloat64, false));
      for (const bool is_sparse : {false, true})
        EXPECT_DENSE(trained(kFloat32, is_sparse), expected, Tolerance{0, 1e-5}) << name << eps;
    }
  }
}

TEST_P(StepRange, RepeatedRowsAreSummedInFloat32) {
  const Tensor x = zeros({2}, on(kFloat16));
  x.mutable_grad() = coo({{1, 1}}, {40000, 40000}, {2}, kFloat16);

  optim::SGD({x}, 0.125).step();

  EXPECT_DENSE(x, {0, -10000}, kExact);
}

TEST_P(StepRange, LbfgsTakesGradientsWhoseSquaresOverflow) {
  const Tensor x = dense({1, -2}, kFloat32).requires_grad_();
  optim::LBFGS optimizer({x}, optim::LBFGSOptions().line_search_fn("strong_wolfe"));

  optimizer.step([&] {
    optimizer.zero_grad();
    Tensor loss = (x.square() * dense({1e22, 3e22}, kFloat32)).sum();
    loss.backward();
    return loss;
  });

  EXPECT_DENSE(x, {0, 0}, Tolerance{0, 1e-4});
}

LACUNA_SUITE(ClippingRange, devices());

TEST_P(ClippingRange, AnyFiniteGradientsReachTheNormAskedFor) {
  struct Case {
    ScalarType dtype;
    double size;
    double max_norm;
  };
  for (const auto& [dtype, size, max_norm] :
       {Case{kFloat32, 0x1p64, 1}, Case{kFloat32, 0x1p127, 0x1p-30}, Case{kFloat32, 0x1p-4, 0x1p-5},
        Case{kFloat32, 0x1p-90, 0x1p-100}, Case{kBFloat16, 0x1p127, 1},
        Case{kFloat16, 0x1p15, 0.25}, Case{kFloat64, 0x1p1023, 1},
        Case{kFloat64, 0x1p-600, 0x1p-700}}) {
    for (const double p : {0.5, 1.0, 2.0, 3.0, 50.0, kInf}) {
      const Tensors parameters = {zeros({2}, on(dtype)), zeros({3}, on(dtype))};
      parameters[0].mutable_grad() = dense({size, -size}, dtype);
      parameters[1].mutable_grad() = coo({{2, 0}}, {size, size}, {3}, dtype);
      const double growth = std::pow(4, 1 / p);

      const double norm = nn::utils::clip_grad_norm_(parameters, max_norm, p);

      EXPECT_TRUE(norm == size * growth || std::abs(norm / (size * growth) - 1) < 1e-6) << norm;
      const double each = max_norm / growth;
      const Tolerance margin = {dtype == kBFloat16 ? 0x1p-8 : 2e-3, 0};
      EXPECT_DENSE(parameters[0].grad(), {each, -each}, margin) << size << " " << p;
      EXPECT_DENSE(parameters[1].grad().to_dense(), {each, 0, each}, margin) << size << " " << p;
    }
  }
}

TEST_P(ClippingRange, TinyGradientsWithinTheLimitStay) {
  const Tensor x = zeros({2}, on(kFloat32));
  x.mutable_grad() = dense({0x3p-100, 0x4p-100}, kFloat32);

  EXPECT_DOUBLE_EQ(nn::utils::clip_grad_norm_(x, 1e-20), 0x5p-100);

  EXPECT_DENSE(x.grad(), {0x3p-100, 0x4p-100}, kExact);
}

TEST_P(ClippingRange, DuplicatesMaySumBeyondFloat16) {
  const Tensor x = zeros({2}, on(kFloat16));
  const Tensor grad = coo({{1, 1}}, {40000, 40000}, {2}, kFloat16);

  x.mutable_grad() = grad;
  EXPECT_EQ(nn::utils::clip_grad_norm_(x, 8), 80000);
  EXPECT_DENSE(x.grad().to_dense(), {0, 8}, kExact);
  x.mutable_grad() = grad;
  nn::utils::clip_grad_value_(x, 8);
  EXPECT_DENSE(x.grad().to_dense(), {0, 8}, kExact);
  EXPECT_EQ(x.grad().dtype(), kFloat16);
}

}  // namespace
}  // namespace lacuna::test
