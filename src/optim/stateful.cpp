#include "lacuna/optim/stateful.h"

#include <cmath>
#include <utility>

#include "lacuna/ops/factories.h"
#include "optim/state_reader.h"
#include "support/check.h"
#include "support/duplicates.h"

namespace lacuna::optim {

std::function<void()> Stateful::stage_state_dict(const StateDict& state) {
  StateReader reader(state);
  std::function<void()> commit = prepare_load(reader);
  reader.finish();
  return [commit = std::move(commit)]() mutable {
    LACUNA_REQUIRE(commit,
                   "stage_state_dict: its result has been called already. Stage the state again.");
    std::exchange(commit, nullptr)();
  };
}

bool same_positions(const Tensor& a, const Tensor& b) {
  if (a.sizes() != b.sizes() || a.layout() != b.layout()) return false;
  if (a.impl().pattern() == b.impl().pattern()) return true;
  const Tensor first = independent_entries(a.detach());
  const Tensor second = independent_entries(b.detach());
  if (first.impl().pattern() == second.impl().pattern()) return true;
  return first._values().sizes() == second._values().sizes() &&
         equal(first.to_sparse().indices().cpu(), second.to_sparse().indices().cpu());
}

Tensor saved_number(double value) { return scalar_tensor(value, kFloat64); }
Tensor saved_count(int64_t value) { return scalar_tensor(value, kInt64); }

Tensor saved_pattern(const Tensor& parameter) {
  const Tensor merged = independent_entries(parameter.detach());
  return merged.with_values(ones_like(merged._values(), kBool));
}

const Tensor& StateReader::take(const std::string& key) {
  LACUNA_REQUIRE(has(key) && state_[key].defined(),
                 "load_state_dict: \"{}\" is missing. Load a state that was saved from the same "
                 "class, with the same parameters and groups.",
                 key);
  taken_.insert(key);
  return state_[key];
}

const Tensor& StateReader::take_dense(const std::string& key, IntArrayRef sizes, bool floating) {
  const Tensor& tensor = take(key);
  LACUNA_REQUIRE(tensor.layout() == kStrided && tensor.sizes() == sizes &&
                     tensor.is_floating_point() == floating,
                 "load_state_dict: \"{}\" is {} {} of sizes {}, but must be dense, {} and of sizes "
                 "{}. Load a state that was saved for this model.",
                 key, tensor.layout(), tensor.dtype(), tensor.sizes(),
                 floating ? "floating" : "integer", sizes);
  return tensor;
}

double StateReader::number(const std::string& key) {
  const auto value = take_dense(key, {}, true).item<double>();
  LACUNA_REQUIRE(!std::isnan(value), "load_state_dict: \"{}\" is NaN, but must be a number.", key);
  return value;
}

int64_t StateReader::count(const std::string& key, int64_t most) {
  const auto value = take_dense(key, {}, false).item<int64_t>();
  LACUNA_REQUIRE(value >= 0 && value <= most,
                 "load_state_dict: \"{}\" is {}, but must be from 0 to {}.", key, value, most);
  return value;
}

Tensor StateReader::array(const std::string& key, IntArrayRef sizes, Device device) {
  return take_dense(key, sizes, true).detach().to(device, false, true);
}

Tensor StateReader::pattern(const std::string& key, const Tensor& parameter) {
  const Tensor& tensor = take(key);
  LACUNA_REQUIRE(tensor.sizes() == parameter.sizes() && tensor.layout() != kStrided,
                 "load_state_dict: \"{}\" is {} of sizes {}, but its parameter is {} of sizes {}. "
                 "Load a state that was saved for this model.",
                 key, tensor.layout(), tensor.sizes(), parameter.layout(), parameter.sizes());
  LACUNA_REQUIRE(same_positions(tensor, parameter),
                 "load_state_dict: \"{}\" has another layout or other entries than its parameter. "
                 "First load the model that was saved with it.",
                 key);
  return independent_entries(parameter.detach());
}

void StateReader::finish() const {
  for (const auto& item : state_) {
    LACUNA_REQUIRE(taken_.contains(item.key()),
                   "load_state_dict: \"{}\" belongs to nothing here. Load a state that was saved "
                   "from the same class, with the same parameters and groups.",
                   item.key());
  }
}

}  // namespace lacuna::optim
