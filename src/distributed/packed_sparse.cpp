#include "distributed/packed_sparse.h"

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string_view>

#include "distributed/transport.h"
#include "lacuna/sparse.h"
#include "support/check.h"

namespace lacuna::distributed {
namespace {

Tensor as_coo(const Tensor& tensor) {
  return tensor.is_sparse() ? tensor.detach() : tensor.detach().to_sparse().coalesce();
}

/// A digest of a contiguous tensor that is small enough to read from a GPU at each step: the sums
/// of the rows and of the columns of its bytes, as a matrix.
Tensor sums_of_bytes(const Tensor& packed) {
  // A prime, so that the tensor's own rows do not line up with these.
  constexpr int64_t kWidth = 4093;
  const int64_t rows = bytes_of(packed) / kWidth;
  Geometry geometry = Geometry::packed("checksum", {bytes_of(packed)});
  geometry.offset = packed.storage_offset() * packed.element_size();
  const Tensor bytes(IntrusivePtr<TensorImpl>::make(packed.impl().storage(), kUInt8, geometry));
  const Tensor matrix = bytes.slice(0, 0, rows * kWidth).view({rows, kWidth});
  return cat({matrix.sum(0), matrix.sum(1), bytes.slice(0, rows * kWidth).to(kInt64)});
}

std::string describe_with(const Tensor& tensor, const std::string& sizes) {
  std::string text =
      message("{} {} on {}", tensor.dtype(), sizes, tensor.is_cpu() ? "cpu" : "cuda");
  if (is_dense(tensor)) return text;
  text += message(", {} with {} dense dims", tensor.layout(), tensor.dense_dim());
  const std::vector<int64_t> block = blocksize_of(tensor);
  return block.empty() ? text : text + message(" in blocks of {}", IntArrayRef(block));
}

}  // namespace

std::string describe(const Tensor& tensor) {
  return describe_with(tensor, printable(tensor.sizes()));
}

std::string describe_rows(const Tensor& tensor) {
  if (tensor.dim() == 0) return describe(tensor);
  const std::string sizes = printable(tensor.sizes());
  return describe_with(tensor, message("[*{}", sizes.substr(sizes.find_first_of(",]"))));
}

std::vector<int64_t> blocksize_of(const Tensor& tensor) {
  if (tensor.layout() != kSparseBsr && tensor.layout() != kSparseBsc) return {};
  const Tensor values = tensor._values();
  return values.sizes().slice(values.dim() - tensor.dense_dim() - 2, 2).vec();
}

int64_t checksum(std::string_view bytes) {
  return static_cast<int64_t>(std::hash<std::string_view>()(bytes));
}

int64_t checksum(const std::vector<int64_t>& numbers) {
  return checksum(std::string_view(reinterpret_cast<const char*>(numbers.data()),
                                   numbers.size() * sizeof(int64_t)));
}

int64_t checksum(const Tensor& tensor) {
  const Tensor packed = tensor.contiguous();
  const Tensor on_host = packed.is_cpu() ? packed : sums_of_bytes(packed).cpu();
  return checksum(
      std::string_view(static_cast<const char*>(on_host.data_ptr()), bytes_of(on_host)));
}

Fingerprint fingerprint(const Tensor& tensor) {
  if (is_dense(tensor)) return {};
  static std::mutex mutex;
  // Never freed, since the destructor of a global may still come here.
  static auto& known =
      *new std::map<std::weak_ptr<const PatternImpl>, Fingerprint, std::owner_less<>>;
  const PatternPtr& pattern = tensor.impl().pattern();
  {
    const std::lock_guard lock(mutex);
    if (const auto found = known.find(pattern); found != known.end()) return found->second;
  }
  const Tensor indices = as_coo(tensor)._indices().cpu();
  const Fingerprint computed = {checksum(indices), indices.size(1)};
  const std::lock_guard lock(mutex);
  std::erase_if(known, [](const auto& item) { return item.first.expired(); });
  return known[pattern] = computed;
}

std::string describe_pattern(const Tensor& tensor) {
  const auto [hash, entries] = fingerprint(tensor);
  return message("pattern {:016x} of {} entries", static_cast<uint64_t>(hash), entries);
}

PackedSparse PackedSparse::of(const Tensor& tensor) {
  const Tensor coo = as_coo(tensor);
  return {coo._indices().t().contiguous(), coo._values()};
}

Tensor PackedSparse::to_coo(IntArrayRef sizes) const {
  return sparse_coo_tensor(indices.t(), values, sizes).coalesce();
}

Tensor PackedSparse::to_layout(IntArrayRef sizes, Layout layout, IntArrayRef blocksize,
                               bool is_coalesced) const {
  if (!is_coalesced) return sparse_coo_tensor(indices.t(), values, sizes);
  return to_coo(sizes).to_sparse(layout, blocksize);
}

Tensor PackedSparse::to_layout_of(const Tensor& like, int64_t rows, bool is_coalesced) const {
  std::vector<int64_t> sizes = like.sizes().vec();
  if (!sizes.empty()) sizes[0] = rows;
  return to_layout(sizes, like.layout(), blocksize_of(like), is_coalesced);
}

}  // namespace lacuna::distributed
