#pragma once

#include <array>
#include <cstdint>
#include <variant>

#include "kernels/entry.h"
#include "kernels/portable.h"
#include "lacuna/core/scalar_type.h"

namespace lacuna::kernels {

// A rule holds the coefficients of one step of an optimiser's update rule.

struct SgdCoefficients {
  double lr;
  double momentum;
  double dampening;
  double weight_decay;
  bool nesterov;
};

struct AdamCoefficients {
  /// The rate, divided by the bias correction of the mean.
  double step_size;
  double beta1;
  double beta2;
  /// One over the root of the bias correction of the mean square.
  double denominator_scale;
  double eps;
  double weight_decay;
  /// What the parameter is multiplied by first: AdamW's decoupled weight decay.
  double decay_factor;
  bool amsgrad;
};

/// RMSprop, and Adagrad as the case whose average does not decay.
struct RmsCoefficients {
  double lr;
  /// The weights of the old average and of the new term: for Adagrad, both 1.
  double alpha;
  double term_weight;
  double eps;
  double weight_decay;
  double momentum;
  bool centered;
};

using UpdateCoefficients = std::variant<SgdCoefficients, AdamCoefficients, RmsCoefficients>;

/// The rows of a parameter that a sparse gradient has values for. It is 0 in the others.
struct SparseRows {
  int64_t count;
  int64_t width;
  /// Strictly ascending, up to any that are past the last row. With `lazy`, only distinct,
  /// and -1 passes over a row of values.
  const int64_t* rows;
  /// Whether the other rows stay as they are, as in lazy Adam, or take a step on their zeros.
  bool lazy;

  /// The position of the first listed row that is not below `row`.
  LACUNA_PORTABLE int64_t lower_bound(int64_t row) const {
    int64_t low = 0;
    for (int64_t high = count; low < high;) {
      const int64_t middle = (low + high) / 2;
      if (rows[middle] < row) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }
};

/// One optimiser step in place. State arrays that the rule does not use are null.
struct Update {
  static constexpr size_t kMaxState = 3;

  UpdateCoefficients coefficients;
  ScalarType dtype;  ///< float32 or float64
  int64_t count;
  void* parameter;
  const void* grad;
  std::array<void*, kMaxState> state;
  /// Null for a dense gradient. It lies in host memory, and its rows on the device.
  const SparseRows* sparse;
  /// If not null, the kernel reads its rule from this device memory, which a CUDA graph fills
  /// before each replay. It has the type that `coefficients` holds.
  const void* device_rule = nullptr;
  /// If not null, the 16-bit parameter whose master weights `parameter` holds. It gets the result,
  /// rounded. Where a master does not round to it beforehand, the step starts from its value.
  void* reduced = nullptr;
  ScalarType reduced_dtype = kBFloat16;
  /// The gradient may be narrow, as `reduced_dtype`, if there is a `reduced` parameter.
  ScalarType grad_dtype = dtype;
};

}  // namespace lacuna::kernels

#define LACUNA_UPDATE_KERNELS(ALL, CPU) ALL(void, update, Update)
LACUNA_DECLARE_KERNELS(LACUNA_UPDATE_KERNELS)
