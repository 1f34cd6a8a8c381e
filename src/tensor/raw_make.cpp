// New tensors and aliases.

#include <array>
#include <memory>
#include <mutex>
#include <utility>

#include "lacuna/core/runtime.h"
#include "lacuna/random.h"
#include "runtime/graph.h"
#include "runtime/stream_allocator.h"
#include "support/assigned.h"
#include "tensor/backend.h"
#include "tensor/draws.h"
#include "tensor/random_mark.h"
#include "tensor/raw.h"

namespace lacuna {
namespace {

std::mutex random_mutex;
RandomState shared_random_state;
thread_local RandomState* local_random_state = nullptr;
/// The sequence from which replays will draw what is being captured, if not the replaying thread's.
thread_local std::shared_ptr<RandomState> replayed_random_state;

RandomState& random_state(RandomState* chosen = nullptr) {
  if (chosen != nullptr) return *chosen;
  return local_random_state != nullptr ? *local_random_state : shared_random_state;
}

/// The seed and the stream of the next random tensor. Each takes a whole Philox stream, so none
/// depends on the sizes of those before it.
std::array<uint64_t, 2> next_stream(RandomState* chosen = nullptr) {
  const std::lock_guard lock(random_mutex);
  RandomState& state = random_state(chosen);
  return {state.seed, state.draws++};
}

/// A state that each replay of the graph being captured sets to `source`, or to its thread's own.
std::shared_ptr<RandomState> copied_at_each_replay(std::shared_ptr<RandomState> source) {
  auto copy = std::make_shared<RandomState>();
  runtime::Graph::capturing()->add_callback(
      [copy, source = std::move(source)] { *copy = source ? *source : get_rng_state(); });
  return copy;
}

RandomState unless_capturing(RandomState state) {
  LACUNA_REQUIRE_STATE(
      runtime::Graph::capturing() == nullptr,
      "CUDAGraph: the step sets the random state, but a replay draws from wherever that "
      "then stands. Set it before replay().");
  return state;
}

size_t byte_count(const Geometry& geometry, ScalarType dtype, const char* op) {
  int64_t bytes = 0;
  LACUNA_REQUIRE(
      !__builtin_mul_overflow(geometry.extent(), elementSize(dtype), &bytes),
      "{}: the byte count of a {} tensor of sizes {} overflows int64. Use smaller sizes, "
      "or a sparse tensor.",
      op, dtype, geometry.sizes);
  return static_cast<size_t>(bytes);
}

}  // namespace

RandomState get_rng_state() {
  const std::lock_guard lock(random_mutex);
  return random_state();
}

void set_rng_state(RandomState state) {
  const std::lock_guard lock(random_mutex);
  random_state() = unless_capturing(state);
}

void manual_seed(uint64_t seed) { set_rng_state({seed, 0}); }

LocalRandomScope::LocalRandomScope(RandomState start)
    : state_(unless_capturing(start)), outer_(std::exchange(local_random_state, &state_)) {}

LocalRandomScope::~LocalRandomScope() { local_random_state = outer_; }

RandomMark::RandomMark() {
  if (runtime::Graph::capturing() != nullptr)
    in_replay_ = copied_at_each_replay(replayed_random_state);
}

void RandomMark::draw_again(FunctionRef<void()> work) const {
  RandomState state = start_;
  const Assigned now(local_random_state, &state);
  const Assigned later(replayed_random_state,
                       in_replay_ ? copied_at_each_replay(in_replay_) : nullptr);
  work();
}

namespace raw {

Tensor allocate(const Geometry& geometry, ScalarType dtype, Device device, const char* op) {
  return Tensor(IntrusivePtr<TensorImpl>::make(
      Storage::make(byte_count(geometry, dtype, op), device), dtype, geometry));
}

Tensor allocate_pinned(const Geometry& geometry, ScalarType dtype, const char* op) {
  LACUNA_REQUIRE_STATE(cuda::is_available(),
                       "{}: pinned memory needs a GPU. Check cuda::is_available().", op);
  return Tensor(IntrusivePtr<TensorImpl>::make(
      Storage::make(byte_count(geometry, dtype, op), kCPU, runtime::pinned_allocator()), dtype,
      geometry));
}

Tensor empty(IntArrayRef sizes, ScalarType dtype, Device device) {
  return allocate(Geometry::packed("empty", sizes), dtype, device);
}

Tensor full(IntArrayRef sizes, Scalar value, ScalarType dtype, Device device) {
  Tensor result = empty(sizes, dtype, device);
  copy(result, number(value));
  return result;
}

Tensor number(Scalar value) {
  Tensor result = allocate({}, value.type(), kCPU);
  visit_dtype(value.type(), [&]<class T>(T) { *data<T>(result) = value.to<T>(); });
  return result;
}

Tensor iota(int64_t count, ScalarType dtype, Device device) {
  Tensor result = empty(count, dtype, device);
  if (count > 0)
    Backend(result.device())->iota({.dtype = dtype, .count = count, .output = data(result)});
  return result;
}

Tensor random(IntArrayRef sizes, ScalarType dtype, Device device) {
  Tensor result = empty(sizes, dtype, device);
  random_into(result);
  return result;
}

void random_into(const Tensor& result) {
  kernels::Random args = {.dtype = result.dtype(),
                          .count = result.numel(),
                          .seed = 0,
                          .stream = 0,
                          .output = data(result)};
  if (runtime::Graph* graph = result.is_cuda() ? runtime::Graph::capturing() : nullptr) {
    args.replayed =
        graph->add_input([state = replayed_random_state] { return next_stream(state.get()); });
  } else {
    const auto [seed, stream] = next_stream();
    args.seed = seed;
    args.stream = stream;
  }
  if (args.count > 0) Backend(result.device())->random(args);
}

Tensor alias(const Tensor& tensor, const Geometry& geometry) {
  const TensorImpl& impl = tensor.impl();
  return Tensor(IntrusivePtr<TensorImpl>::make(impl.storage(), impl.dtype(), geometry,
                                               impl.version_counter()));
}

Tensor reshaped(const Tensor& tensor, IntArrayRef sizes) {
  Geometry geometry = Geometry::packed("reshape", sizes);
  geometry.offset = tensor.impl().geometry().offset;
  return alias(tensor, geometry);
}

Tensor subrange(const Tensor& tensor, int64_t start, int64_t length) {
  Geometry part = tensor.impl().geometry();
  part.offset += start * part.strides[0];
  part.sizes[0] = length;
  return alias(tensor, part);
}

Tensor reversed(const Tensor& tensor, DimSet dims) {
  Geometry geometry = tensor.impl().geometry();
  for (int64_t dim = 0; dim < std::ssize(geometry.sizes); ++dim) {
    if (!contains(dims, dim) || geometry.sizes[dim] < 2) continue;
    geometry.offset += (geometry.sizes[dim] - 1) * geometry.strides[dim];
    geometry.strides[dim] *= -1;
  }
  return alias(tensor, geometry);
}

Tensor sparse(PatternPtr pattern, Layout layout, const Tensor& values) {
  Tensor result = elements(values);
  result.impl().set_pattern(std::move(pattern), layout);
  return result;
}

}  // namespace raw
}  // namespace lacuna
