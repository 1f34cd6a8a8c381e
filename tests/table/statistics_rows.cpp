// Rows for products, running sums, spreads, norms and sorting.

#include <algorithm>
#include <cmath>

#include "table/rows.h"

namespace lacuna::test::table {
namespace {

template <int kCorrection>
double variance(const Numbers& numbers) {
  const double mean = ref::mean(numbers);
  double squares = 0;
  for (const double value : numbers) squares += (value - mean) * (value - mean);
  return squares / std::max(0.0, static_cast<double>(numbers.size()) - kCorrection);
}

template <int kCorrection>
double deviation(const Numbers& numbers) {
  return std::sqrt(variance<kCorrection>(numbers));
}

Ops summary_ops() {
  const Samples whole = {{{dense({2, 3})}}, {{dense({0, 3})}}};
  const Samples scalar = {{{dense({})}, {0}}};
  const Samples over_none = {{{dense({0, 3})}, {0}}};
  const Samples one_dim =
      each({2, 3, 2}, {{0}, {1}, {-1}}, {{{dense({7})}, {0}}, {{dense({0, 3})}, {1}}});
  const Samples dims = each({2, 3, 2}, {{0, 2}, {-1, 1, 0}}, one_dim);
  const Samples lines = one_dim + scalar + over_none;
  const Samples groups = dims + scalar + over_none;
  const auto running = [](Ref x) { return ref::cumsum(x[0], x.ints[0]); };
  return {
      reduction(
          "prod", whole + Samples{{{dense({})}}}, [](In x) { return x[0].prod(); }, product_of,
          false, kSummed),
      reduction(
          "prod_dim", lines, [](In x) { return x[0].prod(x.ints[0]); }, product_of, false, kSummed),
      reduction("prod_keepdim_to_float64", lines,
                [](In x) { return x[0].prod(x.ints[0], true, kFloat64); }, product_of, true,
                {.result = always<kFloat64>}),
      {"cumsum", lines, [](In x) { return x[0].cumsum(x.ints[0]); }, running, kSummed,
       [](In x) { return x[0].cumsum_(x.ints[0]); }},
      {"cumsum_to_float64",
       lines,
       [](In x) { return x[0].cumsum(x.ints[0], kFloat64); },
       running,
       {.result = always<kFloat64>}},
      reduction(
          "var", whole, [](In x) { return x[0].var(); }, variance<1>, false, kFloatsOnly),
      reduction(
          "var_dim", one_dim, [](In x) { return x[0].var(x.ints[0]); }, variance<1>, false,
          kFloatsOnly),
      reduction(
          "var_biased_keepdim", groups, [](In x) { return x[0].var(x.ints, false, true); },
          variance<0>, true, kFloatsOnly),
      reduction(
          "std_biased", whole, [](In x) { return x[0].std(false); }, deviation<0>, false,
          kFloatsOnly),
      reduction(
          "std_dims", dims + over_none, [](In x) { return x[0].std(x.ints); }, deviation<1>, false,
          kFloatsOnly),
      reduction(
          "logsumexp", groups, [](In x) { return x[0].logsumexp(x.ints); }, log_sum_exp, false,
          kToFloat),
      reduction(
          "logsumexp_keepdim", groups, [](In x) { return x[0].logsumexp(x.ints, true); },
          log_sum_exp, true, kToFloat),
      norm_of("norm_2", groups + whole, 2, false),
      norm_of("norm_1", groups, 1, true),
      norm_of("norm_0", groups, 0, false),
      norm_of("norm_3", groups, 3, true),
      norm_of("norm_half", groups, 0.5, false),
      norm_of("norm_negative", dims + scalar, -2, true),
      norm_of("norm_infinity", groups, kInf, false),
      norm_of("norm_minus_infinity", dims + scalar, -kInf, true),
      reduction(
          "count_nonzero", groups + whole, [](In x) { return x[0].count_nonzero(x.ints); },
          nonzeros, false, kToInt64),
  };
}

/// The integers are the dim, whether to descend, and how many to keep.
Array positions(Ref x) { return ref::argsort(x[0], x.ints[0], x.ints[1] != 0, x.ints[2]); }
Array ordered(Ref x) { return ref::gather(x[0], x.ints[0], positions(x)); }

struct Distinct {
  Array values;
  Array inverse;
  Array counts;
};

Distinct distinct(const Array& x) {
  Numbers values;
  Numbers counts;
  Array inverse = x;
  for (const double position :
       ref::argsort(ref::reshape(x, {x.numel()}), 0, false, x.numel()).values) {
    const auto i = static_cast<size_t>(position);
    if (values.empty() || values.back() != x.values[i]) {
      values.push_back(x.values[i]);
      counts.push_back(0);
    }
    ++counts.back();
    inverse.values[i] = static_cast<double>(values.size() - 1);
  }
  return {Array::of({std::ssize(values)}, values), inverse,
          Array::of({std::ssize(counts)}, counts)};
}

Ops sorting_ops() {
  const Samples whole = each({2, 4, 2}, {{0, 0, 2}, {1, 1, 4}, {-2, 0, 4}, {-1, 1, 2}},
                             {{{dense({19})}, {0, 0, 19}},
                              {{dense({})}, {0, 1, 1}},
                              {{dense({0, 3})}, {0, 0, 0}},
                              {{dense({0, 3})}, {1, 1, 3}}});
  const Samples parts = each({2, 5}, {{1, 1, 2}, {-1, 0, 3}, {0, 1, 1}, {1, 1, 0}}, whole);
  const Samples one = one_dense() + Samples{{{dense({4, 8})}}};
  return {
      {"sort_values", whole, [](In x) { return get<0>(x[0].sort(x.ints[0], x.ints[1] != 0)); },
       ordered},
      {"sort_positions", whole, [](In x) { return get<1>(x[0].sort(x.ints[0], x.ints[1] != 0)); },
       positions, kToInt64},
      {"argsort", whole, [](In x) { return x[0].argsort(x.ints[0], x.ints[1] != 0); }, positions,
       kToInt64},
      {"topk_values", parts,
       [](In x) { return get<0>(x[0].topk(x.ints[2], x.ints[0], x.ints[1] != 0)); }, ordered},
      {"topk_positions", parts,
       [](In x) { return get<1>(x[0].topk(x.ints[2], x.ints[0], x.ints[1] != 0)); }, positions,
       kToInt64},
      {"unique",
       one,
       [](In x) { return unique(x[0]); },
       [](Ref x) { return distinct(x[0]).values; },
       {.differentiable = false}},
      {"unique_inverse", one, [](In x) { return get<1>(unique(x[0], true, true)); },
       [](Ref x) { return distinct(x[0]).inverse; }, kToInt64},
      {"unique_counts", one, [](In x) { return get<2>(unique(x[0], true, false, true)); },
       [](Ref x) { return distinct(x[0]).counts; }, kToInt64},
  };
}

}  // namespace

Ops statistics_ops() { return summary_ops() + sorting_ops(); }

}  // namespace lacuna::test::table
