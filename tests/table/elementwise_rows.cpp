// Rows for the functions of single elements that take numbers, options or more than two operands,
// and for casts and updates.

#include <cmath>
#include <limits>

#include "harness/reference.h"
#include "table/rows.h"

namespace lacuna::test::table {
namespace {

using UnaryCall = std::function<Tensor(const Tensor&)>;
using BinaryCall = std::function<Tensor(const Tensor&, const Tensor&)>;

/// The second operand broadcasts to the first.
Samples two_in_place() {
  return {{{dense({2, 3}), dense({2, 3})}},
          {{dense({2, 3}), dense({3})}},
          {{dense({3}), dense({})}},
          {{dense({0, 3}), dense({1})}}};
}

Op unary(const char* name, const Samples& samples, const UnaryCall& call, const ref::Unary& f,
         Traits traits = {}) {
  traits.elementwise = true;
  return {name, samples, [call](In x) { return call(x[0]); },
          [f](Ref x) { return ref::map(x[0], f); }, traits};
}

Op binary(const char* name, const Samples& samples, const BinaryCall& call, const ref::Binary& f,
          Traits traits = {}) {
  traits.elementwise = true;
  return {name, samples, [call](In x) { return call(x[0], x[1]); },
          [f](Ref x) { return ref::zip(x[0], x[1], f); }, traits};
}

Op power(const char* name, const Samples& samples, double exponent) {
  return unary(
      name, samples, [exponent](const Tensor& x) { return x.pow(exponent); },
      [exponent](double x) { return std::pow(x, exponent); }, kToFloat);
}

/// A cast leaves the rounding to the suites, which round every reference to the result's dtype.
template <ScalarType kDtype>
Op cast(const char* name, const Samples& samples) {
  return {name,
          samples,
          [](In x) { return x[0].to(kDtype); },
          [](Ref x) { return x[0]; },
          {.result = always<kDtype>, .non_finite = isFloatingType(kDtype) || kDtype == kBool}};
}

Ops unary_ops() {
  const Samples any = one_of_any_layout();
  const Samples full = one_dense();
  return {
      unary(
          "leaky_relu", any, [](T x) { return leaky_relu(x, 0.25); },
          [](double x) { return x < 0 ? x / 4 : x; }, kFloatsOnly),
      unary(
          "elu", any, [](T x) { return elu(x, 1.5); },
          [](double x) { return x < 0 ? 1.5 * std::expm1(x) : x; }, kFloatsOnly),
      unary(
          "pow_integer", any, [](T x) { return x.pow(3); }, [](double x) { return x * x * x; },
          kNumbers),
      power("pow_zero", full, 0),
      power("pow_one", any, 1),
      power("pow_two", any, 2),
      power("pow_fraction", positive(any), 1.75),
      power("pow_three", any, 3),
      power("pow_reciprocal", within(Domain::Nonzero, full), -1),
      power("pow_negative", positive(full), -2),
      unary(
          "isnan", full, &Tensor::isnan, [](double x) { return std::isnan(x); }, kToBool),
      unary(
          "isinf", full, &Tensor::isinf, [](double x) { return std::isinf(x); }, kToBool),
      unary(
          "isfinite", full, &Tensor::isfinite, [](double x) { return std::isfinite(x); }, kToBool),
      unary(
          "softplus", full, [](T x) { return softplus(x); },
          [](double x) { return x > 20 ? x : std::log1p(std::exp(x)); }, kFloatsOnly),
      unary(
          "softplus_scaled", full, [](T x) { return softplus(x, 2, 2.1); },
          [](double x) { return x > 1.05 ? x : std::log1p(std::exp(2 * x)) / 2; }, kFloatsOnly),
      unary(
          "number_pow", full, [](T x) { return pow(2.5, x); },
          [](double x) { return std::pow(2.5, x); }, kToFloat),
      unary(
          "remainder_number", full, [](T x) { return x % 3; },
          [](double x) { return ref::remainder(x, 3); }, kNumbers),
      unary(
          "floor_divide_number", any, [](T x) { return x.floor_divide(2); },
          [](double x) { return ref::floor_divide(x, 2); }, kNumbers),
      unary(
          "add_number", full, [](T x) { return x + 2; }, [](double x) { return x + 2; }, kNumbers),
      unary(
          "sub_from_number", full, [](T x) { return 1.5 - x; }, [](double x) { return 1.5 - x; },
          {.dtypes = Dtypes::Numbers, .result = floating}),
      unary(
          "mul_number", any, [](T x) { return x * 2.5; }, [](double x) { return x * 2.5; },
          kToFloat),
      unary(
          "number_mul", any, [](T x) { return 3 * x; }, [](double x) { return 3 * x; }, kNumbers),
      unary(
          "div_number", any, [](T x) { return x / 3; }, [](double x) { return x / 3; }, kToFloat),
      unary(
          "number_div", full, [](T x) { return 3 / x; }, [](double x) { return 3 / x; }, kToFloat),
      unary(
          "gt_number", full, [](T x) { return x > 0.5; }, [](double x) { return x > 0.5; },
          kToBool),
      unary(
          "scale_in_place", any, [](T x) { return x.clone().mul_(3); },
          [](double x) { return 3 * x; }, kNumbers),
      unary(
          "fill", full, [](T x) { return x.clone().fill_(1); }, [](double) { return 1; }),
      unary(
          "zero", full, [](T x) { return x.clone().zero_(); }, [](double) { return 0; }),
      unary(
          "clone", any, [](T x) { return x.clone(); }, [](double x) { return x; }),
      unary(
          "contiguous", full, [](T x) { return x.contiguous(); }, [](double x) { return x; }),
      unary(
          "through_cpu", any, [](T x) { return x.cpu().to(x.device()); },
          [](double x) { return x; }),
      cast<kFloat64>("to_float64", any),
      cast<kFloat32>("to_float32", any),
      cast<kFloat16>("to_float16", any),
      cast<kBFloat16>("to_bfloat16", any),
      cast<kInt64>("to_int64", any),
      cast<kInt32>("to_int32", any),
      cast<kInt16>("to_int16", any),
      cast<kInt8>("to_int8", any),
      cast<kUInt8>("to_uint8", positive(any)),
      cast<kBool>("to_bool", any),
  };
}

/// As C's `trunc(a / b)`, which rounds the quotient first. Narrow floats divide in float32.
Array truncated_quotient(Ref x) {
  return ref::zip(x[0], x[1], [&](double a, double b) {
    return std::trunc(x.dtype == kFloat64 ? a / b : static_cast<float>(a / b));
  });
}

bool is_close(double a, double b) {
  return std::isfinite(a) && std::isfinite(b) ? std::abs(a - b) <= 0.5 + 0.25 * std::abs(b)
                                              : a == b;
}

Ops binary_ops() {
  const Samples two = two_dense();
  const Samples into = two_in_place();
  const Samples divisions = within(Domain::Nonzero, two);
  return {
      binary("add", two, std::plus(), std::plus()),
      with_out(with_in_place(binary(
                                 "add_scaled", two, [](T a, T b) { return a.add(b, 2); },
                                 [](double a, double b) { return a + 2 * b; }, kNumbers),
                             [](In x) { return x[0].add_(x[1], 2); }),
               [](T out, In x) { return add_out(out, x[0], x[1], 2); }),
      binary("sub", two, std::minus(), std::minus(), kNumbers),
      with_out(with_in_place(binary(
                                 "sub_scaled", two, [](T a, T b) { return a.sub(b, 2); },
                                 [](double a, double b) { return a - 2 * b; }, kNumbers),
                             [](In x) { return x[0].sub_(x[1], 2); }),
               [](T out, In x) { return sub_out(out, x[0], x[1], 2); }),
      with_in_place(binary(
                        "div_floor", divisions, [](T a, T b) { return a.div(b, "floor"); },
                        ref::floor_divide, kNumbers),
                    [](In x) { return x[0].div_(x[1], "floor"); }),
      {"div_trunc",
       divisions,
       [](In x) { return x[0].div(x[1], "trunc"); },
       truncated_quotient,
       {.dtypes = Dtypes::Numbers, .elementwise = true},
       [](In x) { return x[0].div_(x[1], "trunc"); }},
      binary(
          "pow_of_any_sign",
          {{{positive(dense({2, 3})), dense({2, 3})}}, {{positive(dense({0})), dense({})}}},
          [](T a, T b) { return (1.0 * a).pow(b); },
          [](double a, double b) { return std::pow(a, b); }, kToFloat),
      binary(
          "max_of_two", two, [](T a, T b) { return max(a, b); },
          [](double a, double b) {
            return ref::max({a, b});
          }),
      binary(
          "min_of_two", two, [](T a, T b) { return min(a, b); },
          [](double a, double b) {
            return ref::min({a, b});
          }),
      binary(
          "isclose", two, [](T a, T b) { return a.isclose(b, 0.25, 0.5); }, is_close, kToBool),
      binary(
          "isclose_with_equal_nan", two, [](T a, T b) { return a.isclose(b, 0.25, 0.5, true); },
          [](double a, double b) { return is_close(a, b) || (std::isnan(a) && std::isnan(b)); },
          kToBool),
      binary(
          "add_in_place", into, [](T a, T b) { return a.clone() += b; }, std::plus()),
      binary(
          "sub_in_place", into, [](T a, T b) { return a.clone() -= b; }, std::minus(), kNumbers),
      binary(
          "mul_in_place", into, [](T a, T b) { return a.clone() *= b; }, std::multiplies()),
      binary(
          "div_in_place", into, [](T a, T b) { return a.clone() /= b; }, std::divides(),
          kFloatsOnly),
      binary(
          "copy", into, [](T a, T b) { return a.clone().copy_(b); },
          [](double, double b) { return b; }),
      {"where",
       {{{flags({2, 3}), dense({2, 3}), dense({2, 3})}},
        {{flags({3, 1}), dense({4}), dense({})}},
        {{flags({0, 3}), dense({3}), dense({1, 3})}}},
       [](In x) { return where(x[0], x[1], x[2]); },
       [](Ref x) { return ref::where(x[0], x[1], x[2]); },
       {.elementwise = true}},
  };
}

double clamped(double x, double low, double high) { return ref::min({ref::max({x, low}), high}); }

Array three_way(Ref x, double (*f)(double, double, double)) {
  const Array all = ref::where(x[0], x[1], x[2]);
  return Array::generate(all.sizes,
                         [&](const Shape& at) { return f(x[0](at), x[1](at), x[2](at)); });
}

Array finite(const Array& x, double nan, double above, double below) {
  return ref::map(x, [=](double value) {
    return std::isnan(value) ? nan : value == kInf ? above : value == -kInf ? below : value;
  });
}

double largest(ScalarType dtype) {
  if (dtype == kFloat16) return 0x1.ffcp15;
  if (dtype == kBFloat16) return 0x1.fep127;
  return dtype == kFloat32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
}

Ops blend_ops() {
  const Samples one = one_dense();
  const Samples two = two_dense();
  const Samples three = {{{dense({2, 3}), dense({2, 3}), dense({2, 3})}},
                         {{dense({3, 3}), dense({3}), dense({})}},
                         {{dense({2, 1}), dense({3}), dense({2, 1, 1})}},
                         {{dense({0, 3}), dense({3}), dense({1, 3})}}};
  const Samples masked = {{{dense({2, 3}), flags({2, 3})}},
                          {{dense({2, 3}), flags({3})}},
                          {{dense({3}), flags({2, 1})}},
                          {{dense({0, 3}), flags({3})}}};
  constexpr Traits kOnNumbers = {.dtypes = Dtypes::Numbers, .elementwise = true};
  // At an infinite end, formulas that are equal for finite numbers differ.
  constexpr Traits kLerp = {.result = floating, .non_finite = false};
  return {
      {"addcmul", three, [](In x) { return x[0].addcmul(x[1], x[2], 2); },
       [](Ref x) {
         return three_way(x, [](double a, double b, double c) { return a + 2 * b * c; });
       },
       kNumbers, [](In x) { return x[0].addcmul_(x[1], x[2], 2); }},
      {"addcdiv", three, [](In x) { return x[0].addcdiv(x[1], x[2], -0.5); },
       [](Ref x) {
         return three_way(x, [](double a, double b, double c) { return a - b / c / 2; });
       },
       kToFloat, [](In x) { return x[0].addcdiv_(x[1], x[2], -0.5); }},
      {"lerp", three, [](In x) { return x[0].lerp(x[1], x[2]); },
       [](Ref x) {
         return three_way(x, [](double a, double b, double w) { return a + w * (b - a); });
       },
       kLerp, [](In x) { return x[0].lerp_(x[1], x[2]); }},
      {"lerp_number", two, [](In x) { return x[0].lerp(x[1], 0.75); },
       [](Ref x) {
         return ref::zip(x[0], x[1], [](double a, double b) { return (a + 3 * b) / 4; });
       },
       kLerp, [](In x) { return x[0].lerp_(x[1], 0.75); }},
      {"clamp", three, [](In x) { return x[0].clamp(x[1], x[2]); },
       [](Ref x) { return three_way(x, clamped); }, kNumbers,
       [](In x) { return x[0].clamp_(x[1], x[2]); }},
      {"clamp_numbers", one, [](In x) { return x[0].clamp(-1, 1); },
       [](Ref x) { return ref::map(x[0], [](double a) { return clamped(a, -1, 1); }); }, kOnNumbers,
       [](In x) { return x[0].clamp_(-1, 1); }},
      {"clamp_fraction", one, [](In x) { return x[0].clamp(std::nullopt, 0.5); },
       [](Ref x) { return ref::map(x[0], [](double a) { return clamped(a, -kInf, 0.5); }); },
       kToFloat, [](In x) { return x[0].clamp_(std::nullopt, 0.5); }},
      {"clamp_min", two, [](In x) { return x[0].clamp_min(x[1]); },
       [](Ref x) {
         return ref::zip(x[0], x[1], [](double a, double b) { return clamped(a, b, kInf); });
       },
       kOnNumbers, [](In x) { return x[0].clamp_min_(x[1]); }},
      {"clamp_max", two, [](In x) { return x[0].clamp_max(x[1]); },
       [](Ref x) {
         return ref::zip(x[0], x[1], [](double a, double b) { return clamped(a, -kInf, b); });
       },
       kOnNumbers, [](In x) { return x[0].clamp_max_(x[1]); }},
      {"masked_fill_number",
       masked,
       [](In x) { return x[0].masked_fill(x[1], 2.5); },
       [](Ref x) { return ref::where(x[1], 2.5, x[0]); },
       {.elementwise = true},
       [](In x) { return x[0].masked_fill_(x[1], 2.5); }},
      {"masked_fill",
       {{{dense({2, 3}), flags({2, 3}), dense({})}}, {{dense({0, 3}), flags({3}), dense({})}}},
       [](In x) { return x[0].masked_fill(x[1], x[2]); },
       [](Ref x) { return ref::where(x[1], x[2], x[0]); },
       {},
       [](In x) { return x[0].masked_fill_(x[1], x[2]); }},
      {"nan_to_num",
       one,
       [](In x) { return x[0].nan_to_num(); },
       [](Ref x) { return finite(x[0], 0, largest(x.dtype), -largest(x.dtype)); },
       {.elementwise = true},
       [](In x) { return x[0].nan_to_num_(); }},
      {"nan_to_num_given",
       one,
       [](In x) { return x[0].nan_to_num(1, 2, 3); },
       [](Ref x) { return finite(x[0], 1, 2, 3); },
       {.elementwise = true},
       [](In x) { return x[0].nan_to_num_(1, 2, 3); }},
  };
}

/// Dropout at 0.5 with the dropped elements put back, which needs no knowledge of the mask.
Tensor dropout_restored(const Tensor& x) {
  const auto seeded_dropout = [](const Tensor& input) {
    manual_seed(3);
    return dropout(input, 0.5, true);
  };
  if (x.layout() == kStrided)
    return seeded_dropout(x) + x * (2 - seeded_dropout(ones(x.sizes(), x.options())));
  const Tensor entries = x.coalesce();
  const Tensor factors = seeded_dropout(entries.with_values(ones_like(entries.values()))).values();
  return seeded_dropout(entries) + entries.with_values(entries.values() * (factors == 0) * 2);
}

Ops other_ops() {
  const Samples any = one_of_any_layout();
  const Samples signs = {{{dense({2, 3})}},  {{positive(dense({2, 3}))}},
                         {{sparse({3, 4})}}, {{positive(sparse({3, 4}))}},
                         {{dense({0, 3})}},  {{sparse({4, 2}, 1)}}};
  const auto none_negative = [](Ref x) {
    return Array(x[0].numel() == 0 || ref::min(x[0].values) >= 0);
  };
  const auto step = [](size_t count) {
    return positive(Samples{{std::vector(count, dense({2, 9}))}, {std::vector(count, dense({0}))}});
  };
  constexpr Traits kVerdict = {.dtypes = Dtypes::Numbers, .result = always<kBool>};
  constexpr Traits kUpdate = {.dtypes = Dtypes::Floating, .differentiable = false};
  return {
      {"dropout",
       any,
       [](In x) { return dropout_restored(x[0]); },
       [](Ref x) { return ref::map(x[0], [](double v) { return 2 * v; }); },
       {.dtypes = Dtypes::Floating, .non_finite = false}},
      {"dropout_all", any, [](In x) { return dropout(x[0], 1, true); },
       [](Ref x) { return ref::map(x[0], [](double) { return 0; }); }, kFloatsOnly},
      {"equal", signs, [](In x) { return tensor(x[0].equal(x[0].relu()), x[0].device()); },
       none_negative, kVerdict},
      {"allclose", signs, [](In x) { return tensor(x[0].allclose(x[0].abs()), x[0].device()); },
       none_negative, kVerdict},
      {"sgd_update", step(3),
       [](In x) {
         Tensor parameter = x[0].detach().clone();
         sgd_update_(parameter, x[1], x[2].detach().clone(), {0.5, 0.75, 0.25, 0.125, false});
         return parameter;
       },
       [](Ref x) {
         return Array::generate(x[0].sizes, [&](const Shape& at) {
           return x[0](at) - 0.5 * (0.75 * x[2](at) + 0.75 * (x[1](at) + 0.125 * x[0](at)));
         });
       },
       kUpdate},
      {"adam_update", step(4),
       [](In x) {
         Tensor parameter = x[0].detach().clone();
         adam_update_(parameter, x[1], x[2].detach().clone(), x[3].detach().clone(),
                      {0.5, 0.5, 0.75, 0.125, 0, 2});
         return parameter;
       },
       [](Ref x) {
         return Array::generate(x[0].sizes, [&](const Shape& at) {
           const double mean = (x[2](at) + x[1](at)) / 2 / (1 - 0.25);
           const double mean_square = (3 * x[3](at) + x[1](at) * x[1](at)) / 4 / (1 - 0.5625);
           return x[0](at) - 0.5 * mean / (std::sqrt(mean_square) + 0.125);
         });
       },
       kUpdate},
  };
}

}  // namespace

Ops elementwise_ops() { return unary_ops() + binary_ops() + blend_ops() + other_ops(); }

}  // namespace lacuna::test::table
