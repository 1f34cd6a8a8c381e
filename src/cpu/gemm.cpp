// Dense products: tiles on TBB, each one call of `packed_gemm`, or a single-threaded one of oneDNN
// or CBLAS where they are faster.

#include <cblas.h>
#include <semaphore.h>
#include <sys/resource.h>

#include <climits>
#include <optional>

#include "cpu/exit_gate.h"
#include "cpu/memory.h"
#include "cpu/onednn.h"
#include "cpu/packed_gemm.h"
#include "cpu/parallel.h"
#include "cpu/row_functions.h"
#include "cpu/segment_sum.h"
#include "kernels/gemm.h"
#include "support/sanitizers.h"

namespace lacuna::cpu {
namespace {

using kernels::ceil_div;
using kernels::Gemm;
using kernels::is_thin;

struct Shape {
  int64_t m;
  int64_t n;
  int64_t k;
};

int64_t offset_of(const Gemm::Matrix& matrix, int64_t row, int64_t column) {
  if (matrix.transposed) std::swap(row, column);
  return row * matrix.row_stride + column;
}

void multiply(const Gemm& args, const float* a, const float* b, float* c, int64_t c_stride) {
  const dnnl_status_t status =
      dnnl_sgemm(args.a.transposed ? 'T' : 'N', args.b.transposed ? 'T' : 'N', args.m, args.n,
                 args.k, 1, a, args.a.row_stride, b, args.b.row_stride, 0, c, c_stride);
  if (status != dnnl_success) raise_failure("matmul", {status, "could not multiply"});
}

/// OpenBLAS has a fixed table of buffers, one for each call under way, so further calls wait.
class BlasSlot {
 public:
  BlasSlot() {
    // A signal may cut the wait short.
    while (sem_wait(&free_slots()) != 0) continue;
  }
  BlasSlot(const BlasSlot&) = delete;
  BlasSlot& operator=(const BlasSlot&) = delete;
  ~BlasSlot() { sem_post(&free_slots()); }

 private:
  static sem_t& free_slots() {
    constexpr unsigned kSlots = 64;
    static sem_t slots;
    [[maybe_unused]] static const int made = sem_init(&slots, 0, kSlots);
    return slots;
  }
};

/// OpenBLAS maps 128 MB for a buffer, and tries for ever if a limit on memory refuses them. A small
/// product would not repay asking for the limits.
bool suits_blas(const Gemm& args) {
  constexpr int64_t kSmallWork = 1 << 17;
  // A thinner product takes as long.
  constexpr int64_t kThinnest = 8;
  const int64_t area = std::max(args.m, kThinnest) * std::max(args.n, kThinnest);
  const auto is_unlimited = [](auto resource) {
    rlimit limit = {};
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur == RLIM_INFINITY;
  };
  return area > kSmallWork / args.k && is_unlimited(RLIMIT_AS) && is_unlimited(RLIMIT_DATA);
}

void multiply(const Gemm& args, const double* a, const double* b, double* c, int64_t c_stride) {
  // CBLAS takes 32-bit strides. Rows that lie further apart go one at a time, which needs none.
  const auto is_far = [](int64_t stride) { return stride > INT_MAX; };
  const auto narrow = [](int64_t stride) {
    return static_cast<int>(std::min<int64_t>(stride, INT_MAX));
  };
  Shape step = {args.m, args.n, args.k};
  if (is_far(c_stride)) step.m = 1;
  if (is_far(args.a.row_stride)) (args.a.transposed ? step.k : step.m) = 1;
  if (is_far(args.b.row_stride)) (args.b.transposed ? step.n : step.k) = 1;
  for (int64_t i = 0; i < args.m; i += step.m) {
    for (int64_t j = 0; j < args.n; j += step.n) {
      for (int64_t l = 0; l < args.k; l += step.k) {
        cblas_dgemm(CblasRowMajor, args.a.transposed ? CblasTrans : CblasNoTrans,
                    args.b.transposed ? CblasTrans : CblasNoTrans, step.m, step.n, step.k, 1,
                    a + offset_of(args.a, i, l), narrow(args.a.row_stride),
                    b + offset_of(args.b, l, j), narrow(args.b.row_stride), l == 0 ? 0 : 1,
                    c + i * c_stride + j, narrow(c_stride));
      }
    }
  }
}

void multiply(const Gemm& args, const BFloat16* a, const BFloat16* b, float* c,
              int64_t c_stride) try {
  using dnnl::memory;
  const auto layout = [](const Gemm::Matrix& matrix, const memory::dims& sizes) {
    return memory::desc(sizes, memory::data_type::bf16,
                        matrix.transposed ? memory::dims{1, matrix.row_stride}
                                          : memory::dims{matrix.row_stride, 1});
  };
  const auto description = describe<dnnl::matmul>(
      std::tuple(), layout(args.a, {args.m, args.k}), layout(args.b, {args.k, args.n}),
      memory::desc({args.m, args.n}, memory::data_type::f32, memory::dims{c_stride, 1}));
  const runtime::Scratch<std::byte> scratch(allocator(), description.scratchpad_desc().get_size());
  dnnl::stream stream(engine());
  dnnl::matmul(description)
      .execute(
          stream,
          {{DNNL_ARG_SRC, {description.src_desc(), engine(), const_cast<BFloat16*>(a)}},
           {DNNL_ARG_WEIGHTS, {description.weights_desc(), engine(), const_cast<BFloat16*>(b)}},
           {DNNL_ARG_DST, {description.dst_desc(), engine(), c}},
           {DNNL_ARG_SCRATCHPAD, {description.scratchpad_desc(), engine(), scratch.data()}}});
  stream.wait();
} catch (const dnnl::error& error) {
  raise_failure("matmul", error);
}

/// oneDNN generates bfloat16 code for each shape, which only a large product repays.
bool suits_bfloat16_instructions(const Gemm& args) {
  constexpr double kLeastWork = 1 << 26;
  constexpr int64_t kLeastSide = 64;
  if (std::min({args.m, args.n, args.k}) < kLeastSide ||
      static_cast<double>(args.batches * args.m * args.k) * static_cast<double>(args.n) <
          kLeastWork)
    return false;
  // Each of oneDNN's instruction sets has the bits of those that it includes.
  constexpr auto kWanted = static_cast<unsigned>(dnnl::cpu_isa::avx512_core_bf16);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & kWanted) == kWanted;
}

bool suits_library(const Gemm& args) {
  if (args.gate != nullptr || args.row_sums != nullptr) return false;
  if (args.storage == kBFloat16) return suits_bfloat16_instructions(args);
  return args.dtype == kFloat64 ? suits_blas(args) : is_thin(args.m, args.n);
}

/// Halves the longest side while there is work to share. A tile repacks its operands, so tiles stay
/// large and square. The inner dim is cut only when it dwarfs the others, since that needs a sum.
Shape choose_tile(const Gemm& args) {
  constexpr int64_t kMinWork = 1 << 22;
  constexpr int64_t kMinSide = 64;
  constexpr int64_t kFewTiles = 16;
  constexpr int64_t kLongSide = 512;
  constexpr int64_t kManyTiles = 256;
  // The libraries sum a thin product in one running total, which would drift over a long inner dim.
  constexpr int64_t kThinInner = 512;
  const bool drifts = is_thin(args.m, args.n) && args.k > 8 * kThinInner;
  Shape tile = {args.m, args.n, drifts ? kThinInner : args.k};
  for (int64_t tiles = args.batches; tile.m * tile.n >= ceil_div(kMinWork, tile.k); tiles *= 2) {
    int64_t& outer = tile.m > tile.n ? tile.m : tile.n;
    int64_t& side = tile.k > 8 * outer ? tile.k : outer;
    if (side < 2 * kMinSide || tiles >= (side > kLongSide ? kManyTiles : kFewTiles)) break;
    side = ceil_div(side, 2 * kMinSide) * kMinSide;
  }
  return tile;
}

/// Adds a bias that may be null, and applies ReLU if asked to.
template <class T>
void finish_rows(const Gemm& args, int64_t output_stride) {
  const RowFunction add = row_function(kernels::Function::add, args.dtype);
  const RowFunction relu = row_function(kernels::Function::relu, args.dtype);
  T* output = static_cast<T*>(args.output);
  for (int64_t row = 0; row < args.m; ++row, output += output_stride) {
    const std::array<RowInput, 2> inputs = {{{output, false}, {args.bias, false}}};
    if (args.bias != nullptr) add(output, inputs.data(), args.n);
    if (args.rectifies) relu(output, inputs.data(), args.n);
  }
}

template <class T, class Operand>
void multiply_by_library(const Gemm& tile, int64_t output_stride) {
  const auto* const a = static_cast<const Operand*>(tile.a.data);
  const auto* const b = static_cast<const Operand*>(tile.b.data);
  T* const output = static_cast<T*>(tile.output);
  if constexpr (kIsSanitized) {
    show_read(a + offset_of(tile.a, tile.m - 1, tile.k - 1), sizeof(Operand));
    show_read(b + offset_of(tile.b, tile.k - 1, tile.n - 1), sizeof(Operand));
    show_write(output + (tile.m - 1) * output_stride, tile.n * sizeof(T));
  }
  multiply(tile, a, b, output, output_stride);
  if (tile.bias != nullptr || tile.rectifies) finish_rows<T>(tile, output_stride);
}

/// Null stays null.
template <class T>
T* advanced(std::conditional_t<std::is_const_v<T>, const void*, void*> array, int64_t offset) {
  return array == nullptr ? nullptr : static_cast<T*>(array) + offset;
}

template <class T, class Operand = T>
void multiply_tiles(const Gemm& args) {
  const Shape size = choose_tile(args);
  const Shape counts = {ceil_div(args.m, size.m), ceil_div(args.n, size.n),
                        ceil_div(args.k, size.k)};
  const int64_t area = args.m * args.n;
  // Each piece of the inner dim gives a term of the output, and one of the rows' sums.
  const bool has_terms = counts.k > 1;
  const runtime::Scratch<T> terms(allocator(), has_terms ? args.batches * counts.k * area : 0);
  const runtime::Scratch<T> sum_terms(
      allocator(), has_terms && args.row_sums != nullptr ? counts.k * args.m : 0);

  const auto tile_at = [&](int64_t index) {
    const int64_t j = index % counts.n * size.n;
    const int64_t i = index / counts.n % counts.m * size.m;
    const int64_t term = index / (counts.n * counts.m);
    const int64_t l = term % counts.k * size.k;
    const int64_t batch = term / counts.k;
    const int64_t into_a = batch * args.a.batch_stride + offset_of(args.a, i, l);
    const int64_t into_b = batch * args.b.batch_stride + offset_of(args.b, l, j);
    Gemm tile = args;
    tile.batches = 1;
    tile.m = std::min(size.m, args.m - i);
    tile.n = std::min(size.n, args.n - j);
    tile.k = std::min(size.k, args.k - l);
    tile.a.data = advanced<const Operand>(args.a.data, into_a);
    tile.b.data = advanced<const Operand>(args.b.data, into_b);
    tile.output = advanced<T>(has_terms ? terms.data() : args.output, term * area + i * args.n + j);
    tile.bias = l == 0 ? advanced<const T>(args.bias, j) : nullptr;
    tile.rectifies = args.rectifies && !has_terms;
    tile.gate = advanced<const Operand>(args.gate, into_a);
    tile.row_sums =
        j == 0 ? advanced<T>(has_terms ? sum_terms.data() : args.row_sums, term * args.m + i)
               : nullptr;
    return tile;
  };
  const bool prefers_library = suits_library(args);
  const auto multiply_range = [&](int64_t begin, int64_t end) {
    const auto by_library = [&] {
      std::optional<BlasSlot> slot;
      if (args.dtype == kFloat64) slot.emplace();
      for (int64_t index = begin; index < end; ++index)
        multiply_by_library<T, Operand>(tile_at(index), args.n);
    };
    if (prefers_library && call_unless_exiting(by_library)) return;
    for (int64_t index = begin; index < end; ++index) packed_gemm(tile_at(index), args.n);
  };
  const int64_t tiles_per_task = 32 * kTaskElements / size.k / (size.m * size.n + 1024);
  for_each_range(args.batches * counts.k * counts.m * counts.n, tiles_per_task, multiply_range);
  if (!has_terms) return;

  segment_sum(args.dtype, {args.batches, args.batches * counts.k, nullptr, counts.k}, area,
              terms.data(), args.output);
  if (args.row_sums != nullptr)
    segment_sum(args.dtype, {1, counts.k, nullptr, counts.k}, args.m, sum_terms.data(),
                args.row_sums);
  if (args.rectifies) {
    const RowInput sums = {args.output, false};
    row_function(kernels::Function::relu, args.dtype)(args.output, &sums, args.batches * area);
  }
}

}  // namespace

void gemm(const Gemm& args) {
  if (args.storage == kBFloat16) return multiply_tiles<float, BFloat16>(args);
  kernels::visit_floating(args.dtype, [&]<class T>(T) { multiply_tiles<T>(args); });
}

bool gemm_takes_storage(const kernels::GemmShape& args) {
  return args.storage == kBFloat16 && !is_thin(args.m, args.n);
}

}  // namespace lacuna::cpu
