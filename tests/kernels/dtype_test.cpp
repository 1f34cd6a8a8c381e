#include "harness/fixture.h"
#include "kernels/portable.h"

namespace lacuna::test {
namespace {

constexpr auto kSizeOf = [](auto element) { return sizeof(element); };

TEST(DtypeVisitors, RaiseForADtypeThatTheyHaveNoTypeFor) {
  EXPECT_EQ(kernels::visit_floating(kFloat64, kSizeOf), 8U);
  EXPECT_EQ(kernels::visit_compute(kInt32, kSizeOf), 4U);

  EXPECT_RAISES(kernels::visit_floating(kBFloat16, kSizeOf), "bfloat16", "float32 or float64");
  EXPECT_RAISES(kernels::visit_reduced_floating(kFloat32, kSizeOf), "float16 or bfloat16");
  EXPECT_RAISES(kernels::visit_index(kUInt8, kSizeOf), "uint8", "int32 or int64");
  EXPECT_RAISES(kernels::visit_compute(kFloat16, kSizeOf), "float16");
  // NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange)
  EXPECT_RAISES(empty({2}, static_cast<ScalarType>(200)), "unknown", "ScalarType");
}

TEST(DtypeKinds, DecidePromotionBeforeSizesDo) {
  EXPECT_EQ(dtype_kind(kBool), DtypeKind::Bool);
  EXPECT_EQ(dtype_kind(kUInt8), DtypeKind::Integer);
  EXPECT_EQ(dtype_kind(kBFloat16), DtypeKind::Floating);
  EXPECT_TRUE(isReducedFloatingType(kFloat16));
  EXPECT_FALSE(isReducedFloatingType(kInt16));

  for (const auto [a, b, result] : {std::array{kInt64, kFloat16, kFloat16},
                                    {kBool, kInt8, kInt8},
                                    {kUInt8, kInt8, kInt16},
                                    {kUInt8, kInt32, kInt32},
                                    {kFloat16, kBFloat16, kFloat32},
                                    {kBFloat16, kFloat64, kFloat64}}) {
    EXPECT_EQ(promote_types(a, b), result);
    EXPECT_EQ(promote_types(b, a), result);
  }
}

}  // namespace
}  // namespace lacuna::test
