#include "table/rows.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace lacuna::test::table {

Ops operator+(Ops front, const Ops& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Samples operator+(Samples front, const Samples& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Samples each(const Input& input, const std::vector<Shape>& lists, Samples more) {
  for (const Shape& ints : lists) more.push_back({{input}, ints});
  return more;
}

Samples each(std::initializer_list<int64_t> sizes, const std::vector<Shape>& lists, Samples more) {
  return each(dense(sizes), lists, std::move(more));
}

Samples pairs(const std::vector<std::pair<Shape, Shape>>& sizes) {
  Samples samples;
  for (const auto& [left, right] : sizes) samples.push_back({{dense(left), dense(right)}});
  return samples;
}

Samples one_dense() {
  return {
      {{dense({2, 3})}}, {{dense({})}}, {{dense({19})}}, {{dense({2, 1, 3})}}, {{dense({0, 3})}}};
}

Samples one_of_any_layout() {
  return one_dense() + Samples{{{sparse({3, 4})}},
                               {{sparse({4, 2}, 1)}},
                               {{sparse({3, 2, 2}, 1)}},
                               {{sparse({})}},
                               {{sparse({0, 3})}}};
}

Samples two_dense() {
  return {{{dense({2, 3}), dense({2, 3})}},    {{dense({19}), dense({19})}},
          {{dense({2, 1, 2}), dense({3, 1})}}, {{dense({}), dense({3})}},
          {{dense({2, 2}), dense({})}},        {{dense({0, 3}), dense({3})}}};
}

Samples each_kind(const std::function<std::vector<Input>(const Input&)>& inputs) {
  Samples samples;
  for (const Input& kind : {sparse({3, 4}), sparse({5}), sparse({3, 2, 2}), sparse({4, 2}, 1),
                            sparse({3, 2, 2}, 1), sparse({}), sparse({0, 3}), sparse({3, 0})}) {
    samples.push_back({inputs(kind)});
  }
  return samples;
}

Samples one_sparse() {
  return each_kind([](const Input& kind) { return std::vector{kind}; });
}

Samples two_sparse() {
  return each_kind([](const Input& kind) { return std::vector{kind, kind}; });
}

Samples swapped(Samples samples) {
  for (Sample& sample : samples) std::swap(sample.inputs[0], sample.inputs[1]);
  return samples;
}

Array flags_of(const Array& x) { return Array::of(x.sizes, {x.stored.begin(), x.stored.end()}); }

Array stored_where(Array values, const Array& flags, int64_t sparse_dim) {
  for (int64_t i = 0; i < values.numel(); ++i) {
    values.stored[i] = flags.values[i] != 0;
    if (flags.values[i] == 0) values.values[i] = 0;
  }
  values.sparse_dim = sparse_dim;
  return sparse_dim == 0 ? values.as_dense() : values;
}

Samples within(Domain domain, Samples samples) {
  for (Sample& sample : samples) sample.inputs.back().domain = domain;
  return samples;
}

Op reduction(const char* name, const Samples& samples, const std::function<Tensor(In)>& call,
             const ref::Fold& fold, bool keepdim, const Traits& traits) {
  return {name, samples, call,
          [fold, keepdim](Ref x) { return ref::reduce(x[0], x.ints, keepdim, fold); }, traits};
}

double sigmoid_of(double x) { return 1 / (1 + std::exp(-x)); }

double product_of(const Numbers& numbers) {
  return std::accumulate(numbers.begin(), numbers.end(), 1.0, std::multiplies());
}

double log_sum_exp(const Numbers& numbers) {
  long double total = 0;
  for (const long double value : numbers) total += std::exp(value);
  return static_cast<double>(std::log(total));
}

double nonzeros(const Numbers& numbers) {
  return static_cast<double>(std::ssize(numbers) - std::ranges::count(numbers, 0));
}

double p_norm(Numbers numbers, double p) {
  if (p == 0 || numbers.empty()) return nonzeros(numbers);
  for (double& value : numbers) value = std::pow(std::abs(value), std::isinf(p) ? 1 : p);
  if (std::isinf(p)) return p > 0 ? ref::max(numbers) : ref::min(numbers);
  return std::pow(ref::sum(numbers), 1 / p);
}

Op norm_of(const char* name, const Samples& samples, double p, bool keepdim) {
  return reduction(
      name, samples, [=](In x) { return x[0].norm(p, x.ints, keepdim); },
      [p](const Numbers& numbers) { return p_norm(numbers, p); }, keepdim, kFloatsOnly);
}

Op with_in_place(Op op, const std::function<Tensor(In)>& in_place) {
  op.in_place = in_place;
  return op;
}

Op with_out(Op op, const std::function<Tensor(T, In)>& into) {
  op.into = into;
  return op;
}

}  // namespace lacuna::test::table
