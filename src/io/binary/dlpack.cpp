#include "lacuna/dlpack.h"

#include <algorithm>
#include <array>
#include <memory>

#include "io/binary/dlpack_versioned.h"
#include "lacuna/ops/factories.h"
#include "support/check.h"

namespace lacuna {
namespace {

constexpr DLPackVersion kDLPackVersion = {1, 0};
/// `kDLBool`, which headers before version 0.8 lack.
constexpr uint8_t kBoolCode = 6;
/// In the order of `ScalarType`.
constexpr std::array<uint8_t, 10> kCodes = {kBoolCode, kDLUInt,  kDLInt,    kDLInt,   kDLInt,
                                            kDLInt,    kDLFloat, kDLBfloat, kDLFloat, kDLFloat};

DLDataType describe(ScalarType dtype) {
  return {kCodes.at(static_cast<size_t>(dtype)), static_cast<uint8_t>(8 * elementSize(dtype)), 1};
}

ScalarType dtype_of(DLDataType type) {
  for (size_t i = 0; i < kCodes.size(); ++i) {
    const auto dtype = static_cast<ScalarType>(i);
    if (type.code == kCodes[i] && type.bits == describe(dtype).bits && type.lanes == 1)
      return dtype;
  }
  fail("the dtype with code {}, {} bits and {} lanes is not supported. Convert it first.",
       type.code, type.bits, type.lanes);
}

Device device_of(DLDevice device) {
  if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost) return kCPU;
  LACUNA_REQUIRE(device.device_type == kDLCUDA || device.device_type == kDLCUDAManaged,
                 "the device type {} is not supported. Move the tensor to the CPU or to CUDA.",
                 static_cast<int>(device.device_type));
  return {kCUDA, device.device_id};
}

/// Owns nothing.
Tensor alias_of(const DLTensor& source) {
  LACUNA_REQUIRE(source.ndim >= 0, "ndim is {}, but cannot be negative.", source.ndim);
  const IntArrayRef sizes(source.shape, source.ndim);
  const TensorOptions options =
      TensorOptions(dtype_of(source.dtype)).device(device_of(source.device));
  void* const data = static_cast<char*>(source.data) + source.byte_offset;
  if (source.strides == nullptr) return from_blob(data, sizes, options);
  DimVector strides = IntArrayRef(source.strides, source.ndim);
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    LACUNA_REQUIRE(strides[dim] >= 0 || sizes[dim] <= 1,
                   "the strides are {}, but cannot be negative. Lend a contiguous copy.", strides);
    if (strides[dim] < 0) strides[dim] = 1;
  }
  return from_blob(data, sizes, strides, options);
}

/// What we lend. The alias keeps the memory, whatever becomes of the tensor's own metadata.
template <class Managed>
struct ExportContext {
  explicit ExportContext(const Tensor& tensor) : alias(tensor.detach()) {
    managed.dl_tensor = {alias.data_ptr(),
                         {alias.is_cuda() ? kDLCUDA : kDLCPU, std::max(alias.device().index(), 0)},
                         static_cast<int>(alias.dim()),
                         describe(alias.dtype()),
                         sizes.begin(),
                         strides.begin(),
                         0};
    managed.manager_ctx = this;
    managed.deleter = [](Managed* self) { delete static_cast<ExportContext*>(self->manager_ctx); };
  }

  Tensor alias;
  DimVector sizes = alias.sizes();
  DimVector strides = alias.strides();
  Managed managed;
};

template <class Managed>
Managed* to_dlpack(const char* op, const Tensor& tensor) {
  LACUNA_REQUIRE(tensor.defined(), "{}: tensor is undefined. Give it a value.", op);
  LACUNA_REQUIRE(tensor.layout() == kStrided,
                 "{}: tensor is {}, but DLPack has dense arrays only. Lend its indices and its "
                 "values().",
                 op, tensor.layout());
  return &(new ExportContext<Managed>(tensor))->managed;
}

/// What we borrow.
template <class Managed>
struct ImportContext {
  ImportContext() = default;
  ImportContext(const ImportContext&) = delete;
  ImportContext& operator=(const ImportContext&) = delete;
  ~ImportContext() {
    if (source != nullptr && source->deleter != nullptr) source->deleter(source);
  }

  Managed* source = nullptr;
};

template <class Managed>
Tensor from_dlpack(const char* op, Managed* source, bool is_read_only) {
  try {
    Tensor tensor = alias_of(source->dl_tensor);
    const Storage& memory = tensor.impl().storage();
    const auto context = std::make_shared<ImportContext<Managed>>();
    tensor.impl().set_storage(
        Storage::make(memory->data(), memory->nbytes(), memory->device(), context));
    if (is_read_only) tensor = tensor.clone();
    // Only now that nothing can fail does it become ours.
    context->source = source;
    return tensor;
  } catch (const Error& error) {
    fail_again(error, "{}: {}", op, error.what());
  }
}

}  // namespace

DLManagedTensor* toDLPack(const Tensor& tensor) {
  return to_dlpack<DLManagedTensor>("toDLPack", tensor);
}

DLManagedTensorVersioned* toDLPackVersioned(const Tensor& tensor) {
  auto* const exported = to_dlpack<DLManagedTensorVersioned>("toDLPackVersioned", tensor);
  exported->version = kDLPackVersion;
  exported->flags = 0;
  return exported;
}

Tensor fromDLPack(DLManagedTensor* source) {
  LACUNA_REQUIRE(source != nullptr, "fromDLPack: source is null.");
  return from_dlpack("fromDLPack", source, false);
}

Tensor fromDLPackVersioned(DLManagedTensorVersioned* source) {
  LACUNA_REQUIRE(source != nullptr, "fromDLPackVersioned: source is null.");
  LACUNA_REQUIRE(source->version.major == kDLPackVersion.major,
                 "fromDLPackVersioned: source has version {}, but must have version {}. Ask its "
                 "owner for that.",
                 source->version.major, kDLPackVersion.major);
  return from_dlpack("fromDLPackVersioned", source,
                     (source->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0);
}

}  // namespace lacuna
