// Rows for `LACUNA_UNARY_OPS` and `LACUNA_BINARY_OPS`, each in all its forms.

#include <cmath>
#include <numbers>

#include "table/rows.h"

namespace lacuna::test::table {
namespace {

constexpr Traits kBitwise = {.dtypes = Dtypes::Integral};

struct Forms {
  const char* name;
  Tensor (*call)(In);
  Tensor (*in_place)(In);
  Tensor (*into)(T, In);
};

#define UNARY(f)                                                                 \
  Forms {                                                                        \
#f, [](In x) { return x[0].f(); }, [](In x) -> Tensor { return x[0].f##_(); }, \
        [](T out, In x) -> Tensor { return f##_out(out, x[0]); } \
  }
#define BINARY(f)                                                                        \
  Forms {                                                                                \
#f, [](In x) { return x[0].f(x[1]); }, [](In x) -> Tensor { return x[0].f##_(x[1]); }, \
        [](T out, In x) -> Tensor { return f##_out(out, x[0], x[1]); } \
  }

Op row(const Forms& forms, const Samples& samples, const std::function<Array(Ref)>& reference,
       Traits traits) {
  traits.elementwise = traits.dtypes != Dtypes::Integral;
  return {forms.name, samples, forms.call, reference, traits, forms.in_place, forms.into};
}

Op unary(const Forms& forms, const Samples& samples, double (*f)(double),
         const Traits& traits = kToFloat) {
  return row(
      forms, samples, [f](Ref x) { return ref::map(x[0], f); }, traits);
}

Op binary(const Forms& forms, const Samples& samples, const ref::Binary& f,
          const Traits& traits = {}) {
  return row(
      forms, samples, [f](Ref x) { return ref::zip(x[0], x[1], f); }, traits);
}

constexpr ScalarType counted(ScalarType dtype) { return dtype == kBool ? kInt64 : dtype; }

double sign_of(double x) { return (x > 0) - (x < 0); }
double gelu_of(double x) { return x / 2 * (1 + std::erf(x / std::numbers::sqrt2)); }

Array flipped_bits(Ref x) {
  const double all_ones = x.dtype == kBool ? 1 : -1;
  return ref::map(x[0], [all_ones](double value) { return all_ones - value; });
}

template <class F>
double on_bits(double a, double b) {
  return static_cast<double>(F()(static_cast<int64_t>(a), static_cast<int64_t>(b)));
}

Ops zero_preserving_ops() {
  const Samples any = one_of_any_layout();
  const Samples small = within(Domain::WithinOne, any);
  return {
      unary(
          UNARY(neg), any, [](double x) { return -x; }, kNumbers),
      unary(UNARY(abs), any, std::fabs, kNumbers),
      unary(UNARY(sign), any, sign_of, kNumbers),
      unary(UNARY(square), any, [](double x) { return x * x; }, {.result = counted}),
      unary(UNARY(sqrt), positive(any), std::sqrt),
      unary(UNARY(expm1), any, std::expm1),
      unary(UNARY(log1p), small, std::log1p),
      unary(UNARY(erf), any, std::erf),
      unary(UNARY(sin), any, std::sin),
      unary(UNARY(tan), small, std::tan),
      unary(UNARY(asin), small, std::asin),
      unary(UNARY(atan), any, std::atan),
      unary(UNARY(sinh), any, std::sinh),
      unary(UNARY(tanh), any, std::tanh),
      unary(UNARY(asinh), any, std::asinh),
      unary(UNARY(atanh), small, std::atanh),
      unary(UNARY(floor), any, std::floor, kNumbers),
      unary(UNARY(ceil), any, std::ceil, kNumbers),
      unary(UNARY(round), any, std::nearbyint, kNumbers),
      unary(UNARY(trunc), any, std::trunc, kNumbers),
      unary(
          UNARY(frac), any, [](double x) { return x - std::trunc(x); }, kFloatsOnly),
      unary(
          UNARY(relu), any, [](double x) { return x < 0 ? 0 : x; }, kNumbers),
      unary(UNARY(gelu), any, gelu_of),
      unary(UNARY(silu), any, [](double x) { return x * sigmoid_of(x); }),
  };
}

Ops filling_ops() {
  const Samples full = one_dense();
  return {
      unary(UNARY(reciprocal), full, [](double x) { return 1 / x; }),
      unary(UNARY(rsqrt), positive(full), [](double x) { return 1 / std::sqrt(x); }),
      unary(UNARY(exp), full, std::exp),
      unary(UNARY(exp2), full, std::exp2),
      unary(UNARY(log), positive(full), std::log),
      unary(UNARY(log2), positive(full), std::log2),
      unary(UNARY(log10), positive(full), std::log10),
      unary(UNARY(sigmoid), full, sigmoid_of),
      unary(UNARY(cos), full, std::cos),
      unary(UNARY(acos), within(Domain::WithinOne, full), std::acos),
      unary(UNARY(cosh), full, std::cosh),
      unary(UNARY(acosh), within(Domain::AboveOne, full), std::acosh),
      unary(
          UNARY(logical_not), full, [](double x) { return x == 0 ? 1.0 : 0.0; }, kToBool),
      row(UNARY(bitwise_not), full, flipped_bits, kBitwise),
  };
}

Ops binary_math_ops() {
  const Samples two = two_dense();
  const Samples divisions = within(Domain::Nonzero, two);
  Samples powers = positive(two);
  for (Sample& sample : powers) sample.inputs[0].domain = Domain::AboveOne;
  return {
      binary(BINARY(mul), two, std::multiplies()),
      binary(BINARY(div), two, std::divides(), kToFloat),
      binary(BINARY(true_divide), two, std::divides(), kToFloat),
      binary(BINARY(floor_divide), divisions, ref::floor_divide, kNumbers),
      binary(BINARY(remainder), divisions, ref::remainder, kNumbers),
      binary(
          BINARY(fmod), divisions, [](double a, double b) { return std::fmod(a, b); }, kNumbers),
      binary(
          BINARY(pow), powers, [](double a, double b) { return std::pow(a, b); }, kNumbers),
      binary(BINARY(maximum), two,
             [](double a, double b) {
               return ref::max({a, b});
             }),
      binary(BINARY(minimum), two,
             [](double a, double b) {
               return ref::min({a, b});
             }),
      binary(
          BINARY(atan2), two, [](double a, double b) { return std::atan2(a, b); }, kToFloat),
      binary(BINARY(bitwise_and), two, on_bits<std::bit_and<>>, kBitwise),
      binary(BINARY(bitwise_or), two, on_bits<std::bit_or<>>, kBitwise),
      binary(BINARY(bitwise_xor), two, on_bits<std::bit_xor<>>, kBitwise),
      binary(BINARY(eq), two, std::equal_to(), kToBool),
      binary(BINARY(ne), two, std::not_equal_to(), kToBool),
      binary(BINARY(lt), two, std::less(), kToBool),
      binary(BINARY(le), two, std::less_equal(), kToBool),
      binary(BINARY(gt), two, std::greater(), kToBool),
      binary(BINARY(ge), two, std::greater_equal(), kToBool),
      binary(BINARY(logical_and), two, std::logical_and(), kToBool),
      binary(BINARY(logical_or), two, std::logical_or(), kToBool),
      binary(
          BINARY(logical_xor), two, [](double a, double b) { return (a != 0) != (b != 0); },
          kToBool),
  };
}

}  // namespace

Ops math_ops() { return zero_preserving_ops() + filling_ops() + binary_math_ops(); }

}  // namespace lacuna::test::table
