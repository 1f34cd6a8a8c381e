#include "io/binary/npy_header.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "io/text/words.h"
#include "support/check.h"

namespace lacuna::io {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

/// All that version 1.0 allows, and far more than an array without fields needs.
constexpr size_t kLongestNpyHeader = 65535;
constexpr size_t kAlignment = 64;

constexpr std::array<std::pair<std::string_view, ScalarType>, 12> kDtypes = {{
    {"b1", kBool},
    {"u1", kUInt8},
    {"i1", kInt8},
    {"i2", kInt16},
    {"i4", kInt32},
    {"i8", kInt64},
    {"f2", kFloat16},
    {"f4", kFloat32},
    {"f8", kFloat64},
    {"u2", kInt16},
    {"u4", kInt32},
    {"u8", kInt64},
}};

/// NumPy's names for the rest, by the start of their codes.
constexpr std::array<std::pair<std::string_view, const char*>, 8> kUnsupportedDtypes = {{
    {"f1", "longdouble"},
    {"c", "complex"},
    {"O", "object"},
    {"S", "bytes"},
    {"U", "str"},
    {"V", "void"},
    {"M", "datetime64"},
    {"m", "timedelta64"},
}};

ScalarType dtype_of(std::string_view code) {
  for (const auto& [known, dtype] : kDtypes) {
    if (code == known) return dtype;
  }
  for (const auto& [prefix, name] : kUnsupportedDtypes) {
    LACUNA_REQUIRE(!code.starts_with(prefix),
                   "the dtype {} ({}) is not supported. Convert the array with astype to bool, "
                   "an integer type, or float16 to float64.",
                   name, quote(code));
  }
  fail("the header names an unknown dtype, {}.", quote(code));
}

/// Reads the few Python literals that a header consists of.
class LiteralScanner {
 public:
  explicit LiteralScanner(std::string_view text) : rest_(text) {}

  bool accept(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) reject(quote(token));
  }

  void expect_end() {
    skip_spaces();
    if (!rest_.empty()) reject("the header's end");
  }

  /// Calls `read_item` for each of the comma-separated items between `open` and `close`.
  template <class ReadItem>
  void items(std::string_view open, std::string_view close, ReadItem read_item) {
    expect(open);
    while (!accept(close)) {
      read_item();
      if (!accept(",")) return expect(close);
    }
  }

  std::string_view string() {
    const std::string_view mark = accept("'") ? "'" : accept("\"") ? "\"" : "";
    const size_t length = rest_.find(mark);
    if (mark.empty() || length == std::string_view::npos) reject("a string");
    const std::string_view text = rest_.substr(0, length);
    rest_.remove_prefix(length + 1);
    return text;
  }

  bool boolean() {
    if (accept("True")) return true;
    if (!accept("False")) reject("True or False");
    return false;
  }

  int64_t size() {
    skip_spaces();
    int64_t value = 0;
    const auto [last, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc() || value < 0) reject("a size from 0 to 2^63 - 1");
    rest_.remove_prefix(last - rest_.data());
    accept("L");  // Python 2 marks long integers.
    return value;
  }

 private:
  void skip_spaces() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  [[noreturn]] void reject(std::string_view expected) const {
    fail("the header is malformed: expected {} at {}.", expected, quote(rest_));
  }

  std::string_view rest_;
};

NpyHeader parse_dictionary(std::string_view text) {
  LiteralScanner scanner(text);
  std::optional<std::string_view> descr;
  std::optional<bool> is_fortran_order;
  std::optional<DimVector> sizes;
  scanner.items("{", "}", [&] {
    const std::string_view key = scanner.string();
    scanner.expect(":");
    if (key == "descr") {
      LACUNA_REQUIRE(
          !scanner.accept("["),
          "structured dtypes are not supported. Save each field as an array of its own.");
      descr = scanner.string();
    } else if (key == "fortran_order") {
      is_fortran_order = scanner.boolean();
    } else {
      LACUNA_REQUIRE(key == "shape", "the header has an unknown key, {}.", quote(key));
      sizes = DimVector();
      scanner.items("(", ")", [&] { sizes->push_back(scanner.size()); });
    }
  });
  scanner.expect_end();
  LACUNA_REQUIRE(descr, "the header lacks the key \"descr\".");
  LACUNA_REQUIRE(is_fortran_order, "the header lacks the key \"fortran_order\".");
  LACUNA_REQUIRE(sizes, "the header lacks the key \"shape\".");

  std::endian byte_order = std::endian::native;
  if (descr->starts_with('<')) byte_order = std::endian::little;
  if (descr->starts_with('>')) byte_order = std::endian::big;
  if (descr->find_first_of("<>|=") == 0) descr->remove_prefix(1);
  return {dtype_of(*descr), descr->starts_with('u') && *descr != "u1", byte_order,
          *is_fortran_order, *sizes};
}

std::string take(ByteStream& bytes, size_t count) {
  LACUNA_REQUIRE(count <= bytes.left, "the file ends inside its header: it is truncated.");
  std::string taken(count, '\0');
  bytes.take(taken.data(), count);
  return taken;
}

size_t take_little_endian(ByteStream& bytes, size_t width) {
  size_t value = 0;
  for (size_t i = 0; i < width; ++i) {
    value |= size_t{static_cast<uint8_t>(take(bytes, 1).front())} << (8 * i);
  }
  return value;
}

}  // namespace

NpyHeader read_npy_header(ByteStream& bytes) {
  const std::string magic = take(bytes, std::min(kMagic.size(), bytes.left));
  LACUNA_REQUIRE(magic == kMagic,
                 R"(the file starts with {}, not "\x93NUMPY". Write it with numpy.save.)",
                 quote(magic));
  const size_t major = take_little_endian(bytes, 1);
  const size_t minor = take_little_endian(bytes, 1);
  LACUNA_REQUIRE(major >= 1 && major <= 3 && minor == 0,
                 "the format version is {}.{}, but only 1.0, 2.0 and 3.0 are supported.", major,
                 minor);
  const size_t length = take_little_endian(bytes, major == 1 ? 2 : 4);
  LACUNA_REQUIRE(length <= kLongestNpyHeader, "the header claims {} bytes, but the limit is {}.",
                 length, kLongestNpyHeader);
  return parse_dictionary(take(bytes, length));
}

std::string npy_code(ScalarType dtype) {
  const auto* const known =
      std::ranges::find(kDtypes, dtype, &std::pair<std::string_view, ScalarType>::second);
  const char order = std::endian::native == std::endian::little ? '<' : '>';
  return message("{}{}", elementSize(dtype) == 1 ? '|' : order, known->first);
}

std::string write_npy_header(const std::string& code, IntArrayRef sizes) {
  std::string shape;
  for (const int64_t size : sizes) shape += message("{},", size);
  std::string text =
      message("{{'descr': '{}', 'fortran_order': False, 'shape': ({}), }}", code, shape);
  // The version and the length take two bytes each, and a line end closes the padding.
  const size_t used = kMagic.size() + 4 + text.size() + 1;
  text.append((kAlignment - used % kAlignment) % kAlignment, ' ') += '\n';
  return std::string(kMagic) + '\1' + '\0' + static_cast<char>(text.size() % 256) +
         static_cast<char>(text.size() / 256) + text;
}

}  // namespace lacuna::io
