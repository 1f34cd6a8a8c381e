#pragma once

#include <functional>
#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include "lacuna/callable.h"
#include "lacuna/nn/activations.h"
#include "lacuna/nn/any_module.h"

namespace lacuna::nn {

/// For `Sequential({{"conv", Conv2d(...)}, {"act", ReLU()}})`.
struct NamedAnyModule {
  template <class Type>
  NamedAnyModule(std::string key, const Type& any) : name(std::move(key)), module(any) {}

  std::string name;
  AnyModule module;
};

/// Passes each member's result to the next. Members without a name are named by their position.
class SequentialImpl : public Cloneable<SequentialImpl> {
 public:
  SequentialImpl() = default;
  template <class... Types>
  requires(std::is_constructible_v<AnyModule, const Types&>&&...) explicit SequentialImpl(
      const Types&... members) {
    (push_back(members), ...);
  }
  explicit SequentialImpl(std::initializer_list<NamedAnyModule> members);
  explicit SequentialImpl(const OrderedDict<std::string, AnyModule>& members);

  void reset() override {}
  void pretty_print(std::ostream& stream) const override;

  /// Without members it returns its input.
  template <class Result = Tensor, class... Args>
  Result forward(Args&&... args) const {
    std::array<std::any, sizeof...(Args)> values = {std::forward<Args>(args)...};
    std::any result = run(values);
    return std::move(detail::value_as<Result>(*this, result));
  }

  template <class Type>
  void push_back(const Type& module) {
    push_back(std::to_string(size()), module);
  }
  template <class Type>
  void push_back(std::string name, const Type& module) {
    append(std::move(name), AnyModule(module));
  }
  /// Appends a range of modules, such as `*other_sequential`.
  template <class Range>
  void extend(const Range& members) {
    for (const AnyModule& module : std::vector<AnyModule>(members.begin(), members.end()))
      push_back(module);
  }
  /// Unlike that of `Module`, this takes a module of another class.
  template <class Type>
  auto replace_module(const std::string& name, const Type& module) {
    auto pointer = detail::to_pointer(module);
    replace(name, AnyModule(pointer));
    return pointer;
  }

  size_t size() const { return steps_.size(); }
  bool is_empty() const { return steps_.empty(); }
  auto begin() const { return steps_.begin(); }
  auto end() const { return steps_.end(); }
  std::shared_ptr<Module> ptr(size_t index) const;
  std::shared_ptr<Module> operator[](size_t index) const { return ptr(index); }
  template <class Type>
  auto ptr(size_t index) const {
    return detail::module_as<Type>("Sequential::ptr", ptr(index));
  }
  template <class Type>
  auto& at(size_t index) const {
    return *detail::module_as<Type>("Sequential::at", ptr(index));
  }

 private:
  bool is_container() const override { return true; }
  void child_changed(const std::string& name, const std::shared_ptr<Module>& module) override;
  void append(std::string name, AnyModule module);
  void replace(const std::string& name, const AnyModule& module);
  std::any run(std::span<std::any> args) const;

  std::vector<AnyModule> steps_;
  std::vector<std::string> names_;
};

class Sequential : public ModuleHolder<SequentialImpl> {
 public:
  using ModuleHolder::ModuleHolder;
  Sequential() = default;
  Sequential(std::initializer_list<NamedAnyModule> members)
      : ModuleHolder(std::make_shared<SequentialImpl>(members)) {}
};

/// Submodules by position, without a `forward`: call `list->at<Linear>(i).forward(x)`.
class ModuleListImpl : public Cloneable<ModuleListImpl> {
 public:
  ModuleListImpl() = default;
  template <detail::ModuleLike... Types>
  explicit ModuleListImpl(const Types&... members) {
    (push_back(members), ...);
  }

  void reset() override {}
  void pretty_print(std::ostream& stream) const override;

  template <detail::ModuleLike Type>
  void push_back(const Type& module) {
    insert(size(), module);
  }
  /// Later members move up, and their names with them.
  template <detail::ModuleLike Type>
  void insert(size_t index, const Type& module) {
    insert_at(index, detail::to_pointer(module));
  }
  template <class Range>
  void extend(const Range& members) {
    for (const auto& module : std::vector(members.begin(), members.end())) push_back(module);
  }

  size_t size() const { return members_.size(); }
  bool is_empty() const { return members_.empty(); }
  auto begin() const { return members_.begin(); }
  auto end() const { return members_.end(); }
  std::shared_ptr<Module> ptr(size_t index) const;
  std::shared_ptr<Module> operator[](size_t index) const { return ptr(index); }
  template <class Type>
  auto ptr(size_t index) const {
    return detail::module_as<Type>("ModuleList::ptr", ptr(index));
  }
  template <class Type>
  auto& at(size_t index) const {
    return *detail::module_as<Type>("ModuleList::at", ptr(index));
  }

 private:
  bool is_container() const override { return true; }
  void child_changed(const std::string& name, const std::shared_ptr<Module>& module) override;
  void insert_at(size_t index, const std::shared_ptr<Module>& module);

  std::vector<std::shared_ptr<Module>> members_;
};
LACUNA_MODULE(ModuleList);

/// Submodules by name, in the order of their insertion, without a `forward`.
class ModuleDictImpl : public Cloneable<ModuleDictImpl> {
 public:
  using Items = std::vector<std::pair<std::string, std::shared_ptr<Module>>>;

  ModuleDictImpl() = default;
  explicit ModuleDictImpl(const Items& members) { update(members); }
  explicit ModuleDictImpl(const Modules& members) { update(members); }

  void reset() override {}
  void pretty_print(std::ostream& stream) const override;

  /// Adds a member, or replaces the one of that name.
  template <detail::ModuleLike Type>
  void insert(const std::string& key, const Type& module) {
    const std::shared_ptr<Module> pointer = detail::to_pointer(module);
    contains(key) ? replace_module(key, pointer) : register_module(key, pointer);
  }
  void update(const Items& members);
  void update(const Modules& members);
  void update(const ModuleDictImpl& other) { update(other.items()); }
  std::shared_ptr<Module> pop(const std::string& key);
  void clear();

  size_t size() const { return named_children().size(); }
  bool empty() const { return size() == 0; }
  bool contains(const std::string& key) const { return named_children().contains(key); }
  auto begin() const { return named_children().begin(); }
  auto end() const { return named_children().end(); }
  std::vector<std::string> keys() const { return named_children().keys(); }
  std::vector<std::shared_ptr<Module>> values() const { return children(); }
  Items items() const;
  std::shared_ptr<Module> operator[](const std::string& key) const { return named_children()[key]; }
  template <class Type>
  auto& at(const std::string& key) const {
    return *detail::module_as<Type>("ModuleDict::at", (*this)[key]);
  }

 private:
  bool is_container() const override { return true; }
};
LACUNA_MODULE(ModuleDict);

/// A function as a module: `Functional(lacuna::tanh)`, or with arguments bound after the input,
/// `Functional(lacuna::leaky_relu, 0.2)`. A deep copy shares what the function captured.
class FunctionalImpl : public Cloneable<FunctionalImpl> {
 public:
  template <class Function, class... Args>
  requires std::is_invocable_r_v<Tensor, Function&, const Tensor&, const Args&...>
  explicit FunctionalImpl(Function function, Args... args) {
    lacuna::detail::check_callable("Functional", function);
    function_ = [call = std::move(function), args...](const Tensor& input) mutable {
      return call(input, args...);
    };
  }

  void reset() override {}
  void pretty_print(std::ostream& stream) const override;
  Tensor forward(const Tensor& input) const { return function_(input); }

 private:
  std::function<Tensor(const Tensor&)> function_;
};
LACUNA_MODULE(Functional);

}  // namespace lacuna::nn
