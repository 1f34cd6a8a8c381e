#pragma once

#include <utility>

// NOLINTBEGIN(bugprone-macro-parentheses): a type cannot be parenthesised
/// Declares a field of an options struct with a getter and a chaining setter of the same name:
/// `LACUNA_OPTION(double, momentum) = 0;`
#define LACUNA_OPTION(Type, name)              \
 public:                                       \
  auto name(Type value)->decltype(*this) {     \
    name##_ = std::move(value);                \
    return *this;                              \
  }                                            \
  const Type& name() const { return name##_; } \
  Type& name() { return name##_; }             \
                                               \
 private:                                      \
  Type name##_
// NOLINTEND(bugprone-macro-parentheses)
