#include "lacuna/nn/containers.h"

#include <algorithm>
#include <ostream>

#include "lacuna/nn/activations.h"
#include "lacuna/nn/linear.h"
#include "nn/type_name.h"
#include "support/check.h"

namespace lacuna::nn {
namespace {

void check_index(const char* container, size_t index, size_t size) {
  LACUNA_REQUIRE_INDEX(index < size, "{}: index {} is out of range for {} members.", container,
                       index, size);
}

/// Whether one call of `linear` does the work of both. A derived class may have its own `forward`,
/// and the result of a `ReLU` in place may be written again, since backward does not read it.
bool fuses(const Module& first, const Module& second) {
  return typeid(first) == typeid(LinearImpl) && typeid(second) == typeid(ReLUImpl) &&
         !static_cast<const ReLUImpl&>(second).options.inplace();
}

}  // namespace

void detail::raise_other_type(const char* op, const Module& module) {
  fail("{}: the module is a {}. Ask for that type, or test with as<T>().", op, module.name());
}

void detail::raise_argument_count(const Module& module, size_t given) {
  fail(
      "forward: {} cannot be called with {} arguments here. Pass one tensor, or a value for each "
      "parameter.",
      module.name(), given);
}

void detail::raise_value_type(const Module& module, const std::type_info& given,
                              const std::type_info& wanted) {
  fail("forward: at {} the value is a {}, but a {} is wanted. Types must match exactly.",
       module.name(), type_name(given), type_name(wanted));
}

SequentialImpl::SequentialImpl(std::initializer_list<NamedAnyModule> members) {
  for (const auto& [name, module] : members) append(name, module);
}

SequentialImpl::SequentialImpl(const OrderedDict<std::string, AnyModule>& members) {
  for (const auto& member : members) append(member.key(), *member);
}

void SequentialImpl::pretty_print(std::ostream& stream) const {
  stream << "lacuna::nn::Sequential";
}

std::shared_ptr<Module> SequentialImpl::ptr(size_t index) const {
  check_index("Sequential", index, size());
  return steps_[index].ptr();
}

void SequentialImpl::append(std::string name, AnyModule module) {
  register_module(name, module.ptr());
  names_.push_back(std::move(name));
  steps_.push_back(std::move(module));
}

void SequentialImpl::replace(const std::string& name, const AnyModule& module) {
  const auto place = std::ranges::find(names_, name);
  LACUNA_REQUIRE(place != names_.end(), "replace_module: there is no member \"{}\". Use push_back.",
                 name);
  AnyModule& step = steps_[place - names_.begin()];
  const AnyModule old = std::exchange(step, module);
  try {
    Module::replace_module(name, module.ptr());
  } catch (...) {
    step = old;
    throw;
  }
}

void SequentialImpl::child_changed(const std::string& name, const std::shared_ptr<Module>& module) {
  const auto place = std::ranges::find(names_, name);
  if (place == names_.end()) return;
  const auto step = steps_.begin() + (place - names_.begin());
  if (!module) {
    steps_.erase(step);
    names_.erase(place);
    return;
  }
  const Module& before = *step->module_;
  const Module& after = *module;
  LACUNA_REQUIRE(typeid(before) == typeid(after),
                 "replace_module: \"{}\" is a {}, and a plain Module cannot learn to call a {}. Go "
                 "through as<Sequential>().",
                 name, before.name(), after.name());
  step->module_ = module;
}

std::any SequentialImpl::run(std::span<std::any> args) const {
  std::any result;
  for (auto step = steps_.begin(); step != steps_.end(); ++step) {
    if (step + 1 != steps_.end() && args.size() == 1 && fuses(*step->module_, *step[1].module_)) {
      const auto& layer = static_cast<const LinearImpl&>(*(step++)->module_);
      result = linear(detail::value_as<Tensor>(layer, args[0]), layer.weight, layer.bias,
                      Activation::ReLU);
    } else {
      result = step->call_(*step->module_, args);
    }
    args = {&result, 1};
  }
  if (args.size() != 1) detail::raise_argument_count(*this, args.size());
  return std::move(args[0]);
}

void ModuleListImpl::pretty_print(std::ostream& stream) const {
  stream << "lacuna::nn::ModuleList";
}

std::shared_ptr<Module> ModuleListImpl::ptr(size_t index) const {
  check_index("ModuleList", index, size());
  return members_[index];
}

void ModuleListImpl::insert_at(size_t index, const std::shared_ptr<Module>& module) {
  LACUNA_REQUIRE_INDEX(index <= size(), "ModuleList: index {} is past the end of {} members.",
                       index, size());
  members_.push_back(register_module(std::to_string(size()), module));
  for (size_t place = size() - 1; place > index; --place)
    replace_module(std::to_string(place), members_[place - 1]);
  replace_module(std::to_string(index), module);
}

void ModuleListImpl::child_changed(const std::string& name, const std::shared_ptr<Module>& module) {
  size_t place = size();
  while (place > 0 && std::to_string(place - 1) != name) --place;
  if (place == 0) return;
  if (module) {
    members_[place - 1] = module;
    return;
  }
  LACUNA_REQUIRE(place == size(),
                 "unregister_module: \"{}\" is not the last of a ModuleList, whose names are "
                 "positions. Build a new list.",
                 name);
  members_.pop_back();
}

void ModuleDictImpl::pretty_print(std::ostream& stream) const {
  stream << "lacuna::nn::ModuleDict";
}

void ModuleDictImpl::update(const Items& members) {
  for (const auto& [key, module] : members) insert(key, module);
}

void ModuleDictImpl::update(const Modules& members) {
  for (const auto& member : members) insert(member.key(), *member);
}

std::shared_ptr<Module> ModuleDictImpl::pop(const std::string& key) {
  std::shared_ptr<Module> module = (*this)[key];
  unregister_module(key);
  return module;
}

void ModuleDictImpl::clear() {
  for (const std::string& key : keys()) unregister_module(key);
}

ModuleDictImpl::Items ModuleDictImpl::items() const {
  Items result;
  for (const auto& member : *this) result.push_back(member.pair());
  return result;
}

void FunctionalImpl::pretty_print(std::ostream& stream) const {
  stream << "lacuna::nn::Functional()";
}

}  // namespace lacuna::nn
