#pragma once

#include <cstdint>
#include <optional>

#include "lacuna/core/option.h"
#include "lacuna/nn/activations.h"

// Losses take dense tensors. Where they compare two element by element, the sizes must be equal:
// broadcasting there is nearly always a mistake. Narrow floats are computed in float32.

namespace lacuna {

/// How a loss combines its terms. `kBatchMean` divides their sum by the size of dim 0.
enum class Reduction : uint8_t { None, Mean, Sum, BatchMean };
inline constexpr Reduction kNone = Reduction::None;
inline constexpr Reduction kMean = Reduction::Mean;
inline constexpr Reduction kSum = Reduction::Sum;
inline constexpr Reduction kBatchMean = Reduction::BatchMean;

namespace nn {

struct MSELossOptions {
  MSELossOptions(Reduction reduction = kMean) : reduction_(reduction) {}

  LACUNA_OPTION(Reduction, reduction);
};
using L1LossOptions = MSELossOptions;
using SoftMarginLossOptions = MSELossOptions;

struct SmoothL1LossOptions {
  SmoothL1LossOptions(Reduction reduction = kMean) : reduction_(reduction) {}

  LACUNA_OPTION(Reduction, reduction);
  LACUNA_OPTION(double, beta) = 1;
};

struct HuberLossOptions {
  HuberLossOptions(Reduction reduction = kMean) : reduction_(reduction) {}

  LACUNA_OPTION(Reduction, reduction);
  LACUNA_OPTION(double, delta) = 1;
};

struct KLDivLossOptions {
  KLDivLossOptions(Reduction reduction = kMean) : reduction_(reduction) {}

  LACUNA_OPTION(Reduction, reduction);
  /// Whether `target` holds logarithms too.
  LACUNA_OPTION(bool, log_target) = false;
};

struct NLLLossOptions {
  /// One weight per class. The mean then divides by the sum of the targets' weights.
  LACUNA_OPTION(Tensor, weight);
  /// Targets with this value add nothing, and do not count in the mean.
  LACUNA_OPTION(int64_t, ignore_index) = -100;
  LACUNA_OPTION(Reduction, reduction) = kMean;
};

struct CrossEntropyLossOptions {
  /// These two are those of `NLLLossOptions`.
  LACUNA_OPTION(Tensor, weight);
  LACUNA_OPTION(int64_t, ignore_index) = -100;
  /// The share of each target that is spread evenly over the classes.
  LACUNA_OPTION(double, label_smoothing) = 0;
  LACUNA_OPTION(Reduction, reduction) = kMean;
};

struct BCELossOptions {
  /// Scales the terms, and broadcasts to them.
  LACUNA_OPTION(Tensor, weight);
  LACUNA_OPTION(Reduction, reduction) = kMean;
};

struct BCEWithLogitsLossOptions {
  /// Scales the terms, and broadcasts to them.
  LACUNA_OPTION(Tensor, weight);
  /// Scales the part of each term that is due to a positive target.
  LACUNA_OPTION(Tensor, pos_weight);
  LACUNA_OPTION(Reduction, reduction) = kMean;
};

struct PoissonNLLLossOptions {
  LACUNA_OPTION(bool, log_input) = true;
  /// Adds Stirling's approximation of log(target!).
  LACUNA_OPTION(bool, full) = false;
  LACUNA_OPTION(double, eps) = 1e-8;
  LACUNA_OPTION(Reduction, reduction) = kMean;
};

struct MarginRankingLossOptions {
  LACUNA_OPTION(double, margin) = 0;
  LACUNA_OPTION(Reduction, reduction) = kMean;
};
using CosineEmbeddingLossOptions = MarginRankingLossOptions;

struct HingeEmbeddingLossOptions {
  LACUNA_OPTION(double, margin) = 1;
  LACUNA_OPTION(Reduction, reduction) = kMean;
};

struct TripletMarginLossOptions {
  LACUNA_OPTION(double, margin) = 1;
  LACUNA_OPTION(double, p) = 2;
  LACUNA_OPTION(double, eps) = 1e-6;
  /// Measures the negative from the positive where that is nearer.
  LACUNA_OPTION(bool, swap) = false;
  LACUNA_OPTION(Reduction, reduction) = kMean;
};

struct CosineSimilarityOptions {
  LACUNA_OPTION(int64_t, dim) = 1;
  LACUNA_OPTION(double, eps) = 1e-8;
};

struct PairwiseDistanceOptions {
  LACUNA_OPTION(double, p) = 2;
  LACUNA_OPTION(double, eps) = 1e-6;
  LACUNA_OPTION(bool, keepdim) = false;
};

namespace functional {

using MSELossFuncOptions = MSELossOptions;
using L1LossFuncOptions = L1LossOptions;
using SmoothL1LossFuncOptions = SmoothL1LossOptions;
using HuberLossFuncOptions = HuberLossOptions;
using NLLLossFuncOptions = NLLLossOptions;
using CrossEntropyFuncOptions = CrossEntropyLossOptions;
using BinaryCrossEntropyFuncOptions = BCELossOptions;
using BinaryCrossEntropyWithLogitsFuncOptions = BCEWithLogitsLossOptions;
using KLDivFuncOptions = KLDivLossOptions;
using PoissonNLLLossFuncOptions = PoissonNLLLossOptions;
using SoftMarginLossFuncOptions = SoftMarginLossOptions;
using HingeEmbeddingLossFuncOptions = HingeEmbeddingLossOptions;
using MarginRankingLossFuncOptions = MarginRankingLossOptions;
using CosineEmbeddingLossFuncOptions = CosineEmbeddingLossOptions;
using TripletMarginLossFuncOptions = TripletMarginLossOptions;
using CosineSimilarityFuncOptions = CosineSimilarityOptions;
using PairwiseDistanceFuncOptions = PairwiseDistanceOptions;

/// The squared differences.
Tensor mse_loss(const Tensor& input, const Tensor& target, const MSELossFuncOptions& options = {});
/// The absolute differences.
Tensor l1_loss(const Tensor& input, const Tensor& target, const L1LossFuncOptions& options = {});
/// `huber_loss` divided by `beta`, which at 0 is `l1_loss`.
Tensor smooth_l1_loss(const Tensor& input, const Tensor& target,
                      const SmoothL1LossFuncOptions& options = {});
/// Half the squared difference up to `delta`, and linear beyond.
Tensor huber_loss(const Tensor& input, const Tensor& target,
                  const HuberLossFuncOptions& options = {});
/// Minus the log-probability of each target. `input` is [batch, classes, ...] and `target` holds
/// integer classes, [batch, ...]; or they are [classes] and a scalar.
Tensor nll_loss(const Tensor& input, const Tensor& target, const NLLLossFuncOptions& options = {});
/// `nll_loss` of the `log_softmax` of `input` over the classes, fused. A floating `target` with the
/// sizes of `input` holds probabilities.
Tensor cross_entropy(const Tensor& input, const Tensor& target,
                     const CrossEntropyFuncOptions& options = {});
/// Between probabilities, with logarithms kept above -100.
Tensor binary_cross_entropy(const Tensor& input, const Tensor& target,
                            const BinaryCrossEntropyFuncOptions& options = {});
/// The same of `sigmoid(input)`, and exact for large inputs.
Tensor binary_cross_entropy_with_logits(
    const Tensor& input, const Tensor& target,
    const BinaryCrossEntropyWithLogitsFuncOptions& options = {});
/// `target * (log(target) - input)`. With `kBatchMean` it is the mean divergence.
Tensor kl_div(const Tensor& input, const Tensor& target, const KLDivFuncOptions& options = {});
/// `exp(input) - target * input`, or without `log_input`, `input - target * log(input + eps)`.
Tensor poisson_nll_loss(const Tensor& input, const Tensor& target,
                        const PoissonNLLLossFuncOptions& options = {});
/// `-log_sigmoid(input * target)`. In this and the next three, `target` holds 1 or -1.
Tensor soft_margin_loss(const Tensor& input, const Tensor& target,
                        const SoftMarginLossFuncOptions& options = {});
/// `input` where `target` is 1, else `relu(margin - input)`.
Tensor hinge_embedding_loss(const Tensor& input, const Tensor& target,
                            const HingeEmbeddingLossFuncOptions& options = {});
/// `relu(target * (input2 - input1) + margin)`.
Tensor margin_ranking_loss(const Tensor& input1, const Tensor& input2, const Tensor& target,
                           const MarginRankingLossFuncOptions& options = {});
/// For each pair of vectors, `1 - cosine` where `target` is 1, else `relu(cosine - margin)`.
Tensor cosine_embedding_loss(const Tensor& input1, const Tensor& input2, const Tensor& target,
                             const CosineEmbeddingLossFuncOptions& options = {});
/// `relu(d(anchor, positive) - d(anchor, negative) + margin)`, where d is `pairwise_distance`.
Tensor triplet_margin_loss(const Tensor& anchor, const Tensor& positive, const Tensor& negative,
                           const TripletMarginLossFuncOptions& options = {});
/// The cosine of the angle between vectors along `dim`. The inputs broadcast.
Tensor cosine_similarity(const Tensor& x1, const Tensor& x2,
                         const CosineSimilarityFuncOptions& options = {});
/// The p-norm of `x1 - x2 + eps` along the last dim. The inputs broadcast.
Tensor pairwise_distance(const Tensor& x1, const Tensor& x2,
                         const PairwiseDistanceFuncOptions& options = {});

struct NormalizeFuncOptions {
  LACUNA_OPTION(double, p) = 2;
  LACUNA_OPTION(int64_t, dim) = 1;
  LACUNA_OPTION(double, eps) = 1e-12;
};
/// `input`, which may be sparse, divided by its norms along `dim`, or by `eps` if that is more.
Tensor normalize(const Tensor& input, const NormalizeFuncOptions& options = {});

}  // namespace functional

namespace detail {

void print_plain(std::ostream& stream, const char* name);

/// The base of a module that calls a loss with its options. Their weights become its buffers.
template <class Derived, class Options>
class Criterion : public Cloneable<Derived> {
 public:
  explicit Criterion(Options loss_options = {}) : options(std::move(loss_options)) {
    Criterion::reset();
  }

  void reset() override {
    if constexpr (requires { options.weight(); }) options.weight(own("weight", options.weight()));
    if constexpr (requires { options.pos_weight(); })
      options.pos_weight(own("pos_weight", options.pos_weight()));
  }

  Options options;

 private:
  Tensor own(const char* key, const Tensor& weight) {
    return weight.defined() ? this->register_buffer(key, weight.detach().clone()) : weight;
  }
};

}  // namespace detail

// Each module's `forward` takes the tensors that its function does.
// NOLINTBEGIN(bugprone-macro-parentheses): a class name cannot be parenthesised
#define LACUNA_CRITERION(Name, function)                                                           \
  class Name##Impl : public detail::Criterion<Name##Impl, Name##Options> {                         \
   public:                                                                                         \
    using Criterion::Criterion;                                                                    \
    void pretty_print(std::ostream& stream) const override { detail::print_plain(stream, #Name); } \
    template <class... Inputs>                                                                     \
    Tensor forward(const Inputs&... inputs) const {                                                \
      return functional::function(inputs..., options);                                             \
    }                                                                                              \
  };                                                                                               \
  LACUNA_MODULE(Name)
// NOLINTEND(bugprone-macro-parentheses)
LACUNA_CRITERION(MSELoss, mse_loss);
LACUNA_CRITERION(L1Loss, l1_loss);
LACUNA_CRITERION(SmoothL1Loss, smooth_l1_loss);
LACUNA_CRITERION(HuberLoss, huber_loss);
LACUNA_CRITERION(NLLLoss, nll_loss);
LACUNA_CRITERION(CrossEntropyLoss, cross_entropy);
LACUNA_CRITERION(BCELoss, binary_cross_entropy);
LACUNA_CRITERION(BCEWithLogitsLoss, binary_cross_entropy_with_logits);
LACUNA_CRITERION(KLDivLoss, kl_div);
LACUNA_CRITERION(PoissonNLLLoss, poisson_nll_loss);
LACUNA_CRITERION(SoftMarginLoss, soft_margin_loss);
LACUNA_CRITERION(HingeEmbeddingLoss, hinge_embedding_loss);
LACUNA_CRITERION(MarginRankingLoss, margin_ranking_loss);
LACUNA_CRITERION(CosineEmbeddingLoss, cosine_embedding_loss);
LACUNA_CRITERION(TripletMarginLoss, triplet_margin_loss);
LACUNA_CRITERION(CosineSimilarity, cosine_similarity);
LACUNA_CRITERION(PairwiseDistance, pairwise_distance);
#undef LACUNA_CRITERION

}  // namespace nn

using nn::functional::binary_cross_entropy, nn::functional::binary_cross_entropy_with_logits,
    nn::functional::l1_loss, nn::functional::mse_loss, nn::functional::nll_loss,
    nn::functional::smooth_l1_loss;

/// These two take the options of `nn::functional::nll_loss` and `cross_entropy` as arguments.
Tensor nll_loss(const Tensor& input, const Tensor& target, const std::optional<Tensor>& weight,
                Reduction reduction = kMean, int64_t ignore_index = -100);
Tensor cross_entropy_loss(const Tensor& input, const Tensor& target,
                          const std::optional<Tensor>& weight = std::nullopt,
                          Reduction reduction = kMean, int64_t ignore_index = -100,
                          double label_smoothing = 0);

}  // namespace lacuna
