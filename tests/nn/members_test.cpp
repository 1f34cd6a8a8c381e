// A module's own members, when it is cloned or a submodule is replaced.

#include "harness/fixture.h"

namespace lacuna::test {
namespace {

/// Its pattern is drawn at random, and neither it nor the views of the values are registered.
struct SharedValues : nn::Cloneable<SharedValues> {
  SharedValues() { SharedValues::reset(); }
  void reset() override {
    values = register_parameter("values", ones(12));
    weight = graph::from_edge_index(randint(8, {2, 12}), 8, values);
    last = values.slice(0, 4).unsqueeze(1);
  }
  Tensor forward(const Tensor& x) const { return mm(weight, x) + last; }

  Tensor values, weight, last;
};

TEST(Members, ThatShareAParameterFollowItInAClone) {
  const auto layer = std::make_shared<SharedValues>();
  layer->values.data().normal_();
  const Tensor x = randn({8, 1});
  const Tensor before = layer->forward(x);
  std::shared_ptr<SharedValues> copy;
  {
    const NoGradGuard no_grad;
    copy = std::dynamic_pointer_cast<SharedValues>(layer->clone());
  }

  EXPECT_TRUE(equal(copy->forward(x), before));
  before.sum().backward();
  copy->forward(x).sum().backward();
  EXPECT_TRUE(equal(copy->values.grad(), layer->values.grad()));
  copy->values.data().mul_(2);
  EXPECT_TRUE(equal(copy->forward(x), before * 2));
  EXPECT_TRUE(equal(layer->forward(x), before));
}

TEST(Members, ThatAParameterHasLeftBehindRaise) {
  const auto layer = std::make_shared<SharedValues>();

  layer->to(kFloat64);
  EXPECT_RAISES(layer->clone(), "clone", "keeps a view", "in forward()");
  layer->to(kFloat32);
  EXPECT_RAISES(layer->forward(ones({8, 1})), "is stale", "Module::to");
}

TEST(Members, ThatAFrozenParameterHasLeftBehindRaiseInInference) {
  const NoGradGuard no_grad;
  const auto layer = std::make_shared<SharedValues>();
  layer->requires_grad_(false);

  layer->to(kFloat64);

  EXPECT_RAISES(layer->forward(ones({8, 1})), "is stale", "Module::to");
}

struct WithMember : nn::Module {
  Tensor forward(const Tensor& x) const { return fc(x); }

  nn::Linear fc = register_module("fc", nn::Linear(2, 2));
};

TEST(Members, RefuseAReplacementOfAnotherClass) {
  WithMember net;

  EXPECT_RAISES(net.replace_module("fc", nn::SparseLinear::from_dense(net.fc, 0.5)),
                "replace_module", "\"fc\"", "AnyModule", "Sequential");

  EXPECT_TRUE(net.named_parameters()["fc.weight"].is_same(net.fc->weight));
}

TEST(Members, ThatWereReplacedRaiseUntilTheyAreAssigned) {
  WithMember net;
  const nn::Linear old = net.fc;
  const nn::Linear fresh(2, 2);
  const Tensor x = randn({1, 2});
  const Tensor before = net.forward(x);

  const nn::Linear result = net.replace_module("fc", fresh);
  EXPECT_RAISES(net.forward(x), "Linear", "was replaced", "Assign the result");
  net.fc = result;

  EXPECT_TRUE(equal(net.forward(x), fresh(x)));
  EXPECT_TRUE(equal(old(x), before));
}

TEST(Members, MayBeAssignedBeforeTheyAreReplacedAndTheOldOneKept) {
  WithMember net;
  const nn::Linear teacher = net.fc;
  const Tensor x = randn({1, 2});
  const Tensor before = net.forward(x);

  net.fc = nn::Linear(2, 2);
  net.replace_module("fc", net.fc);

  EXPECT_TRUE(equal(teacher(x), before));
  EXPECT_TRUE(net.named_parameters()["fc.weight"].is_same(net.fc->weight));
}

struct WithAnyMember : nn::Module {
  nn::AnyModule fc{register_module("fc", nn::Linear(2, 2))};
};

TEST(Members, OfAnyClassRaiseUntilTheyAreAssignedAndMayWrapTheOldOne) {
  WithAnyMember net;
  const Tensor x = randn({1, 2});
  const nn::Linear wider = net.replace_module("fc", nn::Linear(2, 5));
  EXPECT_RAISES(net.fc.forward(x), "was replaced");
  net.fc = nn::AnyModule(wider);

  const auto wrapper = std::make_shared<WithMember>();
  wrapper->fc = wrapper->replace_module("fc", wider);
  net.fc = nn::AnyModule(wrapper);
  net.replace_module("fc", wrapper);

  EXPECT_TRUE(equal(net.fc.forward(x), wider(x)));
}

TEST(Members, OfAContainerTakeAnyReplacement) {
  const nn::Linear old(2, 2);
  const nn::Sequential model(old);
  const nn::SparseLinear pruned = nn::SparseLinear::from_dense(old, 0.5);
  const Tensor x = randn({1, 2});

  model->replace_module("0", pruned);

  EXPECT_TRUE(equal(model->forward(x), pruned(x)));
  EXPECT_FALSE(equal(old(x), pruned(x)));
}

}  // namespace
}  // namespace lacuna::test
