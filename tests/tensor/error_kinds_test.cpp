#include <typeinfo>

#include "harness/fixture.h"

namespace lacuna::test {
namespace {

/// Whether `call` throws a `Kind`, and not one derived from it.
template <class Kind, class Call>
bool throws_exactly(const Call& call) {
  try {
    call();
    if (cuda::is_available()) cuda::synchronize();
  } catch (const Error& error) {
    return typeid(error) == typeid(Kind);
  }
  return false;
}
#define EXPECT_KIND(Kind, call) EXPECT_TRUE(throws_exactly<Kind>([&] { static_cast<void>(call); }))

LACUNA_SUITE(ErrorKinds, devices());

TEST_P(ErrorKinds, TellWhatIsWrongWithAnArgument) {
  const Tensor x = dense({{1, 2}, {3, 4}});

  EXPECT_KIND(IndexError, x[2]);
  EXPECT_KIND(IndexError, x.sum(2));
  EXPECT_KIND(IndexError, x.index_select(0, longs({2})));
  EXPECT_KIND(IndexError, sparse_coo_tensor(longs({{0, 5}}), x[0], {3}));
  EXPECT_KIND(IndexError, sparse::Segments(longs({0, 5}), 3));
  EXPECT_KIND(TypeError, x.index_select(0, x[0]));
  EXPECT_KIND(TypeError, sparse::softmax(x, 1));
  EXPECT_KIND(TypeError, x.to_sparse().exp());
  EXPECT_KIND(TypeError, mm(x, x.to(kFloat32)));
  EXPECT_KIND(ValueError, x + dense({1, 2, 3}));
  EXPECT_KIND(ValueError, dropout(x, 1.5, true));
  EXPECT_KIND(ValueError, bernoulli(x));
  EXPECT_KIND(OutOfMemoryError, empty({int64_t{1} << 58}, x.options()));
  EXPECT_KIND(Error, x.sum().backward());
}

TEST_P(ErrorKinds, SurviveTheNameOfAFileBeingAdded) {
  EXPECT_KIND(Error, io::load("no/such/file.mtx"));
  EXPECT_KIND(ValueError, io::save(dense({1}), "no_such.format"));
}

}  // namespace
}  // namespace lacuna::test
