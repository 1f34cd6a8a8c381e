#pragma once

#include "lacuna/core/option.h"
#include "lacuna/nn/module.h"

namespace lacuna::nn {

struct DropoutOptions {
  DropoutOptions(double p = 0.5) : p_(p) {}

  LACUNA_OPTION(double, p);
  /// Whether to write the result into the input, and return that.
  LACUNA_OPTION(bool, inplace) = false;
};

/// `dropout` of a dense or sparse input while the module is training.
class DropoutImpl : public Cloneable<DropoutImpl> {
 public:
  explicit DropoutImpl(const DropoutOptions& dropout_options = {});

  void reset() override;
  void pretty_print(std::ostream& stream) const override;
  Tensor forward(const Tensor& input) const;

  DropoutOptions options;
};
LACUNA_MODULE(Dropout);

using Dropout2dOptions = DropoutOptions;

/// Drops whole channels of dense images [batch, channels, height, width].
class Dropout2dImpl : public Cloneable<Dropout2dImpl> {
 public:
  explicit Dropout2dImpl(const Dropout2dOptions& dropout_options = {});

  void reset() override;
  void pretty_print(std::ostream& stream) const override;
  Tensor forward(const Tensor& input) const;

  Dropout2dOptions options;
};
LACUNA_MODULE(Dropout2d);

}  // namespace lacuna::nn
