#pragma once

#include <cstddef>
#include <functional>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "lacuna/autograd/grad_mode.h"
#include "lacuna/core/ordered_dict.h"
#include "lacuna/core/tensor.h"
#include "lacuna/random.h"

namespace lacuna::nn {

class Module;

namespace detail {
[[noreturn]] void raise_empty_holder();
/// Raises if `module` was replaced in its parent, and no holder has let go of it.
void check_not_replaced(const Module& module);
void note_let_go(Module& module);
struct Cloning;
}  // namespace detail

/// A shared handle to a module of type `Impl`, constructed from `Impl`'s own arguments, or from
/// `nullptr` to be assigned later.
template <class Impl>
class ModuleHolder {
 public:
  using ContainedType = Impl;

  ModuleHolder(std::nullptr_t) {}
  ModuleHolder(std::shared_ptr<Impl> module) : module_(std::move(module)) {}
  ModuleHolder() : module_(std::make_shared<Impl>()) {}
  template <class First, class... Rest>
  requires((sizeof...(Rest) > 0 ||
            !std::is_base_of_v<ModuleHolder, std::remove_cvref_t<First>>)&&std::
               is_constructible_v<Impl, First, Rest...>)
      // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): the constraint excludes copies
      explicit ModuleHolder(First&& first, Rest&&... rest)
      : module_(std::make_shared<Impl>(std::forward<First>(first), std::forward<Rest>(rest)...)) {}

  ModuleHolder(const ModuleHolder&) = default;
  ModuleHolder(ModuleHolder&&) noexcept = default;
  ModuleHolder& operator=(ModuleHolder other) noexcept {
    if constexpr (std::is_base_of_v<Module, Impl>) {
      if (module_ && module_ != other.module_) detail::note_let_go(*module_);
    }
    module_.swap(other.module_);
    return *this;
  }
  ~ModuleHolder() = default;

  bool is_empty() const { return module_ == nullptr; }
  explicit operator bool() const { return !is_empty(); }
  const std::shared_ptr<Impl>& ptr() const {
    if (is_empty()) detail::raise_empty_holder();
    return module_;
  }
  Impl* get() const { return ptr().get(); }
  Impl* operator->() const {
    if constexpr (std::is_base_of_v<Module, Impl>) detail::check_not_replaced(*get());
    return get();
  }
  Impl& operator*() const { return *get(); }

  /// Calls `forward`.
  template <class... Args>
  decltype(auto) operator()(Args&&... args) const {
    return (*this)->forward(std::forward<Args>(args)...);
  }
  template <class Index>
  decltype(auto) operator[](const Index& index) const {
    return (*get())[index];
  }

 private:
  std::shared_ptr<Impl> module_;
};

/// The base of layers and models: a tree of named parameters, buffers and submodules.
class Module : public std::enable_shared_from_this<Module> {
 public:
  using Modules = OrderedDict<std::string, std::shared_ptr<Module>>;
  using Tensors = OrderedDict<std::string, Tensor>;

  Module() = default;
  explicit Module(std::string name) : name_(std::move(name)) {}
  /// A copy shares the parameters, buffers and submodules; see `clone`.
  Module(const Module&) = default;
  Module& operator=(const Module&) = default;
  virtual ~Module() = default;

  /// The name given to the constructor, or else that of the class.
  std::string name() const;

  /// Makes a dense or sparse leaf a parameter, and returns it.
  Tensor register_parameter(std::string name, Tensor tensor, bool requires_grad = true);
  /// Adds state that `to` moves and checkpoints keep, but optimisers do not see.
  Tensor register_buffer(std::string name, Tensor tensor);
  /// Puts another leaf under a parameter's name; one that another module holds ties the two. Assign
  /// the result to the member that held the old parameter.
  [[nodiscard]] Tensor replace_parameter(const std::string& name, Tensor tensor);
  template <class Impl>
  std::shared_ptr<Impl> register_module(const std::string& name,
                                        const std::shared_ptr<Impl>& module) {
    add_child(name, module);
    return module;
  }
  template <class Impl>
  std::shared_ptr<Impl> register_module(const std::string& name, const ModuleHolder<Impl>& module) {
    return register_module(name, module.ptr());
  }
  /// Assign the result to the member that held the old submodule, which raises until then if it is
  /// used. To change the class, use a container, or assign to an `AnyModule` member first.
  template <class Impl>
  std::shared_ptr<Impl> replace_module(const std::string& name,
                                       const std::shared_ptr<Impl>& module) {
    replace_child(name, module);
    return module;
  }
  template <class Impl>
  std::shared_ptr<Impl> replace_module(const std::string& name, const ModuleHolder<Impl>& module) {
    return replace_module(name, module.ptr());
  }
  void unregister_module(const std::string& name);

  /// In order of registration. A tensor that several modules share is listed once.
  std::vector<Tensor> parameters(bool recurse = true) const;
  std::vector<Tensor> buffers(bool recurse = true) const;
  /// Keys are dotted paths, such as "encoder.weight".
  Tensors named_parameters(bool recurse = true) const;
  Tensors named_buffers(bool recurse = true) const;
  /// The parameters and buffers themselves, with a shared one under each of its paths.
  Tensors state_dict() const;
  std::vector<std::shared_ptr<Module>> children() const { return children_.values(); }
  const Modules& named_children() const { return children_; }
  /// The whole tree, each module before its children. To include itself, this module must be owned
  /// by a holder or a `shared_ptr`.
  std::vector<std::shared_ptr<Module>> modules(bool include_self = true) const;
  Modules named_modules(const std::string& prefix = "", bool include_self = true) const;
  /// Calls `function` on this module and then on each below it.
  void apply(const std::function<void(Module&)>& function);
  void apply(const std::function<void(const Module&)>& function) const;
  /// The same, with each module's dotted path after `prefix`.
  void apply(const std::function<void(const std::string&, Module&)>& function,
             const std::string& prefix = "");

  /// This module as a `Type`, which may be a holder, or null if it is none.
  template <class Type>
  auto* as() {
    if constexpr (std::is_base_of_v<Module, Type>) {
      return dynamic_cast<Type*>(this);
    } else {
      return as<typename Type::ContainedType>();
    }
  }
  template <class Type>
  const auto* as() const {
    return const_cast<Module*>(this)->as<Type>();
  }

  virtual void train(bool on = true);
  void eval() { train(false); }
  bool is_training() const { return training_; }

  /// Converts parameters, their gradients and buffers in place, so that existing handles follow.
  /// A dtype applies to floating tensors only.
  void to(Device device, bool non_blocking = false);
  void to(ScalarType dtype, bool non_blocking = false);
  void to(Device device, ScalarType dtype, bool non_blocking = false);

  void zero_grad(bool set_to_none = true) const;
  /// Freezes or thaws all parameters.
  void requires_grad_(bool value = true) const;

  /// A deep copy, without gradients, that draws no random numbers. What modules of the tree share,
  /// their copies share. Raises unless every one of them is `Cloneable`.
  virtual std::shared_ptr<Module> clone(const std::optional<Device>& device = std::nullopt) const;

  /// Writes this module's own line of the tree that `operator<<` prints.
  virtual void pretty_print(std::ostream& stream) const;

 private:
  template <class Derived>
  friend class Cloneable;
  friend struct detail::Cloning;
  friend void detail::check_not_replaced(const Module& module);
  friend void detail::note_let_go(Module& module);

  void add_child(std::string name, std::shared_ptr<Module> module);
  void replace_child(const std::string& name, std::shared_ptr<Module> module);
  void check_child(const char* op, const std::string& name, Module* module) const;
  void check_name(const char* op, const std::string& name) const;
  Tensors collect(Tensors Module::*kind, bool recurse) const;
  void convert(const TensorOptions& options) const;

  Tensor add_tensor(Tensors Module::*kind, std::string name, Tensor tensor);

  /// Tells a container that the submodule `name` is now `module`, or if that is null, gone.
  virtual void child_changed(const std::string& /*name*/,
                             const std::shared_ptr<Module>& /*module*/) {}
  /// Whether submodules come from outside, so that `reset` cannot make them.
  virtual bool is_container() const { return false; }

  // The steps of a deep copy that need the class, which `Cloneable` supplies.
  virtual std::shared_ptr<Module> shallow_copy() const { return nullptr; }
  virtual void assign(const Module& /*other*/) {}
  virtual void make_members() {}

  std::string name_;
  Tensors parameters_;
  Tensors buffers_;
  Modules children_;
  bool training_ = true;
  /// Whether a member of its parent may still hold it, although the parent lists another.
  bool replaced_ = false;
  /// Whether a holder has been given another module in its place since it was registered.
  bool let_go_ = false;
  /// What its first `reset` ran under. A copy's does too, and so draws the same patterns.
  RandomState first_random_state_ = get_rng_state();
  bool first_grad_mode_ = GradMode::is_enabled();
  /// Set while `reset` runs for a deep copy of `original_`.
  detail::Cloning* cloning_ = nullptr;
  const Module* original_ = nullptr;
};

/// The base of a module that can be deep-copied. `reset` must make and register all of its
/// parameters, buffers and submodules anew; the constructor usually calls it.
template <class Derived>
class Cloneable : public Module {
 public:
  using Module::Module;

  virtual void reset() = 0;

 private:
  std::shared_ptr<Module> shallow_copy() const override {
    return std::make_shared<Derived>(static_cast<const Derived&>(*this));
  }
  void assign(const Module& other) override {
    static_cast<Derived&>(*this) = static_cast<const Derived&>(other);
  }
  void make_members() override { reset(); }
};

std::ostream& operator<<(std::ostream& stream, const Module& module);
template <class Impl>
std::ostream& operator<<(std::ostream& stream, const ModuleHolder<Impl>& module) {
  return stream << *module;
}

}  // namespace lacuna::nn

// NOLINTBEGIN(bugprone-macro-parentheses): a class name cannot be parenthesised
/// Defines the holder `Name` for the module class `Impl`.
#define LACUNA_MODULE_IMPL(Name, Impl)                    \
  class Name : public ::lacuna::nn::ModuleHolder<Impl> {  \
   public:                                                \
    using ::lacuna::nn::ModuleHolder<Impl>::ModuleHolder; \
  }
// NOLINTEND(bugprone-macro-parentheses)

/// Defines the holder `Name` for the module class `NameImpl`.
#define LACUNA_MODULE(Name) LACUNA_MODULE_IMPL(Name, Name##Impl)
