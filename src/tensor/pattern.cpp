#include "tensor/pattern.h"

#include <utility>

#include "tensor/raw.h"

namespace lacuna {

using kernels::Function;

namespace {
thread_local int depth_of_new_patterns = 0;
}

PatternImpl::Deriving::Deriving(const PatternImpl& parent)
    : previous_(std::exchange(depth_of_new_patterns, parent.depth_ + 1)) {}

PatternImpl::Deriving::~Deriving() { depth_of_new_patterns = previous_; }

PatternPtr PatternImpl::for_tensor(PatternPtr pattern) {
  // Deeper than a model's own conversions and transposes go, so that those stay cached.
  constexpr int kDeepest = 8;
  if (pattern->depth_ <= kDeepest) return pattern;
  const PatternImpl& units = pattern->blocks();
  PatternPtr twin = units.with(units.sizes_, units.coordinates_, units.device_, units.coalesced_);
  return pattern->blocks_ ? of_blocks(std::move(twin), pattern->block_size_) : twin;
}

PatternImpl::PatternImpl(IntArrayRef sizes, int64_t nnz, std::vector<Tensor> coordinates,
                         Device device, bool coalesced)
    : sizes_(sizes),
      nnz_(nnz),
      coordinates_(std::move(coordinates)),
      device_(device),
      coalesced_(coalesced || nnz <= 1),
      depth_(depth_of_new_patterns) {
  check_entry_count(nnz);
}

void PatternImpl::check_entry_count(int64_t nnz) {
  LACUNA_REQUIRE(
      nnz <= kMaxEntries,
      "A sparse tensor can store at most 2^31 - 1 entries, not {}. Split it into blocks.", nnz);
}

PatternPtr PatternImpl::without_entries(IntArrayRef sizes, Device device) {
  std::vector<Tensor> coordinates;
  for (const int64_t size : sizes)
    coordinates.push_back(raw::empty(0, raw::index_type(size), device));
  return std::make_shared<PatternImpl>(sizes, 0, std::move(coordinates), device, true);
}

PatternPtr PatternImpl::at_positions(IntArrayRef sizes, const Tensor& positions) {
  const int64_t nnz = positions.numel();
  std::vector<Tensor> coordinates(sizes.size());
  Tensor rest = positions;
  for (size_t dim = sizes.size(); dim-- > 1;) {
    const Tensor quotient = raw::empty(nnz, rest.dtype(), rest.device());
    raw::map_into(quotient, Function::trunc_divide, rest.dtype(), {rest, raw::number(sizes[dim])});
    coordinates[dim] = raw::empty(nnz, raw::index_type(sizes[dim]), rest.device());
    raw::map_into(coordinates[dim], Function::add_scaled, rest.dtype(),
                  {rest, quotient, raw::number(-sizes[dim])});
    rest = quotient;
  }
  if (!sizes.empty()) coordinates[0] = raw::contiguous(rest, raw::index_type(sizes[0]));
  return std::make_shared<PatternImpl>(sizes, nnz, std::move(coordinates), positions.device(),
                                       true);
}

PatternPtr PatternImpl::of_edges(IntArrayRef sizes, std::vector<Tensor> coordinates) {
  const int64_t nnz = coordinates[0].numel();
  const Device device = coordinates[0].device();
  auto pattern = std::make_shared<PatternImpl>(sizes, nnz, std::move(coordinates), device, false);
  // Even with one entry, so that `sorted` gives a pattern that is no edge list.
  pattern->coalesced_ = false;
  pattern->edge_list_ = true;
  return pattern;
}

PatternPtr PatternImpl::with(IntArrayRef sizes, std::vector<Tensor> coordinates, Device device,
                             bool coalesced) const {
  if (edge_list_) return of_edges(sizes, std::move(coordinates));
  return std::make_shared<PatternImpl>(sizes, nnz_, std::move(coordinates), device, coalesced);
}

PatternPtr PatternImpl::of_blocks(PatternPtr blocks, BlockSize size) {
  const int64_t nnz = checked_product({blocks->nnz_, size.rows, size.columns}).value_or(INT64_MAX);
  check_entry_count(nnz);
  const Device device = blocks->device_;
  DimVector sizes = blocks->sizes_;
  std::vector<Tensor> coordinates;
  for (int64_t dim = 0; dim < blocks->dim(); ++dim) {
    const int64_t from_end = blocks->dim() - dim;
    const int64_t scale = from_end == 2 ? size.rows : from_end == 1 ? size.columns : 1;
    sizes[dim] *= scale;
    // Without blocks, their size must cost nothing.
    if (nnz == 0) {
      coordinates.push_back(raw::empty(0, kInt32, device));
      continue;
    }
    const Tensor within = raw::reshaped(raw::iota(scale, kInt32, device),
                                        from_end == 2 ? DimVector{scale, 1} : DimVector{scale});
    const Tensor all = raw::empty({blocks->nnz_, size.rows, size.columns}, kInt32, device);
    raw::map_into(all, Function::add_scaled, kInt32,
                  {within, raw::reshaped(blocks->coordinates_[dim], {blocks->nnz_, 1, 1}),
                   raw::number(scale)});
    coordinates.push_back(raw::reshaped(all, nnz));
  }
  auto pattern = std::make_shared<PatternImpl>(sizes, nnz, std::move(coordinates), device, false);
  // Even if it is in order, or empty, so that `sorted` gives a pattern without blocks.
  pattern->coalesced_ = false;
  pattern->blocks_ = std::move(blocks);
  pattern->block_size_ = size;
  return pattern;
}

Tensor PatternImpl::indices() const {
  Tensor indices = raw::empty({dim(), nnz_}, kInt64, device_);
  for (int64_t i = 0; i < dim(); ++i) raw::copy(indices[i], coordinates_[i]);
  return indices;
}

bool PatternImpl::same_entries(const PatternImpl& other) const {
  return this == &other || (sizes_ == other.sizes_ && nnz_ == other.nnz_ &&
                            device_ == other.device_ && block_size_ == other.block_size_ &&
                            std::equal(coordinates_.begin(), coordinates_.end(),
                                       other.coordinates_.begin(), lacuna::equal));
}

PatternPtr PatternImpl::to(Device device) const {
  if (blocks_) return of_blocks(blocks_->to(device), block_size_);
  std::vector<Tensor> moved = coordinates_;
  for (Tensor& coordinates : moved) coordinates = coordinates.to(device);
  return with(sizes_, std::move(moved), device, coalesced_);
}

PatternImpl::Keys PatternImpl::keys(DimSet dims) const {
  const auto ranked = [](const Keys& keys) -> Keys {
    const IndexMapPtr ranks = IndexMap::ranking(keys.values, keys.largest);
    return {ranks->targets(), ranks->range() - 1};
  };
  Keys result = {Tensor(), 0};
  for (int64_t i = 0; i < dim(); ++i) {
    if (!contains(dims, i)) continue;
    Keys digit = {coordinates_[i], sizes_[i] - 1};
    if (!result.values.defined()) {
      result = digit;
      continue;
    }
    // Ranks keep the order of keys and stay below 2^31, so any sizes fit in the end.
    const auto count = [&] { return checked_product({result.largest + 1, digit.largest + 1}); };
    if (!count()) result = ranked(result);
    if (!count()) digit = ranked(digit);
    const Keys longer = {raw::empty(nnz_, raw::index_type(*count()), device_), *count() - 1};
    raw::map_into(longer.values, Function::add_scaled, longer.values.dtype(),
                  {digit.values, result.values, raw::number(digit.largest + 1)});
    result = longer;
  }
  return result.values.defined() ? result : Keys{raw::full(nnz_, 0, kInt32, device_), 0};
}

const PatternImpl::Grouping& PatternImpl::grouped_by(DimSet dims) const {
  return derived({"grouping", {dims}}, [&] {
    const Keys key = keys(dims);
    const raw::Sorted in_order = sorted_unless_ascending(key.values, key.largest);
    const auto map = std::make_shared<const IndexMap>(
        IndexMap::Groups{in_order.order, run_offsets(in_order.keys), Tensor()}, nnz_);
    const DimVector sizes = reduced_sizes(sizes_, ~dims, false);
    // Dividing 32-bit positions costs less than reading the coordinates at random.
    if (in_order.order.defined() && checked_product(sizes).value_or(INT64_MAX) <= INT32_MAX) {
      const Tensor starts = raw::subrange(map->groups().offsets, 0, map->range());
      return Grouping{map, at_positions(sizes, raw::gather(in_order.keys, starts))};
    }
    const bool unchanged = map->is_distinct() && !in_order.order.defined();
    const Tensor firsts = unchanged ? Tensor() : map->first_sources();
    std::vector<Tensor> coordinates;
    for (int64_t i = 0; i < dim(); ++i) {
      if (contains(dims, i))
        coordinates.push_back(unchanged ? coordinates_[i] : raw::gather(coordinates_[i], firsts));
    }
    return Grouping{map, std::make_shared<PatternImpl>(sizes, map->range(), std::move(coordinates),
                                                       device_, true)};
  });
}

const PatternImpl::CsrView& PatternImpl::compressed(int64_t dim) const {
  return compressed_[dim].get([&] {
    const Tensor& others = coordinates_[1 - dim];
    const auto [ids, order] = dim == 0 && coalesced_
                                  ? raw::Sorted{coordinates_[0], Tensor()}
                                  : sorted_unless_ascending(coordinates_[dim], sizes_[dim] - 1);
    return CsrView{raw::compress_ids(ids, sizes_[dim]),
                   order.defined() ? raw::gather(others, order) : others, order};
  });
}

const IndexMapPtr& PatternImpl::positions() const {
  return positions_.get([this]() -> IndexMapPtr {
    return std::make_shared<IndexMap>(keys(first_dims(dim())).values, product(sizes_), true);
  });
}

const PatternPtr& PatternImpl::transposed(int64_t dim0, int64_t dim1) const {
  return derived({"transpose", {only_dim(dim0) | only_dim(dim1)}}, [&]() -> PatternPtr {
    DimVector sizes = sizes_;
    std::vector<Tensor> coordinates = coordinates_;
    std::swap(sizes[dim0], sizes[dim1]);
    std::swap(coordinates[dim0], coordinates[dim1]);
    return with(sizes, std::move(coordinates), device_, false);
  });
}

const PatternPtr& PatternImpl::as_edge_list() const {
  return derived({"edge list", {}}, [this] { return of_edges(sizes_, coordinates_); });
}

const PatternPtr& PatternImpl::unbatched(bool stacked) const {
  return derived({"unbatched", {stacked ? 1 : 0}}, [&]() -> PatternPtr {
    if (blocks_) return of_blocks(blocks_->unbatched(stacked), block_size_);
    const int64_t rows = dim() - 2;
    const DimSet batch = first_dims(rows);
    const int64_t count = product(sizes().slice(0, rows));
    std::vector<Tensor> coordinates = {
        keys(batch | only_dim(rows)).values,
        stacked ? coordinates_.back() : keys(batch | only_dim(rows + 1)).values};
    return std::make_shared<PatternImpl>(
        IntArrayRef{count * sizes_[rows], (stacked ? 1 : count) * sizes_[rows + 1]}, nnz_,
        std::move(coordinates), device_, coalesced_);
  });
}

DimVector PatternImpl::entry_sizes(Layout layout) const {
  const int64_t count = blocks().nnz_;
  DimVector result = {count};
  if (dim() > 2) {
    result = derived({"entry sizes", {}}, [&]() -> DimVector {
      const IntArrayRef batch = sizes().slice(0, dim() - 2);
      if (count == 0) return joined(batch, 0);
      const Tensor& offsets = blocks().grouped_by(first_dims(dim() - 2)).map->groups().offsets;
      const int64_t each = count / product(batch);
      const bool even =
          lacuna::equal(offsets, raw::iota(product(batch) + 1, kInt32, device_) * each);
      return even ? joined(batch, each) : DimVector{count};
    });
  }
  return is_blocked(layout) ? joined(result, {block_size_.rows, block_size_.columns}) : result;
}

}  // namespace lacuna
