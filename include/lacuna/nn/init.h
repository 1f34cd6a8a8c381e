#pragma once

#include <cstdint>
#include <tuple>

#include "lacuna/core/tensor.h"

// These fill a tensor in place, unseen by autograd, and return it. Fans are those of a weight
// [out, in, kernel sizes...]. A sparse tensor keeps its pattern and is filled at its stored
// entries, and its fans count only those: the mean number for each output, and for each input.
//
// `orthogonal_`, `eye_`, `dirac_` and `sparse_` decide where the zeros lie, so they take dense
// tensors only.

namespace lacuna {

/// Whether to keep the variance in the forward pass, or in the backward one.
enum class FanMode : uint8_t { In, Out };
inline constexpr FanMode kFanIn = FanMode::In;
inline constexpr FanMode kFanOut = FanMode::Out;

/// What follows a layer, for `calculate_gain`.
enum class Nonlinearity : uint8_t { Linear, Sigmoid, Tanh, ReLU, LeakyReLU, SELU };
inline constexpr Nonlinearity kLinear = Nonlinearity::Linear, kConv1D = kLinear, kConv2D = kLinear,
                              kConv3D = kLinear, kConvTranspose1D = kLinear,
                              kConvTranspose2D = kLinear, kConvTranspose3D = kLinear;
inline constexpr Nonlinearity kSigmoid = Nonlinearity::Sigmoid;
inline constexpr Nonlinearity kTanh = Nonlinearity::Tanh;
inline constexpr Nonlinearity kReLU = Nonlinearity::ReLU;
inline constexpr Nonlinearity kLeakyReLU = Nonlinearity::LeakyReLU;
inline constexpr Nonlinearity kSELU = Nonlinearity::SELU;

namespace nn::init {

using FanModeType = FanMode;
using NonlinearityType = Nonlinearity;

/// The factor on a standard deviation that makes up for a nonlinearity. `slope` is `kLeakyReLU`'s.
double calculate_gain(Nonlinearity nonlinearity, double slope = 0.01);
std::tuple<double, double> calculate_fan_in_and_fan_out(const Tensor& tensor);

Tensor constant_(const Tensor& tensor, Scalar value);
Tensor zeros_(const Tensor& tensor);
Tensor ones_(const Tensor& tensor);
Tensor uniform_(const Tensor& tensor, double low = 0, double high = 1);
Tensor normal_(const Tensor& tensor, double mean = 0, double std = 1);
/// Normal, but within [a, b]. These bounds are values, not multiples of `std`.
Tensor trunc_normal_(const Tensor& tensor, double mean = 0, double std = 1, double a = -2,
                     double b = 2);

/// Glorot: variance gain^2 * 2 / (fan_in + fan_out).
Tensor xavier_uniform_(const Tensor& tensor, double gain = 1);
Tensor xavier_normal_(const Tensor& tensor, double gain = 1);

/// He: variance `calculate_gain(nonlinearity, a)`^2 / fan.
Tensor kaiming_uniform_(const Tensor& tensor, double a = 0, FanMode mode = kFanIn,
                        Nonlinearity nonlinearity = kLeakyReLU);
Tensor kaiming_normal_(const Tensor& tensor, double a = 0, FanMode mode = kFanIn,
                       Nonlinearity nonlinearity = kLeakyReLU);

// These decide where the zeros are, and so take dense tensors only.

/// The rows of [out, everything else], or the columns if they are fewer, get length `gain` and
/// stand at right angles.
Tensor orthogonal_(const Tensor& tensor, double gain = 1);
/// The identity matrix.
Tensor eye_(const Tensor& matrix);
/// A convolution weight that passes each channel through.
Tensor dirac_(const Tensor& tensor, int64_t groups = 1);
/// Normal, with zeros in a share `sparsity` of each column.
Tensor sparse_(const Tensor& matrix, double sparsity, double std = 0.01);

}  // namespace nn::init
}  // namespace lacuna
