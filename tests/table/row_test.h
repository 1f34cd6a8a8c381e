#pragma once

#include <algorithm>
#include <cstdlib>
#include <tuple>

#include "harness/fixture.h"
#include "table/cases.h"
#include "table/rows.h"

// What the suites that run rows share.

namespace lacuna::test::table {

inline const Ops& all_ops() {
  static const Ops kTable = math_ops() + elementwise_ops() + dense_ops() + statistics_ops() +
                            rearrange_ops() + indexing_ops() + product_ops() + conversion_ops() +
                            sparse_arithmetic_ops() + sparse_reduction_ops() + sparse_shape_ops() +
                            sparse_product_ops() + layer_ops() + network_ops();
  return kTable;
}

inline bool has_gradient(const Op& op) {
  const Traits& traits = op.traits;
  return traits.differentiable && traits.dtypes != Dtypes::Integral &&
         isFloatingType(traits.result(kFloat64));
}

inline bool keeps_float64(const Op& op) {
  return has_gradient(op) && op.traits.result(kFloat64) == kFloat64;
}

inline bool is_accepted(const Sample& sample) { return !sample.refused; }

/// Rows under test in one setting.
class RowTest : public SettingTest,
                public testing::WithParamInterface<std::tuple<const Op*, Setting>> {
 public:
  const Setting& setting() const override { return std::get<1>(GetParam()); }

 protected:
  static const Op& op() { return *std::get<0>(GetParam()); }

  static bool takes(ScalarType dtype) {
    const Dtypes dtypes = op().traits.dtypes;
    if (isFloatingType(dtype)) return dtypes != Dtypes::Integral;
    return dtypes != Dtypes::Floating && (dtypes != Dtypes::Numbers || dtype != kBool);
  }

  static ScalarType widest() { return takes(kFloat64) ? kFloat64 : kInt64; }

  /// Calls `check` on each sample in each of its forms, up to the first failure. The code that
  /// tells layouts apart serves both devices, so the GPU, which may be emulated, takes the forms by
  /// turns. With `LACUNA_FORMS_BY_TURNS` set, so does the CPU.
  void for_each_case(Variant variant, const std::function<bool(const Sample&)>& wanted,
                     const std::function<void(const Sample&, const Case&, const Variant&)>& check) {
    size_t turn = sweeps_++;
    const bool by_turns =
        setting().device != kCPU || std::getenv("LACUNA_FORMS_BY_TURNS") != nullptr;
    for (const Sample& sample : op().samples) {
      if (!wanted(sample)) continue;
      const std::vector<Form> forms = forms_of(sample);
      const size_t step = by_turns ? std::min<size_t>(forms.size(), 4) : 1;
      for (size_t i = turn++ % step; i < forms.size(); i += step) {
        if (HasFailure()) return;
        variant.form = forms[i];
        SCOPED_TRACE(describe(sample, variant));
        try {
          check(sample, make_case(sample, variant, device()), variant);
        } catch (const std::exception& error) {
          ADD_FAILURE() << "raised: " << error.what();
        }
      }
    }
  }

 private:
  size_t sweeps_ = 0;
};

inline auto rows(bool (*wanted)(const Op&), const std::vector<Setting>& settings) {
  std::vector<RowTest::ParamType> chosen;
  for (const Op& op : all_ops()) {
    if (!wanted(op)) continue;
    for (const Setting& setting : settings) chosen.emplace_back(&op, setting);
  }
  return testing::ValuesIn(chosen);
}

inline std::string row_name(const testing::TestParamInfo<RowTest::ParamType>& row) {
  return std::get<0>(row.param)->name + "_" + std::get<1>(row.param).name;
}

}  // namespace lacuna::test::table
