#include "lacuna/autograd/interception.h"

#include <string>
#include <vector>

#include "harness/fixture.h"

namespace lacuna::test {
namespace {

using Log = std::vector<std::string>;

/// Takes the gradient of one leaf, and commits its double.
class Doubling final : public autograd::Interception {
 public:
  Doubling(Tensor leaf, Log& log, bool refuses)
      : leaf_(std::move(leaf)), log_(log), refuses_(refuses) {}

  bool take(const Tensor& leaf, const Tensor& gradient) override {
    if (!leaf.is_same(leaf_)) return false;
    log_.emplace_back("take");
    doubled_ = gradient * 2;
    return true;
  }
  void finish() override {
    if (refuses_) throw Error("refused");
  }
  void commit() override { leaf_.mutable_grad() = doubled_; }
  void fail(std::string_view reason) override { log_.emplace_back(reason); }

 private:
  Tensor leaf_;
  Tensor doubled_;
  Log& log_;
  bool refuses_;
};

std::shared_ptr<const void> doubling(const Tensor& leaf, Log& log, bool refuses = false) {
  return autograd::intercept_backward([leaf, &log, refuses](const Tensors&) {
    return std::make_unique<Doubling>(leaf, log, refuses);
  });
}

LACUNA_SUITE(Interception, layouts());

TEST_P(Interception, GetsAWholeGradientAsSoonAsItIsCompleteWhileItIsHeld) {
  const Tensor a = matrix_a().requires_grad_();
  const Tensor x = leaf(1);
  // This keeps the node of `a`, which is then older than that of `scale`.
  const Tensor earlier = a.sum();
  const Tensor scale = x * 3;
  Log log;
  scale.register_hook([&](const Tensor&) { log.emplace_back("hook"); });
  auto held = doubling(a, log);

  (a * scale + a).sum().backward();

  EXPECT_EQ(log, Log({"take", "hook"}));
  EXPECT_SPARSE(a.grad(), {{8, _, 8}, {_, 8, _}});
  EXPECT_DENSE(x.grad(), 18);
  held.reset();
  earlier.backward();
  EXPECT_SPARSE(a.grad(), {{9, _, 9}, {_, 9, _}});
}

TEST_P(Interception, CanFailThePassForAll) {
  const Tensors leaves = {leaf(1), leaf(2), leaf(3)};
  Log first;
  Log second;
  const auto held = {doubling(leaves[0], first), doubling(leaves[1], second, true)};

  EXPECT_RAISES((leaves[0] * leaves[1] * leaves[2]).backward(), "refused");

  EXPECT_EQ(first, Log({"take", "refused"}));
  for (const Tensor& each : leaves) EXPECT_FALSE(each.grad().defined());
}

}  // namespace
}  // namespace lacuna::test
