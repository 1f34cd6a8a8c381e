// In-place changes to sizes, strides and storage: the calls that the metadata guard stops.

#include "ops/shape/metadata.h"

#include "autograd/in_place.h"
#include "autograd/meta.h"
#include "ops/copy.h"
#include "sparse/pattern/coalesced_view.h"
#include "sparse/pattern/construct.h"
#include "tensor/raw.h"

namespace lacuna {
namespace {

/// Makes `self` what `make_view` gives.
template <class MakeView>
const Tensor& become(const char* op, const Tensor& self, const MakeView& make_view) {
  check_defined(op, "self", self);
  self.impl().check_metadata_change(op);
  autograd::rebind(op, self, make_view());
  return self;
}

void check_untracked(const char* op, const Tensor& self) {
  LACUNA_REQUIRE(
      !self.requires_grad() && !autograd::tangent_of(self).defined(),
      "{}: the tensor to resize requires grad or is a dual, and its derivative could not "
      "follow. Use "
      "set_data, or make a new tensor.",
      op);
}

/// The entries of a sparse tensor within larger `sizes`, with their blocks padded by zeros.
Tensor grown(const Tensor& self, IntArrayRef sizes) {
  // COO keeps its duplicates; the other layouts are arranged anew.
  const Tensor coo = self.to_sparse();
  const PatternImpl& pattern = *coo.impl().pattern();
  std::vector<Tensor> coordinates;
  coordinates.reserve(pattern.dim());
  for (int64_t dim = 0; dim < pattern.dim(); ++dim)
    coordinates.push_back(raw::contiguous(pattern.coordinates(dim), raw::index_type(sizes[dim])));
  std::vector<int64_t> padding;
  for (int64_t dim = self.dim() - 1; dim >= pattern.dim(); --dim)
    padding.insert(padding.end(), {0, sizes[dim] - self.size(dim)});
  const Tensor values = sparse::values_of(coo);
  const bool same_blocks = sizes.slice(pattern.dim()) == values.sizes().slice(1);
  return sparse::to_format(
      std::make_shared<PatternImpl>(sizes.slice(0, pattern.dim()), pattern.nnz(),
                                    std::move(coordinates), self.device(), pattern.is_coalesced()),
      same_blocks ? values : constant_pad_nd(values, padding), sparse::format_of(self));
}

const Tensor& resize_sparse(const char* op, const Tensor& self, IntArrayRef sizes,
                            int64_t sparse_dim, int64_t dense_dim, bool clear) {
  return become(op, self, [&] {
    check_sparse(op, "self", self);
    check_untracked(op, self);
    sparse::check_sizes(op, sizes);
    LACUNA_REQUIRE(sparse_dim >= 0 && dense_dim >= 0 && sparse_dim + dense_dim == std::ssize(sizes),
                   "{}: sparse_dim {} and dense_dim {} must add up to the number of sizes {}.", op,
                   sparse_dim, dense_dim, sizes);
    const sparse::Format format = sparse::format_of(self);
    if (clear || self._nnz() == 0)
      return sparse::without_entries(op, sizes, sparse_dim, self.options(), format.block);
    LACUNA_REQUIRE(sparse_dim == pattern_dim(self) && dense_dim == self.dense_dim() &&
                       std::ranges::equal(sizes, self.sizes(), std::greater_equal()),
                   "{}: self has entries, so its sizes {} may only grow, not become {} with {} "
                   "sparse dims. Use sparse_resize_and_clear_.",
                   op, self.sizes(), sizes, sparse_dim);
    sparse::check_format(op, sizes.slice(0, sparse_dim), format);
    return grown(self, sizes);
  });
}

}  // namespace

const Tensor& resize(const char* op, const Tensor& self, IntArrayRef sizes,
                     std::optional<MemoryFormat> format) {
  check_defined(op, "self", self);
  self.impl().check_metadata_change(op);
  check_dense(op, "self", self);
  check_untracked(op, self);
  if (!format && sizes == self.sizes()) return self;
  Geometry geometry = Geometry::packed(op, sizes, format.value_or(MemoryFormat::Contiguous));
  const int64_t offset = self.storage_offset();
  const int64_t held = self.impl().capacity() - offset;
  if (geometry.numel() <= held) {
    geometry.offset = offset;
    return become(op, self, [&] { return raw::alias(self, geometry); });
  }
  Tensor larger = raw::allocate(geometry, self.dtype(), self.device());
  if (held > 0)
    raw::copy(raw::alias(larger, {{held}, {1}}), raw::alias(self, {{held}, {1}, offset}));
  return become(op, self, [&] { return larger; });
}

const Tensor& renew(const char* op, const Tensor& self, const Tensor& result) {
  return become(op, self, [&] {
    check_untracked(op, self);
    return result.to(self.device(), self.dtype()).clone(MemoryFormat::Contiguous);
  });
}

const Tensor& Tensor::resize_(IntArrayRef sizes, std::optional<MemoryFormat> format) const {
  return resize("resize_", *this, sizes, format);
}

const Tensor& Tensor::resize_as_(const Tensor& other, std::optional<MemoryFormat> format) const {
  check_defined("resize_as_", "self", *this);
  check_defined("resize_as_", "other", other);
  if (!is_dense(*this)) {
    check_sparse_format("resize_as_", format.value_or(MemoryFormat::Preserve));
    const int64_t split =
        is_dense(other) ? std::min(pattern_dim(*this), other.dim()) : pattern_dim(other);
    return resize_sparse("resize_as_", *this, other.sizes(), split, other.dim() - split, false);
  }
  if (format == MemoryFormat::Preserve) {
    const MemoryFormat last =
        other.dim() == 5 ? MemoryFormat::ChannelsLast3d : MemoryFormat::ChannelsLast;
    format = is_dense(other) && other.is_contiguous(last) && !other.is_contiguous()
                 ? last
                 : MemoryFormat::Contiguous;
  }
  return resize("resize_as_", *this, other.sizes(), format);
}

const Tensor& Tensor::set_(const Tensor& source) const {
  return become("set_", *this, [&] {
    check_dense("set_", "self", *this);
    check_dense("set_", "source", source);
    check_same_dtype("set_", "self", *this, "source", source);
    check_same_device("set_", "self", *this, "source", source);
    LACUNA_REQUIRE(!autograd::tracking_of({*this, source}),
                   "set_: self or source requires grad, and set_ has no derivative. Call it under "
                   "NoGradGuard, or use copy_.");
    return raw::elements(source);
  });
}

const Tensor& Tensor::transpose_(int64_t dim0, int64_t dim1) const {
  return become("transpose_", *this, [&] { return transpose(dim0, dim1); });
}
const Tensor& Tensor::t_() const {
  return become("t_", *this, [&] { return t(); });
}
const Tensor& Tensor::squeeze_() const {
  return become("squeeze_", *this, [&] { return squeeze(); });
}
const Tensor& Tensor::squeeze_(int64_t dim) const {
  return become("squeeze_", *this, [&] { return squeeze(dim); });
}
const Tensor& Tensor::unsqueeze_(int64_t dim) const {
  return become("unsqueeze_", *this, [&] { return unsqueeze(dim); });
}

const Tensor& Tensor::as_strided_(IntArrayRef sizes, IntArrayRef strides,
                                  std::optional<int64_t> offset) const {
  return become("as_strided_", *this, [&] { return as_strided(sizes, strides, offset); });
}

const Tensor& Tensor::sparse_resize_(IntArrayRef sizes, int64_t sparse_dim,
                                     int64_t dense_dim) const {
  return resize_sparse("sparse_resize_", *this, sizes, sparse_dim, dense_dim, false);
}

const Tensor& Tensor::sparse_resize_and_clear_(IntArrayRef sizes, int64_t sparse_dim,
                                               int64_t dense_dim) const {
  return resize_sparse("sparse_resize_and_clear_", *this, sizes, sparse_dim, dense_dim, true);
}

const Tensor& Tensor::_coalesced_(bool coalesced) const {
  return become("_coalesced_", *this, [&] {
    LACUNA_REQUIRE_TYPE(
        is_sparse(),
        "_coalesced_: self is {}, but must be sparse COO. Convert it with to_sparse().", layout());
    const PatternPtr& old = impl_->pattern();
    const PatternPtr pattern =
        coalesced ? sparse::as_coalesced(old)
                  : std::make_shared<PatternImpl>(old->sizes(), old->nnz(), old->coordinates(),
                                                  device(), false);
    LACUNA_REQUIRE(
        pattern,
        "_coalesced_: the indices of self repeat or are out of order. Call coalesce() instead.");
    return sparse::from_values(pattern, kSparse, sparse::values_of(*this));
  });
}

}  // namespace lacuna
