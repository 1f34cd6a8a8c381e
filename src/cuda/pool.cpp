// Pooling, with a thread for each element of the output.

#include <cstdint>
#include <limits>

#include "cuda/formulas.h"
#include "cuda/launch.h"
#include "kernels/layers.h"

namespace lacuna::gpu {

#include "kernels/pool_formulas.inc"

namespace {

using kernels::Pool;

template <class T>
struct Channel {
  int64_t count;
  int64_t index;

  LACUNA_PORTABLE T load(const void* array, int64_t pixel) const {
    return static_cast<const T*>(array)[pixel * count + index];
  }
  LACUNA_PORTABLE void store(T value, void* array, int64_t pixel) const {
    static_cast<T*>(array)[pixel * count + index] = value;
  }
  LACUNA_PORTABLE static T divisor(const Pool& args, int64_t row, int64_t column) {
    return formulas::divisor_of(args, row, column);
  }
};

template <class T, Pool::Step kStep>
struct PoolElement {
  Pool args;

  LACUNA_PORTABLE void operator()(int64_t i) const {
    const int64_t pixel = i / args.channels;
    const int64_t row = pixel / args.output_width();
    const int64_t y = row % args.output_height();
    const int64_t x = pixel % args.output_width();
    const formulas::Pixel at = {row / args.output_height(), y, x,
                                formulas::sources(args, args.height, y),
                                formulas::sources(args, args.width, x)};
    formulas::pool<kStep, T>(args, at, Channel<T>{args.channels, i % args.channels});
  }
};

}  // namespace

void pool(const Pool& args) {
  formulas::visit_step(args, [&]<class T, Pool::Step kStep>() {
    launch(args.batch * args.output_height() * args.output_width() * args.channels,
           PoolElement<T, kStep>{args});
  });
}

}  // namespace lacuna::gpu
