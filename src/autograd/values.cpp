#include "autograd/values.h"

#include <utility>

#include "autograd/op.h"
#include "tensor/pattern.h"
#include "tensor/raw.h"

namespace lacuna::autograd {
namespace {

/// The graph carries a sparse tensor's gradient as that of its values, so both conversions pass it
/// on.
struct SharesValues {
  static constexpr bool is_view = true;
  static constexpr ForwardRule forward_rule = ForwardRule::Symmetric;

  static Tensor backward(const Saved&, const Tensor& grad, size_t) { return grad; }
};

struct ValuesOf : SharesValues {
  static constexpr const char* name = "values";

  static Tensor forward(const Tensor& tensor) { return raw::elements(tensor); }
};

struct FromValues : SharesValues {
  static constexpr const char* name = "with_values";
  PatternPtr pattern;
  Layout layout;

  Tensor forward(const Tensor& values) const { return raw::sparse(pattern, layout, values); }
};

}  // namespace

Tensor values_of(const Tensor& tensor) { return autograd::apply(ValuesOf(), tensor); }

Tensor from_values(PatternPtr pattern, Layout layout, const Tensor& values) {
  return autograd::apply(FromValues{{}, PatternImpl::for_tensor(std::move(pattern)), layout},
                         values);
}

}  // namespace lacuna::autograd
