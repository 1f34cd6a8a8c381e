// Kernels that make numbers from nothing but their position.

#include <numeric>

#include "cpu/parallel.h"
#include "kernels/elementwise.h"
#include "kernels/random.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/generate.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace lacuna::cpu::HWY_NAMESPACE {
namespace {

/// The compiler vectorises the loop across blocks.
template <class T>
void draw_range(const kernels::Random& args, int64_t begin, int64_t end) {
  constexpr int64_t kDraws = kernels::kDrawsPerBlock<T>;
  T* HWY_RESTRICT output = static_cast<T*>(args.output);
  const uint64_t seed = args.seed;
  const uint64_t stream = args.stream;
  for (int64_t block = begin / kDraws; block < end / kDraws; ++block) {
    kernels::draw_block(seed, stream, block, output + block * kDraws);
  }
  if (const int64_t left = end % kDraws; left != 0) {
    std::array<T, kDraws> draws;
    kernels::draw_block(seed, stream, end / kDraws, draws.data());
    std::copy_n(draws.begin(), left, output + end - left);
  }
}

}  // namespace

void run_random(const kernels::Random& args) {
  const auto draw = args.dtype == kFloat32   ? draw_range<float>
                    : args.dtype == kFloat64 ? draw_range<double>
                                             : draw_range<int64_t>;
  for_each_range(args.count, kTaskElements / 4,
                 [&](int64_t begin, int64_t end) { draw(args, begin, end); });
}

}  // namespace lacuna::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lacuna::cpu {

HWY_EXPORT(run_random);

void random(const kernels::Random& args) { HWY_DYNAMIC_DISPATCH(run_random)(args); }

void iota(const kernels::Iota& args) {
  kernels::visit_index(args.dtype, [&]<class T>(T) {
    T* output = static_cast<T*>(args.output);
    for_each_range(args.count, kTaskElements, [output](int64_t begin, int64_t end) {
      std::iota(output + begin, output + end, static_cast<T>(begin));
    });
  });
}

}  // namespace lacuna::cpu
#endif
