#include "lacuna/nn/containers.h"

#include <sstream>

#include "harness/fixture.h"
#include "lacuna/random.h"

namespace lacuna::test {
namespace {

using Names = std::vector<std::string>;

struct ScaleImpl : nn::Module {
  static Tensor forward(const Tensor& x) { return x * 2; }
};

struct AffineImpl : nn::Module {
  Tensor forward(const Tensor& x, double shift = 1) const { return x + shift; }
};
LACUNA_MODULE(Affine);

/// Two layers with one weight, one layer under two names, a sparse parameter and a buffer.
struct TiedImpl : nn::Cloneable<TiedImpl> {
  TiedImpl() { TiedImpl::reset(); }
  void reset() override {
    first = register_module("first", nn::Linear(2, 2));
    second = register_module("second", nn::Linear(2, 2));
    second->weight = second->replace_parameter("weight", first->weight);
    register_module("again", first);
    scale = register_parameter("scale", eye(2, kSparseCsr));
    steps = register_buffer("steps", zeros({}, kInt64));
  }
  Tensor forward(const Tensor& x) const { return second(first(linear(x, scale))); }

  nn::Linear first = nullptr, second = nullptr;
  Tensor scale, steps;
};
LACUNA_MODULE(Tied);

TEST(Sequential, RectifiesALinearLayerButNotOneWithItsOwnForward) {
  struct NegatedImpl : nn::LinearImpl {
    using LinearImpl::LinearImpl;
    // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): as users change a layer
    Tensor forward(const Tensor& x) const { return -LinearImpl::forward(x); }
  };
  const nn::Linear plain(3, 4);
  const auto negated = std::make_shared<NegatedImpl>(4, 5);
  const nn::Sequential model(plain, nn::ReLU(), negated, nn::ReLU());
  const Tensor x = randn({6, 3});

  const Tensor expected = negated->forward(plain(x).relu()).relu();

  EXPECT_TRUE(equal(model->forward(x), expected));
  EXPECT_TRUE(allclose(model->forward(x.to_sparse()), expected, 1e-5, 1e-6));
}

TEST(Sequential, LetsTheResultOfAReluInPlaceBeWrittenAgain) {
  const nn::Sequential model(nn::Linear(3, 4), nn::ReLU(true));

  EXPECT_NO_THROW(model->forward(randn({6, 3})).mul_(2).sum().backward());
}

TEST(Sequential, ChainsItsMembersAndNamesThemByPosition) {
  const nn::Sequential net(nn::Linear(2, 1), nn::ReLU(), ScaleImpl(),
                           nn::Functional(leaky_relu, 3));
  nn::init::ones_(net->at<nn::Linear>(0).weight);
  nn::init::zeros_(net->ptr<nn::LinearImpl>(0)->bias);
  net->push_back("last", Affine());

  EXPECT_EQ(net(tensor({1.0, 2.0})).item<float>(), 7);
  EXPECT_EQ(net->named_children().keys(), (Names{"0", "1", "2", "3", "last"}));
  EXPECT_RAISES(net->at<nn::ReLU>(0), "Sequential::at", "Linear");
  EXPECT_RAISES(net[5], "Sequential", "5");
}

TEST(Sequential, NestsExtendsAndIterates) {
  const nn::Sequential inner({{"a", Affine()}, {"b", Affine()}});
  const nn::Sequential outer(inner, nn::Identity());
  outer->extend(*inner);
  outer->extend(*outer);

  Tensor x = zeros(1);
  for (const nn::AnyModule& member : *outer) x = member.forward(x);

  EXPECT_EQ(x.item<float>(), 8);
  EXPECT_TRUE(nn::Sequential()(x).is_same(x));
}

TEST(Sequential, GivesSeveralArgumentsToItsFirstMember) {
  const nn::Sequential net = nn::Sequential(Affine(), nn::ReLU());

  EXPECT_EQ(net(ones(1), 4.0).item<float>(), 5);
  EXPECT_RAISES(net(ones(1), 4), "Affine", "int", "double");
  EXPECT_RAISES(net(ones(1), 4.0, 4.0), "Affine", "3 arguments");
}

TEST(Sequential, RunsWhatReplacesAMember) {
  const nn::Sequential net = nn::Sequential(nn::ReLU(), Affine());

  EXPECT_RAISES(net->Module::replace_module("0", Affine()), "replace_module", "Sequential");
  EXPECT_EQ(net(-ones(1)).item<float>(), 1);
  net->replace_module("0", nn::Identity());
  EXPECT_EQ(net(-ones(1)).item<float>(), 0);
  net->unregister_module("1");
  EXPECT_EQ(net(-ones(1)).item<float>(), -1);
}

TEST(ModuleList, RenumbersOnInsertion) {
  const nn::ModuleList list(nn::Linear(1, 2), nn::Linear(2, 3));

  list->insert(1, nn::ReLU());

  EXPECT_EQ(list->named_parameters().keys(), (Names{"0.weight", "0.bias", "2.weight", "2.bias"}));
  EXPECT_NE(list[1]->as<nn::ReLU>(), nullptr);
  EXPECT_EQ(list->at<nn::Linear>(2).options.out_features(), 3);
  EXPECT_RAISES(list->insert(9, nn::ReLU()), "ModuleList", "9");
}

TEST(ModuleDict, KeepsTheOrderOfInsertion) {
  const nn::ModuleDict dict(nn::ModuleDictImpl::Items{{"z", nn::ReLU().ptr()}});
  dict->insert("a", nn::Linear(1, 1));
  dict->insert("z", nn::Tanh());

  EXPECT_EQ(dict->keys(), (Names{"z", "a"}));
  EXPECT_NE(dict->clone()->as<nn::ModuleDict>()->pop("z")->as<nn::Tanh>(), nullptr);
  EXPECT_TRUE(dict->contains("z"));
  EXPECT_RAISES(dict["b"], "\"b\"");
}

TEST(ModuleTree, PrintsAndWalksItself) {
  const nn::Sequential net(nn::Linear(2, 3), nn::Sequential(nn::Dropout(0.25), nn::Softmax(1)));
  std::ostringstream text;
  Names paths;

  text << net;
  net->apply([&](const std::string& path, nn::Module&) { paths.push_back(path); });

  EXPECT_EQ(text.str(), R"(lacuna::nn::Sequential(
  (0): lacuna::nn::Linear(in_features=2, out_features=3, bias=true)
  (1): lacuna::nn::Sequential(
    (0): lacuna::nn::Dropout(p=0.25)
    (1): lacuna::nn::Softmax(dim=1)
  )
))");
  EXPECT_EQ(paths, (Names{"", "0", "1", "1.0", "1.1"}));
  EXPECT_EQ(net->named_modules().keys(), paths);
  EXPECT_EQ(net->modules(false).size(), 4U);
  EXPECT_RAISES(net->push_back(net), "itself");
}

TEST(Clone, CopiesValuesAndModesButSharesNothing) {
  const Tied net;
  net->scale.set_data(tensor({{0.0, 3.0}, {0.0, 0.0}}).to_sparse_csr());
  net->steps.fill_(7);
  net->second->bias.requires_grad_(false);
  net->first->eval();
  const Tensor x = randn({4, 2});
  const Tensor before = net(x);

  const Tied copy(std::dynamic_pointer_cast<TiedImpl>(net->clone()));
  for (const Tensor& parameter : net->parameters()) parameter.data().mul_(2);

  EXPECT_TRUE(equal(copy(x), before));
  EXPECT_EQ(copy->steps.item<int64_t>(), 7);
  EXPECT_FALSE(copy->second->bias.requires_grad());
  EXPECT_FALSE(copy->first->is_training());
  EXPECT_TRUE(copy->second->is_training());
}

TEST(Clone, KeepsTiesAndLeavesTheRandomStreamAlone) {
  const Tied tied;
  const nn::Linear outside(2, 2);
  outside->bias = outside->replace_parameter("bias", tied->second->bias);
  const nn::Sequential net(tied, outside, outside);
  const RandomState before = get_rng_state();

  const nn::Sequential copy(std::dynamic_pointer_cast<nn::SequentialImpl>(net->clone()));

  const TiedImpl& inner = copy->at<Tied>(0);
  EXPECT_EQ(get_rng_state(), before);
  EXPECT_EQ(copy->named_parameters().keys(), net->named_parameters().keys());
  EXPECT_TRUE(inner.first->weight.is_same(inner.second->weight));
  EXPECT_TRUE(inner.second->bias.is_same(copy->at<nn::Linear>(1).bias));
  EXPECT_EQ(copy[1], copy[2]);
  EXPECT_NE(copy[1], net[1]);
}

TEST(Clone, FollowsAWeightThatWasMadeSparse) {
  const nn::Linear layer(2, 2);
  layer->weight = layer->replace_parameter("weight", eye(2, kSparseCsr));

  const Tensor copied = layer->clone()->as<nn::Linear>()->weight;

  EXPECT_TRUE(equal(copied, layer->weight) && copied.requires_grad());
}

TEST(Clone, UsesAMembersOwnClone) {
  struct ByHand : ScaleImpl {
    std::shared_ptr<Module> clone(const std::optional<Device>&) const override {
      return std::make_shared<ByHand>();
    }
  };

  EXPECT_EQ(nn::Sequential(ByHand())->clone()->as<nn::Sequential>()->forward(ones(1)).item<float>(),
            2);
}

TEST(Clone, NamesAModuleThatCannotBeCopied) {
  EXPECT_RAISES(nn::ModuleList(Affine())->clone(), "Affine", "Cloneable");
}

}  // namespace
}  // namespace lacuna::test
