// The text formats besides Matrix Market, and what all share: pieces, threads and gzip.

#include "harness/fixture.h"
#include "io/file_fixture.h"
#include "io/gzip.h"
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

  EXPECT_EQ(load_edge_list(write("a", text)).nodes, 2);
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

class EdgeLists : public FileFixture {
 protected:
  EdgeList edges(const std::string& text, const EdgeListOptions& options = {}) const {
    return load_edge_list(write("a.csv", text), options);
  }
  static std::vector<int64_t> nodes_of(const EdgeList& list) {
    return elements_of<int64_t>(list.edge_index);
  }
};

TEST_F(EdgeLists, NumberTheNodesInTheOrderOfTheirIds) {
  // The second id is near the others, and then far from them.
  for (const int64_t last : {int64_t{70}, INT64_MAX}) {
    const EdgeList list = edges("7 " + std::to_string(last) + "\n-2 7\n7 7\n");

    EXPECT_THAT(nodes_of(list), ElementsAre(1, 0, 1, 2, 1, 1));
    EXPECT_THAT(elements_of<int64_t>(list.ids), ElementsAre(-2, 7, last));
    EXPECT_EQ(list.nodes, 3);
    EXPECT_FALSE(list.weights.defined());
  }
}

TEST_F(EdgeLists, NumberManyIdsHoweverCloseTheyLie) {
  constexpr int64_t kNodes = 20'000;
  for (const int64_t gap : {1, 3, 31, 1000}) {
    std::string text;
    for (int64_t i = 0; i < kNodes; ++i)
      text += std::to_string((kNodes - 1 - i) * gap - 5) + " " + std::to_string(i * gap - 5) + "\n";

    const EdgeList list = edges(text);

    EXPECT_TRUE(equal(list.edge_index, stack({arange(kNodes).flip(0), arange(kNodes)}))) << gap;
    EXPECT_TRUE(equal(list.ids, arange(kNodes) * gap - 5)) << gap;
  }
}

TEST_F(EdgeLists, KeepIdsOnRequest) {
  const auto keep = EdgeListOptions().renumber(false);
  const EdgeList list = edges("5 2\n", keep);

  EXPECT_THAT(nodes_of(list), ElementsAre(5, 2));
  EXPECT_EQ(list.nodes, 6);
  EXPECT_RAISES(edges("5 2\n-1 2\n", keep), "line 2: the source is -1");
}

TEST_F(EdgeLists, OrderIntegersBeyondInt64ByValue) {
  const EdgeList list = edges("9 -10\n18446744073709551615 +09\n-9 18446744073709551614\n");

  EXPECT_THAT(list.names,
              ElementsAre("-10", "-9", "9", "18446744073709551614", "18446744073709551615"));
  EXPECT_THAT(nodes_of(list), ElementsAre(2, 4, 1, 0, 2, 3));
}

TEST_F(EdgeLists, TakeNamesAsIds) {
  const EdgeList list = edges("who,whom,w\n zoë ,\"Doe, \"\"J\"\"\",1\n# note\nann lee,zoë,2\n");
  const EdgeList mixed = edges("7 007\n7 x\n", EdgeListOptions().text_ids(true));
  const EdgeList tags = edges("#a #b\n", EdgeListOptions().comments("").header(false));

  EXPECT_THAT(list.names, ElementsAre("Doe, \"J\"", "ann lee", "zoë"));
  EXPECT_THAT(nodes_of(list), ElementsAre(2, 1, 0, 2));
  EXPECT_THAT(mixed.names, ElementsAre("007", "7", "x"));
  EXPECT_THAT(tags.names, ElementsAre("#a", "#b"));
}

TEST_F(EdgeLists, KeepNamesApartWhoseHashesCollide) {
  // Among so many, about nine pairs share a hash of 31 bits.
  constexpr int kNames = 200'000;
  std::string text = "source target\n";
  for (int i = 0; i < kNames; ++i) text += repeated(" n" + std::to_string(1'000'000 + i), 2) + "\n";

  EXPECT_TRUE(equal(edges(text).edge_index, arange(kNames).expand({2, kNames})));
}

TEST_F(EdgeLists, SpellingChangesNothing) {
  const std::vector<std::string> spellings = {
      "# SNAP\r\n1\t20\t1500\r\n\r\n20 3  -0.5 # note\r\n",
      "% KONECT\r1 20 +1.5E3 1700000000\r20 3 -.5 1700000001",
      "\xEF\xBB\xBFSource,Target,Weight\n1,20,1500\n20,3,-0.5\n",
      "a, b, c\n1, 20, 1500\n 20 , 3 , -0.5 \n",
      "\"from\";\"to\";\"w\"\n\"1\";\"20\";\"1500\"\n\"\";\"\";\"\"\n\"20\";\"3\";\"-0.5\"\n",
      "sep=;\n;;;\na;b;c;\n1;20;1500;\n20;3;-0.5;\n;;;\n",
      "weight|note|target|source\n1500|a b|20|1\n-0.5||3|20\n",
      "user,item,timestamp,rating,source\n1,20,7,1500,8\n20,3,7,-0.5,9\n",
      "\tu\tv\tw\n0\t1\t20\t1500\n1\t20\t3\t-0.5\n",
      ",1,,20,1500\n,20,,3,-0.5\n",
      "1 ,20 ,1500\n20 ,3 ,-0.5\n",
      "\t1\t\t20\t1500\t\n20 3\t-0.5\n",
      "id,friend,weight,date\n1,20,1500,7\n20,3,-0.5,7\n",
      "1.000000000000000000e+00 2.000000000000000000e+01 1.5e+03\n20.0 3.0 -5e-01\n",
  };
  for (const std::string& text : spellings) {
    const EdgeList list = edges(text);

    EXPECT_THAT(elements_of<int64_t>(list.ids), ElementsAre(1, 3, 20)) << text;
    EXPECT_THAT(nodes_of(list), ElementsAre(0, 2, 2, 1)) << text;
    EXPECT_THAT(elements_of(list.weights), ElementsAre(1500, -0.5)) << text;
  }
}

TEST_F(EdgeLists, FollowTheirOptions) {
  const EdgeList chosen =
      edges("Cost::b::a\n0,5::1::2\n",
            EdgeListOptions().separator("::").decimal(',').source("A").target(1).weight("cost"));

  EXPECT_THAT(nodes_of(chosen), ElementsAre(1, 0));
  EXPECT_THAT(elements_of(chosen.weights), ElementsAre(0.5));
  EXPECT_FALSE(edges("1,2,cites\n", EdgeListOptions().weighted(false)).weights.defined());
  EXPECT_EQ(edges("0,1\n5,6\n", EdgeListOptions().header(true)).nodes, 2);
  EXPECT_THAT(nodes_of(edges("id,u,v\n0,6,5\n", EdgeListOptions().source("u").target("v"))),
              ElementsAre(1, 0));
  EXPECT_EQ(edges("5\t6\t\n\t7\t2\n", EdgeListOptions().separator(" ")).nodes, 4);
  EXPECT_RAISES(edges("a,b\n1,2\n", EdgeListOptions().weight("c")), "line 1", "\"c\"");
  EXPECT_RAISES(edges("1,2\n", EdgeListOptions().weight(2)), "no column 2");
}

TEST_F(EdgeLists, MayHaveNoEdges) {
  for (const char* text : {"# nothing\n", "source,target\n"})
    EXPECT_THAT(edges(text).edge_index.sizes(), ElementsAre(2, 0));
}

TEST_F(EdgeLists, NeverGuessAtADoubtfulField) {
  const std::vector<Fault> faults = {
      {"1;2;0,5\n", "line 1: the weight \"0,5\" is not a number. Set decimal(',')"},
      {"1 2 0,5\n", "line 1: the weight \"0,5\" is not a number"},
      {"a,b,w\n1,2,0,5\n", "line 2: unexpected \"5\" after the last column"},
      {"1,2,3\n1,2,\n", "line 2: the line ends before the weight"},
      {"1,2,3\n1,,3\n", "line 2: the target is empty"},
      {"1 2 3 4\n1 2 4\n", "line 2: there are fewer than the 4 fields"},
      {"1,2,#DIV/0!\n", "line 1: the weight \"#DIV/0!\" is not a number"},
      {"1,2\n#N/A,3\n", "line 2: the source \"#N/A\" is not an integer"},
      {"n/a,2\n1,2\n", "line 1: the source \"n/a\" is not an integer. If ids are names"},
      {"1;2\n1.000;2\n", "line 2: the source \"1.000\" is not an integer"},
      {"1,2\n1.23457E+11,2\n", "line 2: the source \"1.23457E+11\" is not an integer. Write all"},
      {"My graph\t\n1\t2\n", "line 1: \"my graph\" is one field"},
      {"ann,bob\nbob,cy\n", "line 1: this may be a header or an edge"},
      {"ann;bob;0,5\nbob;cy;1\n", "line 1: the weight \"0,5\""},
      {"ann,bob,n/a\nbob,cy,1\n", "line 1: this may be a header or an edge"},
      {"source,target\nid,id\n1,2\n", "line 3: these ids are numbers"},
      {"source,target\na,b\n#tag,b\n", "line 3: \"#tag,b\" may be a comment or data"},
      {"source,target\na,b\nTotal,\n", "line 3: the target is missing"},
      {"source,target\n\"a\nb\",c\n", "line 2: a quote is not closed"},
      {"5\t6\t\n\t7\t2\n", "line 2: other cells are empty than in the first row"},
      {"5\t6\t\t100\n6\t7\t0.5\t\n", "line 2: other cells are empty than in the first row"},
      {",0,1\n0,5,6\n", "line 2: a column is filled that is empty in the first row"},
      {"id,u,v\n0,5,6\n", R"(line 1: edges may not run from column "id" to "u")"},
      {"Unnamed: 0,u,v\n0,5,6\n", "Set source and target"},
      {"timestamp,user,item\n99,5,6\n", "Set source and target"},
      {"head,relation,tail\n5,0,6\n", "Set source and target"},
      {"target_node,source_node\n5,6\n", "Set source and target"},
      {"5a,6b\n5,6\n", "line 1: this may be a header or an edge"},
      {"source,target\na,b\nsource,target\nc,d\n", "line 3: the header comes again"},
      {"source,target\na,b\n\xEF\xBB\xBFx,a\n", "line 3: the source starts with a byte-order"},
      {"source,target\na,b\nb,#N/A\n", "line 3: an id is a spreadsheet's error"},
      {"%%MatrixMarket matrix coordinate real general\n3 3 1\n2 1 0.5\n", "io::load."},
      {"\xFF\xFE"
       "1\0,\0"s,
       "UTF-16"},
  };
  for (const Fault& fault : faults) EXPECT_RAISES(edges(fault.text), "a.csv", fault.error);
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
