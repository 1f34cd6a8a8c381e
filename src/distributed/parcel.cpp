#include "distributed/parcel.h"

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

std::vector<int64_t> blocksize_of(const Tensor& tensor) {
  if (tensor.layout() != kSparseBsr && tensor.layout() != kSparseBsc) return {};
  const Tensor values = tensor._values();
  return values.sizes().slice(values.dim() - tensor.dense_dim() - 2, 2).vec();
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

Fingerprint fingerprint(const Tensor& tensor) {
  if (is_dense(tensor)) return {};
  static std::mutex mutex;
  static std::map<std::weak_ptr<const Pattern>, Fingerprint, std::owner_less<>> known;
  const std::lock_guard lock(mutex);
  const PatternPtr& pattern = tensor.impl().pattern();
  if (const auto found = known.find(pattern); found != known.end()) return found->second;

  std::erase_if(known, [](const auto& item) { return item.first.expired(); });
  const Tensor indices = tensor.detach().to_sparse().coalesce().indices().cpu().contiguous();
  const std::string_view bytes(static_cast<const char*>(indices.data_ptr()), bytes_of(indices));
  return known[pattern] = {static_cast<int64_t>(std::hash<std::string_view>()(bytes)),
                           indices.size(1)};
}

std::string describe_pattern(const Tensor& tensor) {
  const auto [hash, entries] = fingerprint(tensor);
  return message("pattern {:016x} of {} entries", static_cast<uint64_t>(hash), entries);
}

Entries Entries::of(const Tensor& tensor) {
  const Tensor coo = tensor.detach().to_sparse().coalesce();
  return {coo.indices().t().contiguous(), coo._values()};
}

Tensor Entries::to_coo(IntArrayRef sizes) const {
  return sparse_coo_tensor(indices.t(), values, sizes).coalesce();
}

Tensor Entries::to_layout_of(const Tensor& like, int64_t rows) const {
  std::vector<int64_t> sizes = like.sizes().vec();
  if (!sizes.empty()) sizes[0] = rows;
  return to_coo(sizes).to_sparse(like.layout(), blocksize_of(like));
}

}  // namespace lacuna::distributed
