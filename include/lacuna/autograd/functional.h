#pragma once

#include <functional>
#include <tuple>
#include <vector>

#include "lacuna/autograd/backward.h"

// Derivatives of a function at a point. The inputs need not require grad and are left as they are,
// and what the result does not depend on gets zeros. With `create_graph` the results can be
// differentiated in turn; otherwise they are outside any graph.
//
// A derivative shaped like a sparse tensor lies on its coalesced pattern. In a Jacobian or a
// Hessian, which are dense, a sparse tensor stands for its coalesced values. An edge list is not
// coalesced for either: it has a value for each edge, in their order.

namespace lacuna::autograd {

using TensorFunction = std::function<Tensor(const std::vector<Tensor>&)>;
using UnaryFunction = std::function<Tensor(const Tensor&)>;

/// The function's value, and its derivative along `tangents`, in one forward-mode pass.
std::tuple<Tensor, Tensor> jvp(const TensorFunction& function, const variable_list& inputs,
                               const variable_list& tangents, bool create_graph = false);
std::tuple<Tensor, Tensor> jvp(const UnaryFunction& function, const Tensor& input,
                               const Tensor& tangent, bool create_graph = false);

/// The function's value, and the gradients of its elements weighed by `v`, which may be left out
/// for a single element.
std::tuple<Tensor, variable_list> vjp(const TensorFunction& function, const variable_list& inputs,
                                      const Tensor& v = {}, bool create_graph = false);
std::tuple<Tensor, Tensor> vjp(const UnaryFunction& function, const Tensor& input,
                               const Tensor& v = {}, bool create_graph = false);

/// For each input, [output sizes..., input sizes...]. It costs a backward pass per output element.
variable_list jacobian(const TensorFunction& function, const variable_list& inputs,
                       bool create_graph = false);
Tensor jacobian(const UnaryFunction& function, const Tensor& input, bool create_graph = false);

/// Of a function with one element: block [i][j] is [sizes of input i..., sizes of input j...].
std::vector<variable_list> hessian(const TensorFunction& function, const variable_list& inputs,
                                   bool create_graph = false);
Tensor hessian(const UnaryFunction& function, const Tensor& input, bool create_graph = false);

/// The value of a function with one element, and its Hessian times `v`, in two backward passes.
std::tuple<Tensor, variable_list> hvp(const TensorFunction& function, const variable_list& inputs,
                                      const variable_list& v, bool create_graph = false);
std::tuple<Tensor, Tensor> hvp(const UnaryFunction& function, const Tensor& input, const Tensor& v,
                               bool create_graph = false);

}  // namespace lacuna::autograd
