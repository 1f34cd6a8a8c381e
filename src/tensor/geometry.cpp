#include "lacuna/core/geometry.h"

#include <algorithm>
#include <numeric>

#include "support/check.h"

namespace lacuna {
namespace {

/// The rank that a channels-last format is for, or 0.
size_t rank_of(MemoryFormat format) {
  return format == MemoryFormat::ChannelsLast ? 4 : format == MemoryFormat::ChannelsLast3d ? 5 : 0;
}

MemoryFormat channels_last_for(size_t rank) {
  return rank == 4 ? MemoryFormat::ChannelsLast : MemoryFormat::ChannelsLast3d;
}

/// The dim that comes `step`th in memory, fastest first.
size_t dim_at(size_t step, size_t rank, MemoryFormat format) {
  if (rank_of(format) == 0) return rank - 1 - step;
  return step == 0 ? 1 : step == rank - 1 ? 0 : rank - step;
}

bool has_channels_last_order(const Geometry& geometry) {
  const size_t rank = geometry.sizes.size();
  if (rank != 4 && rank != 5) return false;
  int64_t previous = 0;
  for (size_t step = 0; step < rank; ++step) {
    const size_t dim = dim_at(step, rank, channels_last_for(rank));
    if (geometry.sizes[dim] == 1) continue;
    if (geometry.strides[dim] <= previous) return false;
    previous = geometry.strides[dim];
  }
  // With one channel the two orders are the same, and contiguous is the plainer name.
  return geometry.sizes[1] > 1;
}

}  // namespace

Geometry Geometry::packed(const char* op, IntArrayRef sizes, MemoryFormat format) {
  LACUNA_REQUIRE(format != MemoryFormat::Preserve,
                 "{}: there is no source whose memory format to preserve. Name a format.", op);
  LACUNA_REQUIRE(rank_of(format) == 0 || rank_of(format) == sizes.size(),
                 "{}: this channels-last format is for {} dims, but the sizes are {}.", op,
                 rank_of(format), sizes);
  LACUNA_REQUIRE(sizes.size() <= kMaxDims,
                 "{}: sizes has {} dims, but at most {} are supported. Merge some.", op,
                 sizes.size(), kMaxDims);
  // Given no offset, GCC would first clear the whole struct.
  Geometry geometry = {sizes, sizes, 0};
  int64_t stride = 1;
  for (size_t step = 0; step < sizes.size(); ++step) {
    const size_t dim = dim_at(step, sizes.size(), format);
    LACUNA_REQUIRE(sizes[dim] >= 0, "{}: sizes {} has a negative size. Pass 0 or more.", op, sizes);
    geometry.strides[dim] = stride;
    LACUNA_REQUIRE(
        !__builtin_mul_overflow(stride, std::max<int64_t>(sizes[dim], 1), &stride),
        "{}: the element count of sizes {} overflows int64. Use smaller sizes, or a sparse tensor.",
        op, sizes);
  }
  return geometry;
}

int64_t Geometry::extent() const {
  int64_t last = 0;
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    if (sizes[dim] == 0) return 0;
    last += (sizes[dim] - 1) * strides[dim];
  }
  return last + 1;
}

bool Geometry::is_contiguous(MemoryFormat format) const {
  if (rank_of(format) == 0) return is_contiguous();
  if (rank_of(format) != sizes.size()) return false;
  int64_t expected = 1;
  for (size_t step = 0; step < sizes.size(); ++step) {
    const size_t dim = dim_at(step, sizes.size(), format);
    if (sizes[dim] != 1 && strides[dim] != expected) return false;
    expected *= sizes[dim];
  }
  return true;
}

bool Geometry::fills_block() const {
  if (is_contiguous()) return true;
  // Each dim's stride must be the number of elements that the dims before it span.
  const int64_t count = numel();
  for (int64_t spanned = 1; spanned < count;) {
    size_t dim = 0;
    while (dim < sizes.size() && (sizes[dim] == 1 || strides[dim] != spanned)) ++dim;
    if (dim == sizes.size()) return false;
    spanned *= sizes[dim];
  }
  return true;
}

bool Geometry::repeats_elements() const {
  if (is_contiguous()) return false;
  // Each dim must step past everything that the faster ones reach.
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    int64_t reach = 0;
    for (size_t other = 0; other < sizes.size(); ++other) {
      if (other != dim && strides[other] <= strides[dim])
        reach += (sizes[other] - 1) * strides[other];
    }
    if (sizes[dim] > 1 && strides[dim] <= reach) return true;
  }
  return false;
}

void Geometry::check_within(const char* op, int64_t capacity) const {
  LACUNA_REQUIRE(sizes.size() == strides.size(), "{}: sizes {} and strides {} differ in length.",
                 op, sizes, strides);
  packed(op, sizes);
  int64_t last = offset;
  bool valid = last >= 0;
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    int64_t span = 0;
    valid = valid && strides[dim] >= 0 &&
            !__builtin_mul_overflow(sizes[dim] - 1, strides[dim], &span) &&
            !__builtin_add_overflow(last, span, &last);
  }
  LACUNA_REQUIRE(
      valid && (numel() == 0 || last < capacity),
      "{}: sizes {}, strides {} and offset {} do not lie within a storage of {} elements. "
      "Strides and offset must not be negative; use resize_ to grow.",
      op, sizes, strides, offset, capacity);
}

bool Geometry::is_expanded() const {
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    if (sizes[dim] > 1 && strides[dim] == 0) return numel() > 0;
  }
  return false;
}

Geometry Geometry::permuted(IntArrayRef order) const {
  Geometry result = {{}, {}, offset};
  for (const int64_t dim : order) {
    result.sizes.push_back(sizes[dim]);
    result.strides.push_back(strides[dim]);
  }
  return result;
}

Geometry Geometry::for_copy(const char* op, MemoryFormat format) const {
  if (format != MemoryFormat::Preserve) return packed(op, sizes, format);
  if (fills_block() && numel() > 0) return {sizes, strides};
  return packed(
      op, sizes,
      has_channels_last_order(*this) ? channels_last_for(sizes.size()) : MemoryFormat::Contiguous);
}

}  // namespace lacuna
