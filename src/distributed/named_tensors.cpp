#include "distributed/named_tensors.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "distributed/packed_sparse.h"
#include "distributed/transport.h"
#include "lacuna/ops/factories.h"

namespace lacuna::distributed {
namespace {

class ByteWriter {
 public:
  void number(int64_t value) { append(&value, sizeof(value)); }
  void numbers(IntArrayRef values) {
    number(std::ssize(values));
    for (const int64_t value : values) number(value);
  }
  void text(const std::string& value) {
    number(std::ssize(value));
    bytes_ += value;
  }
  void tensor(const Tensor& value) {
    number(static_cast<int64_t>(value.layout()));
    numbers(value.sizes());
    if (is_dense(value)) {
      const Tensor packed = value.detach().cpu().contiguous();
      number(static_cast<int64_t>(packed.dtype()));
      return append(packed.data_ptr(), bytes_of(packed));
    }
    const auto [indices, values] = PackedSparse::of(value);
    numbers(blocksize_of(value));
    number(value.is_coalesced());
    tensor(indices);
    tensor(values);
  }

  /// It lives as long as the writer.
  Tensor bytes() { return from_blob(bytes_.data(), {std::ssize(bytes_)}, kUInt8); }

 private:
  void append(const void* data, size_t size) {
    if (size > 0) bytes_.append(static_cast<const char*>(data), size);
  }

  std::string bytes_;
};

class ByteReader {
 public:
  explicit ByteReader(const Tensor& bytes)
      : rest_(static_cast<const char*>(bytes.data_ptr()), bytes.numel()) {}

  bool is_done() const { return rest_.empty(); }

  int64_t number() {
    int64_t value = 0;
    take(&value, sizeof(value));
    return value;
  }
  std::vector<int64_t> numbers() {
    std::vector<int64_t> values(number());
    std::ranges::generate(values, [this] { return number(); });
    return values;
  }
  std::string text() {
    std::string value(number(), '\0');
    take(value.data(), value.size());
    return value;
  }
  Tensor tensor() {
    const auto layout = static_cast<Layout>(number());
    const std::vector<int64_t> sizes = numbers();
    if (layout == kStrided) {
      Tensor value = empty(sizes, static_cast<ScalarType>(number()));
      take(value.data_ptr(), bytes_of(value));
      return value;
    }
    const std::vector<int64_t> blocksize = numbers();
    const bool is_coalesced = number() != 0;
    return PackedSparse{tensor(), tensor()}.to_layout(sizes, layout, blocksize, is_coalesced);
  }

 private:
  void take(void* data, size_t size) {
    rest_.remove_prefix(rest_.copy(static_cast<char*>(data), size));
  }

  std::string_view rest_;
};

}  // namespace

std::vector<io::NamedTensors> gather_on_rank_0(const ProcessGroup& group,
                                               const io::NamedTensors& own) {
  ByteWriter writer;
  for (const auto& item : own) {
    writer.text(item.key());
    writer.tensor(*item);
  }
  std::vector<Tensor> outgoing(group.size(), empty({0}, kUInt8));
  outgoing[0] = writer.bytes();

  std::vector<io::NamedTensors> all;
  for (const Tensor& bytes : group.all_to_all(outgoing)) {
    io::NamedTensors& tensors = all.emplace_back();
    for (ByteReader reader(bytes); !reader.is_done();) {
      const std::string name = reader.text();
      tensors.insert(name, reader.tensor());
    }
  }
  return all;
}

}  // namespace lacuna::distributed
