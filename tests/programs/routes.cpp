#include "programs/routes.h"

#include <algorithm>

#include "programs/menu.h"

namespace lacuna::test::programs {
namespace {

using autograd::AutogradContext;
using autograd::variable_list;

struct CustomRow : autograd::Function<CustomRow> {
  static Tensor forward(AutogradContext* context, const variable_list& inputs, const table::Op& op,
                        table::In arguments) {
    const std::vector<Row>& rows = menu().rows;
    const auto row = std::ranges::find(rows, &op, [](const Row& each) { return &each.op; });
    context->save_for_backward(inputs);
    context->saved_data = {{"row", row - rows.begin()},
                           {"ints", arguments.ints},
                           {"dtype", static_cast<int64_t>(arguments.dtype)}};
    return op.call(arguments);
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const bool creates_graph = GradMode::is_enabled();
    const AutoGradMode mode(true);
    auto& data = context->saved_data;
    table::Arguments<Tensor> arguments = {context->get_saved_variables(),
                                          data["ints"].toIntVector(),
                                          static_cast<ScalarType>(data["dtype"].toInt())};
    variable_list wanted;
    for (size_t i = 0; i < arguments.inputs.size(); ++i) {
      // A copy of each keeps the gradients apart where one tensor is passed twice.
      Tensor& input = arguments.inputs[i];
      if (context->needs_input_grad(i)) wanted.push_back(input = input.clone().requires_grad_());
    }
    const Tensor output = menu().rows[data["row"].toInt()].op.call(arguments);
    variable_list results(arguments.inputs.size() + 2);
    if (!output.requires_grad()) return results;
    const variable_list found =
        autograd::grad({output}, wanted, gradients, true, creates_graph, true);
    for (size_t i = 0, next = 0; i < arguments.inputs.size(); ++i) {
      if (context->needs_input_grad(i)) results[i] = found[next++];
    }
    return results;
  }
};

}  // namespace

Tensor call_by(Route route, const table::Op& op, table::In arguments) {
  if (route == Route::Direct) return op.call(arguments);
  if (route == Route::Custom) return CustomRow::apply(arguments.inputs, op, arguments);
  const auto call = [&op, ints = arguments.ints,
                     dtype = arguments.dtype](const variable_list& inputs) {
    return op.call({inputs, ints, dtype});
  };
  return autograd::checkpoint(autograd::TensorFunction(call), arguments.inputs);
}

}  // namespace lacuna::test::programs
