#include "lacuna/nn/module.h"

#include <algorithm>
#include <ostream>
#include <typeinfo>
#include <unordered_map>
#include <unordered_set>

#include "lacuna/autograd/grad_mode.h"
#include "lacuna/callable.h"
#include "lacuna/nn/utils.h"
#include "lacuna/random.h"
#include "nn/type_name.h"
#include "support/assigned.h"
#include "support/check.h"

namespace lacuna::nn {
namespace {

/// While a copy's members let go of the original's submodules, which the original still holds.
constinit thread_local bool is_separating = false;

void print_tree(std::ostream& stream, const Module& module, const std::string& indent) {
  module.pretty_print(stream);
  const Module::Modules& children = module.named_children();
  if (children.is_empty()) return;
  stream << "(\n";
  for (const auto& child : children) {
    stream << indent << "  (" << child.key() << "): ";
    print_tree(stream, **child, indent + "  ");
    stream << '\n';
  }
  stream << indent << ')';
}

Tensor converted(const Tensor& tensor, const TensorOptions& options) {
  return tensor.to(tensor.is_floating_point() ? options : options.dtype(tensor.dtype()));
}

void check_leaf(const char* op, const std::string& name, const Tensor& tensor) {
  LACUNA_REQUIRE(tensor.is_leaf(),
                 "{}: \"{}\" is computed from tensors that require grad, so it would never get a "
                 "gradient. Pass its detach().",
                 op, name);
}

/// A class derived from a Cloneable one would be copied as its base.
void check_cloneable(const Module& module, const Module* shallow_copy) {
  LACUNA_REQUIRE(shallow_copy != nullptr && typeid(*shallow_copy) == typeid(module),
                 "clone: {0} does not know how to copy itself. Derive it from nn::Cloneable<{0}>.",
                 module.name());
}

bool has_aliases(const Tensor& tensor) { return tensor.impl().storage().use_count() > 1; }

std::string joined(const std::string& prefix, const std::string& name) {
  return prefix.empty() ? name : prefix + "." + name;
}

}  // namespace

/// One deep copy. It remembers what it has copied, so that what was shared stays so.
///
/// A module's own members point at its tensors and submodules, and only its `reset` can repoint
/// them. So what `reset` registers is turned into the copy in place.
struct detail::Cloning {
  std::optional<Device> device;
  std::unordered_map<const TensorImpl*, Tensor> tensors = {};
  std::vector<std::pair<Tensor, Tensor>> claims = {};
  std::unordered_map<const Module*, std::shared_ptr<Module>> modules = {};

  static void check_new(const Module& owner, const std::string& key, bool is_new) {
    LACUNA_REQUIRE(is_new,
                   "clone: reset() of {} does not make \"{}\" anew, as the original has it. "
                   "Construct it there.",
                   owner.name(), key);
  }

  /// The tensor that will stand for `source`: the first that was offered for it.
  Tensor claim(Tensor fresh, const Tensor& source) {
    // After replace_parameter one may be sparse and the other dense, which set_data cannot mend.
    if ((fresh.layout() == kStrided) != (source.layout() == kStrided))
      fresh = source.detach().clone();
    // The copy's elements will be written, and must be no one else's.
    if (has_aliases(fresh)) fresh.set_data(fresh.detach().clone());
    claims.emplace_back(fresh, source);
    return tensors.try_emplace(&source.impl(), fresh).first->second;
  }

  /// Comes last, since a `reset` initialises what it has registered.
  void copy_elements() const {
    const NoGradGuard no_grad;
    for (const auto& [fresh, source] : claims) {
      const Tensor& first = tensors.at(&source.impl());
      if (first.is_same(fresh)) {
        copy_into(fresh, source.to(device.value_or(source.device())));
      } else {
        fresh.set_data(first);
      }
      fresh.requires_grad_(source.requires_grad());
    }
  }

  /// In place if `reset` has made views of `fresh`, such as a sparse tensor, so that they follow.
  static void copy_into(const Tensor& fresh, const Tensor& source) {
    if (!has_aliases(fresh)) return fresh.set_data(source.clone());
    LACUNA_REQUIRE(
        fresh.dtype() == source.dtype() && fresh.device() == source.device() &&
            fresh.sizes() == source.sizes() && fresh.layout() == source.layout() &&
            (fresh.layout() == kStrided ||
             equal(fresh.to_sparse()._indices(), source.to_sparse()._indices())),
        "clone: reset() keeps a view of a {} tensor of sizes {} on {}, but the copy must be {} "
        "with sizes {} on {}, on the original's pattern. Make the view in forward().",
        fresh.dtype(), fresh.sizes(), fresh.device(), source.dtype(), source.sizes(),
        source.device());
    fresh.copy_(source);
  }

  std::shared_ptr<Module> copy_of(const Module& source) {
    if (const auto known = modules.find(&source); known != modules.end()) return known->second;
    std::shared_ptr<Module> copy = source.shallow_copy();
    // A module that is not Cloneable may have a clone() of its own.
    if (!copy) return modules[&source] = source.clone(device);
    check_cloneable(source, copy.get());
    modules[&source] = copy;
    separate(*copy, source);
    return copy;
  }

  /// Turns a shallow copy of `source` into a deep one.
  void separate(Module& copy, const Module& source) {
    copy.replaced_ = false;
    if (copy.is_container()) {
      for (const auto& child : source.children_) copy.replace_child(child.key(), copy_of(**child));
      return;
    }
    copy.parameters_.clear();
    copy.buffers_.clear();
    copy.children_.clear();
    copy.cloning_ = this;
    copy.original_ = &source;
    {
      const LocalRandomScope as_at_first(source.first_random_state_);
      const AutoGradMode mode(source.first_grad_mode_);
      const Assigned copying(is_separating, true);
      copy.make_members();
    }
    copy.cloning_ = nullptr;
    LACUNA_REQUIRE(copy.parameters_.keys() == source.parameters_.keys() &&
                       copy.buffers_.keys() == source.buffers_.keys() &&
                       copy.children_.keys() == source.children_.keys(),
                   "clone: reset() of {} registers other members than the module has. Register all "
                   "of them there, and none in the constructor.",
                   source.name());
    for (const auto& child : copy.children_) {
      Module& fresh = **child;
      const Module& original = *source.children_[child.key()];
      check_new(source, child.key(), &fresh != &original && typeid(fresh) == typeid(original));
      const auto [known, is_first] = modules.try_emplace(&original, child.value());
      if (!is_first && known->second == child.value()) continue;
      check_cloneable(original, original.shallow_copy().get());
      fresh.assign(original);
      separate(fresh, original);
    }
  }
};

void detail::raise_empty_holder() {
  fail<Error>("The module holder is empty. Assign a module to it before using it.");
}

void detail::check_not_replaced(const Module& module) {
  LACUNA_REQUIRE_STATE(
      !module.replaced_ || module.let_go_,
      "This {} was replaced in its parent, whose member may still hold it. Assign the "
      "result of replace_module to that member, or use a clone() made beforehand.",
      module.name());
}

void detail::note_let_go(Module& module) {
  if (!is_separating) module.let_go_ = true;
}

void Module::check_name(const char* op, const std::string& name) const {
  LACUNA_REQUIRE(
      !name.empty() && name.find('.') == std::string::npos,
      "{}: the name \"{}\" is empty or has a dot, which separates modules. Choose another.", op,
      name);
  LACUNA_REQUIRE(
      !parameters_.contains(name) && !buffers_.contains(name) && !children_.contains(name),
      "{}: the name \"{}\" is already taken in this module. Choose another.", op, name);
}

Tensor Module::add_tensor(Tensors Module::*kind, std::string name, Tensor tensor) {
  const Tensor* source = cloning_ != nullptr ? (original_->*kind).find(name) : nullptr;
  if (source != nullptr && source->defined()) {
    detail::Cloning::check_new(*this, name, tensor.defined() && !tensor.is_same(*source));
    tensor = cloning_->claim(tensor, *source);
  }
  return (this->*kind).insert(std::move(name), std::move(tensor));
}

Tensor Module::register_parameter(std::string name, Tensor tensor, bool requires_grad) {
  check_name("register_parameter", name);
  if (tensor.defined()) {
    check_leaf("register_parameter", name, tensor);
    tensor.requires_grad_(requires_grad);
  }
  return add_tensor(&Module::parameters_, std::move(name), std::move(tensor));
}

Tensor Module::register_buffer(std::string name, Tensor tensor) {
  check_name("register_buffer", name);
  if (tensor.defined()) tensor.impl().storage()->adopt();
  return add_tensor(&Module::buffers_, std::move(name), std::move(tensor));
}

Tensor Module::replace_parameter(const std::string& name, Tensor tensor) {
  LACUNA_REQUIRE(parameters_.contains(name) && tensor.defined(),
                 "replace_parameter: there is no parameter \"{}\", or the tensor is undefined. Use "
                 "register_parameter for a new name.",
                 name);
  check_leaf("replace_parameter", name, tensor);
  const Tensor& old = parameters_[name];
  if (!old.defined() || old.requires_grad()) tensor.requires_grad_();
  return parameters_[name] = std::move(tensor);
}

void Module::check_child(const char* op, const std::string& name, Module* module) const {
  LACUNA_REQUIRE(module != nullptr, "{}: \"{}\" is null. Pass a module.", op, name);
  module->apply([&](Module& below) {
    LACUNA_REQUIRE(&below != this,
                   "{}: \"{}\" is or contains the module itself. Pass another module.", op, name);
  });
}

void Module::add_child(std::string name, std::shared_ptr<Module> module) {
  check_name("register_module", name);
  check_child("register_module", name, module.get());
  // A wrapper may take over a layer that was replaced.
  module->replaced_ = false;
  module->let_go_ = false;
  children_.insert(std::move(name), std::move(module));
}

void Module::replace_child(const std::string& name, std::shared_ptr<Module> module) {
  LACUNA_REQUIRE(children_.contains(name),
                 "replace_module: there is no submodule \"{}\". Use register_module.", name);
  check_child("replace_module", name, module.get());
  std::shared_ptr<Module>& listed = children_[name];
  Module& old = *listed;
  const Module& replacement = *module;
  const bool may_be_member =
      !is_container() && listed != module && listed.use_count() > 1 && !old.let_go_;
  LACUNA_REQUIRE(
      !may_be_member || typeid(old) == typeid(replacement),
      "replace_module: \"{}\" is a {} that a member of {} may hold, and would go on computing "
      "with. "
      "Hold the layer in an AnyModule and assign the new one to that first, or use a Sequential.",
      name, old.name(), this->name());
  child_changed(name, module);
  old.replaced_ = may_be_member;
  module->replaced_ = false;
  module->let_go_ = false;
  listed = std::move(module);
}

void Module::unregister_module(const std::string& name) {
  LACUNA_REQUIRE(children_.contains(name),
                 "unregister_module: there is no submodule \"{}\". named_children() lists them.",
                 name);
  child_changed(name, nullptr);
  children_.erase(name);
}

Module::Tensors Module::collect(Tensors Module::*kind, bool recurse) const {
  Tensors found;
  std::unordered_set<const TensorImpl*> seen;
  const auto add = [&](const std::string& prefix, const Tensors& tensors) {
    for (const auto& item : tensors) {
      if (item.value().defined() && seen.insert(&item.value().impl()).second)
        found.insert(prefix + item.key(), item.value());
    }
  };
  add("", this->*kind);
  if (recurse) {
    for (const auto& child : children_) add(child.key() + ".", child.value()->collect(kind, true));
  }
  return found;
}

Module::Tensors Module::named_parameters(bool recurse) const {
  return collect(&Module::parameters_, recurse);
}
Module::Tensors Module::named_buffers(bool recurse) const {
  return collect(&Module::buffers_, recurse);
}
std::vector<Tensor> Module::parameters(bool recurse) const {
  return named_parameters(recurse).values();
}
std::vector<Tensor> Module::buffers(bool recurse) const { return named_buffers(recurse).values(); }

Module::Tensors Module::state_dict() const {
  Tensors found;
  const auto add = [&](const std::string& prefix, const Tensors& tensors) {
    for (const auto& item : tensors) {
      if (item->defined()) found.insert(joined(prefix, item.key()), *item);
    }
  };
  add("", parameters_);
  add("", buffers_);
  for (const auto& child : children_) add(child.key(), child.value()->state_dict());
  return found;
}

Module::Modules Module::named_modules(const std::string& prefix, bool include_self) const {
  Modules found;
  if (include_self) {
    const std::shared_ptr<const Module> self = weak_from_this().lock();
    LACUNA_REQUIRE(self,
                   "modules: no shared_ptr owns this module, so it cannot list itself. Pass "
                   "include_self = false, or use apply().");
    found.insert(prefix, std::const_pointer_cast<Module>(self));
  }
  for (const auto& child : children_) {
    for (const auto& item : child.value()->named_modules(joined(prefix, child.key())))
      found.insert(item.key(), item.value());
  }
  return found;
}

std::vector<std::shared_ptr<Module>> Module::modules(bool include_self) const {
  return named_modules("", include_self).values();
}

void Module::apply(const std::function<void(Module&)>& function) {
  lacuna::detail::check_callable("apply", function);
  function(*this);
  for (const std::shared_ptr<Module>& child : children()) child->apply(function);
}

void Module::apply(const std::function<void(const Module&)>& function) const {
  lacuna::detail::check_callable("apply", function);
  const_cast<Module*>(this)->apply([&](Module& module) { function(module); });
}

void Module::apply(const std::function<void(const std::string&, Module&)>& function,
                   const std::string& prefix) {
  lacuna::detail::check_callable("apply", function);
  function(prefix, *this);
  // The function may replace submodules.
  for (const auto& child : Modules(children_))
    child.value()->apply(function, joined(prefix, child.key()));
}

void Module::train(bool on) {
  training_ = on;
  for (const auto& child : children_) child.value()->train(on);
}

void Module::convert(const TensorOptions& options) const {
  LACUNA_REQUIRE_TYPE(isFloatingType(options.dtype()),
                      "Module::to: dtype is {}, but parameters must be floating.", options.dtype());
  const NoGradGuard no_grad;
  std::vector<Tensor> tensors = parameters();
  std::ranges::copy(buffers(), std::back_inserter(tensors));
  // Everything is converted before anything is replaced, so that a failure leaves the module whole.
  std::vector<std::pair<Tensor, Tensor>> results;
  results.reserve(tensors.size());
  for (const Tensor& tensor : tensors) {
    results.emplace_back(converted(tensor, options),
                         tensor.grad().defined() ? converted(tensor.grad(), options) : Tensor());
  }
  for (size_t i = 0; i < tensors.size(); ++i) {
    const auto& [data, grad] = results[i];
    if (data.is_same(tensors[i])) continue;
    tensors[i].set_data(data);
    if (grad.defined()) tensors[i].mutable_grad() = grad;
  }
}

void Module::to(Device device, bool /*non_blocking*/) { convert(device); }
void Module::to(ScalarType dtype, bool /*non_blocking*/) { convert(dtype); }
void Module::to(Device device, ScalarType dtype, bool /*non_blocking*/) {
  convert(TensorOptions(dtype).device(device));
}

void Module::zero_grad(bool set_to_none) const { utils::zero_grad(parameters(), set_to_none); }

void Module::requires_grad_(bool value) const {
  for (const Tensor& parameter : parameters()) {
    if (parameter.is_floating_point()) parameter.requires_grad_(value);
  }
}

std::string Module::name() const { return name_.empty() ? type_name(typeid(*this)) : name_; }

void Module::pretty_print(std::ostream& stream) const { stream << name(); }

std::ostream& operator<<(std::ostream& stream, const Module& module) {
  print_tree(stream, module, "");
  return stream;
}

std::shared_ptr<Module> Module::clone(const std::optional<Device>& device) const {
  check_cloneable(*this, shallow_copy().get());
  // A module's own clone() may draw too.
  const LocalRandomScope discarded({});
  detail::Cloning cloning = {device};
  std::shared_ptr<Module> copy = cloning.copy_of(*this);
  cloning.copy_elements();
  return copy;
}

}  // namespace lacuna::nn
