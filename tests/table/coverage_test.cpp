// The operations on which lacuna's sparse support is compared with PyTorch's, as a filter of the
// table. Their rows run on COO, CSR, CSC and BSR on every device, and their derivatives are held to
// a tighter bound than gradcheck's.

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "table/row_test.h"

namespace lacuna::test::table {
namespace {

/// Each row, with the names in that comparison of the operations that it covers.
const std::map<std::string, std::vector<std::string>> kCoveredRows = {
    {"rebuilt_from_parts", {"construct"}},
    {"from_dense_with_zeros", {"from_dense"}},
    {"sparse_mask", {"sparse_mask"}},
    {"to_dense", {"to_dense"}},
    {"sparse_to_coo", {"to_coo"}},
    {"to_csr", {"to_csr"}},
    {"to_csc", {"to_csc"}},
    {"to_bsr", {"to_bsr"}},
    {"values", {"values"}},
    {"values_of_csr", {"values"}},
    {"values_of_csc", {"values"}},
    {"values_of_bsr", {"values"}},
    {"clone", {"clone"}},

    {"neg", {"neg"}},
    {"abs", {"abs"}},
    {"relu", {"relu"}},
    {"tanh", {"tanh"}},
    {"sin", {"sin"}},
    {"expm1", {"expm1"}},
    {"log1p", {"log1p"}},
    {"sqrt", {"sqrt"}},
    {"pow_two", {"pow"}},
    {"leaky_relu", {"leaky_relu"}},
    {"gelu", {"gelu"}},
    {"sparse_clamp", {"clamp"}},
    {"dropout", {"dropout"}},
    {"mul_number", {"mul_number"}},
    {"div_number", {"div_number"}},
    {"sparse_add", {"add_sparse", "add_dense"}},
    {"sparse_sub_scaled", {"sub_sparse"}},
    {"sparse_mul", {"mul_sparse", "mul_dense", "mul_broadcast", "mul_learned_scalar"}},
    {"sparse_maximum", {"maximum_sparse"}},
    {"sparse_div", {"div_broadcast"}},

    {"sparse_sum", {"sum"}},
    {"sparse_sum_keepdim", {"sum_dim"}},
    {"sparse_sum_dims", {"sparse.sum_dim"}},
    {"sparse_mean_keepdim", {"mean_dim"}},
    {"amax_of_sparse", {"amax_dim"}},
    {"stored_mean", {"masked.mean"}},
    {"stored_amax", {"masked.amax"}},
    {"stored_amin", {"masked.amin"}},
    {"stored_prod", {"masked.prod"}},
    {"stored_logsumexp", {"masked.logsumexp"}},
    {"sparse_norm_2", {"norm", "norm_dim"}},
    {"sparse_softmax", {"softmax_rows", "softmax_columns"}},
    {"sparse_log_softmax", {"log_softmax"}},

    {"mm_of_sparse", {"mm"}},
    {"sparse_mm", {"sparse.mm"}},
    {"sparse_mm_mean", {"sparse.mm_mean"}},
    {"sparse_mm_amax", {"sparse.mm_amax"}},
    {"addmm_of_sparse", {"sparse.addmm"}},
    {"mv_of_sparse", {"mv"}},
    {"bmm_of_sparse", {"bmm"}},
    {"sampled_addmm", {"sampled_addmm"}},
    {"mm_of_two_sparse", {"sparse_x_sparse"}},
    {"matmul_of_sparse", {"dense_x_sparse"}},
    {"linear_of_sparse_without_bias", {"linear"}},
    {"triangular_solve", {"triangular_solve"}},

    {"sparse_transpose", {"transpose"}},
    {"sparse_permute_of_rows_and_columns", {"permute"}},
    {"sparse_reshape", {"reshape"}},
    {"sparse_unsqueeze", {"unsqueeze"}},
    {"sparse_cat", {"cat"}},
    {"sparse_stack", {"stack"}},
    {"sparse_narrow", {"narrow"}},
    {"sparse_narrow_copy", {"narrow_copy"}},
    {"sparse_select", {"select"}},
    {"sparse_index_select", {"index_select"}},
    {"sparse_diagonal", {"diagonal"}},
    {"sparse_tril", {"tril"}},
    {"sparse_triu", {"triu"}},
    {"topk_of_sparse", {"topk"}}};

constexpr std::array kCoveredForms = {Form::Coalesced, Form::Csr, Form::Csc, Form::Bsr};

bool is_covered(const Op& op) { return kCoveredRows.contains(op.name); }

/// The samples whose sparse inputs have `dims` sparse dims and no others.
Samples plain_sparse_samples(const Op& op, int64_t dims) {
  Samples samples = op.samples;
  std::erase_if(samples, [&](const Sample& sample) {
    const auto is_other = [&](const Input& input) {
      return input.sparse_dim && (input.sparse_dim != dims || std::ssize(input.sizes) != dims);
    };
    return sample.refused || is_empty(sample) || std::ranges::any_of(sample.inputs, is_other) ||
           forms_of(sample).size() == 1;
  });
  return samples;
}

/// A row's samples of matrices with even sizes, so that BSR blocks have several rows and columns.
/// If it has none, each size of 3 is doubled.
Samples covered_samples(const Op& op) {
  Samples samples = plain_sparse_samples(op, 2);
  if (samples.empty()) return plain_sparse_samples(op, 3);
  const auto is_even = [](const Sample& sample) {
    return std::ranges::all_of(sample.inputs, [](const Input& input) {
      return !input.sparse_dim || (input.sizes[0] % 2 == 0 && input.sizes[1] % 2 == 0);
    });
  };
  if (std::ranges::any_of(samples, is_even)) {
    std::erase_if(samples, std::not_fn(is_even));
    return samples;
  }
  for (Sample& sample : samples) {
    for (Input& input : sample.inputs) {
      if (!input.index) std::ranges::replace(input.sizes, 3, 6);
    }
  }
  return samples;
}

/// The derivative at 0 of each number that `f` gives. Differences of sixth order are good to about
/// 1e-12, and these steps reach no kink.
Numbers derivative_of(const std::function<Numbers(double)>& f) {
  constexpr double kStep = 0x1p-11;
  Numbers slopes;
  for (const auto& [steps, weight] : {std::pair{1, 45}, {2, -9}, {3, 1}}) {
    const Numbers above = f(steps * kStep);
    const Numbers below = f(-steps * kStep);
    slopes.resize(above.size());
    for (size_t i = 0; i < slopes.size(); ++i)
      slopes[i] += weight * (above[i] - below[i]) / (60 * kStep);
  }
  return slopes;
}

/// A case as a function of its tracked inputs, with a dense direction for each to move in.
struct CoveredCall {
  const Op& op;
  Case c;
  std::vector<size_t> tracked;
  Device device;

  Tensor operator()(const Tensors& point) const {
    Arguments<Tensor> arguments = c.tensors;
    for (size_t i = 0; i < tracked.size(); ++i) arguments.inputs[tracked[i]] = point[i];
    return op.call(arguments);
  }

  Array direction(size_t input) const { return Array::random(c.arrays[input].sizes, 7 + input); }

  Tensors directions() const {
    Tensors all;
    for (const size_t i : tracked) all.push_back(make_dense(direction(i), kFloat64, device));
    return all;
  }

  /// The tracked inputs, with their stored values moved by `step` along the directions.
  Tensors point(double step = 0) const {
    Tensors all = directions();
    for (size_t i = 0; i < tracked.size(); ++i) {
      const Tensor& x = c.tensors[tracked[i]];
      all[i] = x.layout() == kStrided
                   ? x + step * all[i]
                   : x.with_values(x.values() + step * all[i].sparse_mask(x).values());
    }
    return all;
  }

  /// The reference's result at `point(step)`.
  Numbers reference(double step) const {
    Arguments<Array> moved = c.arrays;
    for (const size_t i : tracked) {
      const Numbers along = direction(i).values;
      for (size_t j = 0; j < along.size(); ++j)
        moved.inputs[i].values[j] += moved[i].stored[j] != 0 ? step * along[j] : 0;
    }
    return op.reference(moved).values;
  }

  Array weights() const { return Array::random(op.reference(c.arrays).sizes, 3); }

  /// The sum of the result's weighted powers. Cubes give every op a second derivative.
  autograd::TensorFunction loss(int power) const {
    return [this, power, factors = make_dense(weights(), kFloat64, device)](const Tensors& x) {
      return ((*this)(x).to_dense().pow(power) * factors).sum();
    };
  }

  /// The gradient of the reference's `loss(1)` in one input.
  Numbers reference_gradient(size_t input) const {
    const Numbers factors = weights().values;
    return derivative_of([&](double step) {
      Numbers losses(c.arrays[input].numel());
      for (size_t j = 0; j < losses.size(); ++j) {
        if (c.arrays[input].stored[j] == 0) continue;
        Arguments<Array> moved = c.arrays;
        moved.inputs[input].values[j] += step;
        const Numbers result = op.reference(moved).values;
        losses[j] = std::inner_product(result.begin(), result.end(), factors.begin(), 0.0);
      }
      return losses;
    });
  }
};

class Coverage : public RowTest {
 protected:
  /// Runs `check` on each covered sample in each layout. Each result must somewhere be other than
  /// zeros, or its check says nothing.
  void for_each_layout(const std::function<void(const CoveredCall&)>& check) {
    for (const Form form : kCoveredForms) {
      const Variant variant = {.form = form, .values = Values::Smooth};
      has_nonzero_.clear();
      for (const Sample& sample : covered_samples(op())) {
        SCOPED_TRACE(describe(sample, variant));
        check({op(), make_case(sample, variant, device()), tracked_inputs(sample), device()});
      }
      ASSERT_FALSE(has_nonzero_.empty()) << "the row has no sample with a sparse matrix";
      for (const auto& [result, nonzero] : has_nonzero_) EXPECT_TRUE(nonzero) << result;
    }
  }

  void expect_close(const Tensor& actual, const Numbers& expected, size_t result = 0) {
    const Array values = read(actual).as_dense();
    ASSERT_EQ(values.values.size(), expected.size()) << result;
    EXPECT_TRUE(std::ranges::all_of(expected, [](double v) { return std::isfinite(v); })) << result;
    EXPECT_TRUE(matches(values, Array::of(values.sizes, expected), {1e-9, 1e-10})) << result;
    has_nonzero_[result] |=
        std::ranges::any_of(expected, [](double v) { return std::abs(v) > 1e-6; });
  }

 private:
  std::map<size_t, bool> has_nonzero_;
};

TEST_P(Coverage, Value) {
  for_each_layout([&](const CoveredCall& f) { expect_close(f(f.point()), f.reference(0)); });
}

TEST_P(Coverage, ForwardMode) {
  for_each_layout([&](const CoveredCall& f) {
    expect_close(std::get<1>(autograd::jvp(f, f.point(), f.directions())),
                 derivative_of([&](double step) { return f.reference(step); }));
  });
}

TEST_P(Coverage, FirstDerivative) {
  for_each_layout([&](const CoveredCall& f) {
    const Tensors gradients = std::get<1>(autograd::vjp(f.loss(1), f.point()));
    for (size_t i = 0; i < f.tracked.size(); ++i)
      expect_close(gradients.at(i), f.reference_gradient(f.tracked[i]), i);
  });
}

// Differences of differences would lose too many digits, so this builds on the test above.
TEST_P(Coverage, SecondDerivative) {
  for_each_layout([&](const CoveredCall& f) {
    const Tensors products = std::get<1>(autograd::hvp(f.loss(3), f.point(), f.directions()));
    for (size_t i = 0; i < f.tracked.size(); ++i) {
      const auto gradient = [&](double step) {
        return read(std::get<1>(autograd::vjp(f.loss(3), f.point(step))).at(i)).values;
      };
      expect_close(products.at(i), derivative_of(gradient), i);
    }
  });
}

INSTANTIATE_TEST_SUITE_P(, Coverage, rows(is_covered, devices()), row_name);

// Its row puts back what was dropped, and so would pass if everything were.
TEST(CoverageDropout, KeepsSomeEntriesAndDropsOthersInEachLayout) {
  manual_seed(0);
  for (const Form form : kCoveredForms) {
    const Case c = make_case({{positive(sparse({6, 4}))}}, {.form = form}, kCPU);

    const Numbers values = read(dropout(c.tensors[0], 0.5, true).values()).values;

    EXPECT_GT(nonzeros(values), 0);
    EXPECT_LT(nonzeros(values), values.size());
  }
}

TEST(CoverageTable, Has75OperationsWhoseRowsGoThroughGradcheck) {
  std::set<std::string> operations;
  for (const auto& [name, covered] : kCoveredRows) {
    const auto row = std::ranges::find(all_ops(), name, &Op::name);
    ASSERT_NE(row, all_ops().end()) << name;
    EXPECT_TRUE(keeps_float64(*row)) << name;
    operations.insert(covered.begin(), covered.end());
  }

  EXPECT_EQ(operations.size(), 75);
}

}  // namespace
}  // namespace lacuna::test::table
