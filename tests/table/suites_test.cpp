// The checks of values and derivatives that every row of the table of ops goes through.

#include <algorithm>
#include <cmath>
#include <limits>

#include "table/row_test.h"

namespace lacuna::test::table {
namespace {

constexpr std::array<std::array<Strides, 2>, 5> kStridePairs = {
    {{Strides::Transposed, Strides::Transposed},
     {Strides::Sliced, Strides::Sliced},
     {Strides::Contiguous, Strides::Transposed},
     {Strides::Expanded, Strides::Contiguous},
     {Strides::Sliced, Strides::Expanded}}};

/// Compares results with the reference.
class ReferenceTest : public RowTest {
 protected:
  void expect_tensor(const Tensor& actual, const Array& expected, ScalarType dtype, Layout layout,
                     Tolerance tolerance) const {
    ASSERT_TRUE(actual.defined());
    ASSERT_EQ(actual.dtype(), dtype);
    ASSERT_EQ(actual.device(), device());
    ASSERT_EQ(actual.layout(), layout);
    const Array values = read(actual);
    EXPECT_EQ(values.sparse_dim, expected.sparse_dim);
    EXPECT_TRUE(matches(values, rounded(expected, dtype), tolerance));
  }

  void expect_values(const Variant& base, const std::function<bool(const Sample&)>& wanted) {
    for_each_case(base, wanted, [&](const Sample& sample, const Case& c, const Variant& variant) {
      if (sample.refused) {
        EXPECT_TRUE(raises([&] { op().call(c.tensors); }, {}));
        return;
      }
      const Traits& traits = op().traits;
      const Array expected = op().reference(c.arrays);
      const ScalarType dtype = traits.result(variant.dtype);
      Tolerance tolerance = tolerance_of(dtype);
      if (traits.roundings > 1) {
        tolerance.absolute += tolerance.relative *= traits.roundings;
      }
      expect_tensor(op().call(c.tensors), expected, dtype, layout_of_result(traits, c, expected),
                    tolerance);
      for (size_t i = 0; i < sample.inputs.size(); ++i) {
        EXPECT_TRUE(matches(read(c.tensors[i]), c.arrays[i], kExact)) << "it wrote input " << i;
        EXPECT_EQ(c.tensors[i]._version(), 0) << "it wrote input " << i;
      }
    });
  }
};

bool is_filled(const Sample& sample) { return !is_empty(sample); }

class OpValues : public ReferenceTest {};

TEST_P(OpValues, MatchTheReferenceInEachDtype) {
  ASSERT_TRUE(std::any_of(op().samples.begin(), op().samples.end(), is_filled));
  for (const ScalarType dtype : kAllDtypes) {
    if (takes(dtype)) {
      expect_values({.dtype = dtype}, is_filled);
    } else if (op().traits.dtypes != Dtypes::Numbers) {
      for_each_case({.dtype = dtype}, is_filled, [](const Sample&, const Case& c, const Variant&) {
        EXPECT_THROW(op().call(c.tensors), Error);
      });
    }
  }
}

TEST_P(OpValues, MatchTheReferenceOnStridedInputs) {
  for (const ScalarType dtype : {kFloat64, kFloat32, kBFloat16, kInt8}) {
    if (!takes(dtype)) continue;
    for (const auto& strides : kStridePairs) {
      expect_values({.dtype = dtype, .strides = strides}, is_filled);
    }
  }
}

TEST_P(OpValues, MatchTheReferenceOnEmptyInputs) {
  ASSERT_TRUE(std::any_of(op().samples.begin(), op().samples.end(), is_empty))
      << "the row needs a sample with a dim of size 0";
  for (const ScalarType dtype : kAllDtypes) {
    if (takes(dtype)) expect_values({.dtype = dtype}, is_empty);
  }
  expect_values({.dtype = widest(), .strides = {Strides::Sliced, Strides::Transposed}}, is_empty);
}

TEST_P(OpValues, JoinTheGraphJustWhenDifferentiable) {
  for_each_case({.dtype = widest()}, is_accepted,
                [&](const Sample& sample, const Case& c, const Variant&) {
                  EXPECT_FALSE(op().call(c.tensors).requires_grad());
                  for (const size_t i : tracked_inputs(sample))
                    c.tensors[i].requires_grad_(takes(kFloat64));
                  EXPECT_EQ(op().call(c.tensors).requires_grad(), has_gradient(op()));
                });
}

class OpNonFinite : public ReferenceTest {};

TEST_P(OpNonFinite, ValuesSpreadAsInTheReference) {
  for (const ScalarType dtype : kFloatingDtypes) {
    expect_values({.dtype = dtype, .values = Values::NonFinite}, is_accepted);
  }
}

class OpExtremes : public ReferenceTest {};

TEST_P(OpExtremes, AreTreatedAsByTheCLibrary) {
  Numbers extremes = {kNaN};
  for (const double magnitude :
       {0.0,  1e-310, 1e-40, 1e-20, 1e-9,  1e-4,  0.3, 0.99999, 1.0,   9.0,
        20.0, 87.0,   88.5,  100.0, 709.5, 740.0, 1e4, 1e30,    1e300, kInf}) {
    extremes.insert(extremes.end(), {magnitude, -magnitude});
  }
  const std::vector<Input>& inputs = op().samples[0].inputs;
  for (const ScalarType dtype : kFloatingDtypes) {
    SCOPED_TRACE(dtype);
    // Each input varies along a dim of its own, so that all combinations occur.
    Shape sizes;
    for (const Input& input : inputs) sizes.push_back(input.dtype ? 2 : std::ssize(extremes));
    Case c = {.arrays = {{}, {}, dtype}, .tensors = {{}, {}, dtype}};
    for (size_t i = 0; i < inputs.size(); ++i) {
      c.arrays.inputs.push_back(Array::generate(sizes, [&](const Shape& at) {
        return inputs[i].dtype ? static_cast<double>(at[i]) : rounded(extremes[at[i]], dtype);
      }));
      c.tensors.inputs.push_back(dense(c.arrays[i], inputs[i].dtype.value_or(dtype)));
    }
    const ScalarType result = op().traits.result(dtype);
    // Subnormal results have lost their relative precision.
    const double smallest_normal = result == kFloat64   ? std::numeric_limits<double>::min()
                                   : result == kFloat16 ? 0x1p-14
                                                        : std::numeric_limits<float>::min();
    expect_tensor(op().call(c.tensors), op().reference(c.arrays), result, kStrided,
                  {tolerance_of(result).relative, smallest_normal});
  }
}

class OpGradients : public ReferenceTest {
 protected:
  /// Checks the gradients of all inputs at once, and of each when it alone requires one.
  void expect_gradients(Variant base, Strides incoming) {
    base.values = Values::Smooth;
    for_each_case(base, is_accepted, [&](const Sample& sample, const Case& c, const Variant& v) {
      Array weights = Array::integers(op().reference(c.arrays).sizes, -2, 3, 1);
      if (incoming == Strides::Expanded) weights = repeat_first_slice(weights);
      const std::vector<size_t> all = tracked_inputs(sample);
      std::vector<std::vector<size_t>> choices = {all};
      std::vector<Array> expected = c.arrays.inputs;
      for (const size_t i : all) {
        expected[i] = numeric_gradient(op(), c.arrays, i, weights);
        if (all.size() > 1) choices.push_back({i});
      }
      for (const std::vector<size_t>& chosen : choices) {
        const Arguments<Tensor> leaves = make_case(sample, v, device()).tensors;
        for (const size_t i : chosen) leaves[i].requires_grad_();
        const Tensor result = op().call(leaves);
        if (!result.requires_grad() && chosen != all) continue;
        result.backward(make_dense(weights, result.dtype(), device(), incoming));
        for (const size_t i : chosen) {
          SCOPED_TRACE("gradient of input " + std::to_string(i));
          expect_gradient(leaves[i], expected[i], result.dtype());
        }
      }
    });
  }

 private:
  void expect_gradient(const Tensor& leaf, const Array& expected, ScalarType result) const {
    // A derivative is several ops, each rounded at the scale of the largest gradient; and central
    // differences are themselves good to about 1e-7.
    double scale = 1;
    for (const double value : expected.values) scale = std::max(scale, std::abs(value));
    const double unit =
        std::max(tolerance_of(leaf.dtype()).relative, tolerance_of(result).relative);
    expect_tensor(leaf.grad(), expected, leaf.dtype(), leaf.layout(),
                  {0, std::max(4 * unit, 1e-7) * scale});
    if (!HasFailure() && expected.is_sparse()) {
      EXPECT_TRUE(leaf.grad().is_coalesced());
    }
  }
};

TEST_P(OpGradients, MatchTheReferenceOnTheInputsPatternInEachDtype) {
  for (const ScalarType dtype : kFloatingDtypes) {
    expect_gradients({.dtype = dtype}, Strides::Contiguous);
  }
}

TEST_P(OpGradients, MatchTheReferenceWithStridedInputsAndIncomingGradients) {
  expect_gradients({.strides = {Strides::Transposed, Strides::Sliced}}, Strides::Expanded);
  expect_gradients({.strides = {Strides::Sliced, Strides::Transposed}}, Strides::Transposed);
  expect_gradients({}, Strides::Sliced);
}

class OpGradcheck : public RowTest {
 protected:
  using Check = decltype(&autograd::gradcheck);

  void expect_passes(Check check, const autograd::GradcheckOptions& options) {
    const auto run = [&](const Sample& sample, const Case& c, const Variant&) {
      for (const size_t i : tracked_inputs(sample)) c.tensors[i].requires_grad_();
      const autograd::GradcheckResult result = check(
          [&](const Tensors& inputs) {
            return op().call({inputs, sample.ints});
          },
          c.tensors.inputs, options);
      EXPECT_TRUE(result.passed) << result;
    };
    for_each_case({.values = Values::Smooth}, is_accepted, run);
  }
};

TEST_P(OpGradcheck, PassesInReverseAndForwardMode) {
  expect_passes(autograd::gradcheck, {.check_forward_ad = true});
}

TEST_P(OpGradcheck, PassesOneOrderUp) {
  expect_passes(autograd::gradgradcheck, {.check_forward_ad = true});
}

class OpReplay : public RowTest {};

TEST_P(OpReplay, GivesTheSameBitsUnlessTheOpWaits) {
  const auto check = [](const Sample& sample, const Case& c, const Variant&) {
    Tensors inputs;
    if (has_gradient(op())) {
      for (const size_t i : tracked_inputs(sample)) inputs.push_back(c.tensors[i].requires_grad_());
    }
    Tensors results;
    const auto step = [&] {
      const Tensor output = op().call(c.tensors);
      results.clear();
      if (output.requires_grad())
        results = autograd::grad({output}, inputs, {output.detach()}, false, false, true);
      results.push_back(output);
    };
    step();
    const int64_t waits = cuda::activity().synchronizations;
    step();
    const Tensors eager = results;
    cuda::CUDAGraph graph;
    if (cuda::activity().synchronizations > waits) {
      EXPECT_RAISES(graph.capture(step), "CUDAGraph");
      return;
    }
    graph.capture(step);
    graph.replay();
    for (size_t i = 0; i < eager.size(); ++i) {
      if (eager[i].defined()) {
        EXPECT_TRUE(matches(read(results[i]), read(eager[i]), kExact));
      }
    }
  };
  // A capture starts with no cached memory, which makes it slow.
  int samples = 0;
  const auto is_first = [&](const Sample& sample) { return is_accepted(sample) && samples++ == 0; };
  for_each_case({.dtype = widest()}, is_first, check);
}

bool any_op(const Op& /*op*/) { return true; }
/// That row sets the seed, which a capture refuses.
bool is_not_dropout(const Op& op) { return op.name != "dropout"; }
bool is_elementwise(const Op& op) { return op.traits.elementwise; }
bool takes_non_finite(const Op& op) {
  return op.traits.non_finite && op.traits.dtypes != Dtypes::Integral;
}

INSTANTIATE_TEST_SUITE_P(, OpValues, rows(any_op, devices()), row_name);
INSTANTIATE_TEST_SUITE_P(, OpReplay, rows(is_not_dropout, {devices().back()}), row_name);
INSTANTIATE_TEST_SUITE_P(, OpExtremes, rows(is_elementwise, targets()), row_name);
INSTANTIATE_TEST_SUITE_P(, OpNonFinite, rows(takes_non_finite, devices()), row_name);
INSTANTIATE_TEST_SUITE_P(, OpGradients, rows(has_gradient, devices()), row_name);
INSTANTIATE_TEST_SUITE_P(, OpGradcheck, rows(keeps_float64, devices()), row_name);

}  // namespace
}  // namespace lacuna::test::table
