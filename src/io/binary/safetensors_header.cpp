// A safetensors file starts with the length of its header in 8 bytes, and then that header in JSON.

#include "io/binary/safetensors_header.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <nlohmann/json.hpp>
#include <utility>

#include "io/text/words.h"
#include "support/check.h"

namespace lacuna::io {
namespace {

using Json = nlohmann::json;
using Entry = SafetensorsHeader::Entry;

static_assert(std::endian::native == std::endian::little, "the format is little-endian");

constexpr const char* kMetadataKey = "__metadata__";
/// The format's own limit.
constexpr uint64_t kLongestHeader = 100'000'000;
/// In the order of `ScalarType`.
constexpr std::array<std::string_view, 10> kDtypeNames = {"BOOL", "U8",  "I8",   "I16", "I32",
                                                          "I64",  "F16", "BF16", "F32", "F64"};

std::vector<int64_t> read_counts(const Json& fields, const char* key) {
  const auto is_count = [](const Json& value) {
    return value.is_number_unsigned() && value.get<uint64_t>() <= INT64_MAX;
  };
  const auto list = fields.find(key);
  LACUNA_REQUIRE(
      list != fields.end() && list->is_array() && std::all_of(list->begin(), list->end(), is_count),
      "{} must be a list of whole numbers from 0 to 2^63 - 1.", key);
  return list->get<std::vector<int64_t>>();
}

std::string read_dtype_name(const Json& fields) {
  const auto field = fields.find("dtype");
  LACUNA_REQUIRE(field != fields.end() && field->is_string(), "it has no dtype.");
  return field->get<std::string>();
}

ScalarType dtype_named(const std::string& name) {
  const auto* const known = std::ranges::find(kDtypeNames, name);
  LACUNA_REQUIRE(known != kDtypeNames.end(),
                 "the dtype {} is not supported. Convert it to F32 or I64 before saving.",
                 quote(name));
  return static_cast<ScalarType>(known - kDtypeNames.begin());
}

Entry read_entry(const std::string& name, const Json& fields) {
  try {
    const std::string code = read_dtype_name(fields);
    const bool is_wide_unsigned = code == "U16" || code == "U32" || code == "U64";
    const ScalarType dtype = dtype_named(is_wide_unsigned ? "I" + code.substr(1) : code);
    std::vector<int64_t> sizes = read_counts(fields, "shape");
    const std::vector<int64_t> range = read_counts(fields, "data_offsets");
    LACUNA_REQUIRE(range.size() == 2 && range[0] <= range[1],
                   "data_offsets must be a start and an end.");
    auto bytes = static_cast<int64_t>(elementSize(dtype));
    for (const int64_t size : sizes) {
      LACUNA_REQUIRE(!__builtin_mul_overflow(bytes, size, &bytes),
                     "its sizes take more bytes than int64 can count.");
    }
    LACUNA_REQUIRE(bytes == range[1] - range[0],
                   "{} of sizes {} takes {} bytes, but it is given {}.", dtype, IntArrayRef(sizes),
                   bytes, range[1] - range[0]);
    return {name,
            dtype,
            std::move(sizes),
            static_cast<uint64_t>(range[0]),
            static_cast<uint64_t>(range[1]),
            is_wide_unsigned};
  } catch (const Error& error) {
    fail_again(error, "tensor {}: {}", quote_name(name), error.what());
  }
}

Metadata read_metadata(const Json& fields) {
  if (fields.is_null()) return {};
  LACUNA_REQUIRE(
      fields.is_object() && std::all_of(fields.begin(), fields.end(),
                                        [](const Json& value) { return value.is_string(); }),
      "the metadata must map text to text.");
  return fields.get<Metadata>();
}

/// Stops at JSON that no header resembles, whose tree would take many times the text's memory.
class OutlineCheck : public Json::json_sax_t {
 public:
  bool start_object(size_t /*size*/) override { return items_left_ < 0 && ++depth_ <= 2; }
  bool end_object() override { return --depth_ >= 0; }
  bool start_array(size_t /*size*/) override {
    return std::exchange(items_left_, kLongestList) < 0;
  }
  bool end_array() override { return std::exchange(items_left_, -1) >= 0; }
  bool key(string_t& /*name*/) override { return true; }

  bool null() override { return item(); }
  bool boolean(bool /*value*/) override { return item(); }
  bool number_integer(number_integer_t /*value*/) override { return item(); }
  bool number_unsigned(number_unsigned_t /*value*/) override { return item(); }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return item(); }
  bool string(string_t& /*value*/) override { return item(); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    return false;
  }

 private:
  static constexpr int kLongestList = 64;

  bool item() { return items_left_ < 0 || items_left_-- > 0; }

  int depth_ = 0;
  /// Negative outside a list.
  int items_left_ = -1;
};

/// Overlapping ranges would let a small file claim any amount of memory.
void check_tiling(std::vector<Entry>& entries, uint64_t bytes) {
  std::ranges::sort(entries, {},
                    [](const Entry& entry) { return std::pair(entry.begin, entry.end); });
  uint64_t reached = 0;
  for (const Entry& entry : entries) {
    LACUNA_REQUIRE(entry.begin == reached,
                   "tensor {} starts at byte {} of the data, but those before it end at {}.",
                   quote_name(entry.name), entry.begin, reached);
    LACUNA_REQUIRE(
        entry.end <= bytes,
        "tensor {} ends at byte {} of the data, but there are {}. The file is truncated.",
        quote_name(entry.name), entry.end, bytes);
    reached = entry.end;
  }
  LACUNA_REQUIRE(reached == bytes, "{} bytes at the end belong to no tensor.", bytes - reached);
}

}  // namespace

SafetensorsHeader read_safetensors_header(const InputFile& file) {
  uint64_t length = 0;
  const std::string bytes = file.text(0, sizeof(length));
  LACUNA_REQUIRE(!bytes.starts_with("PK\3\4"),
                 "this is a zip archive, as torch.save writes. Save the state dict with "
                 "safetensors.torch.save_file.");
  LACUNA_REQUIRE(bytes.size() >= sizeof(length), "the file has {} bytes, too few for a header.",
                 bytes.size());
  std::memcpy(&length, bytes.data(), sizeof(length));
  const size_t rest = file.size() - sizeof(length);
  LACUNA_REQUIRE(
      length <= std::min<uint64_t>(rest, kLongestHeader),
      "the header claims {} bytes, of at most {}, and {} follow. The file is truncated, or "
      "is not safetensors.",
      length, kLongestHeader, rest);
  const std::string text = file.text(sizeof(length), length);
  OutlineCheck outline;
  const Json fields = Json::sax_parse(text, &outline) ? Json::parse(text) : Json();
  LACUNA_REQUIRE(fields.is_object(),
                 "the header is not a JSON object of tensors. The file is damaged, or is not "
                 "safetensors.");

  SafetensorsHeader header;
  for (auto field = fields.begin(); field != fields.end(); ++field) {
    if (field.key() == kMetadataKey) {
      header.metadata = read_metadata(*field);
    } else {
      header.entries.push_back(read_entry(field.key(), *field));
    }
  }
  header.end = sizeof(length) + length;
  check_tiling(header.entries, rest - length);
  return header;
}

std::string write_safetensors_header(const SafetensorsHeader& header) {
  Json fields = Json::object();
  if (!header.metadata.empty()) fields[kMetadataKey] = header.metadata;
  for (const Entry& entry : header.entries) {
    LACUNA_REQUIRE(entry.name != kMetadataKey, "the format reserves the name {}. Choose another.",
                   kMetadataKey);
    Json& field = fields[entry.name];
    field["dtype"] = kDtypeNames.at(static_cast<size_t>(entry.dtype));
    field["shape"] = entry.sizes;
    field["data_offsets"] = std::array{entry.begin, entry.end};
  }
  std::string text;
  try {
    text = fields.dump();
  } catch (const Json::type_error&) {
    fail("a name or the metadata is not UTF-8. Convert it.");
  }
  // Padding aligns the data for readers that use it in place.
  const uint64_t length = (text.size() + 7) / 8 * 8;
  LACUNA_REQUIRE(
      length <= kLongestHeader,
      "the header takes {} bytes, but the format allows {}. Store large metadata as a tensor.",
      length, kLongestHeader);
  text.resize(length, ' ');
  return std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + text;
}

}  // namespace lacuna::io
