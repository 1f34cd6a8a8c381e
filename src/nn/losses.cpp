#include "lacuna/nn/losses.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <ostream>

#include "lacuna/ops/losses.h"
#include "support/check.h"
#include "support/float_range.h"
#include "support/widened.h"

namespace lacuna::nn {

void detail::print_plain(std::ostream& stream, const char* name) {
  stream << "lacuna::nn::" << name << "()";
}

namespace functional {
namespace {

void check_pair(const char* op, const Tensor& input, const Tensor& target) {
  LACUNA_REQUIRE(input.defined() && target.defined(),
                 "{}: input or target is an undefined tensor. Give it a value first.", op);
  LACUNA_REQUIRE_TYPE(
      input.layout() == kStrided && target.layout() == kStrided,
      "{}: input is {} and target is {}, but both must be dense. Use values() or to_dense().", op,
      input.layout(), target.layout());
  LACUNA_REQUIRE(input.device() == target.device(),
                 "{}: input is on {}, but target is on {}. Move one with to(device).", op,
                 input.device(), target.device());
  LACUNA_REQUIRE_TYPE(input.is_floating_point(),
                      "{}: input is {}, but must be floating. Convert it with to(kFloat32).", op,
                      input.dtype());
}

void check_alike(const char* op, const Tensor& input, const Tensor& target) {
  check_pair(op, input, target);
  LACUNA_REQUIRE(input.sizes() == target.sizes(),
                 "{}: input has sizes {}, but target has {}. Broadcasting here is nearly always a "
                 "mistake: reshape or expand one.",
                 op, input.sizes(), target.sizes());
}

Tensor reduced(const Tensor& terms, Reduction reduction) {
  if (reduction == kNone) return terms;
  if (reduction == kMean) return terms.mean();
  if (reduction == kSum || terms.dim() == 0) return terms.sum();
  return terms.sum() / terms.size(0);
}

/// Reduces `terms(input, target)`. It gets both in a dtype that holds the terms and their sum, even
/// where only the mean fits their own.
template <class Terms>
Tensor loss_of(const Tensor& input, const Tensor& target, Reduction reduction, const Terms& terms) {
  return without_overflow(promote_types(input.dtype(), target.dtype()), [&](ScalarType wide) {
    return reduced(terms(input.to(wide), target.to(wide)), reduction);
  });
}

/// The same from `total(wide)`, the sum of the terms, for any reduction but `kNone`.
template <class Total>
Tensor loss_of_total(const Tensor& input, const Tensor& target, Reduction reduction,
                     const Total& total) {
  return without_overflow(promote_types(input.dtype(), target.dtype()), [&](ScalarType wide) {
    if (reduction == kSum || input.dim() == 0) return total(wide);
    return total(wide) / (reduction == kMean ? input.numel() : input.size(0));
  });
}

/// Whether float32 holds the products of vectors with these lengths.
bool are_safe_factors(const Tensor& a, const Tensor& b) {
  const Tensor areas = a.detach() * b.detach();
  return are_safe_squares(areas) || are_safe_squares(where((a == 0) | (b == 0), 1, areas));
}

Tensor weighted(const char* op, const Tensor& terms, const Tensor& weight) {
  if (!weight.defined()) return terms;
  bool fits = weight.dim() <= terms.dim() && weight.device() == terms.device();
  for (int64_t dim = -weight.dim(); fits && dim < 0; ++dim)
    fits = weight.size(dim) == 1 || weight.size(dim) == terms.size(dim);
  LACUNA_REQUIRE(fits, "{}: a weight has sizes {} on {}, but must broadcast to {} on {}.", op,
                 weight.sizes(), weight.device(), terms.sizes(), terms.device());
  return terms * weight.to(terms.dtype());
}

/// Which of the int64 targets are not ignored. Undefined if the host can see that none is.
Tensor counted(const Tensor& column, int64_t ignore_index) {
  if (column.is_cpu() && column.is_contiguous()) {
    const int64_t* first = column.data_ptr<int64_t>();
    if (std::find(first, first + column.numel(), ignore_index) == first + column.numel()) return {};
  }
  return column != ignore_index;
}

Tensor where_counted(const Tensor& counts, const Tensor& tensor) {
  return counts.defined() ? where(counts, tensor, 0) : tensor;
}

/// Scores with the classes along dim 1, or along dim 0 if that is the only one.
class Scores {
 public:
  Scores(const char* op, const Tensor& input, const Tensor& target, const Tensor& weight)
      : op_(op), input_(input) {
    check_pair(op, input, target);
    LACUNA_REQUIRE(input.dim() > 0, "{}: input has no dims, but needs one for the classes.", op);
    LACUNA_REQUIRE(classes() > 0 || target.numel() == 0,
                   "{}: input has sizes {}, and so no classes. Give it a score for each.", op,
                   input.sizes());
    LACUNA_REQUIRE(
        !weight.defined() || (weight.sizes() == classes() && weight.device() == input.device()),
        "{}: weight has sizes {} on {}, but input has {} classes on {}. Give one weight per class "
        "there.",
        op, weight.sizes(), weight.device(), classes(), input.device());
    sample_sizes_ = input.sizes();
    sample_sizes_.erase(class_dim());
    if (weight.defined()) weight_ = weight.to(promote_types(input.dtype(), kFloat32));
  }

  int64_t classes() const { return input_.size(class_dim()); }

  /// A tensor with the sizes of the scores, as [samples, classes].
  Tensor as_rows(const Tensor& tensor) const {
    if (tensor.dim() == 2) return tensor;
    return tensor.movedim(class_dim(), -1).unsqueeze(0).flatten(0, -2);
  }

  /// The integer classes, as [samples].
  Tensor as_column(const Tensor& target) const {
    LACUNA_REQUIRE_TYPE(
        isIntegralType(target.dtype(), false),
        "{}: target is {}, but must hold integer classes. Convert it with to(kInt64).", op_,
        target.dtype());
    LACUNA_REQUIRE(target.sizes() == sample_sizes_,
                   "{}: input has sizes {}, so target must have {}, but it has {}.", op_,
                   input_.sizes(), sample_sizes_, target.sizes());
    return (target.dim() == 1 ? target : target.flatten()).to(kInt64);
  }

  /// Undefined if the classes have no weights.
  const Tensor& weight() const { return weight_; }
  /// What each sample counts for, or undefined if all count alike.
  Tensor shares(const Tensor& column, const Tensor& counts) const {
    if (!weight_.defined()) return counts;
    return where_counted(counts, weight_.index_select(0, where_counted(counts, column)));
  }

  /// The mean divides by the sum of `shares` if they are defined.
  Tensor finish(const Tensor& terms, const Tensor& shares, Reduction reduction) const {
    if (reduction == kMean && shares.defined())
      return without_overflow(input_.dtype(), [&](ScalarType wide) {
        return terms.sum(promote_types(wide, terms.dtype())) / shares.sum();
      });
    return reduced(reduction == kNone ? terms.view(sample_sizes_) : terms, reduction)
        .to(input_.dtype());
  }

 private:
  int64_t class_dim() const { return input_.dim() > 1 ? 1 : 0; }

  const char* op_;
  const Tensor& input_;
  Tensor weight_;
  DimVector sample_sizes_;
};

}  // namespace

Tensor nll_loss(const Tensor& input, const Tensor& target, const NLLLossFuncOptions& options) {
  const Scores scores("nll_loss", input, target, options.weight());
  const Tensor column = scores.as_column(target);
  const Tensor counts = counted(column, options.ignore_index());
  const Tensor picked =
      loss_terms::at_targets("nll_loss", scores.as_rows(input), where_counted(counts, column));
  const Tensor terms = where_counted(counts, -widened(picked));
  const Tensor shares = scores.shares(column, counts);
  return scores.finish(scores.weight().defined() ? terms * shares : terms, shares,
                       options.reduction());
}

Tensor cross_entropy(const Tensor& input, const Tensor& target,
                     const CrossEntropyFuncOptions& options) {
  const char* op = "cross_entropy";
  const Scores scores(op, input, target, options.weight());
  const double smoothing = options.label_smoothing();
  LACUNA_REQUIRE(smoothing >= 0 && smoothing <= 1,
                 "{}: label_smoothing is {}, but must be from 0 to 1.", op, smoothing);
  const double even_share = smoothing / static_cast<double>(scores.classes());
  const Tensor logits = scores.as_rows(widened(input));

  if (target.is_floating_point() && target.sizes() == input.sizes()) {
    Tensor wanted = scores.as_rows(widened(target));
    if (smoothing > 0) wanted = wanted * (1 - smoothing) + even_share;
    // A class that is masked with -inf and not wanted adds nothing.
    const Tensor logs = hardtanh(logits.log_softmax(1), std::numeric_limits<float>::lowest(), 1);
    return scores.finish(-(logs * weighted(op, wanted, scores.weight())).sum(1), {},
                         options.reduction());
  }

  const Tensor column = scores.as_column(target);
  const int64_t ignored = options.ignore_index();
  const bool has_weight = scores.weight().defined();
  Tensor terms = loss_terms::cross_entropy(logits, column, ignored, has_weight ? 0 : smoothing);
  const Tensor shares = scores.shares(column, counted(column, ignored));
  if (has_weight) terms = terms * shares;
  if (has_weight && smoothing > 0) {
    const Tensor counts = column != ignored;
    const Tensor spread = where(counts.unsqueeze(1), logits, 0).log_softmax(1).mv(scores.weight());
    terms = terms * (1 - smoothing) - spread * counts * even_share;
  }
  return scores.finish(terms, shares, options.reduction());
}

Tensor mse_loss(const Tensor& input, const Tensor& target, const MSELossFuncOptions& options) {
  check_alike("mse_loss", input, target);
  if (options.reduction() == kNone) return (input - target).square();
  return loss_of_total(input, target, options.reduction(), [&](ScalarType wide) {
    return 2 * loss_terms::total_huber("mse_loss", input, target, INFINITY, wide);
  });
}

Tensor l1_loss(const Tensor& input, const Tensor& target, const L1LossFuncOptions& options) {
  check_alike("l1_loss", input, target);
  if (options.reduction() == kNone) return (input - target).abs();
  return loss_of_total(input, target, options.reduction(), [&](ScalarType wide) {
    return loss_terms::total_distance("l1_loss", input, target, wide);
  });
}

Tensor smooth_l1_loss(const Tensor& input, const Tensor& target,
                      const SmoothL1LossFuncOptions& options) {
  check_alike("smooth_l1_loss", input, target);
  LACUNA_REQUIRE(options.beta() >= 0, "smooth_l1_loss: beta is {}, but must not be negative.",
                 options.beta());
  if (options.beta() == 0) return l1_loss(input, target, options.reduction());
  if (options.reduction() == kNone) {
    return loss_of(input, target, kNone, [&](const Tensor& x, const Tensor& y) {
      return loss_terms::huber(x, y, options.beta()) / options.beta();
    });
  }
  return loss_of_total(input, target, options.reduction(), [&](ScalarType wide) {
    return loss_terms::total_huber("smooth_l1_loss", input, target, options.beta(), wide) /
           options.beta();
  });
}

Tensor huber_loss(const Tensor& input, const Tensor& target, const HuberLossFuncOptions& options) {
  check_alike("huber_loss", input, target);
  if (options.reduction() == kNone) return loss_terms::huber(input, target, options.delta());
  return loss_of_total(input, target, options.reduction(), [&](ScalarType wide) {
    return loss_terms::total_huber("huber_loss", input, target, options.delta(), wide);
  });
}

Tensor binary_cross_entropy(const Tensor& input, const Tensor& target,
                            const BinaryCrossEntropyFuncOptions& options) {
  const char* op = "binary_cross_entropy";
  check_alike(op, input, target);
  return loss_of(input, target, options.reduction(), [&](const Tensor& x, const Tensor& y) {
    return weighted(op, loss_terms::binary_cross_entropy(x, y), options.weight());
  });
}

Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const BinaryCrossEntropyWithLogitsFuncOptions& options) {
  const char* op = "binary_cross_entropy_with_logits";
  check_alike(op, input, target);
  return loss_of(input, target, options.reduction(), [&](const Tensor& x, const Tensor& y) {
    const Tensor terms =
        options.pos_weight().defined()
            ? (y - 1) * log_sigmoid(-x) - weighted(op, y, options.pos_weight()) * log_sigmoid(x)
            : loss_terms::logistic(x, y);
    return weighted(op, terms, options.weight());
  });
}

Tensor kl_div(const Tensor& input, const Tensor& target, const KLDivFuncOptions& options) {
  check_alike("kl_div", input, target);
  return loss_of(input, target, options.reduction(), [&](const Tensor& x, const Tensor& y) {
    const Tensor wanted = options.log_target() ? y.exp() : y;
    const Tensor is_zero = wanted == 0;
    const Tensor logs = options.log_target() ? y : y.masked_fill(is_zero, 1).log();
    return wanted * (logs - x).masked_fill(is_zero, 0);
  });
}

Tensor poisson_nll_loss(const Tensor& input, const Tensor& target,
                        const PoissonNLLLossFuncOptions& options) {
  check_alike("poisson_nll_loss", input, target);
  return loss_of(input, target, options.reduction(), [&](const Tensor& x, const Tensor& y) {
    Tensor terms = options.log_input() ? x.exp() - y * x : x - y * (x + options.eps()).log();
    if (!options.full()) return terms;
    const Tensor count = y.clamp_min(1);
    const Tensor logs = count.log();
    return terms +
           where(y > 1, count * logs - count + 0.5 * (logs + std::log(2 * std::numbers::pi)), 0);
  });
}

Tensor soft_margin_loss(const Tensor& input, const Tensor& target,
                        const SoftMarginLossFuncOptions& options) {
  check_alike("soft_margin_loss", input, target);
  return loss_of(input, target, options.reduction(),
                 [](const Tensor& x, const Tensor& y) { return -log_sigmoid(x * y); });
}

Tensor hinge_embedding_loss(const Tensor& input, const Tensor& target,
                            const HingeEmbeddingLossFuncOptions& options) {
  check_alike("hinge_embedding_loss", input, target);
  return loss_of(input, target > 0, options.reduction(), [&](const Tensor& x, const Tensor& y) {
    return where(y > 0, x, (options.margin() - x).clamp_min(0));
  });
}

Tensor margin_ranking_loss(const Tensor& input1, const Tensor& input2, const Tensor& target,
                           const MarginRankingLossFuncOptions& options) {
  check_pair("margin_ranking_loss", input1, target);
  LACUNA_REQUIRE(
      input2.defined() && input1.dim() == input2.dim() && input1.dim() == target.dim(),
      "margin_ranking_loss: the two inputs and target must have equally many dims. Reshape them.");
  return loss_of(input1.to(promote_types(input1.dtype(), input2.dtype())), target,
                 options.reduction(), [&](const Tensor& x, const Tensor& y) {
                   return (y * (input2 - x) + options.margin()).clamp_min(0);
                 });
}

Tensor cosine_embedding_loss(const Tensor& input1, const Tensor& input2, const Tensor& target,
                             const CosineEmbeddingLossFuncOptions& options) {
  check_pair("cosine_embedding_loss", input1, target);
  check_pair("cosine_embedding_loss", input1, input2);
  LACUNA_REQUIRE(
      target.dim() == input1.dim() - 1,
      "cosine_embedding_loss: input1 has sizes {} and target {}. Give one target per vector.",
      input1.sizes(), target.sizes());
  return loss_of(input1, input2, options.reduction(), [&](const Tensor& x1, const Tensor& x2) {
    const Tensor cosine = cosine_similarity(x1, x2, CosineSimilarityFuncOptions().dim(-1));
    return where(target > 0, 1 - cosine, (cosine - options.margin()).clamp_min(0));
  });
}

Tensor triplet_margin_loss(const Tensor& anchor, const Tensor& positive, const Tensor& negative,
                           const TripletMarginLossFuncOptions& options) {
  check_pair("triplet_margin_loss", anchor, positive);
  check_pair("triplet_margin_loss", anchor, negative);
  const auto metric = PairwiseDistanceFuncOptions().p(options.p()).eps(options.eps());
  return loss_of(
      anchor.to(promote_types(anchor.dtype(), negative.dtype())), positive, options.reduction(),
      [&](const Tensor& centre, const Tensor& near) {
        const Tensor far = negative.to(centre.dtype());
        Tensor away = pairwise_distance(centre, far, metric);
        if (options.swap()) away = minimum(away, pairwise_distance(near, far, metric));
        return (pairwise_distance(centre, near, metric) - away + options.margin()).clamp_min(0);
      });
}

Tensor cosine_similarity(const Tensor& x1, const Tensor& x2,
                         const CosineSimilarityFuncOptions& options) {
  check_pair("cosine_similarity", x1, x2);
  const ScalarType dtype = promote_types(x1.dtype(), x2.dtype());
  // The products of float16 always fit float32. Those of others are checked, but not on a GPU.
  const ScalarType wide =
      dtype == kFloat16 || x1.is_cpu() ? promote_types(dtype, kFloat32) : kFloat64;
  const Tensor a = x1.to(wide), b = x2.to(wide);
  const Tensor products = a * b;
  const Tensor length_a = a.expand(products.sizes()).norm(2, options.dim());
  const Tensor length_b = b.expand(products.sizes()).norm(2, options.dim());
  if (wide == kFloat32 && dtype != kFloat16 && !are_safe_factors(length_a, length_b))
    return cosine_similarity(a.to(kFloat64), b, options).to(dtype);
  return (products.sum(options.dim()) / length_a.clamp_min(options.eps()) /
          length_b.clamp_min(options.eps()))
      .to(dtype);
}

Tensor pairwise_distance(const Tensor& x1, const Tensor& x2,
                         const PairwiseDistanceFuncOptions& options) {
  check_pair("pairwise_distance", x1, x2);
  return (widened(x1) - x2 + options.eps())
      .norm(options.p(), -1, options.keepdim())
      .to(promote_types(x1.dtype(), x2.dtype()));
}

Tensor normalize(const Tensor& input, const NormalizeFuncOptions& options) {
  LACUNA_REQUIRE_TYPE(input.defined() && input.is_floating_point(),
                      "normalize: input must be a floating tensor. Convert it with to(kFloat32).");
  const Tensor wide = widened(input);
  const Tensor lengths = wide.norm(options.p(), options.dim(), true).to_dense();
  if (has_overflowed(lengths)) return normalize(wide.to(kFloat64), options).to(input.dtype());
  return (wide / lengths.clamp_min(options.eps())).to(input.dtype());
}

}  // namespace functional
}  // namespace lacuna::nn

namespace lacuna {

Tensor nll_loss(const Tensor& input, const Tensor& target, const std::optional<Tensor>& weight,
                Reduction reduction, int64_t ignore_index) {
  nn::NLLLossOptions options;
  options.weight(weight.value_or(Tensor())).reduction(reduction).ignore_index(ignore_index);
  return nn::functional::nll_loss(input, target, options);
}

Tensor cross_entropy_loss(const Tensor& input, const Tensor& target,
                          const std::optional<Tensor>& weight, Reduction reduction,
                          int64_t ignore_index, double label_smoothing) {
  nn::CrossEntropyLossOptions options;
  options.weight(weight.value_or(Tensor())).reduction(reduction).ignore_index(ignore_index);
  return nn::functional::cross_entropy(input, target, options.label_smoothing(label_smoothing));
}

}  // namespace lacuna
