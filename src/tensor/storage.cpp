#include "lacuna/core/storage.h"

#include "tensor/backend.h"

namespace lacuna {

StorageImpl::StorageImpl(size_t nbytes, Device device) : device_(resolve(device)), nbytes_(nbytes) {
  const Backend backend(device_);
  allocator_ = &backend->allocator(device_.index());
  data_ = allocator_->allocate(nbytes);
}

StorageImpl::StorageImpl(size_t nbytes, Device device, runtime::Allocator& allocator)
    : device_(device), allocator_(&allocator), nbytes_(nbytes), data_(allocator.allocate(nbytes)) {}

StorageImpl::StorageImpl(void* data, size_t nbytes, Device device, std::shared_ptr<void> owner)
    : device_(resolve(device)), nbytes_(nbytes), data_(data), owner_(std::move(owner)) {}

StorageImpl::~StorageImpl() {
  if (owns_data()) allocator_->release(data_, nbytes_);
}

}  // namespace lacuna
