#include <gmock/gmock.h>

#include <memory>
#include <new>

#include "harness/shortage.h"
#include "io/file_fixture.h"
#include "lacuna/lacuna.h"
#include "lacuna/optim/adagrad.h"
#include "lacuna/optim/lbfgs.h"
#include "lacuna/optim/rmsprop.h"
#include "stress/host/heap.h"
#include "stress/workload.h"

namespace lacuna::test {
namespace {

using Tensors = std::vector<Tensor>;
using MakeOptimizer = std::function<std::unique_ptr<optim::Optimizer>(const Tensors&)>;

template <class Optimizer, class Options>
MakeOptimizer maker(const Options& options) {
  return [options](const Tensors& all) { return std::make_unique<Optimizer>(all, options); };
}

Tensor wave(IntArrayRef sizes) {
  const Tensor result = empty(sizes);
  return result.copy_(arange(result.numel(), kFloat32).sin().view(sizes));
}

/// Out of order, and with duplicates.
Tensor scattered(int64_t nodes, int64_t entries) {
  const Tensor i = arange(entries);
  return sparse_coo_tensor(stack({(i * i).remainder(nodes), (i * 5).remainder(nodes)}),
                           wave({entries}), {nodes, nodes});
}

/// Copies of the parameters, their gradients and the optimiser's state.
Tensors state_of(const optim::Optimizer& optimizer) {
  Tensors all;
  for (const Tensor& parameter : optimizer.parameters()) {
    all.push_back(parameter.detach().to_dense().clone());
    if (parameter.grad().defined()) all.push_back(parameter.grad().to_dense().clone());
  }
  for (const auto& item : optimizer.state_dict()) all.push_back(item.value().to_dense());
  return all;
}

/// Has each kind of parameter and gradient that an optimiser treats in its own way.
struct Training {
  explicit Training(const MakeOptimizer& make) {
    for (const Tensor& parameter : parameters) parameter.requires_grad_();
    optimizer = make(parameters);
  }

  /// On a new graph, so that its caches are filled each time.
  Tensor loss(int64_t nodes = 6) const {
    const Tensor graph = scattered(nodes, 3 * nodes);
    const Tensor rows = arange(nodes).remainder(5);
    Tensor x = embedding(table, rows, -1, false, true) +
               embedding(narrow_table, rows, -1, false, true).to(kFloat32);
    x = linear(sparse::mm(sparse::softmax(graph, 1), x), weight).relu();
    x = sparse::attention(graph, x, x.mm(transposed), x.mm(narrow.to(kFloat32)));
    x = linear(linear(x, compressed), uncoalesced);
    return nn::functional::cross_entropy(x, rows.remainder(4));
  }

  Tensors state() const { return state_of(*optimizer); }

  Tensor weight = wave({4, 4});
  Tensor transposed = wave({4, 8}).slice(1, 0, 8, 2).t();
  Tensor narrow = wave({4, 4}).to(kBFloat16);
  Tensor table = wave({9, 4});
  Tensor narrow_table = wave({9, 4}).to(kBFloat16);
  Tensor compressed = scattered(4, 7).to_sparse_csr();
  Tensor uncoalesced = scattered(4, 9);
  Tensors parameters = {weight, uncoalesced, transposed, narrow, table, narrow_table, compressed};
  std::unique_ptr<optim::Optimizer> optimizer;
};

/// Fails the first allocation of `call`, then the second, and so on until it gets through. From
/// that allocation on there is no memory at all. Each failure must leave `subject` as it was.
template <class Subject>
void fail_each_allocation(Scarce what, const Subject& subject, const std::function<void()>& call) {
  const Tensors before = subject.state();
  for (int64_t successes = 0;; ++successes) {
    try {
      run_short_of(what, successes, call);
      EXPECT_GT(successes, 0);
      return;
    } catch (const std::bad_alloc&) {
      ASSERT_EQ(what, Scarce::Everything);
    } catch (const Error& error) {
      ASSERT_THAT(error.what(), testing::HasSubstr("Out of memory"));
    }
    ASSERT_TRUE(same(subject.state(), before)) << "after " << successes << " allocations";
  }
}

class FailedAllocation : public testing::TestWithParam<Scarce> {};
INSTANTIATE_TEST_SUITE_P(, FailedAllocation,
                         testing::Values(Scarce::Elements, Scarce::Blocks, Scarce::Everything));

TEST_P(FailedAllocation, InForwardOrBackwardChangesNoGradient) {
  const Training training(maker<optim::SGD>(optim::SGDOptions(0.1)));
  const Training untroubled(maker<optim::SGD>(optim::SGDOptions(0.1)));

  // The first pass makes the gradients, and the second adds to them.
  for (int pass = 0; pass < 2; ++pass) {
    untroubled.loss().backward();
    fail_each_allocation(GetParam(), training, [&] { training.loss().backward(); });
    EXPECT_TRUE(same(training.state(), untroubled.state()));
  }
}

TEST_P(FailedAllocation, InAnOptimisersStepChangesNoParameterOrState) {
  using namespace optim;
  for (const MakeOptimizer& make :
       {maker<SGD>(SGDOptions(0.1)), maker<SGD>(SGDOptions(0.1).momentum(0.5).dampening(0.5)),
        maker<Adam>(AdamOptions(0.1)), maker<AdamW>(AdamWOptions(0.1).amsgrad(true)),
        maker<SparseAdam>(SparseAdamOptions(0.1)), maker<Adagrad>(AdagradOptions(0.1)),
        maker<RMSprop>(RMSpropOptions(0.1).momentum(0.5).centered(true))}) {
    const Training training(make);
    const Training untroubled(make);
    // The first step makes the state, and the second changes it.
    for (int step = 0; step < 2; ++step) {
      untroubled.loss().backward();
      untroubled.optimizer->step();
      training.loss().backward();
      fail_each_allocation(GetParam(), training, [&] { training.optimizer->step(); });
      EXPECT_TRUE(same(training.state(), untroubled.state()));
    }
  }
}

TEST_P(FailedAllocation, InLbfgsChangesNoParameterOrHistory) {
  const MakeOptimizer make = [](const Tensors& all) {
    return std::make_unique<optim::LBFGS>(Tensors{all[0], all[1]},
                                          optim::LBFGSOptions().max_iter(2));
  };
  const auto step = [](const Training& training) {
    try {
      training.optimizer->step([&] {
        training.optimizer->zero_grad();
        Tensor loss = sparse::mm(training.uncoalesced, training.weight).square().sum();
        loss.backward();
        return loss;
      });
    } catch (...) {
      training.optimizer->zero_grad();
      throw;
    }
    training.optimizer->zero_grad();
  };
  const Training training(make);
  const Training untroubled(make);
  step(training);
  step(untroubled);

  fail_each_allocation(GetParam(), training, [&] { step(training); });

  step(untroubled);
  EXPECT_TRUE(same(training.state(), untroubled.state()));
}

/// A user's object, which needs memory to go back to its former state.
struct Average {
  io::NamedTensors state_dict() const { return {{"value", value}}; }
  void load_state_dict(const io::NamedTensors& state) { value = state["value"].clone(); }

  Tensor value;
};

/// Two pruned layers that have taken a step, and hold its gradients.
struct PrunedRun {
  explicit PrunedRun(const MakeOptimizer& make, double slope = 1)
      : optimizer(make(model->parameters())), average{full({500}, slope)} {
    checkpoint.add("model", model).add("loader", *loader).add("average", average);
    checkpoint.add("optimizer", *optimizer).add("regrowth", regrowth);
    optimizer->step([&] {
      optimizer->zero_grad();
      Tensor loss = model->forward(wave({3, 6}) * slope).square().sum();
      loss.backward();
      return loss;
    });
  }

  Tensors state() const {
    Tensors all = state_of(*optimizer);
    all.insert(all.end(), {regrowth.state_dict()["step_count"], loader->state_dict()["position"],
                           average.value});
    // A regrown entry is a stored zero, which only the pattern shows.
    for (const Tensor& parameter : optimizer->parameters()) {
      if (parameter.layout() != kStrided) all.push_back(parameter.detach().to_sparse().indices());
    }
    return all;
  }

  static nn::SparseLinear layer(int64_t in, int64_t out) {
    return nn::SparseLinear(wave({out, in}).relu().to_sparse_csr(), wave({out}));
  }

  /// The second is larger, so that the blocks that the first has freed do not serve it.
  nn::Sequential model{layer(6, 8), layer(8, 200)};
  std::unique_ptr<optim::Optimizer> optimizer;
  optim::PruneAndRegrow regrowth{*model, *optimizer,
                                 optim::PruneAndRegrowOptions(100).interval(1).fraction(0.5)};
  std::unique_ptr<data::DataLoader<data::Example<>>> loader =
      data::make_data_loader(data::TensorDataset(arange(4), arange(4)), 2);
  Average average;
  Checkpoint checkpoint;
};

class RefusedTensor : public io::FileFixture {
 protected:
  static std::vector<MakeOptimizer> makers() {
    return {maker<optim::Adam>(optim::AdamOptions(0.1)),
            maker<optim::LBFGS>(optim::LBFGSOptions(0.1).max_iter(2))};
  }
};

TEST_F(RefusedTensor, InPruneAndRegrowChangesNoLayerOrState) {
  for (const MakeOptimizer& make : makers()) {
    PrunedRun run(make);
    PrunedRun untroubled(make);
    untroubled.regrowth.step();
    ASSERT_FALSE(same(run.state(), untroubled.state()));

    fail_each_allocation(Scarce::Elements, run, [&] { run.regrowth.step(); });

    EXPECT_TRUE(same(run.state(), untroubled.state()));
  }
}

TEST_F(RefusedTensor, InALoadChangesNoPartOfTheCheckpoint) {
  const std::filesystem::path path = folder() / "run.safetensors";
  for (const MakeOptimizer& make : makers()) {
    PrunedRun saved(make, -2);
    saved.regrowth.step();
    saved.loader->begin();
    saved.checkpoint.save(path);
    const PrunedRun run(make);

    fail_each_allocation(Scarce::Elements, run, [&] { run.checkpoint.load(path); });

    run.optimizer->zero_grad();
    saved.optimizer->zero_grad();
    EXPECT_TRUE(same(run.state(), saved.state()));
  }
}

TEST(Leaks, NoneFromAGraphThatIsFreedWithNoMemoryToSpare) {
  const Tensor leaf = ones({1}).requires_grad_();
  const size_t before = memory_stats().allocated;
  Tensor total = leaf * leaf;
  for (int i = 0; i < 1000; ++i) total = total * leaf.exp() + leaf.sin() * leaf.cos();
  total = total.exp();

  EXPECT_TRUE(run_short_of(Scarce::Everything, 0, [&] { total.reset(); }));

  EXPECT_EQ(memory_stats().allocated, before);
}

TEST(Leaks, NoneFromStepsWithChangingShapesAndPatterns) {
  const Training training(maker<optim::Adam>(optim::AdamOptions(0.01)));
  const auto held_after = [&](int64_t first, int64_t last) {
    for (int64_t nodes = first; nodes <= last; ++nodes) {
      const Tensor dropped = training.loss(nodes + 1);
      const Tensor graph = scattered(nodes, 2 * nodes);
      sparse::mm(graph, graph.t()).to_sparse_csc().sum({0});
      sparse::mm(training.compressed, scattered(4, nodes));
      autograd::grad({training.loss(nodes)}, {training.weight}, {}, true, true);
      training.loss(nodes).backward();
      training.optimizer->step();
      training.optimizer->zero_grad();
    }
    // It takes the place of the last product, which the parameter's pattern remembers.
    sparse::mm(training.compressed, training.compressed);
    return std::pair(memory_stats().allocated, live_blocks());
  };
  // Narrow and wide products each cache something on the pattern, once.
  const auto [bytes, blocks] = held_after(5, 40);

  const auto [later_bytes, later_blocks] = held_after(41, 190);

  EXPECT_EQ(later_bytes, bytes);
  // The allocator keeps a list for each size class that it has seen.
  EXPECT_LT(later_blocks, blocks + 75);
}

}  // namespace
}  // namespace lacuna::test
