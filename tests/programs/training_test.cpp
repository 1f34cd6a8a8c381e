// Random training loops of modules that keep a tensor derived from a parameter. In each step the
// model must give the loss and gradients of a twin that is built afresh and keeps nothing, or raise
// for a reason that it deserves. LACUNA_PROGRAMS and LACUNA_FIRST_SEED work as for the others.

#include <gmock/gmock.h>

#include <array>
#include <functional>
#include <memory>
#include <string>

#include "harness/fixture.h"
#include "io/file_fixture.h"
#include "programs/dice.h"
#include "programs/seeds.h"

namespace lacuna::test::programs {
namespace {

constexpr int64_t kGraphNodes = 4;
constexpr int64_t kGraphEdges = 6;

/// A step on the way from a parameter to an adjacency. All keep weights positive.
struct Derivation {
  const char* name;
  Tensor (*apply)(const Tensor&);
  /// Whether the result must follow its operand. Others may, or may be copies.
  bool is_view = false;
};
using Derived = const Tensor&;

Tensor unsorted_ends() { return tensor({{3, 0, 2, 1, 0, 2}, {1, 1, 2, 0, 3, 0}}); }
Tensor repeating_ends() { return tensor({{3, 0, 2, 3, 2, 0}, {1, 1, 2, 1, 2, 3}}); }
Tensor in_layout(Layout layout, const Tensor& values) {
  return graph::from_edge_index(unsorted_ends(), kGraphNodes).to_sparse(layout).with_values(values);
}

const auto kOfValues = std::to_array<Derivation>({
    {"view",
     [](Derived x) {
       return x.view({2, 3}).flatten();
     },
     true},
    {"split", [](Derived x) { return x.unsqueeze(0).unbind(0)[0]; }, true},
    {"as_strided", [](Derived x) { return x.as_strided({kGraphEdges}, {x.stride(0)}); }, true},
    {"clone", [](Derived x) { return x.clone(); }},
    {"add", [](Derived x) { return x + 0.5; }},
    {"flip", [](Derived x) { return x.flip(0); }},
    {"index",
     [](Derived x) {
       return x.index({tensor({5, 0, 0, 2, 4, 1})});
     }},
    {"cat",
     [](Derived x) {
       return cat({x.slice(0, 2), x.slice(0, 0, 2)});
     }},
    {"sigmoid", [](Derived x) { return x.sigmoid(); }},
    {"square", [](Derived x) { return x.square(); }},
});
const auto kConstructions = std::to_array<Derivation>({
    {"edge list", [](Derived x) { return graph::from_edge_index(unsorted_ends(), kGraphNodes, x); },
     true},
    {"multigraph",
     [](Derived x) { return graph::from_edge_index(repeating_ends(), kGraphNodes, x); }, true},
    {"COO",
     [](Derived x) {
       return sparse_coo_tensor(repeating_ends(), x, {kGraphNodes, kGraphNodes});
     },
     true},
    {"CSR", [](Derived x) { return in_layout(kSparseCsr, x); }, true},
    {"CSC", [](Derived x) { return in_layout(kSparseCsc, x); }, true},
});
const auto kOfAdjacencies = std::to_array<Derivation>({
    {"t", [](Derived a) { return a.t(); }},
    {"coalesce", [](Derived a) { return a.coalesce(); }},
    {"to CSR", [](Derived a) { return a.coalesce().to_sparse_csr(); }},
    {"to BSR",
     [](Derived a) {
       return a.coalesce().to_sparse_bsr({2, 2});
     }},
    {"scale", [](Derived a) { return a * 2; }},
    {"symmetrise", [](Derived a) { return a + a.t(); }},
    {"rows",
     [](Derived a) {
       return a.index_select(0, tensor({1, 0, 3, 3}));
     }},
    {"loops", [](Derived a) { return graph::add_self_loops(a); }},
    {"no loops", [](Derived a) { return graph::remove_self_loops(a); }},
    {"normalise", [](Derived a) { return graph::normalize_rows(a); }},
    {"softmax", [](Derived a) { return sparse::softmax(a, 1); }},
    {"batch", [](Derived a) { return graph::batch({a}).adjacency; }},
});

/// What a model is made of.
struct Recipe {
  explicit Recipe(Dice& dice) : layer(dice.below(5)), samples(dice.percent(30)) {
    for (int64_t left = dice.below(3); left > 0; --left) steps.push_back(dice.one_of(kOfValues));
    steps.push_back(dice.one_of(kConstructions));
    // A sparse parameter is made by the steps so far.
    if (dice.percent(30)) before_parameter = steps.size();
    for (int64_t left = dice.below(3); left > 0; --left)
      steps.push_back(dice.one_of(kOfAdjacencies));
    kept = dice.between(static_cast<int64_t>(before_parameter), std::ssize(steps));
  }

  Tensor derive(Tensor tensor, size_t first, size_t last) const {
    for (size_t i = first; i < last; ++i) tensor = steps[i].apply(tensor);
    return tensor;
  }

  bool keeps_something() const { return kept > before_parameter; }
  bool may_keep_a_copy() const {
    return !std::all_of(steps.begin() + static_cast<int64_t>(before_parameter),
                        steps.begin() + static_cast<int64_t>(kept),
                        std::mem_fn(&Derivation::is_view));
  }

  nn::AnyModule new_layer() const {
    switch (layer) {
      case 0:
        return nn::AnyModule(nn::GCNConv(nn::GCNConvOptions(2, 2).cached(true)));
      case 1:
        return nn::AnyModule(nn::SAGEConv(2, 2));
      case 2:
        return nn::AnyModule(nn::GATConv(nn::GATConvOptions(2, 2).edge_dim(1)));
      case 3:
        return nn::AnyModule(nn::GATv2Conv(nn::GATv2ConvOptions(2, 2).edge_dim(1)));
      default:
        return nn::AnyModule(nn::TransformerConv(nn::TransformerConvOptions(2, 2).edge_dim(1)));
    }
  }

  std::vector<Derivation> steps;
  size_t before_parameter = 0;
  /// How many steps the model takes once, rather than in each pass.
  size_t kept = 0;
  int64_t layer;
  bool samples;
};

struct GraphModel : nn::Cloneable<GraphModel> {
  explicit GraphModel(Recipe given) : recipe(std::move(given)) { GraphModel::reset(); }

  void reset() override {
    const Tensor start = recipe.derive(rand(kGraphEdges) + 1, 0, recipe.before_parameter);
    weights = register_parameter("weights", start.clone());
    kept = recipe.derive(weights, recipe.before_parameter, recipe.kept);
    if (recipe.samples && recipe.kept == recipe.steps.size())
      sampler.emplace(kept, std::vector<int64_t>{-1});
    layer = recipe.new_layer();
    register_module("layer", layer.ptr());
    head = register_module("head", nn::Linear(2, 1));
  }

  Tensor loss() {
    const Tensor x = linspace(-1, 2, 2 * kGraphNodes).view({kGraphNodes, 2});
    const Tensor adjacency = sampler ? sampler->sample(arange(kGraphNodes)).blocks[0]
                                     : recipe.derive(kept, recipe.kept, recipe.steps.size());
    return head(layer.forward(x, adjacency)).sin().sum();
  }

  Recipe recipe;
  Tensor weights, kept;
  std::optional<graph::NeighborSampler> sampler;
  nn::AnyModule layer;
  nn::Linear head = nullptr;
};

Tensor stored(const Tensor& tensor) {
  return tensor.layout() == kStrided ? tensor.detach() : tensor._values();
}

class TrainingRun {
 public:
  TrainingRun(uint64_t seed, std::filesystem::path file) : dice_(seed), file_(std::move(file)) {
    manual_seed(seed);
    model_ = std::make_shared<GraphModel>(Recipe(dice_));
    for (const Derivation& step : model_->recipe.steps) listing += std::string(step.name) + ", ";
    listing += "keeping " + std::to_string(model_->recipe.kept) + ":";
    renew_optimizer();
  }

  /// Returns how many passes agreed before the end, or before an error.
  int run() {
    const bool retains = dice_.percent(25);
    for (int pass = 0; pass < kPasses; ++pass) {
      try {
        optimizer_->zero_grad();
        const Tensor loss = model_->loss();
        loss.backward({}, retains);
        compare_with_twin(loss);
      } catch (const Error& error) {
        EXPECT_TRUE(pass > 0 && (model_->recipe.may_keep_a_copy() || left_behind_)) << error.what();
        EXPECT_THAT(
            error.what(),
            testing::ContainsRegex("is stale|an earlier pass freed|after the graph was recorded"));
        return pass;
      }
      for (int64_t left = dice_.between(1, 2); left > 0; --left) change();
    }
    return kPasses;
  }

  static constexpr int kPasses = 5;
  std::string listing;

 private:
  void renew_optimizer() {
    if (dice_.percent(50)) {
      optimizer_ = std::make_unique<optim::Adam>(model_->parameters(), optim::AdamOptions(0.02));
    } else {
      optimizer_ = std::make_unique<optim::SGD>(model_->parameters(), optim::SGDOptions(0.002));
    }
  }

  void compare_with_twin(const Tensor& loss) const {
    Recipe recipe = model_->recipe;
    recipe.kept = recipe.before_parameter;
    recipe.samples = false;
    GraphModel twin(recipe);
    const Tensors ours = model_->parameters();
    const Tensors theirs = twin.parameters();
    for (size_t i = 0; i < ours.size(); ++i) theirs[i].set_data(ours[i].detach().clone());
    const Tensor expected = twin.loss();
    expected.backward();

    // A sample may sum in another order.
    constexpr Tolerance kRounding = {1e-4, 1e-5};
    EXPECT_TRUE(matches(read(loss), read(expected), kRounding));
    for (size_t i = 0; i < ours.size(); ++i)
      EXPECT_TRUE(matches(read(ours[i].grad()), read(theirs[i].grad()), kRounding)) << i;
  }

  void change() {
    const Tensor& weights = model_->weights;
    const bool may_strand = model_->recipe.keeps_something();
    const auto does = [&](int64_t chance, const char* name) {
      if (!dice_.percent(chance)) return false;
      listing += std::string(" ") + name;
      return true;
    };
    if (does(50, "step")) {
      optimizer_->step();
    } else if (does(15, "write")) {
      stored(weights).mul_(1.25);
    } else if (does(15, "set_data")) {
      const Tensor other = weights.detach().clone();
      stored(other).mul_(0.75);
      weights.set_data(other);
      left_behind_ |= may_strand;
    } else if (does(15, "to")) {
      model_->to(kFloat64);
      model_->to(kFloat32);
      // A cast coalesces plain COO, and no view that reset() makes could follow that.
      can_clone_ &= !weights.is_sparse() || weights.is_edge_list();
      left_behind_ |= may_strand;
    } else if (does(35, "load")) {
      save(std::make_shared<GraphModel>(model_->recipe), file_);
      load(model_, file_);
      left_behind_ |= may_strand && weights.layout() != kStrided;
    } else if (does(40, "replace")) {
      model_->head = model_->replace_module("head", nn::Linear(2, 1));
      renew_optimizer();
    } else if (can_clone_ && !model_->recipe.may_keep_a_copy() && does(100, "clone")) {
      model_ = std::dynamic_pointer_cast<GraphModel>(model_->clone());
      left_behind_ = false;
      renew_optimizer();
    }
  }

  Dice dice_;
  std::filesystem::path file_;
  std::shared_ptr<GraphModel> model_;
  std::unique_ptr<optim::Optimizer> optimizer_;
  /// Whether the parameter has been given other storage than what the model keeps of it.
  bool left_behind_ = false;
  bool can_clone_ = true;
};

class TrainingPrograms : public io::FileFixture {};

TEST_F(TrainingPrograms, FollowTheirParametersOrRaise) {
  const Seeds seeds(600);
  int64_t finished = 0;
  for (int64_t seed = seeds.first; seed < seeds.end && !HasFailure(); ++seed) {
    TrainingRun run(seed, folder() / "model.safetensors");
    EXPECT_NO_THROW(finished += run.run() == TrainingRun::kPasses ? 1 : 0);
    EXPECT_FALSE(HasFailure()) << "seed " << seed << ": " << run.listing;
  }

  if (seeds.end - seeds.first < 100) return;
  // Both ends must be common, or one of them would go unchecked.
  EXPECT_GT(finished, (seeds.end - seeds.first) / 4);
  EXPECT_LT(finished, (seeds.end - seeds.first) * 3 / 4);
}

}  // namespace
}  // namespace lacuna::test::programs
