#include <array>
#include <cstdint>

#include "cuda/launch.h"
#include "kernels/elementwise.h"
#include "kernels/random.h"

namespace lacuna::gpu {
namespace {

template <class T>
struct WritePosition {
  T* output;

  LACUNA_PORTABLE void operator()(int64_t i) const { output[i] = static_cast<T>(i); }
};

template <class T>
struct WriteDraws {
  static constexpr int kDraws = kernels::kDrawsPerBlock<T>;

  kernels::Random args;

  LACUNA_PORTABLE void operator()(int64_t block) const {
    std::array<T, kDraws> draws;
    const auto [seed, stream] =
        args.replayed != nullptr ? *args.replayed : std::array{args.seed, args.stream};
    kernels::draw_block(seed, stream, block, draws.data());
    for (int i = 0; i < kDraws; ++i) {
      const int64_t element = block * kDraws + i;
      if (element < args.count) static_cast<T*>(args.output)[element] = draws[i];
    }
  }
};

}  // namespace

void iota(const kernels::Iota& args) {
  kernels::visit_index(args.dtype, [&]<class T>(T) {
    launch(args.count, WritePosition<T>{static_cast<T*>(args.output)});
  });
}

void random(const kernels::Random& args) {
  const auto draw = [&]<class T>(T) {
    launch(kernels::ceil_div(args.count, WriteDraws<T>::kDraws), WriteDraws<T>{args});
  };
  return args.dtype == kInt64 ? draw(int64_t()) : kernels::visit_floating(args.dtype, draw);
}

}  // namespace lacuna::gpu
