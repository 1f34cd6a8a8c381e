// Kernels that spare the host a wait: one checks indices, and one brings a graph its numbers.

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

#include "cuda/launch.h"
#include "cuda/platform.h"
#include "kernels/indexing.h"
#include "runtime/device_error.h"

namespace lacuna::gpu {
namespace {

struct GuardIndex {
  kernels::CheckIndices args;
  runtime::DeviceErrorFlag flag;

  LACUNA_PORTABLE void operator()(int64_t i) const {
    int64_t index = visit_dtype(args.input_dtype, [&](auto element) {
      return kernels::convert<int64_t>(kernels::element_at<decltype(element)>(args.input, i));
    });
    const bool is_exception = args.has_exception && index == args.exception;
    if ((index < 0 || index >= args.size) && !is_exception) {
      if (claim(&flag.record->claimed)) {
        flag.record->error = {args.error_format, i, index, args.size};
        *flag.raised = 1;
      }
      index = 0;
    }
    if (args.output == nullptr) return;
    if (args.output_dtype == kInt32) {
      static_cast<int32_t*>(args.output)[i] = static_cast<int32_t>(index);
    } else {
      static_cast<int64_t*>(args.output)[i] = index;
    }
  }
};

/// The words travel as the kernel's argument, which CUDA copies before the launch returns.
struct WriteWords {
  std::array<uint64_t, 384> words;
  uint64_t* output;

  LACUNA_PORTABLE void operator()(int64_t i) const { output[i] = words[i]; }
};

}  // namespace

bool check_indices(const kernels::CheckIndices& args) {
  // With a size of 0 there is no harmless index to carry on with.
  if (args.size == 0) return false;
  launch(args.count, GuardIndex{args, runtime::device_error_flag()});
  return true;
}

void upload_words(void* to, const void* from, size_t bytes) {
  WriteWords body = {};
  for (size_t done = 0; done < bytes; done += sizeof(body.words)) {
    const size_t part = std::min(bytes - done, sizeof(body.words));
    std::memcpy(body.words.data(), static_cast<const std::byte*>(from) + done, part);
    body.output = reinterpret_cast<uint64_t*>(static_cast<std::byte*>(to) + done);
    launch(static_cast<int64_t>(part / sizeof(uint64_t)), body);
  }
}

}  // namespace lacuna::gpu
