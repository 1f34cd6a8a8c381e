// Dense products: tiles on TBB, each one single-threaded call of oneDNN (float32 and bfloat16) or
// CBLAS (float64), or of `plain_gemm` where those cannot serve.

#include <cblas.h>
#include <semaphore.h>
#include <sys/resource.h>

#include <climits>
#include <optional>

#include "cpu/exit_gate.h"
#include "cpu/memory.h"
#include "cpu/onednn.h"
#include "cpu/parallel.h"
#include "cpu/plain_gemm.h"
#include "cpu/row_functions.h"
#include "cpu/segment_sum.h"
#include "cpu/tile.h"
#include "kernels/gemm.h"
#include "support/sanitizers.h"

namespace lacuna::cpu {
namespace {

using kernels::ceil_div;
using kernels::Gemm;

struct Shape {
  int64_t m;
  int64_t n;
  int64_t k;
};

int64_t offset_of(const Gemm::Matrix& matrix, int64_t row, int64_t column) {
  if (matrix.transposed) std::swap(row, column);
  return row * matrix.row_stride + column;
}

void multiply(const Gemm& args, Shape tile, const float* a, const float* b, float* c) {
  const dnnl_status_t status =
      dnnl_sgemm(args.a.transposed ? 'T' : 'N', args.b.transposed ? 'T' : 'N', tile.m, tile.n,
                 tile.k, 1, a, args.a.row_stride, b, args.b.row_stride, 0, c, args.n);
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

void multiply(const Gemm& args, Shape tile, const double* a, const double* b, double* c) {
  // CBLAS takes 32-bit strides. Rows that lie further apart go one at a time, which needs none.
  const auto is_far = [](int64_t stride) { return stride > INT_MAX; };
  const auto narrow = [](int64_t stride) {
    return static_cast<int>(std::min<int64_t>(stride, INT_MAX));
  };
  Shape step = tile;
  if (is_far(args.n)) step.m = 1;
  if (is_far(args.a.row_stride)) (args.a.transposed ? step.k : step.m) = 1;
  if (is_far(args.b.row_stride)) (args.b.transposed ? step.n : step.k) = 1;
  for (int64_t i = 0; i < tile.m; i += step.m) {
    for (int64_t j = 0; j < tile.n; j += step.n) {
      for (int64_t l = 0; l < tile.k; l += step.k) {
        cblas_dgemm(CblasRowMajor, args.a.transposed ? CblasTrans : CblasNoTrans,
                    args.b.transposed ? CblasTrans : CblasNoTrans, step.m, step.n, step.k, 1,
                    a + offset_of(args.a, i, l), narrow(args.a.row_stride),
                    b + offset_of(args.b, l, j), narrow(args.b.row_stride), l == 0 ? 0 : 1,
                    c + i * args.n + j, narrow(args.n));
      }
    }
  }
}

void multiply(const Gemm& args, Shape tile, const BFloat16* a, const BFloat16* b, float* c) try {
  using dnnl::memory;
  const auto layout = [](const Gemm::Matrix& matrix, const memory::dims& sizes) {
    return memory::desc(sizes, memory::data_type::bf16,
                        matrix.transposed ? memory::dims{1, matrix.row_stride}
                                          : memory::dims{matrix.row_stride, 1});
  };
  const auto description = describe<dnnl::matmul>(
      std::tuple(), layout(args.a, {tile.m, tile.k}), layout(args.b, {tile.k, tile.n}),
      memory::desc({tile.m, tile.n}, memory::data_type::f32, memory::dims{args.n, 1}));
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

template <class T, class Operand>
void multiply_plainly(Gemm args, Shape tile, const Operand* a, const Operand* b, T* c) {
  args.a.data = a;
  args.b.data = b;
  plain_gemm({.dtype = args.dtype,
              .storage = args.storage,
              .batches = 1,
              .m = tile.m,
              .n = tile.n,
              .k = tile.k,
              .a = args.a,
              .b = args.b,
              .output = c},
             args.n);
}

/// Halves the longest side while there is work to share. A tile repacks its operands, so tiles stay
/// large and square. The inner dim is cut only when it dwarfs the others, since that needs a sum.
Shape choose_tile(const Gemm& args) {
  constexpr int64_t kMinWork = 1 << 22;
  constexpr int64_t kMinSide = 64;
  constexpr int64_t kEnoughTiles = 16;
  constexpr int64_t kMaxSide = 1024;
  // The libraries sum a thin product in one running total, which would drift over a long inner dim.
  constexpr int64_t kThin = 16;
  constexpr int64_t kThinInner = 512;
  const bool drifts = std::min(args.m, args.n) <= kThin && args.k > 8 * kThinInner;
  Shape tile = {args.m, args.n, drifts ? kThinInner : args.k};
  for (int64_t tiles = args.batches; tile.m * tile.n >= ceil_div(kMinWork, tile.k); tiles *= 2) {
    int64_t& outer = tile.m >= tile.n ? tile.m : tile.n;
    int64_t& side = tile.k > 8 * outer ? tile.k : outer;
    if (side < 2 * kMinSide ||
        (tiles >= kEnoughTiles && (side <= kMaxSide || tiles >= 4 * kEnoughTiles)))
      break;
    side = ceil_div(side, 32) * 16;
  }
  return tile;
}

template <class T>
const T* element(const Gemm::Matrix& matrix, int64_t batch, int64_t row, int64_t column) {
  return static_cast<const T*>(matrix.data) + batch * matrix.batch_stride +
         offset_of(matrix, row, column);
}

/// To a tile of the output, while that is still in the cache.
template <class T>
void add_bias(const Gemm& args, Shape tile, int64_t column, T* output) {
  const RowFunction add = row_function(kernels::Function::add, args.dtype);
  for (int64_t row = 0; row < tile.m; ++row, output += args.n) {
    const std::array<RowInput, 2> terms = {
        {{output, false}, {static_cast<const T*>(args.bias) + column, false}}};
    add(output, terms.data(), tile.n);
  }
}

template <class T, class Operand = T>
void multiply_tiles(const Gemm& args) {
  const Shape tile = choose_tile(args);
  const Shape counts = {ceil_div(args.m, tile.m), ceil_div(args.n, tile.n),
                        ceil_div(args.k, tile.k)};
  const int64_t area = args.m * args.n;
  const runtime::Scratch<T> partials(allocator(),
                                     counts.k > 1 ? args.batches * counts.k * area : 0);
  T* const results = counts.k > 1 ? partials.data() : static_cast<T*>(args.output);

  const auto multiply_range = [&](int64_t begin, int64_t end, bool by_library) {
    for (int64_t index = begin; index < end; ++index) {
      const int64_t j = index % counts.n * tile.n;
      const int64_t i = index / counts.n % counts.m * tile.m;
      const int64_t result = index / (counts.n * counts.m);
      const int64_t l = result % counts.k * tile.k;
      const int64_t batch = result / counts.k;
      const Shape part = {std::min(tile.m, args.m - i), std::min(tile.n, args.n - j),
                          std::min(tile.k, args.k - l)};
      T* const output = results + result * area + i * args.n + j;
      if constexpr (kIsSanitized) {
        show_read(element<Operand>(args.a, batch, i + part.m - 1, l + part.k - 1), sizeof(Operand));
        show_read(element<Operand>(args.b, batch, l + part.k - 1, j + part.n - 1), sizeof(Operand));
        show_write(output + (part.m - 1) * args.n, part.n * sizeof(T));
      }
      const auto* const a = element<Operand>(args.a, batch, i, l);
      const auto* const b = element<Operand>(args.b, batch, l, j);
      by_library ? multiply(args, part, a, b, output) : multiply_plainly(args, part, a, b, output);
      if (args.bias != nullptr && l == 0) add_bias(args, part, j, output);
    }
  };
  const bool suits_library = args.dtype != kFloat64 || suits_blas(args);
  const int64_t tiles_per_task = 32 * kTaskElements / tile.k / (tile.m * tile.n + 1024);
  for_each_range(args.batches * counts.k * counts.m * counts.n, tiles_per_task,
                 [&](int64_t begin, int64_t end) {
                   const auto by_library = [&] {
                     std::optional<BlasSlot> slot;
                     if (args.dtype == kFloat64) slot.emplace();
                     multiply_range(begin, end, true);
                   };
                   if (!suits_library || !call_unless_exiting(by_library))
                     multiply_range(begin, end, false);
                 });
  if (counts.k > 1) {
    segment_sum(args.dtype, {args.batches, args.batches * counts.k, nullptr, counts.k}, area,
                results, args.output);
  }
}

/// oneDNN reads a transposed `b`, as a linear layer has, a tenth more slowly. Beside a tall `a` it
/// costs less to turn it first.
bool gains_by_turning(const Gemm& args) {
  constexpr int64_t kTall = 1024;
  return args.storage == kFloat32 && args.b.transposed && args.batches == 1 && args.m >= kTall &&
         args.m >= 16 * std::min(args.n, args.k) && args.n * args.k <= 16 * kTaskElements;
}

void multiply_turned(Gemm args) {
  const runtime::Scratch<float> rows(allocator(), args.k * args.n);
  copy_tile({reinterpret_cast<char*>(rows.data()), kFloat32, args.n, 1},
            {static_cast<char*>(const_cast<void*>(args.b.data)), kFloat32, 1, args.b.row_stride},
            args.k, args.n);
  args.b = {rows.data(), false, args.n, 0};
  multiply_tiles<float>(args);
}

}  // namespace

void gemm(const Gemm& args) {
  if (args.storage == kBFloat16) return multiply_tiles<float, BFloat16>(args);
  if (gains_by_turning(args)) return multiply_turned(args);
  kernels::visit_floating(args.dtype, [&]<class T>(T) { multiply_tiles<T>(args); });
}

bool gemm_takes_storage(const kernels::GemmShape& args) {
  // oneDNN generates bfloat16 code for each shape, which only a large product repays.
  constexpr double kLeastWork = 1 << 26;
  constexpr int64_t kLeastSide = 64;
  if (args.storage != kBFloat16 || std::min({args.m, args.n, args.k}) < kLeastSide ||
      static_cast<double>(args.batches * args.m * args.k) * static_cast<double>(args.n) <
          kLeastWork)
    return false;
  // Each of oneDNN's instruction sets has the bits of those that it includes.
  constexpr auto kWanted = static_cast<unsigned>(dnnl::cpu_isa::avx512_core_bf16);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & kWanted) == kWanted;
}

}  // namespace lacuna::cpu
