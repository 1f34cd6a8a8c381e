#pragma once

#include <any>
#include <array>
#include <concepts>
#include <memory>
#include <span>
#include <tuple>
#include <typeinfo>
#include <utility>

#include "lacuna/nn/module.h"

namespace lacuna::nn {

namespace detail {

[[noreturn]] void raise_other_type(const char* op, const Module& module);
[[noreturn]] void raise_argument_count(const Module& module, size_t given);
[[noreturn]] void raise_value_type(const Module& module, const std::type_info& given,
                                   const std::type_info& wanted);

/// The class of a module given by class or by holder.
template <class Type>
using ImplOf = std::remove_pointer_t<decltype(std::declval<Module&>().as<Type>())>;

template <class Type>
std::shared_ptr<ImplOf<Type>> module_as(const char* op, const std::shared_ptr<Module>& module) {
  auto* typed = module->as<Type>();
  if (typed == nullptr) raise_other_type(op, *module);
  return {module, typed};
}

template <class Value>
Value& value_as(const Module& module, std::any& value) {
  auto* typed = std::any_cast<Value>(&value);
  if (typed == nullptr) raise_value_type(module, value.type(), typeid(Value));
  return *typed;
}

// Wherever a container takes a module, it may be a holder, a pointer or the object itself.
template <class Impl>
std::shared_ptr<Impl> to_pointer(const ModuleHolder<Impl>& holder) {
  return holder.ptr();
}
template <std::derived_from<Module> Impl>
std::shared_ptr<Impl> to_pointer(std::shared_ptr<Impl> module) {
  if (!module) raise_empty_holder();
  return module;
}
template <std::derived_from<Module> Impl>
std::shared_ptr<Impl> to_pointer(Impl module) {
  return std::make_shared<Impl>(std::move(module));
}

template <class Type>
concept ModuleLike = requires(const Type& module) {
  detail::to_pointer(module);
};

// For their types only.
template <class Result, class Impl, class... Args>
std::tuple<std::decay_t<Args>...>* parameters_of(Result (Impl::*)(Args...));
template <class Result, class Impl, class... Args>
std::tuple<std::decay_t<Args>...>* parameters_of(Result (Impl::*)(Args...) const);

}  // namespace detail

/// A module of any class together with the way to call its `forward`. That takes either one tensor,
/// or exactly the types of its parameters.
class AnyModule {
 public:
  AnyModule() = default;
  template <detail::ModuleLike Type>
  explicit AnyModule(const Type& module)
      : module_(detail::to_pointer(module)),
        call_(&call<typename decltype(detail::to_pointer(module))::element_type>) {}
  AnyModule(const AnyModule&) = default;
  AnyModule(AnyModule&&) noexcept = default;
  AnyModule& operator=(AnyModule other) noexcept {
    if (module_ && module_ != other.module_) detail::note_let_go(*module_);
    module_.swap(other.module_);
    call_ = other.call_;
    return *this;
  }
  ~AnyModule() = default;

  template <class Result = Tensor, class... Args>
  Result forward(Args&&... args) const {
    detail::check_not_replaced(*ptr());
    std::array<std::any, sizeof...(Args)> values = {std::forward<Args>(args)...};
    std::any result = call_(*ptr(), values);
    return std::move(detail::value_as<Result>(*module_, result));
  }

  bool is_empty() const { return module_ == nullptr; }
  const std::shared_ptr<Module>& ptr() const {
    if (is_empty()) detail::raise_empty_holder();
    return module_;
  }
  template <class Type>
  auto ptr() const {
    return detail::module_as<Type>("AnyModule::ptr", ptr());
  }
  /// A reference to the module if `Type` is its class, and a holder if `Type` is one.
  template <class Type>
  decltype(auto) get() const {
    if constexpr (std::is_base_of_v<Module, Type>) {
      return *ptr<Type>();
    } else {
      return Type(ptr<Type>());
    }
  }
  AnyModule clone(const std::optional<Device>& device = std::nullopt) const {
    AnyModule copy = *this;
    copy.module_ = ptr()->clone(device);
    return copy;
  }

 private:
  friend class SequentialImpl;

  template <class Impl>
  static std::any call(Module& module, std::span<std::any> args) {
    constexpr bool kTakesTensor = requires(Impl & impl, Tensor & input) { impl.forward(input); };
    constexpr bool kHasOneForward = requires { detail::parameters_of(&Impl::forward); };
    static_assert(kTakesTensor || kHasOneForward,
                  "the module needs a forward that takes a tensor, or else only one forward");
    auto& impl = static_cast<Impl&>(module);
    if constexpr (kTakesTensor) {
      if (args.size() == 1) return impl.forward(detail::value_as<Tensor>(impl, args[0]));
    }
    if constexpr (kHasOneForward) {
      return call_with(impl, args, decltype(detail::parameters_of(&Impl::forward))());
    } else {
      detail::raise_argument_count(impl, args.size());
    }
  }

  template <class Impl, class... Args>
  static std::any call_with(Impl& impl, std::span<std::any> args, std::tuple<Args...>*) {
    if (args.size() != sizeof...(Args)) detail::raise_argument_count(impl, args.size());
    return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      return impl.forward(detail::value_as<Args>(impl, args[kIndex])...);
    }
    (std::index_sequence_for<Args...>());
  }

  std::shared_ptr<Module> module_;
  std::any (*call_)(Module&, std::span<std::any>) = nullptr;
};

}  // namespace lacuna::nn
