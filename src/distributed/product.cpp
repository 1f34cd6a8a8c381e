// The product of a partitioned matrix. It is one op, so that the rows which the ranks exchange are
// added in place, and no step but the local product passes over all rows.

#include <optional>
#include <utility>

#include "distributed/packed_sparse.h"
#include "distributed/partition.h"
#include "lacuna/autograd/custom_function.h"
#include "lacuna/sparse.h"
#include "support/check.h"

namespace lacuna::distributed {
namespace {

using autograd::AutogradContext;
using autograd::variable_list;

struct Call {
  std::shared_ptr<const Partition> partition;
  Route route;
  /// Whether a derivative will need the features.
  bool keeps_features;
};

struct PartitionedProduct : autograd::Function<PartitionedProduct> {
  enum Input : uint8_t { kInner, kOuter, kFeatures, kHalo };

  static Tensor forward(AutogradContext* context, const Tensor& inner, const Tensor& outer,
                        const Tensor& x, const Call& call) {
    const Partition& partition = *call.partition;
    Transfer transfer = partition.fetch(x, call.route);
    Tensor product = sparse::mm(partition.inner.pattern.with_values(inner), x);
    const Tensor halo = transfer.receive();
    product.index_add_(0, partition.boundary,
                       sparse::mm(partition.outer.pattern.with_values(outer), halo));

    context->saved_data["call"] = call;
    context->save_for_backward(call.keeps_features ? variable_list{inner, outer, x, halo}
                                                   : variable_list{inner, outer});
    return product;
  }

  static variable_list backward(AutogradContext* context, variable_list gradients) {
    const Call& call = call_of(context);
    const Partition& partition = *call.partition;
    const variable_list saved = context->get_saved_variables();
    const Tensor inner = partition.inner.pattern.with_values(saved[kInner]);
    const Tensor outer = partition.outer.pattern.with_values(saved[kOuter]);
    const Tensor& grad = gradients[0];
    const Tensor at_boundary = grad.index_select(0, partition.boundary);

    variable_list results(4);
    std::optional<Transfer> back;
    if (context->needs_input_grad(kFeatures)) {
      back.emplace(sparse::mm(outer.transpose(0, 1), at_boundary), call.route.reversed());
      results[kFeatures] = sparse::mm(inner.transpose(0, 1), grad);
    }
    if (context->needs_input_grad(kInner)) {
      const Tensor& x = saved[kFeatures];
      // The saved halo is a constant to higher derivatives.
      const Tensor halo =
          is_recorded(x) || is_dual(x) ? partition.fetch(x, call.route).receive() : saved[kHalo];
      results[kInner] = sparse::sddmm(inner, grad, x).values();
      results[kOuter] = sparse::sddmm(outer, at_boundary, halo).values();
    }
    if (back) results[kFeatures].index_add_(0, partition.requested, back->receive());
    return results;
  }

  static variable_list jvp(AutogradContext* context, variable_list tangents) {
    const Call& call = call_of(context);
    const variable_list saved = context->get_saved_variables();
    const Tensor of_features = multiply(call.partition, call.route.for_tangents(), saved[kInner],
                                        saved[kOuter], tangents[kFeatures]);
    return {of_features + multiply(call.partition, call.route, tangents[kInner], tangents[kOuter],
                                   saved[kFeatures])};
  }

  static const Call& call_of(AutogradContext* context) {
    return context->saved_data["call"].to<Call>();
  }
};

}  // namespace

Tensor multiply(const std::shared_ptr<const Partition>& partition, Route route, const Tensor& inner,
                const Tensor& outer, const Tensor& x) {
  route.payload +=
      message(", for values{} and x{}", describe_tracking(inner), describe_tracking(x));
  const bool keeps_features = is_recorded(inner) || is_dual(inner) || is_dual(x);
  return PartitionedProduct::apply(inner, outer, x,
                                   Call{partition, std::move(route), keeps_features});
}

}  // namespace lacuna::distributed
