#include "autograd/interceptions.h"

#include <atomic>
#include <mutex>
#include <utility>

#include "autograd/boundary.h"
#include "support/current_error.h"

namespace lacuna::autograd {
namespace {

std::mutex registry_mutex;
/// Spares the lock to programs without interceptors.
std::atomic<bool> has_interceptors = false;

/// Never destroyed, since backward may run while the program exits.
std::vector<std::weak_ptr<const Interceptor>>& registry() {
  static auto& entries = *new std::vector<std::weak_ptr<const Interceptor>>();
  return entries;
}

std::vector<std::shared_ptr<const Interceptor>> live_interceptors() {
  std::vector<std::shared_ptr<const Interceptor>> live;
  const std::lock_guard lock(registry_mutex);
  for (const std::weak_ptr<const Interceptor>& entry : registry()) {
    if (auto interceptor = entry.lock()) live.push_back(std::move(interceptor));
  }
  registry().assign(live.begin(), live.end());
  has_interceptors = !live.empty();
  return live;
}

}  // namespace

std::shared_ptr<const void> intercept_backward(Interceptor interceptor) {
  auto held = std::make_shared<const Interceptor>(std::move(interceptor));
  const std::lock_guard lock(registry_mutex);
  registry().emplace_back(held);
  has_interceptors = true;
  return held;
}

void Interceptions::begin(FunctionRef<variable_list()> leaves) {
  if (!has_interceptors) return;
  const variable_list reached = leaves();
  for (const auto& interceptor : live_interceptors()) {
    if (auto interception = (*interceptor)(reached)) all_.push_back(std::move(interception));
  }
}

bool Interceptions::take(const Tensor& leaf, const Tensor& gradient) const {
  const Tensor shown = export_gradient(gradient, leaf);
  bool taken = false;
  for (const auto& interception : all_) taken |= interception->take(leaf, shown);
  return taken;
}

void Interceptions::finish() const {
  for (const auto& interception : all_) interception->finish();
}

void Interceptions::commit() const {
  for (const auto& interception : all_) interception->commit();
}

void Interceptions::fail() const {
  for (const auto& interception : all_) {
    try {
      interception->fail(current_error());
    } catch (...) {
      // The first error is the one that the user needs.
    }
  }
}

}  // namespace lacuna::autograd
