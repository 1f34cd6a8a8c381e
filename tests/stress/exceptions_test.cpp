#include <stdexcept>

#include "harness/fixture.h"
#include "lacuna/autograd/checkpoint.h"
#include "lacuna/ops/updates.h"
#include "lacuna/optim/lbfgs.h"

namespace lacuna::test {
namespace {

/// Counts the calls of a user's code, and throws from one of them.
void call_of_user_code(int& calls_left) {
  if (calls_left-- == 0) throw std::range_error("from the user's code");
}

struct Doubling : autograd::Function<Doubling> {
  static inline int calls_left = 0;

  static Tensor forward(autograd::AutogradContext* context, const Tensor& x) {
    context->save_for_backward({x});
    call_of_user_code(calls_left);
    return x * 2;
  }
  static autograd::variable_list backward(autograd::AutogradContext*,
                                          autograd::variable_list grads) {
    call_of_user_code(calls_left);
    return {grads[0] * 2};
  }
};

LACUNA_SUITE(UserExceptions, devices());

TEST_P(UserExceptions, FromAnyHookOrCustomFunctionLeaveNothingChangedOrHeld) {
  const Tensor a = matrix_a().requires_grad_();
  const Tensor x = matrix_x().requires_grad_();
  const auto hook = [](const Tensor&) { call_of_user_code(Doubling::calls_left); };
  a.register_hook(hook);
  const auto pass = [&](int calls_left) {
    Doubling::calls_left = calls_left;
    const auto segment = [](const Tensor& input) { return Doubling::apply(input).relu(); };
    const Tensor y = autograd::checkpoint(segment, sparse::mm(a, Doubling::apply(x)));
    y.register_hook(hook);
    y.sum().backward();
  };
  pass(-1);
  const size_t held = memory_stats(device()).allocated;

  // Two forwards, a hook, the segment's second forward, two backwards, and the leaf's hook.
  for (int call = 0; call < 7; ++call) {
    EXPECT_THROW(pass(call), std::range_error) << call;
    EXPECT_EQ(memory_stats(device()).allocated, held) << call;
    EXPECT_DENSE(x.grad(), {{4, 4}, {12, 12}, {8, 8}});
    EXPECT_SPARSE(a.grad(), {{12, _, 44}, {_, 28, _}});
  }

  pass(7);
  EXPECT_DENSE(x.grad(), {{8, 8}, {24, 24}, {16, 16}});
}

TEST_P(UserExceptions, FromTheClosureOfLbfgsTakeTheParametersBack) {
  const Tensor x = leaf({1, 2});
  optim::LBFGS optimizer(Tensors{x});
  int calls_left = 2;
  const auto closure = [&] {
    call_of_user_code(calls_left);
    optimizer.zero_grad();
    Tensor loss = x.pow(4).sum();
    loss.backward();
    return loss;
  };

  EXPECT_THROW(optimizer.step(closure), std::range_error);

  EXPECT_DENSE(x, {1, 2});
  EXPECT_FALSE(optimizer.state_dict().contains("history.size"));
}

LACUNA_SUITE(WholeSteps, devices());

TEST_P(WholeSteps, ChangeNoParameterIfALaterOneCannotBeWritten) {
  const Tensor first = leaf({1, 2});
  const Tensor repeating = dense({3}).expand({2}).requires_grad_();
  optim::Adam optimizer(Tensors{first, repeating});
  (first * repeating).sum().backward();

  EXPECT_RAISES(optimizer.step(), "Adam", "share memory");

  EXPECT_DENSE(first, {1, 2});
  EXPECT_FALSE(optimizer.state_dict().contains("state.0.step"));
}

TEST_P(WholeSteps, WidenOneNarrowGradientAtATime) {
  constexpr int64_t kCount = 4096;
  Tensors parameters;
  for (int i = 0; i < 20; ++i) {
    parameters.push_back(full({kCount - i}, i, on(kBFloat16)).requires_grad_());
    parameters.back().sum().backward();
  }
  optim::SGD optimizer(parameters, 1);

  EXPECT_LE(peak_bytes(device(), [&] { optimizer.step(); }), kCount * sizeof(float));

  for (int i = 0; i < 20; ++i) EXPECT_TRUE((parameters[i] == i - 1).all().item<bool>());
}

TEST_P(WholeSteps, KeepNoRoomThatALargerParameterHasOutgrown) {
  constexpr int64_t kCount = 4096;
  Tensors parameters;
  for (int i = 0; i < 20; ++i) {
    parameters.push_back(full({kCount - 19 + i}, i, on(kBFloat16)).requires_grad_());
    (parameters.back() * 2).sum().backward();
  }
  optim::SGD optimizer(parameters, 1);

  EXPECT_LE(peak_bytes(device(), [&] { optimizer.step(); }), kCount * sizeof(float));

  for (int i = 0; i < 20; ++i) EXPECT_TRUE((parameters[i] == i - 2).all().item<bool>());
}

TEST_P(WholeSteps, AddUpOnParametersThatShareStorage) {
  for (const ScalarType dtype : {kFloat32, kBFloat16, kFloat16}) {
    const Tensor decoder = full({3, 2}, 8, on(dtype)).requires_grad_();
    const Tensor table = decoder.detach().requires_grad_();
    const Tensor row = embedding(table, ones({1}, on(kInt64)), -1, false, true);
    (decoder.sum() + row.sum() * 2).backward();

    optim::SGD(Tensors{decoder, table}, 1).step();

    EXPECT_DENSE(table.to(kFloat32), {{7, 7}, {5, 5}, {7, 7}});
  }
}

TEST_P(WholeSteps, ConvertOnlyTheRowsOfASparseGradientWithoutMasters) {
  const Tensor table = full({4096, 2}, 8, on(kBFloat16));
  const Tensor grad =
      sparse_coo_tensor(longs({2, 0, 2}).view({1, 3}), ones({3, 2}, on(kBFloat16)), {4096, 2});

  EXPECT_LT(peak_bytes(device(), [&] { sgd_update_(table, grad, {}, {.lr = 1}); }), 4096U);

  EXPECT_DENSE(table.slice(0, 0, 4).to(kFloat32), {{7, 7}, {8, 8}, {6, 6}, {8, 8}});
}

TEST_P(WholeSteps, LetAUsersOptimiserReadWhatItHasWritten) {
  struct Projected : optim::ElementwiseOptimizer {
    explicit Projected(const Tensor& x)
        : ElementwiseOptimizer("Projected", {Tensors{x}}, optim::SGDOptions(1).clone()) {}
    void update(const Tensor& values, const Tensor& grad, const State&,
                const optim::OptimizerOptions&) const override {
      sgd_update_(values, grad, {}, {.lr = 2});
      values.clamp_min_(0);
    }
  };
  const Tensor x = leaf({1, 5});
  x.sum().backward();

  Projected(x).step();

  EXPECT_DENSE(x, {0, 3});
}

}  // namespace
}  // namespace lacuna::test
