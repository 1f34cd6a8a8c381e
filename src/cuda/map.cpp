// Each function has a small kernel of its own for flat operands in the compute type. Everything
// else shares one kernel per compute type, so that the code for dtypes and strides is built once.

#include <array>
#include <cstdint>
#include <type_traits>

#include "cuda/formulas.h"
#include "cuda/launch.h"
#include "cuda/sub_warps.h"
#include "kernels/elementwise.h"

namespace lacuna::gpu {
namespace {

using kernels::Domain;
using kernels::Function;
using kernels::kMaxInputs;
using kernels::Map;

template <class T>
using Operands = std::array<T, kMaxInputs>;

template <Function kFunction>
struct Formula;

template <>
struct Formula<Function::copy> {
  static constexpr int kArity = 1;

  template <class T>
  LACUNA_PORTABLE static T apply(const Operands<T>& x) {
    return x[0];
  }
};

#define LACUNA_OPERANDS_1 x[0]
#define LACUNA_OPERANDS_2 x[0], x[1]
#define LACUNA_OPERANDS_3 x[0], x[1], x[2]
#define LACUNA_OPERANDS_4 x[0], x[1], x[2], x[3]
#define LACUNA_FORMULA(name, arity, domain)                \
  template <>                                              \
  struct Formula<Function::name> {                         \
    static constexpr int kArity = arity;                   \
                                                           \
    template <class T>                                     \
    LACUNA_PORTABLE static T apply(const Operands<T>& x) { \
      return formulas::name<T>(LACUNA_OPERANDS_##arity);   \
    }                                                      \
  };
LACUNA_FUNCTIONS(LACUNA_FORMULA)
#undef LACUNA_FORMULA

/// Calls `visitor` with the `Formula` of `function`, if that is built for `T`.
#ifdef __CUDACC__
#pragma nv_exec_check_disable  // One visitor runs on the host and one on the device.
#endif
template <class T, class Visitor>
LACUNA_PORTABLE void visit_formula(Function function, const Visitor& visitor) {
  switch (function) {
    case Function::copy:
      visitor(Formula<Function::copy>());
      break;
#define LACUNA_CASE(name, arity, domain)                                          \
  case Function::name:                                                            \
    if constexpr (kernels::admits(Domain::domain, std::is_floating_point_v<T>)) { \
      visitor(Formula<Function::name>());                                         \
    }                                                                             \
    break;
      LACUNA_FUNCTIONS(LACUNA_CASE)  // NOLINT(bugprone-branch-clone): some cases are empty
#undef LACUNA_CASE
  }
}

template <class T>
LACUNA_PORTABLE T load(const Map::Array& array, int64_t offset) {
  return visit_dtype(array.dtype, [&](auto element) {
    return kernels::convert<T>(kernels::element_at<decltype(element)>(array.data, offset));
  });
}

template <class T>
LACUNA_PORTABLE void store(const Map::Array& array, int64_t offset, T value) {
  visit_dtype(array.dtype, [&](auto element) {
    using Stored = decltype(element);
    static_cast<Stored*>(array.data)[offset] = kernels::convert<Stored>(value);
  });
}

/// Any dtypes and strides, an element per thread.
template <class T>
struct StridedMap {
  Map args;
  /// The values of the inputs that are on the host.
  Operands<T> numbers;

  LACUNA_PORTABLE void operator()(int64_t element) const {
    int64_t output_offset = 0;
    Operands<int64_t> offsets = {};
    int64_t rest = element;
    LACUNA_NO_UNROLL
    for (int dim = 0; dim < args.rank; ++dim) {
      const int64_t outer = dim + 1 < args.rank ? rest / args.sizes[dim] : 0;
      const int64_t position = rest - outer * args.sizes[dim];
      rest = outer;
      output_offset += position * args.output.strides[dim];
      for (int i = 0; i < kMaxInputs; ++i) {
        if (i < args.input_count) offsets[i] += position * args.inputs[i].strides[dim];
      }
    }
    Operands<T> x = numbers;
    LACUNA_UNROLL
    for (int i = 0; i < kMaxInputs; ++i) {
      if (i < args.input_count && !args.inputs[i].on_host) {
        x[i] = load<T>(args.inputs[i], offsets[i]);
      }
    }
    T result = 0;
    visit_formula<T>(args.function, [&](auto formula) { result = formula.apply(x); });
    store(args.output, output_offset, result);
  }
};

/// Operands of one dim, in the compute type.
template <class T>
struct FlatOperands {
  /// One load per thread would not keep the memory busy.
  static constexpr int kPerThread = 4;

  int64_t count;
  /// Also the distance between a thread's elements, so that a warp reads consecutive memory.
  int64_t threads;
  T* output;
  int64_t output_stride;
  /// Null where the input is one of `numbers`.
  Operands<const T*> inputs;
  Operands<int64_t> strides;
  Operands<T> numbers;
};

template <class T, class F>
struct FlatMap {
  FlatOperands<T> flat;

  LACUNA_PORTABLE void operator()(int64_t thread) const {
    // The output may be an input, so only loads that precede every store can overlap.
    std::array<Operands<T>, FlatOperands<T>::kPerThread> x;
    LACUNA_UNROLL
    for (int turn = 0; turn < FlatOperands<T>::kPerThread; ++turn) {
      const int64_t element = thread + turn * flat.threads;
      for (int i = 0; i < F::kArity; ++i) {
        const bool stored = element < flat.count && flat.inputs[i] != nullptr;
        x[turn][i] = stored ? flat.inputs[i][element * flat.strides[i]] : flat.numbers[i];
      }
    }
    LACUNA_UNROLL
    for (int turn = 0; turn < FlatOperands<T>::kPerThread; ++turn) {
      const int64_t element = thread + turn * flat.threads;
      if (element < flat.count) flat.output[element * flat.output_stride] = F::apply(x[turn]);
    }
  }
};

bool is_flat(const Map& args, ScalarType compute) {
  bool flat = args.rank == 1 && args.output.dtype == compute;
  for (int i = 0; i < args.input_count; ++i) {
    flat = flat && (args.inputs[i].on_host || args.inputs[i].dtype == compute);
  }
  return flat;
}

template <class T>
void map_flat(const Map& args, const Operands<T>& numbers) {
  FlatOperands<T> flat = {};
  flat.count = args.sizes[0];
  flat.threads = kernels::ceil_div(flat.count, FlatOperands<T>::kPerThread * kWarpSize) * kWarpSize;
  flat.output = static_cast<T*>(args.output.data);
  flat.output_stride = args.output.strides[0];
  flat.numbers = numbers;
  for (int i = 0; i < args.input_count; ++i) {
    if (!args.inputs[i].on_host) flat.inputs[i] = static_cast<const T*>(args.inputs[i].data);
    flat.strides[i] = args.inputs[i].strides[0];
  }
  visit_formula<T>(args.function, [&]<class F>(F) { launch(flat.threads, FlatMap<T, F>{flat}); });
}

template <class T>
void map_strided(const Map& args, const Operands<T>& numbers) {
  int64_t count = 1;
  for (int dim = 0; dim < args.rank; ++dim) count *= args.sizes[dim];
  launch(count, StridedMap<T>{args, numbers});
}

/// A type by way of which a copy gives the same result as a direct conversion.
ScalarType copy_type(const Map& args) {
  const ScalarType to = args.output.dtype;
  const bool host_can_convert = args.inputs[0].on_host && kernels::compute_type(to) == to;
  return host_can_convert ? to : kernels::compute_type(args.inputs[0].dtype);
}

}  // namespace

void map(const Map& args) {
  const ScalarType compute = args.function == Function::copy ? copy_type(args) : args.compute;
  kernels::visit_compute(compute, [&]<class T>(T) {
    Operands<T> numbers = {};
    for (int i = 0; i < args.input_count; ++i) {
      if (args.inputs[i].on_host) numbers[i] = load<T>(args.inputs[i], 0);
    }
    return is_flat(args, compute) ? map_flat(args, numbers) : map_strided(args, numbers);
  });
}

}  // namespace lacuna::gpu
