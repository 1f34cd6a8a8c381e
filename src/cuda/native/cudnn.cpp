// Convolutions on cuDNN, with the direct, deterministic algorithm that its heuristics rank first.

#include <cudnn.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstddef>
#include <map>
#include <optional>

#include "cuda/memory.h"
#include "cuda/native/runtime.h"
#include "cuda/native/shared_handle.h"
#include "cuda/platform.h"
#include "kernels/layers.h"
#include "support/check.h"

namespace lacuna::gpu {
namespace {

using kernels::Convolve;

constexpr size_t kMaxWorkspaceBytes = size_t{1} << 30U;

void check(cudnnStatus_t status, const char* action) {
  LACUNA_REQUIRE_STATE(status == CUDNN_STATUS_SUCCESS, "cuDNN failed to {}: {}.", action,
                       cudnnGetErrorString(status));
}

cudnnHandle_t create_handle() {
  cudnnHandle_t handle = nullptr;
  check(cudnnCreate(&handle), "start");
  return handle;
}

template <class Handle, cudnnStatus_t (*kCreate)(Handle*), cudnnStatus_t (*kDestroy)(Handle)>
class Descriptor {
 public:
  Descriptor() { check(kCreate(&handle_), "make a descriptor"); }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { kDestroy(handle_); }

  operator Handle() const { return handle_; }

 private:
  Handle handle_ = nullptr;
};

using TensorDescriptor =
    Descriptor<cudnnTensorDescriptor_t, cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor>;

struct Descriptors {
  explicit Descriptors(const Convolve& args) {
    const cudnnDataType_t type = args.dtype == kFloat32 ? CUDNN_DATA_FLOAT : CUDNN_DATA_DOUBLE;
    const cudnnTensorFormat_t format = args.channels_last ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW;
    const kernels::Axis& height = args.height;
    const kernels::Axis& width = args.width;
    check(cudnnSetTensor4dDescriptor(input, format, type, args.batch, args.in_channels,
                                     height.input, width.input),
          "describe an input");
    check(cudnnSetTensor4dDescriptor(output, format, type, args.batch, args.out_channels,
                                     height.output, width.output),
          "describe an output");
    check(cudnnSetTensor4dDescriptor(bias, format, type, 1, args.out_channels, 1, 1),
          "describe a bias");
    check(cudnnSetFilter4dDescriptor(weight, type, format, args.out_channels,
                                     args.in_channels / args.groups, height.kernel, width.kernel),
          "describe a weight");
    check(cudnnSetConvolution2dDescriptor(convolution, height.padding, width.padding, height.stride,
                                          width.stride, height.dilation, width.dilation,
                                          CUDNN_CROSS_CORRELATION, type),
          "describe a convolution");
    check(cudnnSetConvolutionGroupCount(convolution, args.groups), "set the groups");
    check(cudnnSetConvolutionMathType(convolution, CUDNN_FMA_MATH), "rule out TF32");
  }

  TensorDescriptor input;
  TensorDescriptor output;
  TensorDescriptor bias;
  Descriptor<cudnnFilterDescriptor_t, cudnnCreateFilterDescriptor, cudnnDestroyFilterDescriptor>
      weight;
  Descriptor<cudnnConvolutionDescriptor_t, cudnnCreateConvolutionDescriptor,
             cudnnDestroyConvolutionDescriptor>
      convolution;
};

template <class Kind>
struct Operand {
  Kind descriptor;
  void* data;
};

// The Fourier and Winograd algorithms subtract cells from each other, and so turn infinities to
// NaN. Of the others for each gradient, only one is deterministic.

bool is_direct(cudnnConvolutionFwdAlgo_t algorithm) {
  return algorithm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM ||
         algorithm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM ||
         algorithm == CUDNN_CONVOLUTION_FWD_ALGO_GEMM;
}

bool is_direct(cudnnConvolutionBwdDataAlgo_t algorithm) {
  return algorithm == CUDNN_CONVOLUTION_BWD_DATA_ALGO_1;
}

bool is_direct(cudnnConvolutionBwdFilterAlgo_t algorithm) {
  return algorithm == CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1;
}

/// cuDNN's three convolutions each have a function to rank algorithms, one to measure a workspace
/// and one to run, which differ only in the types of the operands.
template <class T, class Candidate, auto kRank, auto kMeasure, auto kRun, class A, class B, class C>
bool run(cudnnHandle_t handle, const Convolve& args, cudnnConvolutionDescriptor_t convolution,
         Operand<A> first, Operand<B> second, Operand<C> result) {
  const auto choose = [&]() -> std::optional<Candidate> {
    std::array<Candidate, 32> ranked{};
    int count = 0;
    if (kRank(handle, first.descriptor, second.descriptor, convolution, result.descriptor,
              ranked.size(), &count, ranked.data()) != CUDNN_STATUS_SUCCESS)
      return std::nullopt;
    for (int i = 0; i < count; ++i) {
      Candidate& next = ranked[i];
      if (next.status == CUDNN_STATUS_SUCCESS && next.determinism == CUDNN_DETERMINISTIC &&
          is_direct(next.algo) &&
          kMeasure(handle, first.descriptor, second.descriptor, convolution, result.descriptor,
                   next.algo, &next.memory) == CUDNN_STATUS_SUCCESS &&
          next.memory <= kMaxWorkspaceBytes)
        return next;
    }
    return std::nullopt;
  };
  // The handle's lock guards the choices of its device.
  static auto& all_choices =
      *new std::array<std::map<Convolve::Key, std::optional<Candidate>>, runtime::kMaxGpus>;
  auto& choices = all_choices.at(current_device());
  auto found = choices.find(args.key());
  if (found == choices.end()) found = choices.emplace(args.key(), choose()).first;
  const std::optional<Candidate>& chosen = found->second;
  if (!chosen) return false;

  const auto workspace = scratch<std::byte>(chosen->memory);
  const T one = 1;
  // With this factor, cuDNN does not read the result.
  const T zero = 0;
  check(
      kRun(handle, &one, first.descriptor, first.data, second.descriptor, second.data, convolution,
           chosen->algo, workspace.data(), chosen->memory, &zero, result.descriptor, result.data),
      "convolve");
  return true;
}

template <class T>
bool convolve_as(const Convolve& args) {
  const Descriptors described(args);
  const Operand<cudnnTensorDescriptor_t> input = {described.input, args.input};
  const Operand<cudnnFilterDescriptor_t> weight = {described.weight, args.weight};
  const Operand<cudnnTensorDescriptor_t> output = {described.output, args.output};
  const SharedHandle<cudnnHandle_t> handle(create_handle);
  check(cudnnSetStream(handle.get(), stream()), "take a stream");
  if (args.wanted == Convolve::kInput) {
    return run<T, cudnnConvolutionBwdDataAlgoPerf_t, cudnnGetConvolutionBackwardDataAlgorithm_v7,
               cudnnGetConvolutionBackwardDataWorkspaceSize, cudnnConvolutionBackwardData>(
        handle.get(), args, described.convolution, weight, output, input);
  }
  if (args.wanted == Convolve::kWeight) {
    return run<T, cudnnConvolutionBwdFilterAlgoPerf_t,
               cudnnGetConvolutionBackwardFilterAlgorithm_v7,
               cudnnGetConvolutionBackwardFilterWorkspaceSize, cudnnConvolutionBackwardFilter>(
        handle.get(), args, described.convolution, input, output, weight);
  }
  const bool done = run<T, cudnnConvolutionFwdAlgoPerf_t, cudnnGetConvolutionForwardAlgorithm_v7,
                        cudnnGetConvolutionForwardWorkspaceSize, cudnnConvolutionForward>(
      handle.get(), args, described.convolution, input, weight, output);
  if (done && args.bias != nullptr) {
    const T one = 1;
    check(cudnnAddTensor(handle.get(), &one, described.bias, args.bias, &one, described.output,
                         args.output),
          "add a bias");
  }
  return done;
}

/// cuDNN counts in `int`, and its fast kernels load 16 bytes at a time.
bool suits_cudnn(const Convolve& args) {
  const int64_t largest =
      std::max({args.batch * args.in_channels * args.height.input * args.width.input,
                args.batch * args.out_channels * args.height.output * args.width.output,
                args.out_channels * args.in_channels / args.groups * args.height.kernel *
                    args.width.kernel});
  return largest <= INT_MAX && aligned_to(16, args.input, args.weight, args.output);
}

}  // namespace

bool convolve(const Convolve& args) {
  return suits_cudnn(args) &&
         kernels::visit_floating(args.dtype, [&]<class T>(T) { return convolve_as<T>(args); });
}

}  // namespace lacuna::gpu
