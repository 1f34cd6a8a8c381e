// Float32 convolutions: tiles of a few images and channels on TBB, each one single-threaded call of
// oneDNN. A tile rearranges its own operands, so they are in its core's cache when it needs them.

#include <atomic>
#include <memory>

#include "cpu/exit_gate.h"
#include "cpu/memory.h"
#include "cpu/onednn.h"
#include "cpu/parallel.h"
#include "cpu/segment_sum.h"
#include "cpu/winograd.h"
#include "kernels/elementwise.h"
#include "kernels/gemm.h"
#include "kernels/layers.h"
#include "support/check.h"

namespace lacuna::cpu {
namespace {

using dnnl::memory;
using kernels::ceil_div;
using kernels::Convolve;
using enum kernels::Convolve::Operand;

constexpr memory::data_type kFloat = memory::data_type::f32;

/// A tile has some of the channels that are written: the input's if that is wanted, and otherwise
/// the output's.
struct Tile {
  int64_t images;
  int64_t channels;
};

int64_t written_channels(const Convolve& args) {
  return args.wanted == kInput ? args.in_channels : args.out_channels;
}

int64_t weight_elements(const Convolve& args) {
  return args.out_channels * args.in_channels / args.groups * args.height.kernel *
         args.width.kernel;
}

/// Enough pixels to pay for rearranging the weights, and few enough weights to stay in the cache.
Tile choose_tile(const Convolve& args) {
  constexpr int64_t kPixels = 2048;
  constexpr int64_t kMinWork = 1 << 22;
  constexpr int64_t kMaxWeights = 1 << 17;
  constexpr int64_t kMinChannels = 64;
  constexpr int64_t kEnoughTiles = 16;
  // Moving an element takes about as long as this many products, which counts if groups are small.
  constexpr int64_t kMoveWork = 32;
  const int64_t pixels = args.height.output * args.width.output;
  const int64_t work =
      pixels * std::max(weight_elements(args), kMoveWork * (args.in_channels + args.out_channels));
  const int64_t images = std::max(ceil_div(kPixels, pixels), kMinWork / work);
  int64_t chunks = ceil_div(args.batch, images);
  int64_t slices = 1;
  const int64_t channels = written_channels(args);
  const auto too_few = [&](int64_t enough) {
    return chunks * slices < enough && work * args.batch >= 2 * kMinWork * chunks * slices;
  };
  const auto can_halve = [&](int64_t least) {
    return args.groups == 1 && channels % (32 * slices) == 0 && channels / slices >= 2 * least;
  };
  while (can_halve(kMinChannels) &&
         (too_few(kEnoughTiles) || weight_elements(args) / slices > kMaxWeights))
    slices *= 2;
  while (too_few(kEnoughTiles) && chunks < args.batch) chunks = std::min(2 * chunks, args.batch);
  if (too_few(2) && can_halve(kMinChannels / 4)) slices *= 2;
  return {ceil_div(args.batch, chunks), channels / slices};
}

/// One operand of a tile, within its whole array.
struct Part {
  memory::dims sizes;
  memory::dims strides;
};

memory::dims packed_strides(int64_t channels, int64_t height, int64_t width, bool channels_last) {
  const int64_t image = channels * height * width;
  return channels_last ? memory::dims{image, 1, width * channels, channels}
                       : memory::dims{image, height * width, width, 1};
}

std::array<Part, 3> parts_of(const Convolve& args, Tile tile) {
  const auto& [height, width] = std::tie(args.height, args.width);
  const int64_t in = args.wanted == kInput ? tile.channels : args.in_channels;
  const int64_t out = args.wanted == kInput ? args.out_channels : tile.channels;
  Part weight = {{out / args.groups, in / args.groups, height.kernel, width.kernel},
                 packed_strides(args.in_channels / args.groups, height.kernel, width.kernel,
                                args.weight_channels_last)};
  if (args.groups > 1) {
    weight.strides.insert(weight.strides.begin(), weight.sizes[0] * weight.strides[0]);
    weight.sizes.insert(weight.sizes.begin(), args.groups);
  }
  return {Part{{tile.images, in, height.input, width.input},
               packed_strides(args.in_channels, height.input, width.input, args.channels_last)},
          weight,
          Part{{tile.images, out, height.output, width.output},
               packed_strides(args.out_channels, height.output, width.output, args.channels_last)}};
}

/// oneDNN's code for tiles of one shape.
class Plan {
 public:
  Plan(const Convolve& args, Tile tile) : wanted_(args.wanted) {
    const std::array<Part, 3> parts = parts_of(args, tile);
    const memory::format_tag any = memory::format_tag::any;
    const memory::format_tag images = args.channels_last ? memory::format_tag::nhwc : any;
    const memory::desc input(parts[kInput].sizes, kFloat, images);
    const memory::desc weight(parts[kWeight].sizes, kFloat, any);
    const memory::desc output(parts[kOutput].sizes, kFloat, images);
    if (args.bias != nullptr) bias_ = {{tile.channels}, kFloat, memory::format_tag::a};
    const memory::dims stride = {args.height.stride, args.width.stride};
    const memory::dims gaps = {args.height.dilation - 1, args.width.dilation - 1};
    const memory::dims padding = {args.height.padding, args.width.padding};
    const dnnl::algorithm direct = dnnl::algorithm::convolution_direct;

    const auto forward = describe<dnnl::convolution_forward>(
        std::tuple(), dnnl::prop_kind::forward_training, direct, input, weight, bias_, output,
        stride, gaps, padding, padding);
    if (wanted_ == kOutput) {
      adopt(forward, parts, {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST});
    } else if (wanted_ == kInput) {
      adopt(describe<dnnl::convolution_backward_data>(std::tuple(forward), direct, input, weight,
                                                      output, stride, gaps, padding, padding),
            parts, {DNNL_ARG_DIFF_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_DST});
    } else {
      adopt(describe<dnnl::convolution_backward_weights>(std::tuple(forward), direct, input, weight,
                                                         output, stride, gaps, padding, padding),
            parts, {DNNL_ARG_SRC, DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_DST});
    }
  }

  void run(const std::array<float*, 3>& arrays, const float* bias) const {
    const runtime::Scratch<std::byte> scratch(allocator(), scratch_bytes_);
    dnnl::stream stream(engine());
    std::unordered_map<int, memory> arguments = {
        {DNNL_ARG_SCRATCHPAD, memory(scratchpad_, engine(), scratch.data())}};
    if (bias != nullptr) arguments[DNNL_ARG_BIAS] = {bias_, engine(), const_cast<float*>(bias)};
    std::array<memory, 3> ours;
    for (size_t i = 0; i < operands_.size(); ++i) {
      const Operand& operand = operands_[i];
      ours[i] = {operand.ours, engine(), arrays[i]};
      memory& theirs = arguments[operand.role];
      theirs = operand.reorder ? memory(operand.theirs, engine(), scratch.data() + operand.offset)
                               : ours[i];
      if (operand.reorder && i != wanted_) operand.reorder.execute(stream, ours[i], theirs);
    }
    convolution_.execute(stream, arguments);
    const Operand& result = operands_[wanted_];
    if (result.reorder) result.reorder.execute(stream, arguments[result.role], ours[wanted_]);
    stream.wait();
  }

 private:
  struct Operand {
    int role = 0;
    memory::desc ours;
    /// The layout that the primitive chose. If it differs, `reorder` moves the operand to or from
    /// `offset` in the scratch.
    memory::desc theirs;
    dnnl::reorder reorder;
    size_t offset = 0;
  };

  void adopt(const dnnl::primitive_desc& description, const std::array<Part, 3>& parts,
             const std::array<int, 3>& roles) {
    constexpr size_t kCacheLine = 64;
    convolution_ = dnnl::primitive(description);
    scratchpad_ = description.scratchpad_desc();
    scratch_bytes_ = scratchpad_.get_size();
    for (size_t i = 0; i < operands_.size(); ++i) {
      Operand& operand = operands_[i];
      operand.role = roles[i];
      operand.ours = {parts[i].sizes, kFloat, parts[i].strides};
      operand.theirs = description.query_md(dnnl::query::exec_arg_md, roles[i]);
      if (operand.ours == operand.theirs) continue;
      const auto& [from, to] = i == wanted_ ? std::tie(operand.theirs, operand.ours)
                                            : std::tie(operand.ours, operand.theirs);
      operand.reorder = dnnl::reorder(dnnl::reorder::primitive_desc(engine(), from, engine(), to));
      operand.offset = ceil_div(scratch_bytes_, kCacheLine) * kCacheLine;
      scratch_bytes_ = operand.offset + operand.theirs.get_size();
    }
  }

  size_t wanted_;
  dnnl::primitive convolution_;
  std::array<Operand, 3> operands_;
  memory::desc bias_;
  memory::desc scratchpad_;
  size_t scratch_bytes_ = 0;
};

std::shared_ptr<const Plan> plan_for(const Convolve& args, Tile tile) {
  Convolve shape = args;
  shape.batch = tile.images;
  return cached_plan<Plan>(std::pair(shape.key(), tile.channels), args, tile);
}

/// False if the program has begun to exit.
bool convolve_tiles(const Convolve& args) {
  const Tile tile = choose_tile(args);
  const int64_t chunks = ceil_div(args.batch, tile.images);
  const int64_t slices = written_channels(args) / tile.channels;
  const int64_t rest = args.batch % tile.images;
  std::shared_ptr<const Plan> whole;
  std::shared_ptr<const Plan> last;
  const bool planned = call_unless_exiting([&] {
    whole = plan_for(args, tile);
    last = rest == 0 ? whole : plan_for(args, {rest, tile.channels});
  });
  if (!planned) return false;

  // Each chunk of images gives its own term of the weight's gradient.
  const bool sums = args.wanted == kWeight && chunks > 1;
  const int64_t term = sums ? weight_elements(args) : 0;
  const runtime::Scratch<float> terms(allocator(), chunks * term);
  float* const weights = sums ? terms.data() : static_cast<float*>(args.weight);

  const std::array<Part, 3> parts = parts_of(args, tile);
  const auto run_tile = [&](int64_t task) {
    const int64_t chunk = task / slices;
    const int64_t channel = task % slices * tile.channels;
    const int64_t in = args.wanted == kInput ? channel : 0;
    const int64_t out = channel - in;
    const auto offset = [&](Convolve::Operand operand, int64_t first, int64_t second) {
      return first * parts[operand].strides[0] + second * parts[operand].strides[1];
    };
    (chunk == chunks - 1 ? last : whole)
        ->run({static_cast<float*>(args.input) + offset(kInput, chunk * tile.images, in),
               weights + chunk * term + offset(kWeight, out, in),
               static_cast<float*>(args.output) + offset(kOutput, chunk * tile.images, out)},
              args.bias != nullptr ? static_cast<const float*>(args.bias) + out : nullptr);
  };
  std::atomic<bool> complete = true;
  for_each_range(slices * chunks, 1, [&](int64_t task, int64_t) {
    if (!call_unless_exiting([&] { run_tile(task); })) complete = false;
  });
  if (sums && complete)
    segment_sum(kFloat32, {1, chunks, nullptr, chunks}, term, weights, args.weight);
  return complete;
}

/// A 1x1 convolution multiplies the weight with each image as a matrix [channels, pixels], which
/// oneDNN would rearrange first. Each image gives a term of the weight's gradient, so it must be
/// much larger than that.
bool suits_gemm(const Convolve& args) {
  const auto is_pointwise = [](const kernels::Axis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.padding == 0;
  };
  const int64_t pixels = args.height.output * args.width.output;
  return is_pointwise(args.height) && is_pointwise(args.width) && args.groups == 1 &&
         !args.channels_last && !kernels::is_thin(args.in_channels, args.out_channels) &&
         pixels * (args.in_channels + args.out_channels) >= 4 * weight_elements(args);
}

void convolve_by_gemm(const Convolve& args) {
  using Matrix = kernels::Gemm::Matrix;
  const int64_t in = args.in_channels;
  const int64_t out = args.out_channels;
  const int64_t pixels = args.height.output * args.width.output;
  const Matrix input = {args.input, args.wanted == kWeight, pixels, in * pixels};
  const Matrix weight = {args.weight, args.wanted == kInput, in, 0};
  const Matrix output = {args.output, false, pixels, out * pixels};
  if (args.wanted == kInput)
    return gemm({kFloat32, kFloat32, args.batch, in, pixels, out, weight, output, args.input});
  if (args.wanted == kWeight) {
    const runtime::Scratch<float> terms(allocator(), args.batch * out * in);
    gemm({kFloat32, kFloat32, args.batch, out, in, pixels, output, input, terms.data()});
    return segment_sum(kFloat32, {1, args.batch, nullptr, args.batch}, out * in, terms.data(),
                       args.weight);
  }
  gemm({kFloat32, kFloat32, args.batch, out, pixels, in, weight, input, args.output});
  if (args.bias == nullptr) return;
  const kernels::Map::Array images = {args.output, kFloat32, false, {1, pixels, out * pixels}};
  const kernels::Map::Array bias = {const_cast<void*>(args.bias), kFloat32, false, {0, 1, 0}};
  map({.function = kernels::Function::add,
       .compute = kFloat32,
       .rank = 3,
       .input_count = 2,
       .sizes = {pixels, out, args.batch},
       .output = images,
       .inputs = {images, bias}});
}

}  // namespace

bool convolve(const Convolve& args) {
  if (args.dtype != kFloat32) return false;
  if (suits_gemm(args)) {
    convolve_by_gemm(args);
    return true;
  }
  try {
    return (suits_winograd(args) && winograd(args)) || convolve_tiles(args);
  } catch (const dnnl::error& error) {
    if (error.status != dnnl_unimplemented) raise_failure("convolution", error);
    return false;
  }
}

}  // namespace lacuna::cpu
