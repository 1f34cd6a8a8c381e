// How sizes, dtypes, layouts and devices are spelled in text.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <charconv>
#include <ostream>

#include "lacuna/core/scalar.h"
#include "support/check.h"

namespace lacuna {

std::string fill_in(const char* format, fmt::format_args args) {
  return fmt::vformat(format, args);
}

std::string printable(IntArrayRef values) { return fmt::format("[{}]", fmt::join(values, ", ")); }

const char* toString(ScalarType dtype) {
  constexpr std::array kNames = {"bool",  "uint8",   "int8",     "int16",   "int32",
                                 "int64", "float16", "bfloat16", "float32", "float64"};
  const auto index = static_cast<size_t>(dtype);
  return index < kNames.size() ? kNames[index] : "unknown";
}

void detail::raise_unsupported_dtype(ScalarType dtype, const char* supported) {
  fail("The dtype is {}, but must be {}. Convert the tensor with to().", dtype, supported);
}

const char* toString(Layout layout) {
  constexpr std::array kNames = {"dense",      "sparse COO", "sparse CSR",
                                 "sparse CSC", "sparse BSR", "sparse BSC"};
  return kNames.at(static_cast<size_t>(layout));
}

Device::Device(std::string_view name) : Device(name == "cpu" ? kCPU : kCUDA) {
  if (name == "cpu" || name == "cuda") return;
  constexpr std::string_view kPrefix = "cuda:";
  const char* end = name.data() + name.size();
  LACUNA_REQUIRE(name.starts_with(kPrefix) &&
                     std::from_chars(name.data() + kPrefix.size(), end, index_).ptr == end &&
                     index_ >= 0,
                 R"(Device: "{}" names no device. Write "cpu", "cuda" or "cuda:1".)", name);
}

std::string Device::str() const {
  if (is_cpu()) return "cpu";
  return has_index() ? fmt::format("cuda:{}", index_) : "cuda";
}

std::ostream& operator<<(std::ostream& stream, IntArrayRef values) {
  return stream << printable(values);
}
std::ostream& operator<<(std::ostream& stream, ScalarType dtype) {
  return stream << toString(dtype);
}
std::ostream& operator<<(std::ostream& stream, Layout layout) { return stream << toString(layout); }
std::ostream& operator<<(std::ostream& stream, Device device) { return stream << device.str(); }

std::ostream& operator<<(std::ostream& stream, Scalar value) {
  return value.isFloatingPoint() ? stream << value.toDouble() : stream << value.toLong();
}

void DimVector::raise_too_many_dims() {
  fail("A tensor can have at most {} dims. Merge some with reshape.", kMaxDims);
}

}  // namespace lacuna
