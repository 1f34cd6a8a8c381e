#include "lacuna/core/tensor_impl.h"

#include <utility>

#include "tensor/arguments.h"
#include "tensor/pattern.h"

namespace lacuna {

TensorImpl::TensorImpl(Storage storage, ScalarType dtype, const Geometry& geometry,
                       VersionCounter version_counter)
    : dtype_(dtype),
      storage_(std::move(storage)),
      version_counter_(std::move(version_counter)),
      geometry_(geometry) {
  LACUNA_REQUIRE(storage_, "TensorImpl: storage is null. Allocate it first.");
}

TensorImpl::~TensorImpl() = default;

void TensorImpl::check_metadata_change(const char* op) const {
  LACUNA_REQUIRE_STATE(
      allow_metadata_change_,
      "{}: cannot change the sizes, strides, storage or pattern of a result of data() or "
      "detach(), because its source would not see the change. Change the source itself "
      "under NoGradGuard, use set_data, or clone() first.",
      op);
}

void TensorImpl::check_fits(const char* op, const Geometry& geometry,
                            const Storage& storage) const {
  check_metadata_change(op);
  LACUNA_REQUIRE_STATE(!pattern_,
                       "{}: the tensor is sparse. Use with_values to give it other values.", op);
  LACUNA_REQUIRE(storage, "{}: storage is null. Allocate it first.", op);
  geometry.check_within(op, static_cast<int64_t>(storage->nbytes() / elementSize(dtype_)));
}

void TensorImpl::set_sizes_and_strides(IntArrayRef sizes, IntArrayRef strides) {
  const Geometry geometry = {sizes, strides, geometry_.offset};
  check_fits("set_sizes_and_strides", geometry, storage_);
  geometry_ = geometry;
}

void TensorImpl::set_storage_offset(int64_t offset) {
  check_fits("set_storage_offset", {geometry_.sizes, geometry_.strides, offset}, storage_);
  geometry_.offset = offset;
}

void TensorImpl::set_storage(Storage storage) {
  check_fits("set_storage", geometry_, storage);
  storage_ = std::move(storage);
}

void TensorImpl::set_pattern(PatternPtr pattern, Layout layout) {
  check_metadata_change("set_pattern");
  sparse_sizes_ = joined(pattern->sizes(), IntArrayRef(geometry_.sizes).slice(1));
  pattern_ = std::move(pattern);
  layout_ = layout;
}

IntrusivePtr<TensorImpl> TensorImpl::shallow_copy_and_detach(
    VersionCounter version_counter, bool allow_tensor_metadata_change) const {
  auto copy =
      IntrusivePtr<TensorImpl>::make(storage_, dtype_, geometry_, std::move(version_counter));
  if (pattern_) copy->set_pattern(pattern_, layout_);
  copy->allow_metadata_change_ = allow_tensor_metadata_change;
  return copy;
}

void TensorImpl::shallow_copy_from(const IntrusivePtr<TensorImpl>& source) {
  LACUNA_REQUIRE(source, "shallow_copy_from: source is null. Pass a defined tensor's impl.");
  LACUNA_REQUIRE(!pattern_ == !source->pattern_,
                 "shallow_copy_from: this tensor is {}, but source is {}. Convert source first.",
                 layout_, source->layout_);
  dtype_ = source->dtype_;
  layout_ = source->layout_;
  if (storage_ != source->storage_) rewrites_of_old_storage_ = rewrites_;
  storage_ = source->storage_;
  pattern_ = source->pattern_;
  geometry_ = source->geometry_;
  sparse_sizes_ = source->sparse_sizes_;
}

void TensorImpl::switch_version_counter(const VersionCounter& counter) {
  version_counter_.bump();
  version_counter_ = counter.reading(version());
}

}  // namespace lacuna
