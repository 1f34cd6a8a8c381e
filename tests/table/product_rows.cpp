// Rows for dense products, and for sums with a product of any layout.

#include <algorithm>
#include <string>
#include <string_view>

#include "table/rows.h"

namespace lacuna::test::table {
namespace {

Array multiplied(Ref x) { return ref::matmul(x[0], x[1]); }
Array projection(Ref x) { return ref::matmul(x[0], ref::transpose(x[1], 0, 1)); }

Ops plain_ops() {
  return {
      {"mm",
       pairs({{{2, 3}, {3, 4}},
              {{1, 3}, {3, 1}},
              {{3, 1}, {1, 2}},
              {{0, 3}, {3, 2}},
              {{2, 0}, {0, 3}}}),
       [](In x) { return x[0].mm(x[1]); },
       multiplied,
       kNumbers,
       {},
       [](T out, In x) { return mm_out(out, x[0], x[1]); }},
      {"mv", pairs({{{2, 3}, {3}}, {{0, 3}, {3}}, {{2, 0}, {0}}}),
       [](In x) { return x[0].mv(x[1]); }, multiplied, kNumbers},
      {"bmm", pairs({{{2, 2, 3}, {2, 3, 2}}, {{0, 2, 3}, {0, 3, 2}}, {{2, 2, 0}, {2, 0, 2}}}),
       [](In x) { return x[0].bmm(x[1]); }, multiplied, kNumbers},
      {"matmul",
       pairs({{{3}, {3}},
              {{3}, {3, 2}},
              {{2, 3}, {3}},
              {{2, 2, 3}, {3, 2}},
              {{2, 3}, {2, 3, 2}},
              {{3}, {2, 3, 2}},
              {{2, 1, 2, 2}, {3, 2, 1}},
              {{0}, {0}},
              {{0, 2, 3}, {3, 2}}}),
       [](In x) { return x[0].matmul(x[1]); },
       multiplied,
       kNumbers,
       {},
       [](T out, In x) { return matmul_out(out, x[0], x[1]); }},
      {"dot", pairs({{{7}, {7}}, {{1}, {1}}, {{0}, {0}}}), [](In x) { return x[0].dot(x[1]); },
       multiplied, kNumbers},
      {"outer", pairs({{{3}, {4}}, {{1}, {2}}, {{0}, {2}}}), [](In x) { return x[0].outer(x[1]); },
       [](Ref x) { return ref::zip(ref::unsqueeze(x[0], 1), x[1], std::multiplies()); }},
      {"linear", pairs({{{2, 3}, {4, 3}}, {{3}, {2, 3}}, {{2, 2, 3}, {2, 3}}, {{0, 3}, {2, 3}}}),
       [](In x) { return linear(x[0], x[1]); }, projection, kNumbers},
      {"linear_with_bias",
       {{{dense({2, 2, 3}), dense({4, 3}), dense({4})}},
        {{dense({2, 0}), dense({3, 0}), dense({3})}}},
       [](In x) { return linear(x[0], x[1], x[2]); },
       [](Ref x) { return ref::zip(projection(x), x[2], std::plus()); },
       kNumbers},
      {"linear_with_relu",
       {{{dense({2, 2, 3}), dense({4, 3}), dense({4})}},
        {{dense({2, 0}), dense({3, 0}), dense({3})}}},
       [](In x) { return linear(x[0], x[1], x[2], Activation::ReLU); },
       [](Ref x) {
         return ref::zip(projection(x), x[2],
                         [](double a, double b) { return std::max(a + b, 0.0); });
       },
       kNumbers},
  };
}

/// The integers are beta and alpha.
Array sum_with_product(Ref x) {
  const auto beta = static_cast<double>(x.ints[0]);
  const auto alpha = static_cast<double>(x.ints[1]);
  return ref::zip(x[0], ref::matmul(x[1], x[2]), [=](double input, double term) {
    return (beta == 0 ? 0 : beta * input) + alpha * term;
  });
}

Ops added_ops() {
  const auto matrices = [](const Input& input, const Input& left, const Input& right) {
    return Samples{{{input, left, right}, {1, 1}},
                   {{input, left, right}, {2, 3}},
                   {{input, left, right}, {0, 1}}};
  };
  const auto call = [](In x) { return x[0].addmm(x[1], x[2], x.ints[0], x.ints[1]); };
  const auto in_place = [](In x) { return x[0].addmm_(x[1], x[2], x.ints[0], x.ints[1]); };
  return {
      {"addmm",
       matrices(dense({2, 2}), dense({2, 3}), dense({3, 2})) +
           matrices(dense({2}), dense({3, 1}), dense({1, 2})) +
           matrices(dense({2, 3}), dense({2, 0}), dense({0, 3})),
       call, sum_with_product, kNumbers, in_place},
      {"addmm_of_sparse",
       matrices(dense({3, 2}), sparse({3, 4}), dense({4, 2})) +
           matrices(dense({4}), dense({2, 3}), sparse({3, 4})) +
           matrices(dense({2}), sparse({0, 3}), dense({3, 2})),
       call, sum_with_product, kFloatsOnly, in_place},
      {"baddbmm",
       matrices(dense({2, 1, 2}), dense({2, 2, 3}), dense({2, 3, 2})) +
           matrices(dense({2}), dense({0, 2, 3}), dense({0, 3, 2})),
       [](In x) { return x[0].baddbmm(x[1], x[2], x.ints[0], x.ints[1]); }, sum_with_product,
       kNumbers},
  };
}

struct Equation {
  std::string_view text;
  std::vector<Shape> sizes;
  /// Each operand's subscripts and then the result's, in full.
  std::vector<std::string> terms;
};

/// Adds up the products at every value of every subscript.
Array summation(const std::vector<std::string>& terms, const std::vector<Array>& operands) {
  std::string letters;
  Shape sizes;
  for (size_t i = 0; i < operands.size(); ++i) {
    for (size_t d = 0; d < terms[i].size(); ++d) {
      if (letters.find(terms[i][d]) == std::string::npos) {
        letters += terms[i][d];
        sizes.push_back(1);
      }
      if (operands[i].sizes[d] != 1) sizes[letters.find(terms[i][d])] = operands[i].sizes[d];
    }
  }
  const auto pick = [&](const Shape& all, const std::string& term) {
    Shape some;
    for (const char letter : term) some.push_back(all[letters.find(letter)]);
    return some;
  };
  Array result = Array::full(pick(sizes, terms.back()), 0);
  for_each_position(sizes, [&](const Shape& at) {
    double term = 1;
    for (size_t i = 0; i < operands.size(); ++i) term *= operands[i](pick(at, terms[i]));
    result.add(pick(at, terms.back()), term);
  });
  return result;
}

/// The integer is the equation's place in the list.
Op einsum_of(const char* name, const std::vector<Equation>& equations, const Traits& traits) {
  Samples samples;
  for (const Equation& equation : equations) {
    Sample sample = {{}, {std::ssize(samples)}};
    for (const Shape& sizes : equation.sizes) sample.inputs.push_back(dense(sizes));
    samples.push_back(sample);
  }
  return {name, samples, [equations](In x) { return einsum(equations[x.ints[0]].text, x.inputs); },
          [equations](Ref x) { return summation(equations[x.ints[0]].terms, x.inputs); }, traits};
}

Ops einsum_ops() {
  return {
      einsum_of("einsum_of_one",
                {{"ij->ji", {{2, 3}}, {"ij", "ji"}},
                 {"ji", {{2, 3}}, {"ji", "ij"}},
                 {"ii", {{3, 3}}, {"ii", ""}},
                 {"iji->ij", {{2, 3, 2}}, {"iji", "ij"}},
                 {"iii->i", {{2, 2, 2}}, {"iii", "i"}},
                 {"...i->i", {{2, 2, 3}}, {"abi", "i"}},
                 {"->", {{}}, {"", ""}},
                 {"ij->j", {{0, 3}}, {"ij", "j"}}},
                kNumbers),
      einsum_of("einsum_of_two",
                {{"ij,jk", {{2, 3}, {3, 2}}, {"ij", "jk", "ik"}},
                 {"b i j, b k j -> k b i", {{2, 2, 3}, {2, 2, 3}}, {"bij", "bkj", "kbi"}},
                 {"i,i", {{3}, {3}}, {"i", "i", ""}},
                 {"a,B", {{2}, {3}}, {"a", "B", "Ba"}},
                 {"ij,ij->ij", {{2, 3}, {1, 3}}, {"ij", "ij", "ij"}},
                 {"...ij,...j->...i", {{2, 1, 2, 2}, {3, 2}}, {"abij", "bj", "abi"}},
                 {"i...,i", {{3, 2}, {3}}, {"ia", "i", "a"}},
                 {"ii,ij->j", {{3, 3}, {3, 2}}, {"ii", "ij", "j"}},
                 {",i->i", {{}, {3}}, {"", "i", "i"}},
                 {"ij,jk->ik", {{2, 0}, {0, 3}}, {"ij", "jk", "ik"}}},
                kNumbers),
      // Summing before multiplying changes what infinities give.
      einsum_of("einsum_in_steps",
                {{"ij,jk,kl->il", {{2, 2}, {2, 3}, {3, 2}}, {"ij", "jk", "kl", "il"}},
                 {"bi,ij,bj->b", {{2, 3}, {3, 2}, {2, 2}}, {"bi", "ij", "bj", "b"}},
                 {"ij,kl->ik", {{2, 3}, {2, 2}}, {"ij", "kl", "ik"}},
                 {"i,i,j", {{0}, {0}, {2}}, {"i", "i", "j", "j"}}},
                {.dtypes = Dtypes::Numbers, .non_finite = false}),
  };
}

}  // namespace

Ops product_ops() { return plain_ops() + added_ops() + einsum_ops(); }

}  // namespace lacuna::test::table
