#include "harness/fixture.h"
#include "io/file_fixture.h"
#include "support/check.h"

namespace lacuna::io {
namespace {

using namespace std::string_literals;
using ::testing::ElementsAre;

class EdgeLists : public FileFixture {
 protected:
  EdgeList edges(const std::string& text, const EdgeListOptions& options = {}) const {
    return load_edge_list(write("a.csv", text), options);
  }
  EdgeList renumbered(const std::string& text) const {
    return edges(text, EdgeListOptions().renumber(true));
  }
  static std::vector<int64_t> nodes_of(const EdgeList& list) {
    return elements_of<int64_t>(list.edge_index);
  }
};

TEST_F(EdgeLists, NumberTheNodesInTheOrderOfTheirIds) {
  // The second id is near the others, and then far from them.
  for (const int64_t last : {int64_t{70}, INT64_MAX}) {
    const EdgeList list = renumbered("7 " + std::to_string(last) + "\n-2 7\n7 7\n");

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

    const EdgeList list = renumbered(text);

    EXPECT_TRUE(equal(list.edge_index, stack({arange(kNodes).flip(0), arange(kNodes)}))) << gap;
    EXPECT_TRUE(equal(list.ids, arange(kNodes) * gap - 5)) << gap;
  }
}

TEST_F(EdgeLists, KeepIdsThatCanBeRows) {
  const EdgeList list = edges("5 2\n");

  EXPECT_THAT(nodes_of(list), ElementsAre(5, 2));
  EXPECT_EQ(list.nodes, 6);
  EXPECT_THAT(nodes_of(edges("1e+05 1.2e+07\n")), ElementsAre(100'000, 12'000'000));
  EXPECT_EQ(edges("5 5000000000\n", EdgeListOptions().renumber(false)).nodes, 5'000'000'001);
  EXPECT_RAISES(edges("5 2\n-1 2\n"), "line 2: the source is -1", "renumber(true)");
  EXPECT_RAISES(edges("5 568770231\n"), "568770231 is too large", "renumber(true)");
  EXPECT_RAISES(edges("5 18446744073709551615\n"), "line 1", "renumber(true)");
}

TEST_F(EdgeLists, OrderIntegersBeyondInt64ByValue) {
  const EdgeList list = renumbered("9 -10\n18446744073709551615 +09\n-9 18446744073709551614\n");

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
  for (int i = 0; i < kNames; ++i) text += message(" n{0} n{0}\n", 1'000'000 + i);

  EXPECT_TRUE(equal(edges(text).edge_index, arange(kNames).expand({2, kNames})));
}

TEST_F(EdgeLists, SpellingChangesNothing) {
  const std::vector<std::string> spellings = {
      "# SNAP\r\n1\t20\t1500\r\n\r\n20 3  -0.5 # note\r\n",
      "% KONECT\r1 20 +1.5E3\r20 3 -.5",
      "\xEF\xBB\xBFSource,Target,Weight\n1,20,1500\n20,3,-0.5\n",
      "a, b, w\n1, 20, 1500\n 20 , 3 , -0.5 \n",
      "\"from\";\"to\";\"w\"\n\"1\";\"20\";\"1500\"\n\"\";\"\";\"\"\n\"20\";\"3\";\"-0.5\"\n",
      "sep=;\n;;;\na;b;weight;\n1;20;1500;\n20;3;-0.5;\n;;;\n",
      "weight|note|target|source\n1500|a b|20|1\n-0.5||3|20\n",
      "user,item,timestamp,rating,source\n1,20,7,1500,8\n20,3,7,-0.5,9\n",
      "\tu\tv\tw\n0\t1\t20\t1500\n1\t20\t3\t-0.5\n",
      ",1,,20,1500\n,20,,3,-0.5\n",
      "1 ,20 ,1500\n20 ,3 ,-0.5\n",
      "\t1\t\t20\t1500\t\n20 3\t-0.5\n",
      "id,friend,weight\n1,20,1500\n20,3,-0.5\n",
      ",0,1,2\n4,1,20,1500\n9,20,3,-0.5\n",
      "\t0\t1\t2\n4\t1\t20\t1500\n9\t20\t3\t-0.5\n",
      "Unnamed: 0,u,v,w\n0,1,20,1500\n1,20,3,-0.5\n",
      "\"V1\" \"V2\" \"V3\"\n\"4\" 1 20 1500\n\"9\" 20 3 -0.5\n",
      "to\tfrom\tweight\n1\t20\t1\t1500\n2\t3\t20\t-0.5\n",
      "Source,Target,Type,Id,Label,timeset,Weight\n1,20,Mixed,0,,,1500\n20,3,Mixed,1,,,-0.5\n",
      ":END_ID,:START_ID,weight\n20,1,1500\n3,20,-0.5\n",
      "# weight,dst_id,src_id\n1500,20,1\n-0.5,3,20\n",
      "# Nodes: 3\n# ToNodeId\tFromNodeId\tWeight\n# more\n20 1 1500\n3 20 -0.5\n",
      "1 20 {'weight': 1500}\n20 3 {'a': \"it's, {b\", 'c': (1, 2), 'weight': np.float64(-0.5)}\n",
      "1,20,{'weight': 1500, 'year': 3}\r\n20,3,{'weight': -0.5}\r\n",
      "1.000000000000000000e+00 2.000000000000000000e+01 1.5e+03\n20.0 3.0 -5e-01\n",
  };
  for (const std::string& text : spellings) {
    const EdgeList list = edges(text);

    EXPECT_THAT(nodes_of(list), ElementsAre(1, 20, 20, 3)) << text;
    EXPECT_THAT(elements_of(list.weights), ElementsAre(1500, -0.5)) << text;
  }
}

TEST_F(EdgeLists, TakeNoOtherColumnForAWeight) {
  for (const char* text :
       {"5 7 {}\n7 9 {'color': 'red'}\n", ",0,1\n0,5,7\n1,7,9\n", "# target,source\n7,5\n9,7\n",
        "node,weight\n5,7\n7,9\n", "id,src_id,dst_id,type\n0,5,7,1\n1,7,9,1\n",
        "src,dst,edge_id\n5,7,0\n7,9,1\n", "u,v,ts\n5,7,0.5\n7,9,1\n",
        "\"from\" \"to\"\n\"1\" 5 7\n\"2\" 7 9\n"}) {
    const EdgeList list = edges(text);

    EXPECT_THAT(nodes_of(list), ElementsAre(5, 7, 7, 9)) << text;
    EXPECT_FALSE(list.weights.defined()) << text;
  }
}

TEST_F(EdgeLists, ReadTheAttributesOfNetworkx) {
  const std::string text = "a b {'cost': 3, 'weight': 2}\nb c {}\n";

  EXPECT_THAT(edges(text).names, ElementsAre("a", "b", "c"));
  EXPECT_THAT(elements_of(edges(text).weights), ElementsAre(2, 1));
  EXPECT_THAT(elements_of(edges(text, EdgeListOptions().weight("cost")).weights),
              ElementsAre(3, 1));
  EXPECT_FALSE(edges(text, EdgeListOptions().weighted(false)).weights.defined());
  EXPECT_RAISES(edges(text, EdgeListOptions().weight("size")),
                "no edge has the attribute \"size\"");
}

TEST_F(EdgeLists, MayBeASavedEdgeIndex) {
  const auto rows = EdgeListOptions().transposed(true);

  for (const char* text : {"0 1 2\n1 2 0\n", "# a\n0,1,2\n1.0,2.0,0.0"})
    EXPECT_THAT(nodes_of(edges(text, rows)), ElementsAre(0, 1, 2, 1, 2, 0));
  EXPECT_RAISES(edges("0 1 2\n1 2\n", rows), "two rows of the same length");
  EXPECT_RAISES(edges("0 1\n1 2\n2 0\n", rows), "two rows");
  EXPECT_RAISES(edges("5 7 9 1 2\n7 9 1 2 5\n", EdgeListOptions().weighted(false)),
                "transposed(true)");
}

TEST_F(EdgeLists, FollowTheirOptions) {
  const EdgeList chosen =
      edges("Cost::b::a\n0,5::1::2\n",
            EdgeListOptions().separator("::").decimal(',').source("A").target(1).weight("cost"));

  EXPECT_THAT(nodes_of(chosen), ElementsAre(2, 1));
  EXPECT_THAT(elements_of(chosen.weights), ElementsAre(0.5));
  EXPECT_FALSE(edges("1,2,cites\n", EdgeListOptions().weighted(false)).weights.defined());
  EXPECT_EQ(edges("0,1\n5,6\n", EdgeListOptions().header(true)).nodes, 7);
  EXPECT_THAT(nodes_of(edges("V1 V2\n9 5 7\n", EdgeListOptions().source(1).target(2))),
              ElementsAre(5, 7));
  EXPECT_EQ(edges("0,1\n", EdgeListOptions().header(false)).nodes, 2);
  EXPECT_THAT(elements_of(edges("5 7 2 1700000000\n", EdgeListOptions().weight(2)).weights),
              ElementsAre(2));
  EXPECT_THAT(nodes_of(edges("# a b\n5 7\n", EdgeListOptions().source("b"))), ElementsAre(7, 5));
  EXPECT_RAISES(edges("year,a,b\n2020,5,7\n", EdgeListOptions().weighted(false)), "source(column)");
  EXPECT_THAT(nodes_of(edges("id,u,v\n0,6,5\n", EdgeListOptions().source("u").target("v"))),
              ElementsAre(6, 5));
  EXPECT_EQ(edges("5\t6\t\n\t7\t2\n", EdgeListOptions().separator(" ")).nodes, 8);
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
      {"a,b,w\n1,2,0,5\n", "one name fewer than the rows have fields"},
      {"a,b,w\n1,2,1\n1,2,0,5\n", "line 3: unexpected \"5\" after the last column"},
      {"source target\n1 2 5\n2 3 7\n", "may or may not number the rows"},
      {"1,2,3\n1,2,\n", "line 2: the line ends before the weight"},
      {"1,2,3\n1,,3\n", "line 2: the target is empty"},
      {"u v time id\n1 2 4\n", "line 2: there are fewer than the 4 fields"},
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
      {",4,1\n0,5,6\n", "line 2: a column is filled that is empty in the first row"},
      {"0,1\n5,7\n", "header that pandas writes"},
      {"0\t1\t2\n5\t7\t0.5\n", "header that pandas writes"},
      {"4 3\n1 2\n2 3\n3 4\n", "count the nodes and the edges. Set header(false)"},
      {"4 2\n1 2\n2 1\n3 4\n4 3\n", "count the nodes and the edges"},
      {"5 7 2\n7 9 3.0\n", "set weight(2) or weighted(false)"},
      {"5 7 1700000000.5\n7 9 nan\n", "set weight(2) or weighted(false)"},
      {"5 7 0.5 1700000000\n", "which of the 4 columns hold the ids"},
      {"# a b time\n5 7 0.5\n", "which of the 3 columns hold the ids"},
      {"src,dst,km\n5,7,0.5\n", R"(Set weight("km") or weighted(false))"},
      {"src,dst,value,rating\n5,7,1,2\n", R"(Set weight("value") or weighted(false))"},
      {"5 7 {'capacity': 2}\n", R"(Set weight("capacity") or weighted(false))"},
      {"5 7 {'weight': None}\n", R"(the weight "None" is not a number)"},
      {"5 7 {}\n7 9\n", "line 2: expected attributes in braces"},
      {"source target\n5 7 2\n", "one name fewer than the rows have fields"},
      {"# each row is target source\n7 5\n", "names targets before sources"},
      {"id1,id2,from,to\n5,7,2001,2002\n", "Set source(column) and target(column)"},
      {"item,user\n5,7\n", R"(edges may not run from column "item" to "user")"},
      {"year,a,b\n2020,5,6\n", "line 1: no usual names tell which of the 3 columns"},
      {"head,relation,tail\n5,0,6\n", "Set source(column) and target(column)"},
      {"target_gene,source_gene\n5,6\n", "Set source(column) and target(column)"},
      {"5a,6b\n5,6\n", "line 1: this may be a header or an edge"},
      {"source,target\na,b\nsource,target\nc,d\n", "line 3: the header comes again"},
      {"source,target\na,b\n\xEF\xBB\xBFx,a\n", "line 3: the source starts with a byte-order"},
      {"source,target\na,b\nb,#N/A\n", "line 3: an id is a spreadsheet's error"},
      {"%%MatrixMarket matrix coordinate real general\n3 3 1\n2 1 0.5\n", "io::load."},
      {"\xFF\xFE"
       "1\0,\0"s,
       "UTF-16"},
  };
  for (const Fault& fault : faults)
    EXPECT_RAISES(edges(fault.text), "a.csv", fault.error) << fault.text;
}

}  // namespace
}  // namespace lacuna::io
