#pragma once

#include <functional>
#include <memory>

namespace lacuna::optim {

/// The base of each optimiser's options.
class OptimizerOptions {
 public:
  using NumberMap = std::function<double(const char* name, double value)>;

  virtual ~OptimizerOptions() = default;

  virtual std::unique_ptr<OptimizerOptions> clone() const = 0;
  virtual double get_lr() const = 0;
  virtual void set_lr(double lr) = 0;
  /// Replaces each option with what `map` gives for it, which serves both saving and loading.
  virtual void map_numbers(const NumberMap& map) { set_lr(map("lr", get_lr())); }
  /// Raises, naming `optimizer`, if an option is out of range.
  virtual void check(const char* /*optimizer*/) const {}
};

/// Implements `OptimizerOptions` for a struct with an `lr` option.
template <class Derived>
class OptimizerCloneableOptions : public OptimizerOptions {
 public:
  std::unique_ptr<OptimizerOptions> clone() const override {
    return std::make_unique<Derived>(static_cast<const Derived&>(*this));
  }
  double get_lr() const override { return static_cast<const Derived&>(*this).lr(); }
  void set_lr(double lr) override { static_cast<Derived&>(*this).lr(lr); }
};

}  // namespace lacuna::optim
