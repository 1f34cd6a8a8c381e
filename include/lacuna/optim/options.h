#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "lacuna/core/option.h"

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
  /// Called as a group joins an optimiser, whose `defaults` are of the same class.
  virtual void inherit(const OptimizerOptions& /*defaults*/) {}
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

/// Options of which a group sets some, and takes the rest from its optimiser's defaults. Declare
/// each with `LACUNA_GROUP_OPTION`.
template <class Derived>
class InheritingOptions : public OptimizerCloneableOptions<Derived> {
 public:
  void inherit(const OptimizerOptions& defaults) override {
    if (is_complete_) return;
    auto& self = static_cast<Derived&>(*this);
    Derived merged = static_cast<const Derived&>(defaults);
    for (const Copy copy : given_) copy(merged, self);
    self = std::move(merged);
    is_complete_ = true;
  }

 protected:
  using Copy = void (*)(Derived& to, const Derived& from);

  void note_given(Copy copy) {
    if (!is_complete_ && std::ranges::count(given_, copy) == 0) given_.push_back(copy);
  }

 private:
  /// One for each option that has been set.
  std::vector<Copy> given_;
  bool is_complete_ = false;
};

}  // namespace lacuna::optim

// NOLINTBEGIN(bugprone-macro-parentheses): a type cannot be parenthesised
/// `LACUNA_OPTION` for `InheritingOptions`. The setter and the mutable getter count as setting it.
#define LACUNA_GROUP_OPTION(Type, name)                                        \
 public:                                                                       \
  auto name(Type value)->decltype(*this) {                                     \
    name() = std::move(value);                                                 \
    return *this;                                                              \
  }                                                                            \
  const Type& name() const { return name##_; }                                 \
  Type& name() {                                                               \
    using Self = std::remove_reference_t<decltype(*this)>;                     \
    note_given([](Self& to, const Self& from) { to.name##_ = from.name##_; }); \
    return name##_;                                                            \
  }                                                                            \
                                                                               \
 private:                                                                      \
  Type name##_
// NOLINTEND(bugprone-macro-parentheses)
