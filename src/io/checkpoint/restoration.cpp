#include "io/checkpoint/restoration.h"

#include <algorithm>
#include <unordered_map>

#include "io/formats.h"
#include "io/text/words.h"
#include "lacuna/autograd/grad_mode.h"
#include "support/check.h"

namespace lacuna::io {
namespace {

std::string and_others(const std::vector<std::string>& names) {
  return quote_name(names.front()) +
         (names.size() > 1 ? message(" and {} more", names.size() - 1) : "");
}

bool is_trained(const Tensor& tensor) { return tensor.defined() && tensor.requires_grad(); }

bool same_elements(const Tensor& a, const Tensor& b) {
  return a.sizes() == b.sizes() && a.dtype() == b.dtype() && a.layout() == b.layout() &&
         (equal(a, b) || (a.is_floating_point() && allclose(a, b, 0, 0, true)));
}

/// Whether two sparse tensors of one layout list the same entries in the same order.
bool same_entries(const Tensor& a, const Tensor& b) {
  const auto indices = [](const Tensor& tensor) {
    return tensor.detach().to_sparse()._indices().cpu();
  };
  return a._values().sizes() == b._values().sizes() && equal(indices(a), indices(b));
}

/// What gives a leaf back the data and the gradient that it has now, after a `set_data`.
std::function<void()> undo_of_set_data(const Tensor& leaf) {
  return [leaf, data = leaf.detach(), grad = leaf.grad()] {
    // Without a gradient there are no patterns to compare, which would need memory.
    if (leaf.grad().defined()) leaf.mutable_grad().reset();
    leaf.set_data(data);
    if (grad.defined()) leaf.mutable_grad() = grad;
  };
}

}  // namespace

void Restoration::plan_write(const std::string& name, const Tensor& live, const Tensor& stored) {
  const bool is_dense = live.layout() == kStrided;
  LACUNA_REQUIRE(stored.sizes() == live.sizes() && stored.layout() == live.layout() &&
                     stored.is_floating_point() == live.is_floating_point(),
                 "{} is {} {} {} in the file, but {} {} {} here. Build the model as it was saved.",
                 quote_name(name), stored.layout(), stored.dtype(), stored.sizes(), live.layout(),
                 live.dtype(), live.sizes());
  LACUNA_REQUIRE(is_dense || stored.dense_dim() == live.dense_dim(),
                 "{} has {} dense dims in the file, but {} here. Build the model as it was saved.",
                 quote_name(name), stored.dense_dim(), live.dense_dim());
  LACUNA_REQUIRE(live.is_leaf(), "{} is the result of an op here. Load into a leaf.",
                 quote_name(name));
  for (int64_t dim = 0; is_dense && dim < live.dim(); ++dim) {
    LACUNA_REQUIRE(live.stride(dim) != 0 || live.size(dim) <= 1 || live.numel() == 0,
                   "{} is expanded here, so its elements cannot differ. Register its contiguous().",
                   quote_name(name));
  }
  if (is_dense) return dense_.push_back({live, stored.to(live.device(), live.dtype())});
  // Converting the values alone keeps duplicates apart.
  const Tensor values = stored._values().to(live.dtype());
  // In place, the load reaches whatever shares the values or has planned by the pattern.
  if (!live.impl().geometry().repeats_elements() && same_entries(live, stored))
    return dense_.push_back({live._values(), values.to(live.device())});
  sparse_.push_back({live, stored.with_values(values).to(live.device())});
}

void Restoration::plan_module(const std::string& prefix, const nn::Module& module,
                              const NamedTensors& stored) {
  const NamedTensors live = module.state_dict();
  // A tied tensor has several names, of which a file may hold any.
  std::unordered_map<const TensorImpl*, std::string> read_from;
  for (const auto& item : live) {
    const Tensor* found = stored.find(item.key());
    if (found == nullptr) continue;
    const auto [first, is_first] = read_from.emplace(&item->impl(), item.key());
    if (is_first) plan_write(prefix + item.key(), *item, *found);
    LACUNA_REQUIRE(
        is_first || same_elements(*found, stored[first->second]),
        "{} and {} are tied here, but differ in the file. Build the model as it was saved.",
        quote_name(prefix + first->second), quote_name(prefix + item.key()));
  }
  auto& [missing, unexpected] = skipped_;
  for (const auto& item : live) {
    if (!read_from.contains(&item->impl())) missing.push_back(prefix + item.key());
  }
  for (const auto& item : stored) {
    if (!live.contains(item.key())) unexpected.push_back(prefix + item.key());
  }
  if (!strict_) {
    LACUNA_REQUIRE(
        !read_from.empty() || (missing.empty() && unexpected.empty()),
        "no name matches, so nothing would be loaded: the model has {}, and the file {}. "
        "Rename the file's tensors, or load into the submodule that they belong to.",
        missing.empty() ? "none" : and_others(missing),
        unexpected.empty() ? "none" : and_others(unexpected));
    return;
  }
  LACUNA_REQUIRE(
      missing.empty(),
      "the file lacks {}{}. Build the model as it was saved, or load it with strict(false).",
      and_others(missing), unexpected.empty() ? "" : ", and has instead " + and_others(unexpected));
  LACUNA_REQUIRE(unexpected.empty(),
                 "the model lacks {}. Build it as it was saved, or load it with strict(false).",
                 and_others(unexpected));
}

Tensor Restoration::plan_handle(const std::string& name, const Tensor& live, const Tensor& stored) {
  if (!is_trained(live)) return live.defined() ? stored.to(live.device()) : stored;
  plan_write(name, live, stored);
  return live;
}

void Restoration::plan_list(const std::string& prefix, std::vector<Tensor>& live,
                            const NamedTensors& stored) {
  LACUNA_REQUIRE(
      stored.size() == live.size() || std::ranges::none_of(live, is_trained),
      "the file lists {} tensors, but there are {} parameters here. Build the list as it "
      "was saved.",
      stored.size(), live.size());
  std::vector<Tensor> loaded = live;
  loaded.resize(stored.size());
  for (size_t i = 0; i < loaded.size(); ++i) {
    const std::string key = std::to_string(i);
    LACUNA_REQUIRE(
        stored.contains(key),
        "the file lacks {}, so it is no list of tensors. Read it with io::load_safetensors.",
        quote_name(prefix + key));
    loaded[i] = plan_handle(prefix + key, loaded[i], stored[key]);
  }
  lists_.emplace_back(&live, std::move(loaded));
}

void Restoration::plan(const std::string& prefix, const detail::Part& part, NamedTensors stored) {
  if (const auto* module = std::get_if<const nn::Module*>(&part.target))
    return plan_module(prefix, **module, stored);
  if (const auto* methods = std::get_if<detail::Part::Methods>(&part.target)) {
    calls_.push_back({prefix, *methods, std::move(stored)});
    return;
  }
  if (const auto* list = std::get_if<std::vector<Tensor>*>(&part.target))
    return plan_list(prefix, **list, stored);
  Tensor* handle = std::get<Tensor*>(part.target);
  handles_.emplace_back(handle, plan_handle(prefix + kValueKey, *handle, only_tensor(stored)));
}

void Restoration::try_call(const Call& call, Actions& finish, Actions& undo) {
  const auto& [get, set, stage] = call.methods;
  try {
    if (stage) return finish.push_back(stage(call.stored));
    NamedTensors before = get();
    for (auto& item : before) {
      if (item->defined()) *item = item->clone();
    }
    set(call.stored);
    undo.emplace_back([&call, before] { call.methods.set(before); });
  } catch (const Error& error) {
    if (call.prefix.empty()) throw;
    fail_again(error, "part {}: {}", quote_name(call.prefix.substr(0, call.prefix.size() - 1)),
               error.what());
  }
}

LoadResult Restoration::commit() const {
  const NoGradGuard no_grad;
  // Any object may yet refuse its state, and an optimiser judges by its parameters' new patterns.
  // So these two steps come first and can be undone, and the writes that cannot fail come last.
  Actions finish;
  Actions undo;
  Actions undo_patterns;
  // Two parts may share a weight, so all are noted before any changes.
  for (const Write& write : sparse_) undo_patterns.push_back(undo_of_set_data(write.live));
  try {
    for (const Write& write : sparse_) write.live.set_data(write.stored);
    // Staging takes the most memory, so it comes while no object needs any to go back.
    for (const bool stages : {true, false}) {
      for (const Call& call : calls_) {
        if (static_cast<bool>(call.methods.stage) == stages) try_call(call, finish, undo);
      }
    }
  } catch (...) {
    finish.clear();
    for (const auto& step : undo_patterns) step();
    for (; !undo.empty(); undo.pop_back()) undo.back()();
    throw;
  }
  for (const auto& [live, stored] : dense_) live.copy_(stored);
  for (const auto& [handle, stored] : handles_) *handle = stored;
  for (const auto& [list, stored] : lists_) *list = stored;
  for (const auto& step : finish) step();
  return skipped_;
}

}  // namespace lacuna::io
