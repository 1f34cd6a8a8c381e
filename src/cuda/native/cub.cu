#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_select.cuh>
#include <cuda/std/functional>
#include <type_traits>

#include "cuda/memory.h"
#include "cuda/native/runtime.h"
#include "cuda/platform.h"
#include "kernels/indexing.h"
#include "kernels/portable.h"
#include "kernels/sorting.h"

namespace lacuna::gpu {
namespace {

/// Calls a CUB algorithm twice: given no storage, it only says how much it needs.
template <class Algorithm>
void run_with_storage(const char* action, const Algorithm& algorithm) {
  size_t bytes = 0;
  const cudaStream_t on = stream();
  check(algorithm(nullptr, bytes, on), action);
  const auto storage = scratch<std::byte>(std::max<int64_t>(bytes, 1));
  check(algorithm(storage.data(), bytes, on), action);
}

struct IsSet {
  LACUNA_PORTABLE bool operator()(uint8_t flag) const { return flag != 0; }
};

/// True may be any byte but 0.
auto read_flags(const bool* flags) {
  return thrust::make_transform_iterator(reinterpret_cast<const uint8_t*>(flags), IsSet());
}

}  // namespace

void sort_pairs(const kernels::Sort& args, const int32_t* values) {
  kernels::visit_index(args.dtype, [&]<class Signed>(Signed) {
    using Key = std::make_unsigned_t<Signed>;
    const int bits = std::min<int>(args.bits, 8 * sizeof(Key));
    run_with_storage("sort", [&](void* storage, size_t& bytes, cudaStream_t on) {
      return cub::DeviceRadixSort::SortPairs(storage, bytes, static_cast<const Key*>(args.keys),
                                             static_cast<Key*>(args.sorted), values, args.order,
                                             static_cast<int32_t>(args.count), 0, bits, on);
    });
  });
}

void sum_flags(const bool* flags, int64_t count, int64_t* total) {
  run_with_storage("count flags", [&](void* storage, size_t& bytes, cudaStream_t on) {
    return cub::DeviceReduce::Reduce(storage, bytes, read_flags(flags), total, count,
                                     ::cuda::std::plus<int64_t>(), int64_t{0}, on);
  });
}

void find_flags(const kernels::FindFlags& args) {
  const auto found = scratch<int64_t>(1);
  kernels::visit_index(args.dtype, [&]<class Index>(Index) {
    run_with_storage("find flags", [&](void* storage, size_t& bytes, cudaStream_t on) {
      return cub::DeviceSelect::Flagged(storage, bytes, thrust::counting_iterator<Index>(0),
                                        read_flags(args.flags), static_cast<Index*>(args.positions),
                                        found.data(), args.count, on);
    });
  });
}

}  // namespace lacuna::gpu
