#include "tape.h"

#include <pthread.h>

#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "autograd/meta.h"
#include "lacuna/ops/factories.h"

namespace lacuna::python {
namespace {

constinit std::mutex tapes_mutex;
[[maybe_unused]] const int kUnlocksInChild = pthread_atfork(
    [] { tapes_mutex.lock(); }, [] { tapes_mutex.unlock(); }, [] { tapes_mutex.unlock(); });

/// By the address of their token. It is never destroyed, since tokens may outlive it at exit.
std::map<uintptr_t, Tape>& tapes() {
  static auto* const all = new std::map<uintptr_t, Tape>();
  return *all;
}

Tensor history_of(const Tensor& output) {
  if (!output.defined() || !output.requires_grad()) return {};
  const Tensor root = empty({}, output.dtype()).expand(output.sizes()).detach();
  autograd::set_history(root, autograd::gradient_edge(output));
  return root;
}

bool same_array(const Tensor& a, const Tensor& b) {
  if (!a.defined() || !b.defined()) return a.defined() == b.defined();
  return a.data_ptr() == b.data_ptr() && a.dtype() == b.dtype() && a.sizes() == b.sizes() &&
         a.strides() == b.strides();
}

}  // namespace

Tape::Tape(std::vector<Tensor> inputs, TensorList outputs) : leaves(std::move(inputs)) {
  for (const Tensor& output : outputs) roots.push_back(history_of(output));
}

bool Tape::covers(TensorList inputs, const std::vector<bool>& wanted) const {
  if (inputs.size() != leaves.size()) return false;
  for (size_t i = 0; i < leaves.size(); ++i) {
    if (!same_array(inputs[i], leaves[i]) || (wanted[i] && !leaves[i].requires_grad()))
      return false;
  }
  return true;
}

Tensor make_token(Tape tape) {
  const Tensor memory = zeros(1, kInt64);
  const auto address = reinterpret_cast<uintptr_t>(memory.data_ptr());
  const Tensor token = from_blob(
      memory.data_ptr(), 1, [memory, address](void*) { take_tape(address); }, kInt64);
  const std::lock_guard lock(tapes_mutex);
  tapes().emplace(address, std::move(tape));
  return token;
}

std::optional<Tape> take_tape(uintptr_t address) {
  // Freed outside the lock, since PyTorch's deleters may wait for Python's.
  std::map<uintptr_t, Tape>::node_type entry;
  {
    const std::lock_guard lock(tapes_mutex);
    entry = tapes().extract(address);
  }
  return entry ? std::optional(std::move(entry.mapped())) : std::nullopt;
}

}  // namespace lacuna::python
