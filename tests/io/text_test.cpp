// LIBSVM and .smtx, and what all text formats share: pieces, threads and gzip.

#include "harness/fixture.h"
#include "io/file_fixture.h"
#include "io/files/gzip.h"
#include "lacuna/parallel.h"

namespace lacuna::io {
namespace {

using namespace std::string_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string repeated(const std::string& text, int count) {
  std::string whole;
  for (int i = 0; i < count; ++i) whole += text;
  return whole;
}

TEST(ParallelFor, CutsARangeByItsGrainAndPassesErrorsOn) {
  std::vector<int64_t> ends(8);

  parallel_for(2, 9, 3, [&](int64_t first, int64_t last) { ends[first - 1] = last; });

  EXPECT_THAT(ends, ElementsAre(0, 5, 0, 0, 8, 0, 0, 9));
  EXPECT_RAISES(parallel_for(0, 9, 1, [](int64_t, int64_t) { throw Error("mine"); }), "mine");
}

class LongText : public FileFixture {
 protected:
  static constexpr int kLines = 600'000;

  /// Lists 0, 1, 2 and so on, in more pieces than one thread takes at once.
  static std::string counting(int declared = kLines) {
    static const std::string lines = [] {
      std::string text;
      for (int i = 0; i < kLines; ++i) text += "\r\n" + std::to_string(i);
      return text;
    }();
    return "%%MatrixMarket vector array integer general\r\n" + std::to_string(declared) + lines;
  }
};

TEST_F(LongText, KeepsItsOrderOnAnyNumberOfThreads) {
  const std::string text = counting();
  const std::string members = gzip(text.substr(0, 1001)) + gzip("") + gzip(text.substr(1001));
  const int usual = get_num_threads();

  for (const int threads : {1, 3}) {
    set_num_threads(threads);
    EXPECT_TRUE(equal(load(write("a.mtx", text)), arange(kLines)));
    EXPECT_TRUE(equal(load(write("a.mtx.gz", members + "\0\0"s)), arange(kLines)));
  }
  set_num_threads(usual);
}

TEST_F(LongText, ReportsItsFirstFaultWithTheRightLine) {
  std::string text = counting();
  text[text.find("\n599000") + 1] = 'y';
  text[text.find("\n580000") + 1] = 'x';

  EXPECT_THAT(load_error(write("a.mtx", text)), HasSubstr("line 580003: the value \"x80000\""));
  EXPECT_THAT(load_error(write("a.mtx.gz", gzip(text))), HasSubstr("line 580003: "));
  EXPECT_THAT(load_error(write("a.mtx", counting(70'000))), HasSubstr("line 70003: more follows"));
  EXPECT_THAT(load_error(write("a.mtx", counting(kLines + 1))), HasSubstr("line 600002: the file"));
}

TEST_F(LongText, IsWrittenInOrder) {
  const Tensor column = arange(200'000).unsqueeze(1);

  for (const char* name : {"a.mtx", "a.mtx.gz"}) {
    save(column, folder() / name);
    EXPECT_TRUE(equal(load(folder() / name), column));
  }
  EXPECT_TRUE(is_gzip(read(folder() / "a.mtx.gz")));
}

TEST_F(LongText, MayHaveLinesLongerThanAPiece) {
  const std::string text = "# " + repeated("1 ", 100'000) + "\r\n1 2" + std::string(200'000, ' ');

  EXPECT_EQ(load_edge_list(write("a", text)).nodes, 3);
  EXPECT_RAISES(load_edge_list(write("a", gzip(text + "\r\n3"))), "line 3");
}

using Gzip = FileFixture;

TEST_F(Gzip, RefusesEveryTruncationAndAWrongChecksum) {
  std::string whole = gzip("1 2\n3 4\n");

  for (size_t length = 2; length < whole.size(); ++length)
    EXPECT_RAISES(load_edge_list(write("a.gz", whole.substr(0, length))), "truncated");
  whole[whole.size() - 5] ^= 1;
  EXPECT_RAISES(load_edge_list(write("a.gz", whole)), "damaged");
}

TEST_F(Gzip, ABombCostsNoMemory) {
  const std::string header = gzip("%%MatrixMarket matrix coordinate pattern general\n1 1 1\n");
  const std::string entries = repeated(gzip(repeated("1 1\n", 1 << 18)), 1000);
  const std::string one_line = repeated(gzip(std::string(1 << 20, ' ')), 1000);

  const size_t bytes = test::peak_bytes(kCPU, [&] {
    EXPECT_RAISES(load(write("a.mtx.gz", header + entries)), "line 4: more follows");
    EXPECT_RAISES(load(write("a.mtx.gz", header + one_line)), "line 3", "at most 64 MiB");
  });

  EXPECT_LT(bytes, 10'000U);
}

class LibsvmFile : public FileFixture {
 protected:
  Libsvm samples(const std::string& text, const LibsvmOptions& options = {}) const {
    return load_libsvm(write("a", text), options);
  }
};

TEST_F(LibsvmFile, GivesARowAndALabelForEachLine) {
  const Libsvm data = samples("# a\r\n+1 1:0.5\t3:+2E1 # qid:\r\n\r\n-1 \r\n2.5 2:0");

  EXPECT_TRUE(data.features.is_sparse_csr());
  EXPECT_EQ(data.features._nnz(), 3);
  EXPECT_THAT(elements_of(data.features), ElementsAre(0.5, 0, 20, 0, 0, 0, 0, 0, 0));
  EXPECT_THAT(elements_of(data.labels), ElementsAre(1, -1, 2.5));
  EXPECT_FALSE(data.queries.defined());
}

TEST_F(LibsvmFile, FollowsItsOptions) {
  const Libsvm ranked =
      samples("1 qid:7 0:4\n0 qid:9\n", LibsvmOptions().zero_based(true).features(2));
  const Libsvm tagged = samples("2,0,2 1:1\n 1:1\n1\n", LibsvmOptions().multilabel(true));

  EXPECT_THAT(elements_of(ranked.features), ElementsAre(4, 0, 0, 0));
  EXPECT_THAT(elements_of<int64_t>(ranked.queries), ElementsAre(7, 9));
  EXPECT_THAT(elements_of(tagged.labels), ElementsAre(1, 0, 1, 0, 0, 0, 0, 1, 0));
  EXPECT_RAISES(samples("1 3:1\n", LibsvmOptions().features(2)), "must lie in 1 to 2");
}

TEST_F(LibsvmFile, CountsFromZeroIfItsCommentSaysSo) {
  const std::string text =
      "# Generated by dump_svmlight_file\n# Column indices are zero-based\n#\n1 1:2 2:3\n";

  EXPECT_THAT(elements_of(samples(text).features), ElementsAre(0, 2, 3));
  EXPECT_THAT(elements_of(samples(text, LibsvmOptions().zero_based(false)).features),
              ElementsAre(2, 3));
  EXPECT_THAT(elements_of(samples("# Column indices are one-based\n1 1:2\n").features),
              ElementsAre(2));
}

TEST_F(LibsvmFile, RefusesABadLine) {
  const std::vector<Fault> faults = {
      {"1,5 1:1", "the label \"1,5\" is not a number"},
      {"1 1:0,5", "the value \"0,5\" is not a number"},
      {"1 0:1", "the index is 0, but must lie in 1 to 2147483647. Set zero_based(true)"},
      {"1 2:1 2:1", "the index 2 follows 2"},
      {"1 1:1 7", "expected index:value, but found \"7\""},
      {"1 1:", "the file ends before the value"},
      {"1 qid:1", "either every line has a qid"},
  };
  for (const Fault& fault : faults)
    EXPECT_RAISES(samples("1 1:1\n" + fault.text), "line 2: " + fault.error);
}

using Smtx = FileFixture;

TEST_F(Smtx, IsAPatternInCsr) {
  const Tensor pattern = load(write("a.smtx", "# a\r\n2,3, 3\r\n0\t1 3\r\n\r\n2 1 0"));
  save(pattern, folder() / "b.smtx");

  EXPECT_TRUE(pattern.is_sparse_csr());
  EXPECT_THAT(elements_of(pattern), ElementsAre(0, 0, 1, 1, 1, 0));
  EXPECT_EQ(read(folder() / "b.smtx"), "2, 3, 3\n0 1 3 \n2 0 1 \n");
}

TEST_F(Smtx, SharesItsLongLinesAmongThreads) {
  const Tensor pattern = eye(50'000, TensorOptions(kFloat64).layout(kSparseCsr));

  save(pattern, folder() / "a.smtx.gz");

  EXPECT_TRUE(equal(load(folder() / "a.smtx.gz"), pattern));
}

TEST_F(Smtx, RefusesListsThatContradictTheSizes) {
  const std::vector<Fault> faults = {
      {"1 2 1\n0 1\n0\n", "line 1: expected the sizes"},
      {"1, 2, 2000000000\n0 1\n0\n", "line 3: the file ends after 3 of 2000000002"},
      {"1, 2, 1\n0 1\n0 1\n", "line 3: more follows"},
      {"1, 2, 1\n0,1\n0\n", "line 2: the offset or index \"0,1\""},
      {"1, 2, 1\n0 1\n2\n", "line 3: the offset or index is 2"},
      {"2, 2, 2\n0 2 1\n1 0\n", "offsets must ascend"},
      {"1, 2, 2\n0 2\n1 1\n", "twice"},
  };
  for (const auto& [text, error] : faults)
    EXPECT_THAT(load_error(write("a.smtx", text)), HasSubstr(error));
}

}  // namespace
}  // namespace lacuna::io
