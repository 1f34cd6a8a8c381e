// Memory from elsewhere may hold true as any byte but 0.

#include <array>
#include <functional>

#include "harness/fixture.h"

namespace lacuna::test {
namespace {

LACUNA_SUITE(BoolBytes, targets());

/// The same truths twice: as bytes of many values, and as 0 and 1.
struct Twins {
  Twins(int64_t count, int64_t step, Device device) {
    constexpr std::array<uint8_t, 7> kBytes = {255, 0, 2, 1, 128, 0, 64};
    for (int64_t i = 0; i < count; ++i) {
      // A long stretch of false is passed over in another way.
      bytes.push_back(i > count / 3 && i < count - 9 ? 0 : kBytes[i * step % kBytes.size()]);
      truths.push_back(bytes.back() != 0 ? 1 : 0);
    }
    memory = from_blob(bytes.data(), {count}, kUInt8).clone().to(device);
    foreign = from_blob(memory.data_ptr(), {count}, TensorOptions(kBool).device(device));
    plain = tensor(truths).to(device, kBool);
  }

  std::vector<uint8_t> bytes;
  std::vector<int64_t> truths;
  Tensor memory;
  Tensor foreign;
  Tensor plain;
};

TEST_P(BoolBytes, AnyButZeroIsTrueInEveryOp) {
  using In = const Tensor&;
  const auto numbers = [](In like) { return arange(like.numel(), like.options().dtype(kFloat32)); };
  const std::vector<std::function<Tensor(In, In)>> ops = {
      [](In a, In) { return a; },
      [](In a, In) { return a.to(kUInt8); },
      [](In a, In) { return a.to(kFloat16); },
      [](In a, In) { return a.sum(); },
      [](In a, In) {
        return a.view({2, -1}).sum(0);
      },
      [](In a, In) { return a.slice(0, 0, 1).prod(); },
      [](In a, In) { return a.cumsum(0); },
      [](In a, In) { return a.nonzero(); },
      [](In a, In) {
        return a.view({-1, 2}).all(1);
      },
      [](In a, In) {
        return a.view({-1, 2}).any(1);
      },
      [](In a, In) { return a.flip(0).argmax(); },
      [](In a, In) { return a.argsort(true, 0); },
      [](In a, In) { return unique(a); },
      [](In a, In) { return ~a; },
      [](In a, In) { return a == true; },
      [](In a, In) { return a * 3; },
      [](In a, In b) { return a & b; },
      [](In a, In b) { return a | b; },
      [](In a, In b) { return a ^ b; },
      [](In a, In b) { return a * b; },
      [](In a, In b) { return a + b; },
      [](In a, In b) { return a == b; },
      [](In a, In b) { return a != b; },
      [](In a, In b) { return a < b; },
      [](In a, In b) {
        return a.view({2, -1}).t() & b.view({-1, 2});
      },
      [](In a, In b) { return a ^ b[0]; },
      [](In a, In b) { return a & b[0].cpu(); },
      [](In a, In b) { return a + b.to(kUInt8); },
      [](In a, In b) { return b.to(kInt8) * a; },
      [](In a, In b) { return a.clone().logical_and(b); },
      [](In a, In b) { return tensor(int64_t{a.equal(b.logical_or(a) & a)}); },
      [](In a, In) { return tensor(a[0].item<int64_t>()); },
      [](In a, In b) { return a.index({b}); },
      [](In a, In) { return a.to_sparse().indices(); },
      [](In a, In) {
        return a.view({2, -1}).to_sparse_csr().sum();
      },
      [&](In a, In) { return numbers(a).masked_select(a); },
      [&](In a, In) { return numbers(a).masked_fill(a, -1); },
      [&](In a, In) { return where(a, numbers(a), -numbers(a)); },
  };
  for (const int64_t count : {6, 2000}) {
    const Twins a(count, 1, device());
    const Twins b(count, 3, device());

    for (size_t op = 0; op < ops.size(); ++op) {
      EXPECT_TRUE(
          equal(ops[op](a.foreign, b.foreign).to(kFloat64), ops[op](a.plain, b.plain).to(kFloat64)))
          << "op " << op << " on " << count;
    }
    EXPECT_EQ(a.foreign.sum().item<int64_t>(), std::ranges::count(a.truths, 1));
    EXPECT_TRUE(equal(a.memory.cpu(), tensor(a.bytes).to(kUInt8)));
  }
}

TEST(BoolBytesOfAnOwner, AreSeenAsTheyChange) {
  std::array<uint8_t, 3> bytes = {0, 1, 0};
  const Tensor mask = from_blob(bytes.data(), {3}, kBool);

  bytes = {200, 0, 7};

  EXPECT_TRUE(equal(mask.nonzero().view(-1), tensor({0, 2})));
  EXPECT_TRUE(equal(mask, tensor({true, false, true})));
}

}  // namespace
}  // namespace lacuna::test
