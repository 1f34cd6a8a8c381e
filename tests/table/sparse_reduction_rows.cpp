// Rows for reductions and softmax, over the dims of a sparse tensor and over segments.

#include <cmath>

#include "table/rows.h"

namespace lacuna::test::table {
namespace {

Samples over_one_dim() {
  return each(sparse({3, 4}), {{0}, {-1}}) + each(sparse({3, 2, 2}), {{0}, {1}, {2}}) +
         each(sparse({3, 2, 2}, 1), {{0}, {1}, {-1}}) + each(sparse({3, 2, 2}, 2), {{0}, {1}}) +
         each(sparse({5}), {{0}}) + each(sparse({0, 3}), {{1}});
}

Samples over_several_dims() {
  return each(sparse({3, 2, 2}), {{0, 2}, {2, 1}}) +
         each(sparse({3, 2, 2}, 1), {{0, 1}, {1, 2}, {0, 1, 2}}) +
         each(sparse({3, 2, 2}, 2), {{1, 2}, {0, -1}});
}

Samples over_nothing() { return each(sparse({0, 3}), {{0}}); }

Ops sum_ops() {
  const Samples one_dim = over_one_dim() + over_nothing();
  const Samples dims = one_dim + over_several_dims();
  const auto total = [](Ref x) { return ref::reduce(x[0], x.ints, false, ref::sum); };
  const auto mean_of = [](Ref x, bool keepdim) {
    Array means = ref::reduce(x[0], x.ints, keepdim, ref::mean);
    if (x[0].numel() > 0) return means;
    // Each is a mean of nothing, and so cannot stay unstored.
    std::ranges::fill(means.values, NAN);
    std::ranges::fill(means.stored, 1);
    return means;
  };
  const auto average = [=](Ref x) { return mean_of(x, false); };
  return {
      {"sparse_sum",
       one_sparse(),
       [](In x) { return sparse::sum(x[0]); },
       total,
       {.result = summed}},
      {"sparse_sum_dims",
       dims,
       [](In x) { return sparse::sum(x[0], x.ints); },
       total,
       {.result = summed}},
      {"sparse_sum_keepdim_to_float64",
       dims,
       [](In x) { return x[0].sum(x.ints, true, kFloat64); },
       [](Ref x) { return ref::reduce(x[0], x.ints, true, ref::sum); },
       {.result = always<kFloat64>}},
      {"sparse_sum_keepdim", each(sparse({3, 4}), {{1}}) + over_nothing(),
       [](In x) { return x[0].sum(x.ints, true); },
       [](Ref x) { return ref::reduce(x[0], x.ints, true, ref::sum); }, kSummed},
      {"sparse_mean_keepdim", each(sparse({3, 4}), {{1}}) + each(sparse({0, 3}), {{1}}),
       [](In x) { return x[0].mean(x.ints, true); }, [=](Ref x) { return mean_of(x, true); },
       kFloatsOnly},
      {"sparse_mean", one_sparse(), [](In x) { return x[0].mean(); }, average, kFloatsOnly},
      {"sparse_mean_dims", dims, [](In x) { return x[0].mean(x.ints); }, average, kFloatsOnly},
      {"sparse_softmax", each(sparse({}), {{0}}, one_dim),
       [](In x) { return sparse::softmax(x[0], x.ints[0]); },
       [](Ref x) { return ref::softmax(x[0], x.ints[0]); }, kFloatsOnly},
      {"sparse_log_softmax", each(sparse({}), {{0}}, one_dim),
       [](In x) { return sparse::log_softmax(x[0], x.ints[0]); },
       [](Ref x) { return ref::log_softmax(x[0], x.ints[0]); }, kFloatsOnly},
  };
}

/// The first integer is `keepdim`, and the others are the dims. Samples keep them by turns.
Op reduction_over(const char* name, Samples samples,
                  const std::function<Tensor(T, IntArrayRef, bool)>& call,
                  const std::function<Array(const Array&, const Shape&, bool)>& reference,
                  const Traits& traits) {
  int64_t turn = 0;
  for (Sample& sample : samples) sample.ints.insert(sample.ints.begin(), turn++ % 2);
  const auto dims = [](const Shape& ints) { return Shape(ints.begin() + 1, ints.end()); };
  return {name, samples, [=](In x) { return call(x[0], dims(x.ints), x.ints[0] != 0); },
          [=](Ref x) { return reference(x[0], dims(x.ints), x.ints[0] != 0); }, traits};
}

auto with_zeros(const ref::Fold& fold) {
  return [fold](const Array& x, const Shape& dims, bool keepdim) {
    return ref::reduce(x, dims, keepdim, fold);
  };
}

/// NaN stands for an unstored value, since samples with a sparse input hold none.
auto stored_only(const ref::Fold& fold) {
  return [fold](Array x, const Shape& dims, bool keepdim) {
    x.values = ref::where(flags_of(x), x, kNaN).values;
    return ref::reduce(x, dims, keepdim, [&](Numbers numbers) {
      std::erase_if(numbers, [](double value) { return std::isnan(value); });
      return numbers.empty() ? 0 : fold(numbers);
    });
  };
}

Op norm_over(const char* name, const Samples& samples, double p) {
  return reduction_over(
      name, samples, [p](T x, IntArrayRef dims, bool keep) { return x.norm(p, dims, keep); },
      with_zeros([p](const Numbers& numbers) { return p_norm(numbers, p); }), kFloatsOnly);
}

Ops statistic_ops() {
  const Samples filled =
      over_one_dim() + over_several_dims() + Samples{{{sparse({3, 4})}}, {{sparse({})}}};
  const Samples any = filled + over_nothing();
  // Each sample gets the other `keepdim`.
  const Samples shifted = each(sparse({4, 2}, 1), {{0}}) + filled;
  const Samples few = each(sparse({3, 4}), {{0}, {1}, {0, 1}}) +
                      each(sparse({3, 2, 2}, 1), {{2}, {0, 2}}) + over_nothing();
  const auto dense_log_sum_exp = [](const Array& x, const Shape& dims, bool keepdim) {
    return ref::reduce(x.as_dense(), dims, keepdim, log_sum_exp);
  };
  return {
      reduction_over("amax_of_sparse", filled, lacuna::amax, with_zeros(ref::max), {}),
      reduction_over("amin_of_sparse", shifted, lacuna::amin, with_zeros(ref::min), {}),
      reduction_over(
          "prod_of_sparse", over_one_dim(),
          [](T x, IntArrayRef dims, bool keep) { return x.prod(dims[0], keep); },
          with_zeros(product_of), kSummed),
      reduction(
          "prod_of_all_of_sparse", one_sparse(), [](In x) { return x[0].prod(); }, product_of,
          false, kSummed),
      reduction_over("logsumexp_of_sparse", any, lacuna::logsumexp, dense_log_sum_exp, kToFloat),
      norm_over("sparse_norm_2", any, 2),
      norm_over("sparse_norm_0", few, 0),
      norm_over("sparse_norm_1", few, 1),
      norm_over("sparse_norm_3", few, 3),
      norm_over("sparse_norm_infinity", few, kInf),
      reduction_over("stored_mean", any, sparse::mean, stored_only(ref::mean), kFloatsOnly),
      reduction_over("stored_amax", any, sparse::amax, stored_only(ref::max), {}),
      reduction_over("stored_amin", shifted, sparse::amin, stored_only(ref::min), {}),
      reduction_over("stored_prod", any, sparse::prod, stored_only(product_of), kSummed),
      reduction_over("stored_logsumexp", any, sparse::logsumexp, stored_only(log_sum_exp),
                     kToFloat),
  };
}

/// `fold` of the rows of the first input in each segment that the second names.
Array by_segment(Ref x, const ref::Fold& fold) {
  return ref::map_lines(x[0], 0, x.ints[0], [&](const Numbers& line) {
    std::vector<Numbers> segments(x.ints[0]);
    for (size_t i = 0; i < line.size(); ++i)
      segments[static_cast<size_t>(x[1].values[i])].push_back(line[i]);
    Numbers result;
    for (const Numbers& segment : segments) result.push_back(segment.empty() ? 0 : fold(segment));
    return result;
  });
}

Ops segment_ops() {
  const Samples samples = {{{dense({6}), index({3, 0, 3, 1, 3, 0})}, {5}},
                           {{dense({4, 2}), index({0, 0, 2, 2})}, {3}},
                           {{dense({3, 2, 2}), index({1, 0, 1})}, {2}},
                           {{dense({2, 0}), index({1, 1})}, {2}},
                           {{dense({0, 2}), index(Array::full({0}, 0))}, {3}}};
  return {
      {"segment_sum", samples, [](In x) { return sparse::segment_sum(x[0], x[1], x.ints[0]); },
       [](Ref x) { return by_segment(x, ref::sum); }, kSummed},
      {"segment_mean", samples, [](In x) { return sparse::segment_mean(x[0], x[1], x.ints[0]); },
       [](Ref x) { return by_segment(x, ref::mean); }, kFloatsOnly},
      {"segment_max", samples, [](In x) { return sparse::segment_max(x[0], x[1], x.ints[0]); },
       [](Ref x) { return by_segment(x, ref::max); }},
      {"segment_softmax",
       samples,
       [](In x) { return sparse::segment_softmax(x[0], x[1], x.ints[0]); },
       [](Ref x) {
         return ref::zip(x[0], ref::index_select(by_segment(x, log_sum_exp), 0, x[1]),
                         [](double value, double total) { return std::exp(value - total); });
       },
       {.dtypes = Dtypes::Floating, .non_finite = false}},
  };
}

}  // namespace

Ops sparse_reduction_ops() { return sum_ops() + statistic_ops() + segment_ops(); }

}  // namespace lacuna::test::table
