// Rows for products with a sparse operand, attention and triangular solves.

#include <cmath>
#include <string>

#include "table/rows.h"

namespace lacuna::test::table {
namespace {

Ops with_dense_ops() {
  const Samples matrices = {{{sparse({3, 4}), dense({4, 2})}}, {{dense({2, 3}), sparse({3, 4})}},
                            {{sparse({3, 4}), dense({4, 1})}}, {{sparse({0, 3}), dense({3, 2})}},
                            {{sparse({2, 0}), dense({0, 2})}}, {{sparse({3, 4}), dense({4, 0})}},
                            {{dense({0, 3}), sparse({3, 4})}}};
  const Samples blocks = {{{sparse({4, 6}), dense({6, 2})}}, {{dense({2, 6}), sparse({6, 4})}}};
  const Samples batches = {{{sparse({3, 2, 4}), dense({3, 4, 1})}},
                           {{dense({3, 1, 2}), sparse({3, 2, 3})}},
                           {{sparse({0, 2, 3}), dense({0, 3, 2})}},
                           {{sparse({2, 2, 0}), dense({2, 0, 2})}}};
  const Samples vectors = {{{sparse({3, 4}), dense({4})}}, {{sparse({2, 0}), dense({0})}}};
  const Samples others = {
      {{dense({3}), sparse({3, 4})}},          {{dense({2, 2, 3}), sparse({3, 4})}},
      {{sparse({3, 4}), dense({2, 4, 2})}},    {{sparse({4}), dense({4, 2})}},
      {{dense({2, 4}), sparse({4})}},          {{sparse({4}), dense({4})}},
      {{sparse({3, 2, 2}), dense({2, 3})}},    {{sparse({3, 2, 2}), dense({2})}},
      {{dense({3, 2}), sparse({3, 2, 2})}},    {{sparse({3, 2, 2}), dense({2, 1, 2, 1})}},
      {{dense({2, 1, 2}), sparse({1, 2, 3})}}, {{sparse({2, 2, 1, 2}), dense({2, 2, 2})}}};
  const auto product = [](Ref x) { return ref::matmul(x[0], x[1]); };
  return {
      {"sparse_mm", matrices, [](In x) { return sparse::mm(x[0], x[1]); }, product, kFloatsOnly},
      {"bmm_of_sparse", batches, [](In x) { return bmm(x[0], x[1]); }, product, kFloatsOnly},
      {"mm_of_sparse", matrices + blocks, [](In x) { return mm(x[0], x[1]); }, product,
       kFloatsOnly},
      {"mv_of_sparse", vectors, [](In x) { return mv(x[0], x[1]); }, product, kFloatsOnly},
      {"matmul_of_sparse", vectors + others, [](In x) { return matmul(x[0], x[1]); }, product,
       kFloatsOnly},
      {"sparse_mm_by_heads",
       {{{sparse({3, 4, 2}, 1), dense({4, 2, 3})}}, {{sparse({0, 3, 2}, 1), dense({3, 2, 2})}}},
       [](In x) { return sparse::mm(x[0], x[1]); },
       [](Ref x) { return ref::mm_by_heads(x[0], x[1]); },
       kFloatsOnly},
      {"linear_of_sparse",
       {{{dense({2, 4}), sparse({3, 4}), dense({3})}},
        {{dense({2, 2, 4}), sparse({3, 4}), dense({3})}},
        {{dense({4}), sparse({3, 4}), dense({3})}},
        {{sparse({3, 4}), dense({2, 4}), dense({2})}},
        {{sparse({3, 2, 2}), dense({3, 2}), dense({3})}},
        {{dense({0, 4}), sparse({3, 4}), dense({3})}}},
       [](In x) { return linear(x[0], x[1], x[2]); },
       [](Ref x) {
         return ref::zip(ref::matmul(x[0], ref::transpose(x[1], 0, 1)), x[2], std::plus());
       },
       {.dtypes = Dtypes::Floating, .roundings = 2}},
      {"linear_of_sparse_without_bias",
       {{{dense({2, 4}), sparse({3, 4})}}, {{dense({0, 4}), sparse({3, 4})}}},
       [](In x) { return linear(x[0], x[1]); },
       [](Ref x) { return ref::matmul(x[0], ref::transpose(x[1], 0, 1)); },
       kFloatsOnly},
      {"sddmm",
       {{{untracked(sparse({3, 4})), dense({3, 2}), dense({4, 2})}},
        {{untracked(sparse({3, 2})), dense({3, 2, 2}), dense({2, 2, 2})}},
        {{untracked(sparse({3, 2, 3}, 1)), dense({3, 2}), dense({2, 2})}},
        {{untracked(sparse({3, 4})), dense({3, 0}), dense({4, 0})}},
        {{untracked(sparse({0, 4})), dense({0, 2}), dense({4, 2})}}},
       [](In x) { return sparse::sddmm(x[0], x[1], x[2]); },
       [](Ref x) { return ref::sddmm(x[0], x[1], x[2]); },
       kFloatsOnly},
  };
}

/// It has an entry wherever two meet.
Array sparse_product(const Array& a, const Array& b) {
  const Array values = ref::matmul(a, b);
  return stored_where(values, ref::matmul(flags_of(a), flags_of(b)), values.dim());
}

Ops of_two_sparse_ops() {
  const Samples matrices = {{{sparse({3, 4}), sparse({4, 2})}},
                            {{sparse({4, 4}), sparse({4, 4})}},
                            {{sparse({0, 3}), sparse({3, 2})}},
                            {{sparse({2, 0}), sparse({0, 2})}},
                            {{sparse({3, 2}), sparse({2, 0})}}};
  const Samples batches = {{{sparse({3, 2, 2}), sparse({3, 2, 3})}},
                           {{sparse({0, 2, 2}), sparse({0, 2, 3})}}};
  const Samples others = {{{sparse({3, 2, 2}), sparse({2, 3})}},
                          {{sparse({3, 2}), sparse({2, 2, 2})}},
                          {{sparse({2, 1, 1, 2}), sparse({2, 2, 2})}},
                          {{sparse({3, 4}), sparse({4})}},
                          {{sparse({3}), sparse({3, 4})}},
                          {{sparse({5}), sparse({5})}},
                          {{sparse({2, 0}), sparse({0})}}};
  const auto product = [](Ref x) { return sparse_product(x[0], x[1]); };
  constexpr Traits kLike = {.dtypes = Dtypes::Floating, .placing = Placing::Like};
  return {
      {"mm_of_two_sparse", matrices, [](In x) { return sparse::mm(x[0], x[1]); }, product, kLike},
      {"bmm_of_two_sparse", batches, [](In x) { return bmm(x[0], x[1]); }, product, kLike},
      {"matmul_of_two_sparse", others, [](In x) { return matmul(x[0], x[1]); }, product, kLike},
      {"linear_of_two_sparse",
       {{{sparse({3, 4}), sparse({2, 4})}}, {{sparse({0, 4}), sparse({2, 4})}}},
       [](In x) { return linear(x[0], x[1]); },
       [](Ref x) { return sparse_product(x[0], ref::transpose(x[1], 0, 1)); },
       kLike},
      {"addmm_of_two_sparse",
       {{{sparse({3, 2}), sparse({3, 4}), sparse({4, 2})}},
        {{dense({2}), sparse({3, 4}), sparse({4, 2})}},
        {{sparse({3, 2}), dense({3, 2}), sparse({2, 2})}},
        {{sparse({0, 2}), sparse({0, 4}), sparse({4, 2})}}},
       [](In x) { return addmm(x[0], x[1], x[2], 2, -3); },
       [](Ref x) {
         return ref::zip(x[0],
                         x[1].is_sparse() ? sparse_product(x[1], x[2]) : ref::matmul(x[1], x[2]),
                         [](double input, double term) { return 2 * input - 3 * term; });
       },
       {.dtypes = Dtypes::Floating}},
  };
}

Op mm_reduced_by(const std::string& reduce, const ref::Fold& fold) {
  const auto reference = [fold](Ref x) {
    return Array::generate({x[0].size(0), x[1].size(1)}, [&](const Shape& at) {
      Numbers products;
      for (int64_t k = 0; k < x[0].size(1); ++k) {
        if (x[0].has({at[0], k})) products.push_back(x[0]({at[0], k}) * x[1]({k, at[1]}));
      }
      return products.empty() ? 0 : fold(products);
    });
  };
  return {"sparse_mm_" + reduce,
          {{{sparse({3, 4}), dense({4, 3})}},
           {{sparse({4, 6}), dense({6, 1})}},
           {{sparse({0, 3}), dense({3, 2})}},
           {{sparse({2, 0}), dense({0, 2})}},
           {{sparse({3, 4}), dense({4, 0})}}},
          [reduce](In x) { return sparse::mm(x[0], x[1], reduce); },
          reference,
          kFloatsOnly};
}

/// The integers are beta and alpha.
Array sampled_sum(Ref x) {
  return ref::intersect(x[0], ref::matmul(x[1], x[2]), [&](double input, double term) {
    return (x.ints[0] == 0 ? 0 : static_cast<double>(x.ints[0]) * input) +
           static_cast<double>(x.ints[1]) * term;
  });
}

Array mixed(const Array& scores, const Array& value) {
  const Array weights = ref::softmax(scores, 1);
  return weights.dim() == 3 ? ref::mm_by_heads(weights, value) : ref::matmul(weights, value);
}

/// The inputs are the mask, query, key, value and perhaps a bias. An integer is the scale.
Array attended(Ref x) {
  const double scale =
      x.ints.empty() ? 1 / std::sqrt(x[1].size(-1)) : static_cast<double>(x.ints[0]);
  Array scores = ref::map(ref::sddmm(x[0], x[1], x[2]), [=](double dot) { return dot * scale; });
  if (x.inputs.size() > 4) {
    const Array bias = x[4].dim() < scores.dim() ? ref::unsqueeze(x[4], -1) : x[4].as_dense();
    scores = ref::intersect(scores, bias, std::plus());
  }
  return mixed(scores, x[3]);
}

/// The inputs are the mask, query, key, value, and perhaps a weight and then a bias.
Array additive_scores(Ref x) {
  const bool has_heads = x[1].dim() == 3;
  Array scores = ref::sddmm(x[0], x[1], x[2]);
  for_each_position(scores.sizes, [&](const Shape& at) {
    double total = 0;
    for (int64_t c = 0; c < x[1].size(-1) && scores.has(at); ++c) {
      const Shape term = has_heads ? Shape{at[2], c} : Shape{c};
      double sum = x[1](joined({at[0]}, term)) + x[2](joined({at[1]}, term));
      if (x.inputs.size() > 5) sum += x[5](joined({at[0], at[1]}, x[5].dim() > 2 ? term : Shape()));
      total += (x.inputs.size() > 4 ? x[4](term) : 1) * (sum > 0 ? sum : sum / 4);
    }
    scores.values[scores.offset(at)] = total;
  });
  return scores;
}

sparse::AdditiveAttentionOptions additive_options(In x) {
  auto options = sparse::AdditiveAttentionOptions().negative_slope(0.25);
  if (x.inputs.size() > 4) options.weight(x[4]);
  if (x.inputs.size() > 5) options.bias(x[5]);
  return options;
}

Ops additive_ops() {
  const Input mask = untracked(sparse({3, 2}));
  // Positive inputs keep the third off the kink, where differences say nothing.
  const Samples samples = {
      {{mask, dense({3, 2, 1}), dense({2, 2, 1}), dense({2, 2, 2})}},
      {{mask, dense({3, 2}), dense({2, 2}), dense({2, 1}), dense({2})}},
      {{mask, positive(dense({3, 2})), positive(dense({2, 2})), dense({2, 1}), dense({2}),
        positive(sparse({3, 2}))}},
      {{mask, dense({3, 2, 2}), dense({2, 2, 2}), dense({2, 2, 1}), dense({2, 2}),
        sparse({3, 2, 2, 2}, 2)}},
      {{untracked(sparse({0, 2})), dense({0, 2}), dense({2, 2}), dense({2, 3})}}};
  return {
      {"additive_attention", samples,
       [](In x) { return sparse::additive_attention(x[0], x[1], x[2], x[3], additive_options(x)); },
       [](Ref x) { return mixed(additive_scores(x), x[3]); }, kFloatsOnly},
      {"additive_scores",
       {{{mask, dense({3, 2, 2}), dense({2, 2, 2})}},
        {{mask, dense({3, 2}), dense({2, 2})}},
        {{untracked(sparse({0, 2})), dense({0, 2}), dense({2, 2})}}},
       [](In x) { return sparse::additive_scores(x[0], x[1], x[2], additive_options(x)); },
       additive_scores,
       kFloatsOnly}};
}

Ops sampling_ops() {
  const Input mask = untracked(sparse({3, 2}));
  const std::vector<Input> heads = {mask, dense({3, 2, 2}), dense({2, 2, 2}), dense({2, 2, 1})};
  const auto biased = [](std::vector<Input> inputs, const Input& bias) {
    inputs.push_back(bias);
    return inputs;
  };
  return {
      {"sampled_addmm",
       {{{sparse({3, 4}), dense({3, 2}), dense({2, 4})}, {2, 3}},
        {{sparse({3, 4}), dense({3, 1}), dense({1, 4})}, {0, 1}},
        {{sparse({3, 2, 2}), dense({3, 2, 2}), dense({2, 2})}, {1, -1}},
        {{sparse({3, 2}), dense({3, 1}), dense({2, 1, 2})}, {1, 1}},
        {{sparse({3, 4}), dense({3, 0}), dense({0, 4})}, {2, 3}},
        {{sparse({0, 4}), dense({0, 2}), dense({2, 4})}, {2, 3}}},
       [](In x) { return sparse::sampled_addmm(x[0], x[1], x[2], x.ints[0], x.ints[1]); },
       sampled_sum,
       kFloatsOnly},
      {"attention",
       {{{untracked(sparse({3, 4})), dense({3, 2}), dense({4, 2}), dense({4, 1})}},
        {{untracked(sparse({3, 4})), dense({3, 1}), dense({4, 1}), dense({4, 2}), sparse({3, 4})},
         {-1}},
        {heads},
        {biased(heads, sparse({3, 2}))},
        {biased(heads, sparse({3, 2, 2}, 1))},
        {{untracked(sparse({0, 2})), dense({0, 2}), dense({2, 2}), dense({2, 3})}},
        {{untracked(sparse({2, 0})), dense({2, 2}), dense({0, 2}), dense({0, 3})}}},
       [](In x) {
         sparse::AttentionOptions options;
         if (x.inputs.size() > 4) options.bias(x[4]);
         if (!x.ints.empty()) options.scale(x.ints[0]);
         return sparse::attention(x[0], x[1], x[2], x[3], options);
       },
       attended,
       kFloatsOnly},
  };
}

/// By substitution. The integers are `upper`, `transpose` and `unitriangular`.
Array solved(Ref x) {
  const bool upper = x.ints[0] != 0;
  const bool transposed = x.ints[1] != 0;
  const Array a = transposed ? ref::transpose(x[1], 0, 1) : x[1];
  const int64_t n = a.size(0);
  return ref::map_lines(x[0], 0, n, [&](Numbers line) {
    const auto row_at = [&](int64_t step) { return upper != transposed ? n - 1 - step : step; };
    for (int64_t step = 0; step < n; ++step) {
      const int64_t row = row_at(step);
      for (int64_t done = 0; done < step; ++done) {
        if (a.has({row, row_at(done)})) line[row] -= a({row, row_at(done)}) * line[row_at(done)];
      }
      if (x.ints[2] == 0) line[row] /= a({row, row});
    }
    return line;
  });
}

Op solving() {
  Samples samples = {{{dense({0, 2}), sparse({0, 0})}, {1, 0, 0}},
                     {{dense({2, 0}), sparse({2, 2})}, {0, 0, 1}}};
  for_each_position({2, 2, 2}, [&](const Shape& flags) {
    Input matrix = sparse({4, 4});
    if (flags[2] == 0) matrix.domain = Domain::Invertible;
    samples.push_back({{dense({4, 2 - flags[2]}), matrix}, flags});
  });
  return {"triangular_solve", samples,
          [](In x) {
            return std::get<0>(
                triangular_solve(x[0], x[1], x.ints[0] != 0, x.ints[1] != 0, x.ints[2] != 0));
          },
          solved, kFloatsOnly};
}

}  // namespace

Ops sparse_product_ops() {
  return with_dense_ops() + of_two_sparse_ops() + sampling_ops() + additive_ops() +
         Ops{mm_reduced_by("mean", ref::mean), mm_reduced_by("amax", ref::max),
             mm_reduced_by("amin", ref::min), solving()};
}

}  // namespace lacuna::test::table
