// Checkpointing, the anomaly mode, the profiler and the pictures.

#include <gmock/gmock.h>

#include <thread>

#include "autograd/true_derivatives.h"
#include "harness/fixture.h"
#include "lacuna/autograd/anomaly_mode.h"
#include "lacuna/autograd/checkpoint.h"
#include "lacuna/autograd/profiler.h"
#include "lacuna/pictures.h"

namespace lacuna::test {
namespace {

namespace profiler = autograd::profiler;
using autograd::checkpoint;
using autograd::DetectAnomalyGuard;
using testing::HasSubstr;

int occurrences(const std::string& text, const std::string& word) {
  int count = 0;
  for (size_t at = text.find(word); at != std::string::npos; at = text.find(word, at + 1)) ++count;
  return count;
}

struct Twice : autograd::Function<Twice> {
  static Tensor forward(autograd::AutogradContext*, const Tensor& x) { return x * 2; }
  static Tensors backward(autograd::AutogradContext*, const Tensors& g) { return {g[0] * 2}; }
};

LACUNA_SUITE(Recomputation, devices());

TEST_P(Recomputation, KeepsNoIntermediatesAndRunsOnceMore) {
  const Tensor x = ones(10'000, on()).requires_grad_();
  int calls = 0;
  const auto deep = [&](Tensor h) {
    ++calls;
    for (int i = 0; i < 10; ++i) h = h.tanh();
    return h;
  };
  const size_t before = memory_stats(device()).allocated;

  const Tensor y = checkpoint(deep, x);
  EXPECT_LT(memory_stats(device()).allocated - before, 2 * x.numel() * sizeof(double));
  y.sum().backward();

  EXPECT_EQ(calls, 2);
  EXPECT_LT(memory_stats(device()).allocated - before, 3 * x.numel() * sizeof(double));
  EXPECT_TRUE(x.grad().equal(autograd::grad({deep(x).sum()}, {x})[0]));
  EXPECT_RAISES(y.sum().backward(), "retain_graph");
}

TEST_P(Recomputation, ReachesCapturedParametersWithTheSameRandomNumbers) {
  const Tensor weight = ones(50, on()).requires_grad_();
  const Tensor y =
      checkpoint([&](const Tensor& x) { return weight * (x * rand_like(x)); }, ones(50, on()));
  const RandomState after_forward = get_rng_state();

  y.sum().backward();

  EXPECT_TRUE(weight.grad().equal(y));
  EXPECT_EQ(get_rng_state(), after_forward);
}

TEST_P(Recomputation, MovesRunningStatisticsOnce) {
  const nn::BatchNorm1d norm(nn::BatchNormOptions(1).momentum(0.5));
  norm->to(device(), kFloat64);

  checkpoint([&](const Tensor& x) { return norm(x); }, leaf({{2}, {6}})).sum().backward();

  EXPECT_DENSE(norm->running_mean, {2});
  EXPECT_DENSE(norm->running_var, {4.5});
  EXPECT_EQ(norm->num_batches_tracked.item<int64_t>(), 1);
}

TEST_P(Recomputation, NestsAndHasTrueDerivativesOfSparseInputs) {
  const auto inner = [](const Tensor& a) { return sparse::softmax(a, 1); };
  const auto outer = [&](const Tensors& x) {
    return mm(checkpoint(inner, x[0].square() / 4), x[1]).tanh();
  };

  expect_true_derivatives([&](const Tensors& x) { return checkpoint(outer, x); },
                          {matrix_a().requires_grad_(), leaf({{0.1}, {0.5}, {-0.3}})});
}

TEST_P(Recomputation, RaisesIfTheSecondRunWouldDiffer) {
  const Tensor x = leaf({1, 2});
  const Tensor weight = dense({3, 4});
  int depth = 1;
  const auto varying = [&](Tensor h) {
    for (int i = 0; i < depth; ++i) h = h.exp();
    return h;
  };
  const Tensor deeper = checkpoint(varying, x);
  const Tensor weighed = checkpoint([&](const Tensor& h) { return h * weight; }, x);
  const Tensor input = x.clone();
  const Tensor stale = checkpoint(varying, input);

  depth = 2;
  weight.mul_(2);
  input.add_(1);

  EXPECT_RAISES(deeper.sum().backward(), "checkpoint", "second time");
  EXPECT_RAISES(weighed.sum().backward(), "in place");
  EXPECT_RAISES(stale.sum().backward(), "checkpoint", "in place");
}

LACUNA_SUITE(AnomalyMode, devices());

TEST_P(AnomalyMode, NamesTheOpThatMakesTheFirstNaN) {
  const Tensor a = sparse({{1, _, 2}, {_, -3, _}});
  const Tensor missing = dense({1, kNaN});
  {
    const DetectAnomalyGuard guard;
    const profiler::RecordFunction scope("layer 2");
    EXPECT_RAISES(dense({1, -1}).log().sum(), "log returned NaN at [1]", "layer 2", "held none");
    EXPECT_RAISES(a.sqrt(), "sqrt returned NaN");
    EXPECT_RAISES(Twice::apply(missing), "Twice", "Input 0 held NaN at [1]");
    EXPECT_DENSE(missing.view({1, 2}).nan_to_num(), {{1, 0}});
  }
  EXPECT_DENSE(dense({-1}).log(), {kNaN});
}

TEST_P(AnomalyMode, NamesTheForwardOpBehindANaNGradient) {
  const Tensor x = leaf({4, 0});
  const Tensor earlier = (x.sqrt() * 0).sum();
  const DetectAnomalyGuard guard;
  const Tensor loss = [&] {
    const profiler::RecordFunction scope("distance");
    return (x.sqrt() * 0).sum();
  }();

  EXPECT_RAISES(loss.backward(), "gradient of sqrt", "[1]", "op 1 ", "float64 [2]", "distance");
  EXPECT_RAISES(earlier.backward(), "gradient of sqrt", "outside the guard");
  EXPECT_FALSE(x.grad().defined());
}

TEST_P(AnomalyMode, CanLeaveResultsUnchecked) {
  const Tensor x = leaf({4, -1});
  const DetectAnomalyGuard guard({.check_forward = false});

  const Tensor loss = where(x > 0, x.sqrt(), 0).sum();

  EXPECT_RAISES(loss.backward(), "gradient of sqrt");
}

TEST_P(AnomalyMode, LetsMaskedScoresAndEmptyRowsPass) {
  const Tensor scores = leaf({{0, -kInf}, {1, 2}});
  const Tensor a = sparse({{1, -kInf}, {_, _}}).requires_grad_();
  const Tensor zero = leaf({0, 0});
  const DetectAnomalyGuard guard;

  EXPECT_NO_THROW((scores.softmax(1).square().sum() + scores.logsumexp(1).sum()).backward());
  EXPECT_NO_THROW(sparse::sum(sparse::softmax(a, 1).square()).backward());
  EXPECT_NO_THROW((zero.norm() + zero.abs().sum() + zero.pow(2).sum()).backward());
}

LACUNA_SUITE(Profiler, devices());

TEST_P(Profiler, CountsEachOpAndItsBackwardOnThisThreadUntilItStops) {
  const Tensor x = leaf({1, 2});
  profiler::Profile profile;
  x.tanh().tanh().sum().backward();
  std::thread([&] { x.tanh(); }).join();
  profile.stop();
  x.tanh();

  std::vector<int64_t> calls;
  for (const profiler::Summary& summary : profile.summaries()) {
    if (summary.name == "tanh") calls.push_back(summary.calls);
  }
  EXPECT_EQ(calls, Shape({2, 2}));
  EXPECT_THAT(profile.table(), HasSubstr("2  tanh backward\n"));
  EXPECT_THAT(profile.table(1), HasSubstr(" more\n"));
}

TEST_P(Profiler, NestsEventsAndSurvivesAnError) {
  const Tensor x = leaf({1, 2});
  const Tensor longer = dense({1, 2, 3});
  const profiler::Profile profile;
  {
    const profiler::RecordFunction scope("step");
    EXPECT_THROW(x * longer, Error);
    Twice::apply(x);
  }

  const std::vector<profiler::Event>& events = profile.events();
  ASSERT_EQ(events.size(), 3);
  EXPECT_EQ(events[0].name, "mul");
  EXPECT_THAT(events[1].name, HasSubstr("Twice"));
  EXPECT_THAT(events[1].inputs, HasSubstr("float64 [2]"));
  EXPECT_EQ(events[2].kind, profiler::Kind::Scope);
  for (size_t i = 1; i < events.size(); ++i) {
    EXPECT_LE(events[i].start, events[i - 1].start);
    EXPECT_LE(events[i].self + events[i - 1].total, events[i].total + 1e-12);
  }
}

TEST(ChromeTrace, KeepsNamesAsText) {
  const profiler::Profile profile;
  { const profiler::RecordFunction scope("\"},\\\n\xff"); }

  EXPECT_THAT(profile.chrome_trace(), HasSubstr(R"("name":"\"},\\\n)"
                                                "\uFFFD\",\"ph\":\"X\""));
}

LACUNA_SUITE(Pictures, layouts());

TEST_P(Pictures, OfAGraphShowEachNodeOnceWithItsForm) {
  const Tensor a = matrix_a().requires_grad_();
  const Tensor shared = sparse::softmax(a, 1);
  const Tensor loss = mm(shared, matrix_x()).sum() + sparse::sum(shared);

  const std::string dot = autograd::to_dot({loss}, {{"a\"];\\N<b>&lt;\n", a}});

  EXPECT_EQ(occurrences(dot, "softmax"), 1) << dot;
  EXPECT_THAT(dot, HasSubstr(std::string(toString(layout())) + " float64 [2, 3]"));
  EXPECT_THAT(dot, HasSubstr(", nnz 3"));
  EXPECT_THAT(dot, HasSubstr(R"(label="a&quot;];\\N&lt;b&gt;&amp;lt;)"
                             "\uFFFD\\n"));
  EXPECT_NO_THROW(loss.backward());
  EXPECT_RAISES(autograd::to_dot({matrix_x()}), "to_dot", "require grad");
}

TEST_P(Pictures, OfAMatrixTellSignsZerosAndNaNApart) {
  const std::string svg =
      sparse::spy(sparse({{4, _, -1}, {0, kNaN, _}}), {.title = "<script>é&\x01\xc3"});

  EXPECT_EQ(occurrences(svg, R"(width="1")"), 4);
  EXPECT_THAT(svg, HasSubstr(R"(x="0" y="0" width="1" height="1" fill="#c2182b" opacity="1.00")"));
  EXPECT_THAT(svg, HasSubstr(R"(x="2" y="0" width="1" height="1" fill="#1657b0")"));
  EXPECT_THAT(svg, HasSubstr(R"(x="0" y="1" width="1" height="1" fill="#bbb")"));
  EXPECT_THAT(svg, HasSubstr(R"(x="1" y="1" width="1" height="1" fill="#000")"));
  EXPECT_THAT(svg, HasSubstr(">&lt;script&gt;é&amp;\uFFFD\uFFFD<"));
}

TEST_P(Pictures, OfALargeMatrixAreBinned) {
  constexpr int64_t kHuge = int64_t{1} << 40;
  const auto cells = [](const std::string& svg) { return occurrences(svg, R"(width="1")"); };

  EXPECT_EQ(cells(sparse::spy(eye(1000, on().layout(layout())), {.bins = 10})), 10);
  EXPECT_EQ(cells(sparse::spy(coo({{0, kHuge - 1}, {5, 7}}, {1, 2}, {kHuge, kHuge}))), 2);
  EXPECT_EQ(cells(sparse::spy(zeros({0, 3}, on().layout(layout())))), 0);
  EXPECT_EQ(cells(sparse::spy(eye(3, on()))), 3);
  EXPECT_RAISES(sparse::spy(uncoalesced_u()), "spy", "two dims");
  EXPECT_RAISES(sparse::spy(matrix_a(), {.bins = 0}), "bins");
}

}  // namespace
}  // namespace lacuna::test
