#pragma once

#include <any>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <typeinfo>
#include <utility>
#include <vector>

#include "lacuna/autograd/backward.h"
#include "lacuna/core/error.h"

namespace lacuna {

class IValue;

namespace detail {
template <class T>
concept OtherObject = std::is_enum_v<T> ||
    (std::is_class_v<T> && !std::is_same_v<T, IValue> && !std::is_convertible_v<T, Scalar> &&
     !std::is_convertible_v<T, IntArrayRef> && !std::is_convertible_v<T, Tensor>);
}  // namespace detail

/// A value in `AutogradContext::saved_data`. Asking for another type than it holds raises.
class IValue {
 public:
  IValue() = default;
  template <class T>
  requires std::is_arithmetic_v<T> IValue(T number) : value_(Scalar(number)) {}
  IValue(Scalar number) : value_(number) {}
  IValue(Tensor tensor) : value_(std::move(tensor)) {}
  IValue(std::string text) : value_(std::move(text)) {}
  IValue(const char* text) : value_(std::string(text)) {}
  IValue(std::vector<int64_t> integers) : value_(std::move(integers)) {}
  IValue(IntArrayRef integers) : value_(integers.vec()) {}
  /// An enum or any other object, such as `sparse::Segments` or a struct of your own.
  template <detail::OtherObject T>
  IValue(T object) : value_(std::move(object)) {}

  Scalar toScalar() const { return as<Scalar>("a number"); }
  int64_t toInt() const { return toScalar().toLong(); }
  double toDouble() const { return toScalar().toDouble(); }
  bool toBool() const { return toScalar().toBool(); }
  const Tensor& toTensor() const { return as<Tensor>("a tensor"); }
  const std::string& toStringRef() const { return as<std::string>("a string"); }
  const std::vector<int64_t>& toIntVector() const {
    return as<std::vector<int64_t>>("a list of integers");
  }
  template <class T>
  decltype(auto) to() const {
    if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(toInt());
    } else if constexpr (std::is_floating_point_v<T>) {
      return static_cast<T>(toDouble());
    } else {
      return as<T>("of the type asked for");
    }
  }

 private:
  template <class T>
  const T& as(const char* wanted) const {
    if (const T* held = std::any_cast<T>(&value_)) return *held;
    throw TypeError(std::string("saved_data: this entry is not ") + wanted +
                    ". Check its key, and what forward stored there.");
  }

  std::any value_;
};

namespace autograd {

using tensor_list = variable_list;

/// What a custom function's `forward` leaves for its `backward` and `jvp`.
class AutogradContext {
 public:
  /// For anything but inputs and outputs, which `save_for_backward` keeps safely.
  std::map<std::string, IValue> saved_data;

  /// Backward raises if one of these is written in place before it runs. Saved inputs and outputs
  /// take part in higher derivatives; any other tensor counts as a constant there.
  virtual void save_for_backward(variable_list tensors) = 0;
  virtual variable_list get_saved_variables() = 0;
  /// Declares inputs that `forward` wrote in place. It must also return them.
  virtual void mark_dirty(const variable_list& inputs) = 0;
  virtual void mark_non_differentiable(const variable_list& outputs) = 0;
  /// Whether a missing gradient or tangent comes as zeros, the default, or as an undefined tensor.
  virtual void set_materialize_grads(bool materialize) = 0;
  /// `index` counts the tensor arguments only.
  virtual bool needs_input_grad(size_t index) const = 0;

 protected:
  ~AutogradContext() = default;
};

namespace detail {

struct CustomCall {
  using Rule = variable_list (*)(AutogradContext*, variable_list);

  void add_argument(const Tensor& tensor) {
    positions.push_back(argument_count++);
    inputs.push_back(tensor);
  }
  template <class T>
  void add_argument(const T& argument) {
    if constexpr (std::is_same_v<T, std::optional<Tensor>>) {
      add_argument(argument.value_or(Tensor()));
    } else if constexpr (std::is_convertible_v<T, TensorList>) {
      for (const Tensor& tensor : TensorList(argument)) add_argument(tensor);
    } else {
      ++argument_count;
    }
  }

  /// Runs `forward` untracked, and records the rules for its outputs.
  variable_list run(const std::function<variable_list(AutogradContext*)>& forward) const;

  const std::type_info* type = nullptr;
  Rule backward = nullptr;
  Rule jvp = nullptr;
  variable_list inputs;
  /// Of each input among all the arguments.
  std::vector<size_t> positions;
  size_t argument_count = 0;
};

}  // namespace detail

/// The base of an op with hand-written derivatives, called as `Derived::apply(arguments...)`.
///
///     static Tensor forward(AutogradContext* ctx, const Tensor& x, double scale);
///     static variable_list backward(AutogradContext* ctx, variable_list grad_outputs);
///     static variable_list jvp(AutogradContext* ctx, variable_list tangents);  // optional
///
/// `forward` may also return a `variable_list`. `backward` returns one gradient per argument, and
/// `jvp` takes one tangent per argument and returns one per output; an argument that is no tensor
/// has an undefined one, and a list has one per member. Without `jvp`, forward mode raises.
///
/// Inputs and outputs may be sparse. The derivative of a sparse tensor arrives on its coalesced
/// pattern, and that of an edge list arrives with a value for each edge, in their order. It may be
/// returned dense or on any pattern: it is read at the tensor's own.
template <class Derived>
struct Function {
  template <class... Args>
  static auto apply(Args&&... arguments) {
    detail::CustomCall call;
    call.type = &typeid(Derived);
    call.backward = [](AutogradContext* context, variable_list gradients) -> variable_list {
      return Derived::backward(context, std::move(gradients));
    };
    if constexpr (requires { &Derived::jvp; }) {
      call.jvp = [](AutogradContext* context, variable_list tangents) -> variable_list {
        return Derived::jvp(context, std::move(tangents));
      };
    }
    (call.add_argument(arguments), ...);

    const auto forward = [&](AutogradContext* context) {
      return Derived::forward(context, std::forward<Args>(arguments)...);
    };
    if constexpr (std::is_same_v<decltype(forward(nullptr)), Tensor>) {
      return call.run([&](AutogradContext* context) { return variable_list{forward(context)}; })[0];
    } else {
      return call.run(forward);
    }
  }
};

}  // namespace autograd
}  // namespace lacuna
