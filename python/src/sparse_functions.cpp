// The functions of `lacuna_torch.sparse`, which check their arguments as in C++.

#include <array>
#include <vector>

#include "arguments.h"
#include "lacuna/solvers.h"
#include "lacuna/sparse.h"
#include "sparse/pattern/align.h"

namespace lacuna::python {
namespace {

Tensor mm(const Arguments& arguments) {
  return sparse::mm(arguments.operand("input"), arguments.operand("other"), arguments.mode());
}

Tensor sum(const Arguments& arguments) {
  const Tensor dims = arguments["dim"].contiguous();
  return sparse::sum(arguments.operand("input"),
                     IntArrayRef(dims.data_ptr<int64_t>(), dims.numel()),
                     arguments.flag("keepdim"));
}

/// Only the values, since the result keeps the entries and their order.
template <Tensor (*kSoftmax)(const Tensor&, int64_t)>
Tensor softmax_values(const Arguments& arguments) {
  return sparse::stored_values(kSoftmax(arguments.operand("input"), arguments.integer("dim")));
}

Tensor to_dense(const Arguments& arguments) { return arguments.operand("input").to_dense(); }

/// The gradient of a sparse result, which may be dense or on any pattern, at the result's entries.
Tensor gradient_values(const Arguments& arguments) {
  const Tensor grad = arguments.operand("grad");
  const PatternPtr& pattern = arguments.structure("result").pattern();
  return is_dense(grad) ? sparse::read_at(grad, *pattern, grad.dim())
                              .expand(joined(pattern->nnz(), grad.sizes().slice(pattern->dim())))
                        : sparse::stored_at(grad, pattern);
}

Tensor spsolve(const Arguments& arguments) {
  return sparse::spsolve(arguments.operand("a"), arguments.operand("b"));
}

template <Tensor (*kSolve)(const Tensor&, const Tensor&, const sparse::IterativeOptions&)>
Tensor iterate(const Arguments& arguments) {
  auto options = sparse::IterativeOptions()
                     .rtol(arguments.option("rtol"))
                     .atol(arguments.option("atol"))
                     .jacobi(arguments.flag("jacobi"));
  if (arguments.has_option("max_iter")) options.max_iter(arguments.integer("max_iter"));
  return kSolve(arguments.operand("a"), arguments.operand("b"), options);
}

constexpr auto kFunctions =
    std::to_array<Function>({{"sparse.mm", mm},
                             {"sparse.sum", sum},
                             {"sparse.softmax", softmax_values<sparse::softmax>},
                             {"sparse.log_softmax", softmax_values<sparse::log_softmax>},
                             {"sparse.to_dense", to_dense},
                             {"sparse.gradient_values", gradient_values},
                             {"sparse.spsolve", spsolve},
                             {"sparse.cg", iterate<sparse::cg>},
                             {"sparse.bicgstab", iterate<sparse::bicgstab>}});

}  // namespace

ArrayRef<Function> sparse_functions() { return kFunctions; }

}  // namespace lacuna::python
