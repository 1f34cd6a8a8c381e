#include <cstdint>

#include "file_fixture.h"

namespace lacuna::io {
namespace {

using namespace std::string_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string dictionary(const std::string& descr, const std::string& shape,
                       const std::string& fortran_order = "False") {
  return "{'descr': '" + descr + "', 'fortran_order': " + fortran_order + ", 'shape': " + shape +
         ", }  \n";
}

std::string npy_bytes(const std::string& header, const std::string& elements, char version = 1) {
  std::string length(version == 1 ? 2 : 4, '\0');
  length[0] = static_cast<char>(header.size() % 256);
  length[1] = static_cast<char>(header.size() / 256);
  return "\x93NUMPY"s + version + '\0' + length + header + elements;
}

class Npy : public FileFixture {
 protected:
  std::filesystem::path file(const std::string& header, const std::string& elements,
                             char version = 1) const {
    return write("a.npy", npy_bytes(header, elements, version));
  }
};

TEST_F(Npy, ReadsEveryDtypeInBothByteOrders) {
  struct Sample {
    std::string code;
    ScalarType dtype;
    std::string big_endian;
    double value;
  };
  const std::vector<Sample> samples = {
      {"b1", kBool, "\x01", 1},
      {"u1", kUInt8, "\xFE", 254},
      {"i1", kInt8, "\xFE", -2},
      {"i2", kInt16, "\xFF\x01", -255},
      {"i4", kInt32, "\x01\x02\x03\x04", 0x01020304},
      {"i8", kInt64, "\0\0\x01\x02\x03\x04\x05\x06"s, 0x010203040506},
      {"f2", kFloat16, "\xBE\0"s, -1.5},
      {"f4", kFloat32, "\xBF\xC0\0\0"s, -1.5},
      {"f8", kFloat64, "\x3F\xB9\x99\x99\x99\x99\x99\x9A", 0.1},
  };
  for (const auto& [code, dtype, big_endian, value] : samples) {
    const std::string little_endian(big_endian.rbegin(), big_endian.rend());
    const std::string zero(big_endian.size(), '\0');

    const Tensor big = load(file(dictionary(">" + code, "(2,)"), zero + big_endian));
    const Tensor little = load(file(dictionary("<" + code, "(2,)"), zero + little_endian));

    for (const Tensor& a : {big, little}) {
      EXPECT_EQ(a.dtype(), dtype);
      EXPECT_THAT(elements_of(a.to(kFloat64)), ElementsAre(0, value)) << code;
    }
  }
}

TEST_F(Npy, ReadsEveryVersion) {
  // Padded so that the length takes two bytes, one of them above 127.
  const std::string header = dictionary("|i1", "(1,)") + std::string(400, ' ');
  for (const char version : {1, 2, 3}) {
    EXPECT_THAT(elements_of<int8_t>(load(file(header, "\x07", version))), ElementsAre(7));
  }
}

TEST_F(Npy, FortranOrderRunsAlongTheFirstDim) {
  const Tensor a = load(file(dictionary("|i1", "(2, 3, 2)", "True"),
                             "\x01\x02\x03\x04\x05\x06\x07\x08\x09\x0A\x0B\x0C"));

  EXPECT_THAT(a.sizes(), ElementsAre(2, 3, 2));
  EXPECT_TRUE(a.is_contiguous());
  EXPECT_THAT(elements_of<int8_t>(a), ElementsAre(1, 7, 3, 9, 5, 11, 2, 8, 4, 10, 6, 12));
}

TEST_F(Npy, ReadsScalarsAndEmptyArrays) {
  const Tensor scalar = load(file(dictionary("|i1", "()"), "\x07"));

  EXPECT_EQ(scalar.dim(), 0);
  EXPECT_EQ(scalar.item<int64_t>(), 7);
  EXPECT_THAT(load(file(dictionary("<f4", "(0, 4)"), "")).sizes(), ElementsAre(0, 4));
}

TEST_F(Npy, AnyNonzeroByteIsTrue) {
  const Tensor a = load(file(dictionary("|b1", "(3,)"), "\0\x02\xFF"s));

  EXPECT_THAT(elements_of<int64_t>(a.to(kInt64)), ElementsAre(0, 1, 1));
}

TEST_F(Npy, ReadsHeadersFromOtherWriters) {
  const Tensor a =
      load(file(R"({"shape":(1L,2L),"fortran_order":False,"descr":"u1"})", "\x05\x06"));

  EXPECT_THAT(a.sizes(), ElementsAre(1, 2));
  EXPECT_THAT(elements_of<uint8_t>(a), ElementsAre(5, 6));
}

TEST_F(Npy, WidensUnsignedIntegers) {
  const auto read_one = [&](const char* code, const std::string& bytes) {
    return load(file(dictionary(code, "(1,)"), bytes));
  };

  EXPECT_THAT(elements_of<int32_t>(read_one(">u2", "\xFF\xFE")), ElementsAre(65534));
  EXPECT_THAT(elements_of<int64_t>(read_one("<u4", "\xFE\xFF\xFF\xFF")), ElementsAre(4294967294));
  EXPECT_THAT(elements_of<int64_t>(read_one("<u8", std::string(7, '\xFF') + '\x7F')),
              ElementsAre(INT64_MAX));
  EXPECT_THAT(load_error(file(dictionary("<u8", "()"), std::string(8, '\xFF'))),
              HasSubstr("beyond int64"));
}

TEST_F(Npy, WritesAHeaderThatAlignsTheElements) {
  save(tensor({{1, 2}}, kInt16).t(), folder() / "a.npy");

  const std::string header = "{'descr': '<i2', 'fortran_order': False, 'shape': (2,1,), }";
  EXPECT_EQ(read(folder() / "a.npy"),
            npy_bytes(header + std::string(117 - header.size(), ' ') + '\n', "\1\0\2\0"s));
}

TEST_F(Npy, RefusesOtherDtypesByName) {
  EXPECT_THAT(load_error(file(dictionary("<c16", "(0,)"), "")), HasSubstr("dtype complex"));
  EXPECT_THAT(load_error(file(dictionary("<f16", "(0,)"), "")), HasSubstr("dtype longdouble"));
  EXPECT_THAT(load_error(file(dictionary("|O", "(0,)"), "")), HasSubstr("dtype object"));
  EXPECT_THAT(load_error(file(dictionary("<M8[ns]", "(0,)"), "")), HasSubstr("dtype datetime64"));
  EXPECT_THAT(load_error(file("{'descr': [('x', '<f4')]}", "")), HasSubstr("structured dtypes"));
}

TEST_F(Npy, RefusesABadHeader) {
  EXPECT_THAT(load_error(write("a.npy", "1,2,3\n")), HasSubstr("Write it with numpy.save"));
  EXPECT_THAT(load_error(file(dictionary("|i1", "()"), "1", 4)), HasSubstr("version is 4.0"));
  EXPECT_THAT(load_error(file(dictionary("|i1", "(-1,)"), "")), HasSubstr("expected a size"));
  EXPECT_THAT(load_error(file(dictionary("|i1", "(1 1)"), "1")), HasSubstr("expected \")\""));
  EXPECT_THAT(load_error(file(dictionary("|i1", "()", "0"), "1")), HasSubstr("True or False"));
  EXPECT_THAT(load_error(file("{'descr': '|i1', 'fortran_order': False}", "1")),
              HasSubstr("lacks the key \"shape\""));
}

TEST_F(Npy, RefusesEveryTruncation) {
  const std::string whole = npy_bytes(dictionary("<i2", "(2,)"), "abcd");
  for (size_t length = 6; length < whole.size(); ++length) {
    EXPECT_THAT(load_error(write("a.npy", whole.substr(0, length))), HasSubstr("truncated"));
  }
}

TEST_F(Npy, RefusesBytesAfterTheArray) {
  EXPECT_THAT(load_error(file(dictionary("<i2", "(2,)"), "abcdef")),
              HasSubstr("int16 of sizes [2], which takes 4 bytes, but 6 follow"));
}

TEST_F(Npy, RefusesAnInflatedHeaderBeforeAllocating) {
  reset_peak_memory();

  EXPECT_THAT(load_error(file(dictionary("<f8", "(100000000,)"), "")), HasSubstr("truncated"));
  // The number of bytes wraps to zero.
  EXPECT_THAT(load_error(file(dictionary("|i1", "(4294967296, 4294967296)"), "")),
              HasSubstr("more bytes than int64 can count"));

  EXPECT_EQ(memory_stats().peak, memory_stats().allocated);
}

}  // namespace
}  // namespace lacuna::io
