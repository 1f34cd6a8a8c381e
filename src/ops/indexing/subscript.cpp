// NumPy's subscripts. Integers, slices and new dims make a view; index tensors then pick from it.

#include <numeric>
#include <string_view>
#include <vector>

#include "autograd/in_place.h"
#include "lacuna/ops/tensor_index.h"
#include "ops/indexing/put.h"
#include "sparse/ops/index_ops.h"
#include "tensor/backend.h"
#include "tensor/index_checks.h"
#include "tensor/raw.h"

namespace lacuna {
namespace {

using indexing::TensorIndex;

/// How many dims of the input an index uses up.
int64_t dims_used(const char* op, const TensorIndex& index) {
  if (const Tensor* tensor = std::get_if<Tensor>(&index.value)) {
    check_dense(op, "an index", *tensor);
    return tensor->dtype() == kBool ? tensor->dim() : 1;
  }
  return std::holds_alternative<int64_t>(index.value) ||
                 std::holds_alternative<indexing::Slice>(index.value)
             ? 1
             : 0;
}

class Subscript {
 public:
  Subscript(const char* op, const Tensor& input, ArrayRef<TensorIndex> indices)
      : op_(op), view_(input) {
    check_dense(op, "self", input);
    int64_t unused = input.dim();
    for (const TensorIndex& index : indices) unused -= dims_used(op, index);
    LACUNA_REQUIRE(unused >= 0, "{}: the indices use {} dims, but self has sizes {}. Pass fewer.",
                   op, input.dim() - unused, input.sizes());

    bool seen_ellipsis = false;
    for (const TensorIndex& index : indices) {
      if (const auto* position = std::get_if<int64_t>(&index.value)) {
        check_position(*position, *position);
        view_ = view_.select(dim_, *position);
      } else if (const auto* slice = std::get_if<indexing::Slice>(&index.value)) {
        view_ = view_.slice(dim_++, slice->start, slice->stop, slice->step);
      } else if (const auto* tensor = std::get_if<Tensor>(&index.value)) {
        add_tensor(*tensor);
      } else if (std::holds_alternative<std::nullopt_t>(index.value)) {
        view_ = view_.unsqueeze(dim_++);
      } else {
        LACUNA_REQUIRE(!std::exchange(seen_ellipsis, true),
                       "{}: the indices hold more than one Ellipsis. Keep one.", op);
        dim_ += unused;
      }
    }
    if (!picks_.empty()) bring_picked_dims_together();
  }

  Tensor read() const {
    if (picks_.empty()) return view_.view(view_.sizes());
    return sparse::gather(view_, positions(), first_, std::ssize(picks_))
        .view(sizes_with(picked_sizes_));
  }

  void write(const Operand& source, bool accumulate) const {
    check_dense(op_, "values", source.tensor());
    // As in assignment anywhere, values are cast and may have extra leading dims of size 1.
    Tensor values = source.tensor().to(view_.dtype());
    const DimVector sizes = picks_.empty() ? DimVector(view_.sizes()) : sizes_with(picked_sizes_);
    while (values.dim() > std::ssize(sizes) && values.size(0) == 1) values = values.squeeze(0);
    LACUNA_REQUIRE(broadcasts_to(values.sizes(), sizes),
                   "{}: values has sizes {}, which do not broadcast to the {} that are indexed.",
                   op_, values.sizes(), sizes);
    values = values_for(op_, view_, values);
    if (picks_.empty())
      return autograd::overwrite(op_, view_, accumulate ? view_ + values : values);
    const IndexMapPtr map = positions();
    Placement{sizes_with(map->range()), first_, map,
              values.expand(sizes).reshape(sizes_with(map->count())), accumulate}
        .write_into(op_, view_);
  }

 private:
  void check_position(int64_t lowest, int64_t highest) const {
    const int64_t size = view_.size(dim_);
    LACUNA_REQUIRE_INDEX(lowest >= -size && highest < size,
                         "{}: index {} is out of range for a dim of size {}.", op_,
                         lowest < -size ? lowest : highest, size);
  }

  Tensor wrapped_without_waiting(const Tensor& index) const {
    const int64_t size = view_.size(dim_);
    return checked_indices({"{0}: index {2} is out of range for a dim of size {3}.", op_},
                           where((index < 0) & (index >= -size), index + size, index), size,
                           kInt64);
  }

  void add_tensor(const Tensor& tensor) {
    if (!tensor.is_cpu()) check_same_device(op_, "self", view_, "an index", tensor);
    const Tensor index = tensor.to(view_.device());
    if (index.dtype() == kBool) return add_mask(index);
    check_index_type(op_, "an index", index);
    if (table_of(tensor.device()).asynchronous && index.dim() > 0)
      return add_pick(wrapped_without_waiting(index.to(kInt64)));
    const auto lowest = index.numel() > 0 ? index.min().item<int64_t>() : 0;
    if (index.numel() > 0) check_position(lowest, index.max().item<int64_t>());
    if (index.dim() == 0) {
      view_ = view_.select(dim_, lowest);
      return;
    }
    add_pick(lowest < 0 ? where(index < 0, index.to(kInt64) + view_.size(dim_), index) : index);
  }

  void add_mask(const Tensor& mask) {
    if (mask.dim() == 0) {
      view_ = view_.unsqueeze(dim_);
      return add_mask(mask.unsqueeze(0));
    }
    LACUNA_REQUIRE(mask.sizes() == view_.sizes().slice(dim_, mask.dim()),
                   "{}: a mask has sizes {}, but the dims that it covers have {}.", op_,
                   mask.sizes(), view_.sizes().slice(dim_, mask.dim()));
    const bool alone = picks_.empty();
    for (const Tensor& along : mask.nonzero().unbind(1)) add_pick(along);
    distinct_ = alone;
  }

  void add_pick(const Tensor& index) {
    picked_sizes_ = broadcast_sizes(op_, picked_sizes_, index.sizes());
    picked_dims_.push_back(dim_++);
    picks_.push_back(index);
    distinct_ = false;
  }

  /// Picked dims that are neighbours stay where they are; otherwise they move to the front.
  void bring_picked_dims_together() {
    const auto count = std::ssize(picks_);
    first_ = picked_dims_[0];
    if (picked_dims_[count - 1] - first_ == count - 1) return;
    DimVector order = picked_dims_;
    for (int64_t dim = 0; dim < view_.dim(); ++dim) {
      if (std::ranges::count(picked_dims_, dim) == 0) order.push_back(dim);
    }
    view_ = view_.permute(order);
    first_ = 0;
  }

  /// The view's sizes, with `middle` in place of the picked dims.
  DimVector sizes_with(IntArrayRef middle) const {
    return joined(joined(view_.sizes().slice(0, first_), middle),
                  view_.sizes().slice(first_ + picks_.size()));
  }

  /// Into the picked dims, merged into one.
  IndexMapPtr positions() const {
    const IntArrayRef sizes = view_.sizes().slice(first_, picks_.size());
    const Tensor merged =
        raw::empty(picked_sizes_, raw::index_type(product(sizes)), view_.device());
    raw::copy(merged, picks_[0]);
    for (size_t i = 1; i < picks_.size(); ++i) {
      raw::map_into(merged, kernels::Function::add_scaled, merged.dtype(),
                    {picks_[i], merged, raw::number(sizes[i])});
    }
    return IndexMap::uncached(raw::reshaped(merged, merged.numel()), product(sizes), distinct_);
  }

  const char* op_;
  Tensor view_;
  /// The next dim of the view to be indexed.
  int64_t dim_ = 0;
  std::vector<Tensor> picks_;
  DimVector picked_dims_;
  /// What the index tensors broadcast to.
  DimVector picked_sizes_;
  int64_t first_ = 0;
  bool distinct_ = false;
};

}  // namespace

TensorIndex::TensorIndex(const char* text) : value(indexing::Ellipsis) {
  LACUNA_REQUIRE(text != nullptr && text == std::string_view("..."),
                 R"(index: the only text that is an index is "...". Use Slice for a range.)");
}

TensorIndex::TensorIndex(bool flag) : value(raw::number(flag)) {}

Tensor Tensor::operator[](const Tensor& index) const {
  check_index_type("operator[]", "index", index);
  LACUNA_REQUIRE(index.dim() == 0,
                 "operator[]: index has sizes {}, but must be a single number. Use index().",
                 index.sizes());
  return select(0, index.item<int64_t>());
}

Tensor Tensor::index(ArrayRef<TensorIndex> indices) const {
  return Subscript("index", *this, indices).read();
}

const Tensor& Tensor::index_put_(ArrayRef<TensorIndex> indices, const Operand& values,
                                 bool accumulate) const {
  Subscript("index_put_", *this, indices).write(values, accumulate);
  return *this;
}

Tensor Tensor::index_put(ArrayRef<TensorIndex> indices, const Operand& values,
                         bool accumulate) const {
  check_dense("index_put", "self", *this);
  Tensor result = clone();
  Subscript("index_put", result, indices).write(values, accumulate);
  return result;
}

}  // namespace lacuna
