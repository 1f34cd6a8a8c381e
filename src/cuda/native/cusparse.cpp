// Triangular solves with cuSPARSE's SpSM, whose analysis depends on the pattern alone.

#include <cusparse.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "cuda/memory.h"
#include "cuda/native/runtime.h"
#include "cuda/native/shared_handle.h"
#include "cuda/platform.h"
#include "kernels/sparse_products.h"
#include "support/check.h"

namespace lacuna::gpu {
namespace {

void check(cusparseStatus_t status, const char* action) {
  LACUNA_REQUIRE_STATE(status == CUSPARSE_STATUS_SUCCESS, "cuSPARSE failed to {}: {} ({}).", action,
                       cusparseGetErrorString(status), cusparseGetErrorName(status));
}

cusparseHandle_t create_handle() {
  cusparseHandle_t handle = nullptr;
  check(cusparseCreate(&handle), "start");
  return handle;
}

template <class Descriptor, auto kDestroy>
struct Owned {
  Owned() = default;
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() {
    if (descriptor != nullptr) kDestroy(descriptor);
  }

  Descriptor descriptor = nullptr;
};

/// cuSPARSE's descriptors take mutable pointers even for what it only reads.
template <class T>
T* unconst(const T* pointer) {
  return const_cast<T*>(pointer);
}

class Analysis {
 public:
  Analysis(cusparseHandle_t handle, const kernels::TriangularSolve& args)
      : type_(args.dtype == kFloat32 ? CUDA_R_32F : CUDA_R_64F) {
    check(cusparseCreateCsr(&matrix_.descriptor, args.size, args.size, args.rows.entries,
                            unconst(args.rows.offsets), unconst(args.rows.indices),
                            unconst(args.values), CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I,
                            CUSPARSE_INDEX_BASE_ZERO, type_),
          "describe a matrix");
    set(CUSPARSE_SPMAT_FILL_MODE, args.upper ? CUSPARSE_FILL_MODE_UPPER : CUSPARSE_FILL_MODE_LOWER);
    set(CUSPARSE_SPMAT_DIAG_TYPE, CUSPARSE_DIAG_TYPE_UNIT);
    const auto describe = [&](Dense& dense, void* data) {
      check(cusparseCreateDnMat(&dense.descriptor, args.size, args.width, args.width, data, type_,
                                CUSPARSE_ORDER_ROW),
            "describe the right-hand sides");
    };
    describe(rhs_, unconst(args.rhs));
    describe(solution_, args.solution);
    check(cusparseSpSM_createDescr(&solver_.descriptor), "describe a solve");

    size_t bytes = 0;
    check(call(cusparseSpSM_bufferSize, handle, &bytes), "measure a solve's workspace");
    workspace_.emplace(allocator(current_device()), std::max<size_t>(bytes, 1));
    check(call(cusparseSpSM_analysis, handle, workspace_->data()), "analyse a triangle");
  }

  void update(cusparseHandle_t handle, const kernels::TriangularSolve& args) {
    check(cusparseDnMatSetValues(rhs_.descriptor, unconst(args.rhs)), "take the right-hand sides");
    check(cusparseDnMatSetValues(solution_.descriptor, args.solution), "take the solution");
    check(cusparseSpSM_updateMatrix(handle, solver_.descriptor, unconst(args.values),
                                    CUSPARSE_SPSM_UPDATE_GENERAL),
          "take a triangle's values");
  }

  void solve(cusparseHandle_t handle) { check(call(cusparseSpSM_solve, handle), "solve"); }

 private:
  using Dense = Owned<cusparseDnMatDescr_t, cusparseDestroyDnMat>;

  template <class Value>
  void set(cusparseSpMatAttribute_t attribute, Value value) {
    check(cusparseSpMatSetAttribute(matrix_.descriptor, attribute, &value, sizeof(value)),
          "describe a triangle");
  }

  /// All three phases must be given the same arguments.
  template <class Phase, class... Rest>
  cusparseStatus_t call(Phase phase, cusparseHandle_t handle, Rest... rest) {
    static constexpr float kOneFloat = 1;
    static constexpr double kOneDouble = 1;
    const void* one = type_ == CUDA_R_32F ? static_cast<const void*>(&kOneFloat) : &kOneDouble;
    return phase(handle, CUSPARSE_OPERATION_NON_TRANSPOSE, CUSPARSE_OPERATION_NON_TRANSPOSE, one,
                 matrix_.descriptor, rhs_.descriptor, solution_.descriptor, type_,
                 CUSPARSE_SPSM_ALG_DEFAULT, solver_.descriptor, rest...);
  }

  cudaDataType type_;
  /// Every solve reads what the analysis left here.
  std::optional<runtime::Scratch<std::byte>> workspace_;
  Owned<cusparseSpMatDescr_t, cusparseDestroySpMat> matrix_;
  Dense rhs_;
  Dense solution_;
  Owned<cusparseSpSMDescr_t, cusparseSpSM_destroyDescr> solver_;
};

}  // namespace

void solve_unit_triangle(const kernels::TriangularSolve& args, std::shared_ptr<void>& analysis) {
  const SharedHandle<cusparseHandle_t> handle(create_handle);
  check(cusparseSetStream(handle.get(), stream()), "take a stream");
  if (analysis) {
    static_cast<Analysis*>(analysis.get())->update(handle.get(), args);
  } else {
    analysis = std::make_shared<Analysis>(handle.get(), args);
  }
  static_cast<Analysis*>(analysis.get())->solve(handle.get());
}

}  // namespace lacuna::gpu
