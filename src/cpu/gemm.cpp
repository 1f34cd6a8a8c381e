// Dense products: tiles on TBB, each one call of `packed_gemm`, or a single-threaded one of oneDNN
// or CBLAS where they are faster.

#include <cblas.h>
#include <semaphore.h>
#include <sys/resource.h>

#include <climits>
#include <optional>
#include <utility>

#include "cpu/exit_gate.h"
#include "cpu/memory.h"
#include "cpu/onednn.h"
#include "cpu/packed_gemm.h"
#include "cpu/parallel.h"
#include "cpu/row_functions.h"
#include "cpu/segment_sum.h"
#include "cpu/tile.h"
#include "kernels/gemm.h"
#include "support/sanitizers.h"

namespace lacuna::cpu {
namespace {

using dnnl::memory;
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

/// oneDNN's code for bfloat16 tiles of one shape.
class Bfloat16Plan {
 public:
  Bfloat16Plan(const Gemm& args, int64_t c_stride)
      : a_(layout(args.a, {args.m, args.k})),
        b_(layout(args.b, {args.k, args.n})),
        c_({args.m, args.n}, memory::data_type::f32, memory::dims{c_stride, 1}) {
    const auto description = describe<dnnl::matmul>(std::tuple(), a_, b_, c_);
    scratchpad_ = description.scratchpad_desc();
    matmul_ = dnnl::matmul(description);
  }

  void run(const BFloat16* a, const BFloat16* b, float* c) const {
    const runtime::Scratch<std::byte> scratch(allocator(), scratchpad_.get_size());
    dnnl::stream stream(engine());
    matmul_.execute(stream, {{DNNL_ARG_SRC, {a_, engine(), const_cast<BFloat16*>(a)}},
                             {DNNL_ARG_WEIGHTS, {b_, engine(), const_cast<BFloat16*>(b)}},
                             {DNNL_ARG_DST, {c_, engine(), c}},
                             {DNNL_ARG_SCRATCHPAD, {scratchpad_, engine(), scratch.data()}}});
    stream.wait();
  }

 private:
  static memory::desc layout(const Gemm::Matrix& matrix, const memory::dims& sizes) {
    return {sizes, memory::data_type::bf16,
            matrix.transposed ? memory::dims{1, matrix.row_stride}
                              : memory::dims{matrix.row_stride, 1}};
  }

  memory::desc a_;
  memory::desc b_;
  memory::desc c_;
  memory::desc scratchpad_;
  dnnl::matmul matmul_;
};

void multiply(const Gemm& args, const BFloat16* a, const BFloat16* b, float* c,
              int64_t c_stride) try {
  const std::tuple key(args.m, args.n, args.k, args.a.transposed, args.a.row_stride,
                       args.b.transposed, args.b.row_stride, c_stride);
  cached_plan<Bfloat16Plan>(key, args, c_stride)->run(a, b, c);
} catch (const dnnl::error& error) {
  raise_failure("matmul", error);
}

/// oneDNN generates bfloat16 code for each shape, which a small product would not repay.
bool suits_bfloat16_instructions(const Gemm& args) {
  constexpr double kLeastWork = 1 << 22;
  constexpr int64_t kLeastSide = 32;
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
  return args.dtype == kFloat64 ? suits_blas(args) : is_thin(args.m, std::min(args.n, args.k));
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
    const bool is_large = std::max(outer, tile.k / 8) > kLongSide;
    if (side < 2 * kMinSide || tiles >= (is_large ? kManyTiles : kFewTiles)) break;
    side = ceil_div(side, 32) * 16;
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

/// A product cut into tiles, which sum in `T`.
template <class T, class Operand = T>
class TiledProduct {
 public:
  explicit TiledProduct(const Gemm& args)
      : args_(args),
        size_(choose_tile(args)),
        counts_{ceil_div(args.m, size_.m), ceil_div(args.n, size_.n), ceil_div(args.k, size_.k)},
        terms_(allocator(), has_terms() ? args.batches * counts_.k * args.m * args.n : 0),
        row_sum_terms_(allocator(),
                       has_terms() && args.row_sums != nullptr ? counts_.k * args.m : 0) {}

  void run() const {
    const bool prefers_library = suits_library(args_);
    const int64_t tiles = args_.batches * counts_.k * counts_.m * counts_.n;
    const int64_t tiles_per_task = 32 * kTaskElements / size_.k / (size_.m * size_.n + 1024);
    for_each_range(tiles, tiles_per_task, [&](int64_t begin, int64_t end) {
      const auto by_library = [&] {
        std::optional<BlasSlot> slot;
        if (args_.dtype == kFloat64) slot.emplace();
        multiply_tiles(begin, end, multiply_by_library<T, Operand>);
      };
      if (!prefers_library || !call_unless_exiting(by_library))
        multiply_tiles(begin, end, packed_gemm);
    });
    if (has_terms()) add_terms();
  }

 private:
  static constexpr bool kNarrows = !std::is_same_v<T, Operand>;

  /// Each piece of a cut inner dim gives a term of the output, and one of the rows' sums.
  bool has_terms() const { return counts_.k > 1; }

  Gemm tile_at(int64_t index) const {
    const int64_t j = index % counts_.n * size_.n;
    const int64_t i = index / counts_.n % counts_.m * size_.m;
    const int64_t term = index / (counts_.n * counts_.m);
    const int64_t l = term % counts_.k * size_.k;
    const int64_t batch = term / counts_.k;
    const int64_t into_a = batch * args_.a.batch_stride + offset_of(args_.a, i, l);
    const int64_t into_b = batch * args_.b.batch_stride + offset_of(args_.b, l, j);
    const int64_t row = term * args_.m + i;
    Gemm tile = args_;
    tile.batches = 1;
    tile.m = std::min(size_.m, args_.m - i);
    tile.n = std::min(size_.n, args_.n - j);
    tile.k = std::min(size_.k, args_.k - l);
    tile.a.data = advanced<const Operand>(args_.a.data, into_a);
    tile.b.data = advanced<const Operand>(args_.b.data, into_b);
    tile.gate = advanced<const Operand>(args_.gate, into_a);
    tile.bias = l == 0 ? advanced<const T>(args_.bias, j) : nullptr;
    tile.row_sums =
        j == 0 ? advanced<T>(has_terms() ? row_sum_terms_.data() : args_.row_sums, row) : nullptr;
    if (has_terms()) {
      tile.output = terms_.data() + row * args_.n + j;
      tile.rectifies = false;
    } else {
      tile.output = advanced<Operand>(args_.output, row * args_.n + j);
    }
    return tile;
  }

  void multiply_tiles(int64_t begin, int64_t end, void (*kernel)(const Gemm&, int64_t)) const {
    const bool rounds = kNarrows && !has_terms();
    const runtime::Scratch<T> sums(allocator(), rounds ? size_.m * size_.n : 0);
    for (int64_t index = begin; index < end; ++index) {
      Gemm tile = tile_at(index);
      void* const output = tile.output;
      if (rounds) tile.output = sums.data();
      kernel(tile, rounds ? tile.n : args_.n);
      if (rounds) round_rows(output, sums.data(), tile.m, tile.n);
    }
  }

  void round_rows(void* output, T* sums, int64_t rows, int64_t columns) const {
    if (columns == args_.n) columns *= std::exchange(rows, 1);
    for (int64_t row = 0; row < rows; ++row) {
      copy_tile(
          {reinterpret_cast<char*>(advanced<Operand>(output, row * args_.n)), args_.storage, 0, 1},
          {reinterpret_cast<char*>(sums + row * columns), args_.dtype, 0, 1}, 1, columns);
    }
  }

  void add_terms() const {
    const int64_t rows = args_.batches * args_.m;
    const runtime::Scratch<T> wide(allocator(), kNarrows ? rows * args_.n : 0);
    T* const sums = kNarrows ? wide.data() : static_cast<T*>(args_.output);
    segment_sum(args_.dtype, {args_.batches, args_.batches * counts_.k, nullptr, counts_.k},
                args_.m * args_.n, terms_.data(), sums);
    if (args_.rectifies) {
      const RowInput input = {sums, false};
      row_function(kernels::Function::relu, args_.dtype)(sums, &input, rows * args_.n);
    }
    if (kNarrows) round_rows(args_.output, sums, rows, args_.n);
    if (args_.row_sums != nullptr) {
      segment_sum(args_.dtype, {1, counts_.k, nullptr, counts_.k}, args_.m, row_sum_terms_.data(),
                  args_.row_sums);
    }
  }

  const Gemm& args_;
  Shape size_;
  Shape counts_;
  runtime::Scratch<T> terms_;
  runtime::Scratch<T> row_sum_terms_;
};

}  // namespace

void gemm(const Gemm& args) {
  if (args.storage == kBFloat16) return TiledProduct<float, BFloat16>(args).run();
  kernels::visit_floating(args.dtype, [&]<class T>(T) { TiledProduct<T>(args).run(); });
}

bool gemm_takes_storage(const kernels::GemmShape& args) {
  return args.storage == kBFloat16 && !is_thin(args.m, args.n);
}

}  // namespace lacuna::cpu
