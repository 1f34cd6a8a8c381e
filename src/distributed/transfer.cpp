#include "distributed/transfer.h"

#include <utility>

#include "distributed/packed_sparse.h"
#include "lacuna/autograd/custom_function.h"
#include "support/check.h"

namespace lacuna::distributed {

using autograd::AutogradContext;
using autograd::variable_list;

struct Transfer::Arrival : autograd::Function<Arrival> {
  static Tensor forward(AutogradContext* context, const Tensor& /*rows*/, Transfer* transfer) {
    context->saved_data["route"] = transfer->route_;
    Channel::instance().wait(std::move(transfer->posted_));
    Channel::adopt(*transfer->arrived_);
    return std::move(*transfer->arrived_);
  }

  static variable_list backward(AutogradContext* context, variable_list gradients) {
    return {Transfer(gradients[0], route_of(context).reversed()).receive(), Tensor()};
  }

  static variable_list jvp(AutogradContext* context, variable_list tangents) {
    return {Transfer(tangents[0], route_of(context).for_tangents()).receive()};
  }

  static const Route& route_of(AutogradContext* context) {
    return context->saved_data["route"].to<Route>();
  }
};

Route Route::reversed() const {
  ++reversals;
  return {op, "the gradients of " + payload, receives, sends};
}

std::string describe_tracking(const Tensor& tensor) {
  return message("{}{}", is_recorded(tensor) ? " requiring grad" : "",
                 is_dual(tensor) ? " as a dual" : "");
}

Transfer::Transfer(Tensor rows, Route route) : rows_(std::move(rows)), route_(std::move(route)) {
  // The exchange is freed under the channel's lock, where no deleter of borrowed memory may run.
  const Tensor packed = rows_.detach().contiguous();
  const Tensor owned = packed.impl().storage()->owns_data() ? packed : packed.clone();
  const auto move = [outgoing = owned.split(route_.sends), counts = route_.receives,
                     arrived = arrived_](const RankMetadata&, Transport& transport) {
    *arrived = transport.all_to_all_v(outgoing, counts);
  };
  const std::string terms =
      message("of {}: {}{}", route_.payload, describe_rows(rows_), describe_tracking(rows_));
  posted_ = Channel::instance().post({route_.op, terms, {}, rows_.device(), move});
}

Tensor Transfer::receive() { return Arrival::apply(std::exchange(rows_, Tensor()), this); }

}  // namespace lacuna::distributed
