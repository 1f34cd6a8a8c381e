#include <gtest/gtest.h>

#include <memory>
#include <new>

#include "lacuna/lacuna.h"
#include "lacuna/optim/adagrad.h"
#include "lacuna/optim/lbfgs.h"
#include "lacuna/optim/rmsprop.h"
#include "stress/host/heap.h"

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

  /// Copies of the parameters, their gradients and the optimiser's state.
  Tensors state() const {
    Tensors all;
    for (const Tensor& parameter : parameters) {
      all.push_back(parameter.detach().to_dense().clone());
      if (parameter.grad().defined()) all.push_back(parameter.grad().to_dense().clone());
    }
    for (const auto& item : optimizer->state_dict()) all.push_back(item.value().to_dense());
    return all;
  }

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

bool same(const Tensors& a, const Tensors& b) {
  return std::ranges::equal(a, b, [](const Tensor& x, const Tensor& y) { return x.equal(y); });
}

/// Fails the first allocation of `call`, then the second, and so on until it gets through. From
/// that allocation on there is no memory at all. Each failure must leave `training` as it was.
void fail_each_allocation(const Training& training, const std::function<void()>& call) {
  const Tensors before = training.state();
  for (int64_t successes = 0;; ++successes) {
    empty_cache();
    try {
      run_short_of_memory(successes, call);
      EXPECT_GT(successes, 0);
      return;
    } catch (const std::bad_alloc&) {
      ASSERT_TRUE(same(training.state(), before)) << "after " << successes << " allocations";
    }
  }
}

TEST(FailedAllocation, InForwardOrBackwardChangesNoGradient) {
  const Training training(maker<optim::SGD>(optim::SGDOptions(0.1)));
  const Training untroubled(maker<optim::SGD>(optim::SGDOptions(0.1)));

  // The first pass makes the gradients, and the second adds to them.
  for (int pass = 0; pass < 2; ++pass) {
    untroubled.loss().backward();
    fail_each_allocation(training, [&] { training.loss().backward(); });
    EXPECT_TRUE(same(training.state(), untroubled.state()));
  }
}

TEST(FailedAllocation, InAnOptimisersStepChangesNoParameterOrState) {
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
      fail_each_allocation(training, [&] { training.optimizer->step(); });
      EXPECT_TRUE(same(training.state(), untroubled.state()));
    }
  }
}

TEST(FailedAllocation, InLbfgsChangesNoParameterOrHistory) {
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
    } catch (const std::bad_alloc&) {
      training.optimizer->zero_grad();
      throw;
    }
    training.optimizer->zero_grad();
  };
  const Training training(make);
  const Training untroubled(make);
  step(training);
  step(untroubled);

  fail_each_allocation(training, [&] { step(training); });

  step(untroubled);
  EXPECT_TRUE(same(training.state(), untroubled.state()));
}

TEST(FailedAllocation, DoesNotStopAGraphFromBeingFreed) {
  const Tensor leaf = ones({1}).requires_grad_();
  const size_t before = memory_stats().allocated;
  Tensor total = leaf * leaf;
  for (int i = 0; i < 1000; ++i) total = total * leaf.exp() + leaf.sin() * leaf.cos();
  total = total.exp();

  EXPECT_TRUE(run_short_of_memory(0, [&] { total.reset(); }));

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
  const auto [bytes, blocks] = held_after(5, 10);

  const auto [later_bytes, later_blocks] = held_after(11, 160);

  EXPECT_EQ(later_bytes, bytes);
  // The allocator keeps a list for each size class that it has seen.
  EXPECT_LT(later_blocks, blocks + 75);
}

}  // namespace
}  // namespace lacuna::test
