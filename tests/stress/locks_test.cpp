// A deleter or a user's function may wait for another thread, as one that needs Python's lock does.
// So lacuna must hold none of its own locks while they run.

#include <chrono>
#include <future>
#include <memory>
#include <utility>

#include "harness/fixture.h"
#include "lacuna/autograd/checkpoint.h"

namespace lacuna::test {
namespace {

class NoLockIsHeld : public testing::Test {
 protected:
  /// Waits for `work` on another thread, the first time that it is called.
  void wait_for(const std::function<void()>& work) {
    if (std::exchange(has_started_, true)) return;
    other_ = std::async(std::launch::async, work);
    got_through_ = other_.wait_for(std::chrono::seconds(20)) == std::future_status::ready;
  }

  /// Two ones in borrowed memory, whose deleter waits for `work`.
  Tensor borrowed(const std::function<void()>& work) {
    return from_blob(memory_.data(), {2}, [this, work](void*) { wait_for(work); });
  }

  bool got_through() {
    if (other_.valid()) other_.get();
    return got_through_;
  }

  static Tensor new_leaf() { return ones({2}).requires_grad_(); }
  static void run_a_pass() { new_leaf().sum().backward(); }

 private:
  std::array<float, 2> memory_ = {1, 1};
  bool has_started_ = false;
  bool got_through_ = false;
  std::future<void> other_;
};

/// Its backward returns what `gradient` makes.
struct Calling : autograd::Function<Calling> {
  static inline std::function<Tensor(autograd::AutogradContext*)> gradient;

  static Tensor forward(autograd::AutogradContext*, const Tensor& a, const Tensor& b) {
    return a + b;
  }
  static autograd::variable_list backward(autograd::AutogradContext* context,
                                          autograd::variable_list) {
    Tensor made = gradient(context);
    return {context->needs_input_grad(0) ? made : Tensor(),
            context->needs_input_grad(1) ? made : Tensor()};
  }
};

struct Saving : autograd::Function<Saving> {
  static Tensor forward(autograd::AutogradContext* context, const Tensor& x, const Tensor& saved) {
    context->save_for_backward({saved});
    return x * 2;
  }
  static autograd::variable_list backward(autograd::AutogradContext* context,
                                          autograd::variable_list grads) {
    return {grads[0] * context->get_saved_variables()[0], Tensor()};
  }
};

TEST_F(NoLockIsHeld, WhenBackwardFreesAGradientThatItHasCopied) {
  const Tensor x = new_leaf();
  Calling::gradient = [&](autograd::AutogradContext*) { return borrowed(run_a_pass); };

  Calling::apply(x, ones({2})).sum().backward();

  EXPECT_TRUE(got_through());
  EXPECT_TRUE(equal(x.grad(), ones({2})));
}

TEST_F(NoLockIsHeld, WhenBackwardReplacesAGrad) {
  const Tensor x = new_leaf();
  // Elements that share memory cannot be added to in place.
  x.mutable_grad() = borrowed(run_a_pass).slice(0, 0, 1).expand({2});

  x.sum().backward();

  EXPECT_TRUE(got_through());
  EXPECT_TRUE(equal(x.grad(), full({2}, 2.0)));
}

TEST_F(NoLockIsHeld, WhenAHookIsRemoved) {
  const Tensor x = new_leaf();
  const unsigned id =
      x.register_hook([held = borrowed([x] { x.sum().backward(); })](const Tensor&) {});

  x.remove_hook(id);

  EXPECT_TRUE(got_through());
}

TEST_F(NoLockIsHeld, WhenAViewDropsItsOldHistory) {
  const auto stale_view = [](const std::function<void(const Tensor&)>& before_the_write) {
    const Tensor base = new_leaf() * 2;
    Tensor view = base.slice(0, 0, 1);
    before_the_write(view);
    base.mul_(new_leaf());
    return view;
  };
  const Tensor other = stale_view([](const Tensor&) {});
  const Tensor view = stale_view([&](const Tensor& fresh) {
    fresh.register_hook([held = borrowed([other] { other.grad_fn(); })](const Tensor&) {});
  });

  view.grad_fn();

  EXPECT_TRUE(got_through());
}

TEST_F(NoLockIsHeld, WhenACustomFunctionReleasesWhatItSaved) {
  const Tensor x = new_leaf();
  Tensor loss;
  const auto second_pass = [&] { EXPECT_RAISES(loss.backward(ones({2})), "retain_graph"); };
  loss = Saving::apply(x, borrowed(second_pass));

  loss.backward(ones({2}));

  EXPECT_TRUE(got_through());
}

TEST_F(NoLockIsHeld, InACustomBackwardAndEachPassKnowsWhatItWants) {
  const Tensor a = new_leaf();
  const Tensor b = new_leaf();
  const Tensor sum = Calling::apply(a, b);
  const auto gradient_of = [&](const Tensor& leaf) {
    return autograd::grad({sum}, {leaf}, {ones({2})}, true)[0];
  };
  Calling::gradient = [&](autograd::AutogradContext* context) {
    wait_for([&] { EXPECT_TRUE(equal(gradient_of(b), ones({2}))); });
    EXPECT_NE(context->needs_input_grad(0), context->needs_input_grad(1));
    return ones({2});
  };

  EXPECT_TRUE(equal(gradient_of(a), ones({2})));

  EXPECT_TRUE(got_through());
}

TEST_F(NoLockIsHeld, WhenACheckpointRunsItsFunctionAgain) {
  const Tensor x = new_leaf();
  Tensor y;
  const auto gradient = [&] { return autograd::grad({y}, {x}, {ones({2})}, true)[0]; };
  y = autograd::checkpoint(
      [&](const Tensor& input) {
        if (y.defined()) wait_for([&] { EXPECT_TRUE(equal(gradient(), full({2}, 3.0))); });
        return Saving::apply(input, full({2}, 3.0));
      },
      x);

  EXPECT_TRUE(equal(gradient(), full({2}, 3.0)));

  EXPECT_TRUE(got_through());
}

}  // namespace
}  // namespace lacuna::test
