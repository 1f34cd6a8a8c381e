#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "lacuna/core/geometry.h"
#include "lacuna/core/intrusive_ptr.h"
#include "lacuna/core/options.h"
#include "lacuna/core/storage.h"

namespace lacuna {

class PatternImpl;
using PatternPtr = std::shared_ptr<const PatternImpl>;

/// Counts in-place writes. Copies share the count, as all aliases of one storage must.
class VersionCounter {
 public:
  VersionCounter() : count_(IntrusivePtr<Count>::make()) {}

  int64_t current_version() const {
    return count_->value.load(std::memory_order_relaxed) + offset_;
  }
  /// A counter that shares this one's count, but reads `version` now.
  VersionCounter reading(int64_t version) const {
    VersionCounter shifted = *this;
    shifted.offset_ += version - current_version();
    return shifted;
  }
  void bump() const { count_->value.fetch_add(1, std::memory_order_relaxed); }

 private:
  struct Count : RefCounted {
    std::atomic<int64_t> value = 0;
  };
  IntrusivePtr<Count> count_;
  int64_t offset_ = 0;
};

/// What the autograd layer attaches to a tensor. This layer only owns it.
struct AutogradMetaInterface {
  virtual ~AutogradMetaInterface() = default;
};

/// The body that `Tensor` handles share.
///
/// Every impl has a strided array of stored elements. In a dense tensor that array is the tensor.
/// In a sparse one it is the values, [nnz, dense sizes...], and a `PatternImpl` says where they
/// stand.
class TensorImpl : public RefCounted {
 public:
  /// Ties a view to the tensor whose elements it shows, so that autograd sees a write through one
  /// in the other.
  struct ViewLink {
    IntrusivePtr<TensorImpl> base;
    /// The base's `rewrites()` when this view's history was derived.
    std::atomic<uint32_t> rewrites_seen = 0;
    /// Made under `NoGradGuard` from a base that requires grad, and so outside its graph.
    bool untracked = false;
  };

  TensorImpl(Storage storage, ScalarType dtype, const Geometry& geometry,
             VersionCounter version_counter = {});
  ~TensorImpl();

  IntArrayRef sizes() const { return pattern_ ? sparse_sizes_ : geometry_.sizes; }
  ScalarType dtype() const { return dtype_; }
  Device device() const { return storage_->device(); }
  Layout layout() const { return layout_; }
  const Storage& storage() const { return storage_; }
  /// Of the stored elements.
  const Geometry& geometry() const { return geometry_; }
  /// How many elements the storage has room for.
  int64_t capacity() const {
    return static_cast<int64_t>(storage_->nbytes() / elementSize(dtype_));
  }
  /// The first stored element.
  void* data() const {
    return static_cast<char*>(storage_->data()) + geometry_.offset * elementSize(dtype_);
  }
  /// Null for a dense tensor.
  const PatternPtr& pattern() const { return pattern_; }

  void set_sizes_and_strides(IntArrayRef sizes, IntArrayRef strides);
  void set_storage_offset(int64_t offset);
  void set_storage(Storage storage);
  /// Presents the stored elements as the values of a sparse tensor.
  void set_pattern(PatternPtr pattern, Layout layout);

  /// A new impl with the same storage, its own metadata and no `AutogradMeta`.
  IntrusivePtr<TensorImpl> shallow_copy_and_detach(VersionCounter version_counter,
                                                   bool allow_tensor_metadata_change) const;
  /// Takes `source`'s metadata and storage, copying no elements. This impl's identity, version
  /// counter, `AutogradMeta` and guard stay. Raises if one is dense and the other sparse.
  void shallow_copy_from(const IntrusivePtr<TensorImpl>& source);

  /// False for results of `data()` and `detach()`, whose source would not see such a change.
  bool allow_tensor_metadata_change() const { return allow_metadata_change_; }
  /// Raises, naming `op`, unless metadata may change.
  void check_metadata_change(const char* op) const;

  const VersionCounter& version_counter() const { return version_counter_; }
  int64_t version() const { return version_counter_.current_version(); }
  /// Counts a write on the present counter, then goes on counting with `counter`.
  void switch_version_counter(const VersionCounter& counter);

  /// Null until the tensor is tracked.
  AutogradMetaInterface* autograd_meta() const { return autograd_meta_.get(); }
  void set_autograd_meta(std::unique_ptr<AutogradMetaInterface> meta) {
    autograd_meta_ = std::move(meta);
  }

  ViewLink& view_link() { return view_link_; }
  /// How often a tracked in-place op, or `requires_grad_`, has replaced this tensor's history.
  uint32_t rewrites() const { return rewrites_; }
  void count_rewrite() { ++rewrites_; }
  /// What `rewrites()` was when this tensor was last given other storage.
  uint32_t rewrites_of_old_storage() const { return rewrites_of_old_storage_; }
  /// Makes the views that have this tensor as their base raise, as if it had been written and then
  /// given other storage.
  void disown_views() { rewrites_of_old_storage_ = ++rewrites_; }

 private:
  void check_fits(const char* op, const Geometry& geometry, const Storage& storage) const;

  ScalarType dtype_;
  Layout layout_ = kStrided;
  bool allow_metadata_change_ = true;
  uint32_t rewrites_ = 0;
  uint32_t rewrites_of_old_storage_ = 0;
  Storage storage_;
  VersionCounter version_counter_;
  std::unique_ptr<AutogradMetaInterface> autograd_meta_;
  ViewLink view_link_;
  PatternPtr pattern_;
  Geometry geometry_;
  DimVector sparse_sizes_;
};

}  // namespace lacuna
