// The format knows dense arrays only, so a sparse tensor is stored as its parts, "NAME:values" and
// so on, and the metadata gives its layout.

#include <algorithm>
#include <array>
#include <map>

#include "io/binary/npy.h"
#include "io/binary/safetensors_header.h"
#include "io/files/atomic_file.h"
#include "io/formats.h"
#include "io/text/words.h"
#include "lacuna/ops/factories.h"
#include "lacuna/sparse.h"
#include "support/check.h"
#include "support/duplicates.h"

namespace lacuna::io {
namespace {

using Arrays = std::map<std::string, Tensor>;

const std::string kLayoutPrefix = "lacuna.layout:";

struct StoredLayout {
  std::string_view name;
  Layout layout;
  bool is_coalesced = true;
  bool is_edge_list = false;
};
constexpr std::array kForms = {StoredLayout{"coo", kSparse},
                               StoredLayout{"uncoalesced_coo", kSparse, false},
                               StoredLayout{"csr", kSparseCsr},
                               StoredLayout{"csc", kSparseCsc},
                               StoredLayout{"bsr", kSparseBsr},
                               StoredLayout{"bsc", kSparseBsc},
                               StoredLayout{"edge_list", kSparse, false, true}};

void add_array(Arrays& arrays, const std::string& name, const Tensor& array) {
  LACUNA_REQUIRE(
      arrays.emplace(name, array).second,
      "the name {} is also that of a sparse tensor or of one of its parts. Choose another.",
      quote_name(name));
}

void add_sparse(Arrays& arrays, Metadata& metadata, const std::string& name, const Tensor& sparse) {
  metadata[kLayoutPrefix + name] = std::ranges::find_if(kForms, [&](const StoredLayout& form) {
                                     return form.layout == sparse.layout() &&
                                            form.is_coalesced == sparse.is_coalesced() &&
                                            form.is_edge_list == sparse.is_edge_list();
                                   })->name;
  add_array(arrays, name + ":sizes", tensor(sparse.sizes()));
  add_array(arrays, name + ":values", sparse._values());
  if (sparse.is_sparse()) return add_array(arrays, name + ":indices", sparse._indices());
  const bool by_rows = sparse.layout() == kSparseCsr || sparse.layout() == kSparseBsr;
  add_array(arrays, name + ":offsets", by_rows ? sparse.crow_indices() : sparse.ccol_indices());
  add_array(arrays, name + ":indices", by_rows ? sparse.col_indices() : sparse.row_indices());
}

/// Each entry costs memory, though with a dense size of 0 it need take none of the file.
void check_entries_are_stored(Layout layout, const Tensor& indices, const Tensor& values) {
  constexpr int64_t kAllowance = 1 << 16;
  const int64_t block_dims = layout == kSparseBsr || layout == kSparseBsc ? 2 : 0;
  const int64_t entry_dims = layout == kSparse ? 1 : indices.dim() + block_dims;
  int64_t entries = 1;
  for (int64_t dim = 0; dim < std::min(entry_dims, values.dim()); ++dim)
    entries *= values.size(dim);
  LACUNA_REQUIRE(entries <= values.numel() + indices.numel() + kAllowance,
                 "it claims {} entries, but its values of sizes {} hold nothing.", entries,
                 values.sizes());
}

/// Removes a sparse tensor's parts from `arrays`. Its constructor checks them.
Tensor take_sparse(Arrays& arrays, const std::string& name, std::string_view form_name) {
  const auto take = [&](const char* part) {
    auto node = arrays.extract(name + ":" + part);
    LACUNA_REQUIRE(node, "its {} are missing.", part);
    return node.mapped();
  };
  try {
    const auto* const form = std::ranges::find(kForms, form_name, &StoredLayout::name);
    LACUNA_REQUIRE(form != kForms.end(), "the layout {} is unknown.", quote(form_name));
    const Tensor listed = take("sizes");
    LACUNA_REQUIRE(listed.dtype() == kInt64 && listed.dim() == 1,
                   "its sizes must be an int64 vector.");
    const IntArrayRef sizes(listed.data_ptr<int64_t>(), listed.numel());
    const Tensor indices = take("indices");
    const Tensor values = take("values");
    check_entries_are_stored(form->layout, indices, values);
    if (form->is_edge_list) {
      const Tensor coo = sparse_coo_tensor(indices, values, sizes);
      LACUNA_REQUIRE(coo.sparse_dim() > 0, "an edge list needs sparse dims, but it has none.");
      return as_edge_list(coo);
    }
    if (form->layout == kSparse)
      return sparse_coo_tensor(indices, values, sizes, {}, form->is_coalesced);
    return sparse_compressed_tensor(take("offsets"), indices, values, sizes, form->layout);
  } catch (const Error& error) {
    fail_again(error, "sparse tensor {}: {}", quote_name(name), error.what());
  }
}

Tensor read_array(const SafetensorsHeader::Entry& entry, const InputFile& file, size_t start) {
  // A copy to bool makes each byte 0 or 1.
  const Tensor array = empty(entry.sizes, entry.dtype == kBool ? kUInt8 : entry.dtype);
  file.read(start + entry.begin, entry.end - entry.begin, static_cast<char*>(array.data_ptr()));
  try {
    return entry.is_wide_unsigned ? widen_unsigned(array) : array.to(entry.dtype);
  } catch (const Error& error) {
    fail_again(error, "tensor {}: {}", quote_name(entry.name), error.what());
  }
}

void write_arrays(const Arrays& arrays, Metadata metadata, const std::filesystem::path& path) {
  SafetensorsHeader header = {{}, std::move(metadata)};
  for (const auto& [name, array] : arrays)
    header.entries.push_back({name, array.dtype(), array.sizes().vec(), 0, 0});
  // With the widest elements first, all are aligned.
  std::ranges::stable_sort(header.entries, std::greater(),
                           [](const auto& entry) { return elementSize(entry.dtype); });
  uint64_t reached = 0;
  for (auto& entry : header.entries) {
    entry.begin = reached;
    entry.end = reached += arrays.at(entry.name).numel() * elementSize(entry.dtype);
  }

  AtomicFile file(path);
  file.write(write_safetensors_header(header));
  for (const auto& entry : header.entries) {
    const Tensor packed = elements_to_save(arrays.at(entry.name), entry.dtype);
    file.write({static_cast<const char*>(packed.data_ptr()), entry.end - entry.begin});
  }
  file.commit();
}

}  // namespace

Safetensors read_safetensors_file(const InputFile& file) {
  const SafetensorsHeader header = read_safetensors_header(file);
  Arrays arrays;
  for (const auto& entry : header.entries)
    arrays.emplace(entry.name, read_array(entry, file, header.end));

  Safetensors contents;
  Arrays sparse;
  for (const auto& [key, value] : header.metadata) {
    if (key.starts_with(kLayoutPrefix)) {
      const std::string name = key.substr(kLayoutPrefix.size());
      sparse.emplace(name, take_sparse(arrays, name, value));
    } else {
      contents.metadata.emplace(key, value);
    }
  }
  for (const auto& [name, tensor] : sparse) add_array(arrays, name, tensor);
  for (const auto& [name, tensor] : arrays) contents.tensors.insert(name, tensor);
  return contents;
}

const Tensor& only_tensor(const NamedTensors& stored) {
  LACUNA_REQUIRE(stored.size() == 1,
                 "there are {} tensors, not one. Read them with io::load_safetensors.",
                 stored.size());
  return stored.begin()->value();
}

void write_safetensors(const NamedTensors& tensors, Metadata metadata,
                       const std::filesystem::path& path) {
  for (const auto& [key, value] : metadata) {
    LACUNA_REQUIRE(
        !key.starts_with(kLayoutPrefix),
        "the metadata key {} is of the kind that describes sparse tensors. Choose another.",
        quote_name(key));
  }
  Arrays arrays;
  for (const auto& item : tensors) {
    LACUNA_REQUIRE(item->defined(), "tensor {} is undefined. Give it a value, or leave it out.",
                   quote_name(item.key()));
    if (item->layout() == kStrided) {
      add_array(arrays, item.key(), *item);
    } else {
      add_sparse(arrays, metadata, item.key(), *item);
    }
  }
  write_arrays(arrays, std::move(metadata), path);
}

}  // namespace lacuna::io
