#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string_view>
#include <utility>
#include <vector>

#include "lacuna/core/tensor.h"
#include "support/lazy.h"
#include "tensor/arguments.h"
#include "tensor/evictable.h"
#include "tensor/index_map.h"

namespace lacuna {

constexpr bool is_blocked(Layout layout) { return layout == kSparseBsr || layout == kSparseBsc; }
constexpr bool is_by_columns(Layout layout) { return layout == kSparseCsc || layout == kSparseBsc; }

struct BlockSize {
  int64_t rows = 1;
  int64_t columns = 1;

  int64_t area() const { return rows * columns; }
  friend bool operator==(BlockSize, BlockSize) = default;
};

/// Where the entries of a sparse tensor stand, whatever its layout.
///
/// It lists single entries, in the order in which their values are stored. A layout is such an
/// order: CSR is coalesced COO, CSC goes column by column, and BSR and BSC go block by block.
///
/// A pattern is immutable, valid by construction, and shared by every tensor with the same entries.
/// It caches what follows from the indices alone, so only the first step of a training loop sorts.
/// Caches fill from any thread, and never point back at their pattern.
class PatternImpl {
 public:
  /// The most entries in one tensor, since kernels use 32-bit positions.
  static constexpr int64_t kMaxEntries = INT32_MAX;

  /// Entries merged with those that have the same coordinates in some dims.
  struct Grouping {
    /// From each entry to its group. Only groups with entries exist, so cost ignores the sizes.
    IndexMapPtr map;
    /// The groups' coordinates in those dims, coalesced.
    PatternPtr pattern;
  };

  /// A matrix without duplicates, line by line along one of its dims.
  struct CsrView {
    /// Where each line starts, empty ones included.
    Tensor offsets;
    /// The coordinate of each entry within its line.
    Tensor indices;
    /// The entry at each place. Undefined if places are entries.
    Tensor order;
  };

  /// `coordinates` has one contiguous vector per dim, in range and of the dim's `raw::index_type`,
  /// which nobody will write. `coalesced` promises that entries are sorted and unique.
  PatternImpl(IntArrayRef sizes, int64_t nnz, std::vector<Tensor> coordinates, Device device,
              bool coalesced);

  static void check_entry_count(int64_t nnz);
  static PatternPtr without_entries(IntArrayRef sizes, Device device);
  /// The entries at ascending row-major `positions`.
  static PatternPtr at_positions(IntArrayRef sizes, const Tensor& positions);
  /// An edge list: COO whose order and repeats mean something to its maker, and so are kept
  /// wherever they can be. It has at least one dim.
  static PatternPtr of_edges(IntArrayRef sizes, std::vector<Tensor> coordinates);
  /// Each entry of `blocks` as a block of entries, row by row, in its last two dims.
  static PatternPtr of_blocks(PatternPtr blocks, BlockSize size);

  /// Of the sparse dims only.
  IntArrayRef sizes() const { return sizes_; }
  int64_t dim() const { return std::ssize(sizes_); }
  int64_t nnz() const { return nnz_; }
  Device device() const { return device_; }
  bool is_coalesced() const { return coalesced_; }
  bool is_edge_list() const { return edge_list_; }
  bool has_repeats() const { return !coalesced_ && !coalescing().map->is_distinct(); }
  const Tensor& coordinates(int64_t dim) const { return coordinates_[dim]; }
  const std::vector<Tensor>& coordinates() const { return coordinates_; }

  /// What `of_blocks` was given, or for any other pattern itself and 1 x 1.
  const PatternImpl& blocks() const { return blocks_ ? *blocks_ : *this; }
  BlockSize block_size() const { return block_size_; }
  /// The sizes that stand for nnz in the values that users see of a compressed layout.
  DimVector entry_sizes(Layout layout) const;

  /// A fresh int64 [dim, nnz].
  Tensor indices() const;
  /// Whether `other` lists the same entries in the same order.
  bool same_entries(const PatternImpl& other) const;
  PatternPtr to(Device device) const;

  const Grouping& grouped_by(DimSet dims) const;
  /// Merges duplicates.
  const Grouping& coalescing() const { return grouped_by(first_dims(dim())); }
  /// Rows for `dim` 0 and columns for `dim` 1. Needs a matrix with 32-bit sizes.
  const CsrView& compressed(int64_t dim) const;
  /// From each entry to its row-major position. Needs unique entries, and that the sizes' product
  /// fits.
  const IndexMapPtr& positions() const;
  /// The same entries in the same order, with two coordinates swapped.
  const PatternPtr& transposed(int64_t dim0, int64_t dim1) const;
  /// The same entries in the same order, as an edge list.
  const PatternPtr& as_edge_list() const;
  /// A batch as one matrix, with the same entries in the same order. Its matrices stand along the
  /// diagonal, or if `stacked` below each other.
  const PatternPtr& unbatched(bool stacked) const;

  /// Marks the patterns that are made in its scope as cached on `parent`.
  class Deriving {
   public:
    explicit Deriving(const PatternImpl& parent);
    Deriving(const Deriving&) = delete;
    Deriving& operator=(const Deriving&) = delete;
    ~Deriving();

   private:
    int previous_;
  };

  /// `pattern`, or if it hangs deep in the caches of others, a twin that does not. A loop that
  /// derives each tensor from the last would otherwise keep every pattern alive through the first.
  static PatternPtr for_tensor(PatternPtr pattern);

  /// What is cached: a name, and the numbers that it depends on.
  using Key = std::pair<std::string_view, std::array<int64_t, 3>>;
  /// The cached result of `compute`, which must not own this pattern.
  template <class Compute>
  const auto& derived(const Key& key, const Compute& compute) const {
    using Result = decltype(compute());
    const auto erased = [&]() -> std::shared_ptr<const void> {
      stamp_.check_fillable();
      const Deriving scope(*this);
      return std::make_shared<Result>(compute());
    };
    return *static_cast<const Result*>(slot(key).get(erased).get());
  }
  /// The same for a result that may be far larger than this pattern. It is kept only until
  /// `empty_cache`, or until it no longer `fits` and another takes its place.
  template <class Compute, class Fits>
  auto derived_evictable(const Key& key, const Compute& compute, const Fits& fits) const {
    using Result = decltype(compute());
    Evictable& place = *derived(key, [this] { return std::make_shared<Evictable>(device_); });
    auto result = std::static_pointer_cast<const Result>(place.get());
    if (!result || !fits(*result)) {
      stamp_.check_fillable();
      const Deriving scope(*this);
      result = std::make_shared<const Result>(compute());
      place.set(result);
    }
    return result;
  }

 private:
  struct Keys {
    Tensor values;
    int64_t largest;
  };
  /// A pattern without blocks, which is an edge list if this one is.
  PatternPtr with(IntArrayRef sizes, std::vector<Tensor> coordinates, Device device,
                  bool coalesced) const;
  /// Numbers that order entries as their coordinates in `dims` do.
  Keys keys(DimSet dims) const;

  const Lazy<std::shared_ptr<const void>>& slot(const Key& key) const {
    const std::lock_guard lock(mutex_);
    return cache_[key];
  }

  DimVector sizes_;
  int64_t nnz_;
  std::vector<Tensor> coordinates_;
  Device device_;
  bool coalesced_;
  bool edge_list_ = false;
  /// How many caches deep it was made.
  int depth_;
  PatternPtr blocks_;
  BlockSize block_size_;

  CaptureStamp stamp_;
  mutable std::mutex mutex_;
  mutable std::map<Key, Lazy<std::shared_ptr<const void>>> cache_;
  std::array<Lazy<CsrView>, 2> compressed_;
  Lazy<IndexMapPtr> positions_;
};

/// The same entries, sorted and without duplicates.
inline const PatternPtr& sorted(const PatternPtr& pattern) {
  return pattern->is_coalesced() ? pattern : pattern->coalescing().pattern;
}

/// The number of sparse dims of a tensor, those of a batch included.
inline int64_t pattern_dim(const Tensor& tensor) {
  return is_dense(tensor) ? 0 : tensor.impl().pattern()->dim();
}

/// The pattern of a result with the entries of `tensor`. It has no duplicates, and is sorted unless
/// the layout, or an edge list without repeats, has another order.
inline const PatternPtr& coalesced_pattern(const Tensor& tensor) {
  const PatternPtr& stored = tensor.impl().pattern();
  const bool stays = !tensor.is_sparse() || (stored->is_edge_list() && !stored->has_repeats());
  return stays ? stored : sorted(stored);
}

/// The same for its gradient, in which an edge list keeps even its repeats.
inline const PatternPtr& gradient_pattern(const Tensor& tensor) {
  return tensor.is_edge_list() ? tensor.impl().pattern() : coalesced_pattern(tensor);
}

}  // namespace lacuna
