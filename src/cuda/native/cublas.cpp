#include <cublas_v2.h>

#include <cstddef>

#include "cuda/memory.h"
#include "cuda/native/runtime.h"
#include "cuda/native/shared_handle.h"
#include "cuda/platform.h"
#include "kernels/gemm.h"
#include "support/check.h"

namespace lacuna::gpu {
namespace {

/// What NVIDIA recommends for most GPUs. It bounds how finely a long product is split.
constexpr size_t kWorkspaceBytes = size_t{4} << 20U;

void check(cublasStatus_t status, const char* action) {
  LACUNA_REQUIRE_STATE(status == CUBLAS_STATUS_SUCCESS, "cuBLAS failed to {}: {} ({}).", action,
                       cublasGetStatusString(status), cublasGetStatusName(status));
}

cublasHandle_t create_handle() {
  cublasHandle_t handle = nullptr;
  check(cublasCreate(&handle), "start");
  check(cublasSetMathMode(handle, CUBLAS_DEFAULT_MATH), "rule out TF32");
  check(cublasSetAtomicsMode(handle, CUBLAS_ATOMICS_NOT_ALLOWED), "rule out atomics");
  return handle;
}

cublasOperation_t operation(const kernels::Gemm::Matrix& matrix) {
  return matrix.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

template <class T, class Single, class Batched>
cublasStatus_t multiply(cublasHandle_t handle, const kernels::Gemm& args, Single single,
                        Batched batched) {
  const T one = 1;
  // With this factor, cuBLAS does not read the output.
  const T zero = 0;
  const auto* a = static_cast<const T*>(args.a.data);
  const auto* b = static_cast<const T*>(args.b.data);
  auto* output = static_cast<T*>(args.output);
  if (args.batches == 1) {
    return single(handle, operation(args.a), operation(args.b), args.m, args.n, args.k, &one, a,
                  args.a.row_stride, b, args.b.row_stride, &zero, output, args.m);
  }
  return batched(handle, operation(args.a), operation(args.b), args.m, args.n, args.k, &one, a,
                 args.a.row_stride, args.a.batch_stride, b, args.b.row_stride, args.b.batch_stride,
                 &zero, output, args.m, args.m * args.n, args.batches);
}

}  // namespace

void column_major_gemm(const kernels::Gemm& args) {
  const auto workspace = scratch<std::byte>(kWorkspaceBytes);
  const SharedHandle<cublasHandle_t> handle(create_handle);
  // In this order, since setting the stream resets the workspace.
  check(cublasSetStream(handle.get(), stream()), "take a stream");
  check(cublasSetWorkspace(handle.get(), workspace.data(), kWorkspaceBytes), "take its workspace");
  check(args.dtype == kFloat32
            ? multiply<float>(handle.get(), args, cublasSgemm_64, cublasSgemmStridedBatched_64)
            : multiply<double>(handle.get(), args, cublasDgemm_64, cublasDgemmStridedBatched_64),
        "multiply matrices");
}

}  // namespace lacuna::gpu
