// Random programs over the whole table of ops, against a dense float64 model. For a longer run, or
// to repeat one program, set LACUNA_PROGRAMS and LACUNA_FIRST_SEED. With the first set, a test also
// prints what it checked.

#include <bit>
#include <cctype>
#include <iostream>
#include <set>
#include <sstream>

#include "harness/fixture.h"
#include "programs/program.h"
#include "programs/seeds.h"
#include "table/row_test.h"

namespace lacuna::test::programs {
namespace {

int64_t raises_in(const Tally& tally) {
  int64_t count = 0;
  for (const auto& [reason, times] : tally.raises) count += times;
  return count;
}

/// The names of the rows that no program compared, in their values or their derivatives.
std::string rows_missed(const Tally& tally, int64_t Tally::Reach::*count) {
  std::string names;
  for (const auto& [op, aliasing, promotes] : menu().rows) {
    const auto found = tally.rows.find(&op);
    const bool applies = count == &Tally::Reach::values || table::has_gradient(op);
    if (applies && (found == tally.rows.end() || found->second.*count == 0)) names += " " + op.name;
  }
  return names;
}

void print(const Tally& tally) {
  std::cout << tally.steps << " steps, " << tally.void_values << " void values, "
            << tally.derivatives << " derivatives that agree, " << tally.void_derivatives
            << " void ones, " << raises_in(tally) << " raises:\n";
  for (const auto& [reason, times] : tally.raises)
    std::cout << "  " << times << " " << reason << "\n";
  std::cout << "Of " << menu().rows.size() << " rows, the values of these were missed:"
            << rows_missed(tally, &Tally::Reach::values)
            << "\nAnd the derivatives of these:" << rows_missed(tally, &Tally::Reach::derivatives)
            << "\n";
}

class ProgramTest : public DeviceTest {
 protected:
  /// Reports each kind of failure once, with a listing of its program.
  Tally run(int64_t elements, int64_t usual_count, int64_t usual_seed = 0) const {
    const Seeds seeds(usual_count, usual_seed);
    Tally tally;
    std::set<std::string> kinds;
    for (int64_t seed = seeds.first; seed < seeds.end; ++seed) {
      const std::string failure = failure_of(seed, elements, tally, nullptr);
      std::string kind = failure;
      std::erase_if(kind, [](unsigned char letter) { return std::isalpha(letter) == 0; });
      if (failure.empty() || !kinds.insert(kind).second) continue;
      std::ostringstream listing;
      Tally unused;
      failure_of(seed, elements, unused, &listing);
      ADD_FAILURE() << "seed " << seed << ": " << failure << "\n" << listing.str();
    }
    if (seeds.is_counted_by_user) print(tally);
    return tally;
  }

 private:
  std::string failure_of(int64_t seed, int64_t elements, Tally& tally,
                         std::ostream* listing) const {
    const size_t before = memory_stats(device()).allocated;
    try {
      Program(seed, elements, device(), tally, listing).run();
    } catch (const std::exception& error) {
      return error.what();
    }
    return memory_stats(device()).allocated == before ? "" : "the program leaked memory";
  }
};

class Programs : public ProgramTest {};
INSTANTIATE_TEST_SUITE_P(, Programs, testing::ValuesIn(devices()),
                         testing::PrintToStringParamName());

TEST_P(Programs, OnTinyTensorsAgreeWithTheModel) {
  // Small kernels are slow on a GPU.
  const Tally tally = run(kTiny, device().is_cpu() ? 4000 : 100);

  if (tally.steps < 20'000) return;
  // Programs that mostly raise, or sit on kinks, would check nothing.
  EXPECT_LT(raises_in(tally), tally.steps / 8);
  EXPECT_LT(tally.void_values, tally.steps / 1000);
  EXPECT_LT(tally.void_derivatives, tally.derivatives / 10);
}

TEST_P(Programs, OnTensorsOfSeveralTasksAgreeWithTheModel) {
  run(80'000, device().is_cpu() ? 8 : 1);
}

class VectorPrograms : public ProgramTest {};
INSTANTIATE_TEST_SUITE_P(, VectorPrograms, testing::ValuesIn(targets()),
                         testing::PrintToStringParamName());

TEST_P(VectorPrograms, OnTensorsOfSeveralVectorsAgreeWithTheModel) {
  run(700, device().is_cpu() ? 200 : 20, 1000 * std::countr_zero<uint64_t>(setting().targets));
}

}  // namespace
}  // namespace lacuna::test::programs
