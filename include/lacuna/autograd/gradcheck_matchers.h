#pragma once

#include <ostream>
#include <utility>

#include "lacuna/autograd/gradcheck.h"

// Matchers for GoogleTest 1.11 or later, which needs no base class for them:
//
//   EXPECT_THAT(function, PassesGradcheck({a, x}));

namespace lacuna::autograd {

struct GradcheckMatcher {
  using is_gtest_matcher = void;

  bool MatchAndExplain(const CheckedFunction& function, std::ostream* explanation) const {
    const GradcheckResult result = check(function, inputs, options);
    if (explanation != nullptr) *explanation << result;
    return result.passed;
  }
  void DescribeTo(std::ostream* stream) const { *stream << "passes " << name; }
  void DescribeNegationTo(std::ostream* stream) const { *stream << "fails " << name; }

  const char* name;
  decltype(&gradcheck) check;
  variable_list inputs;
  GradcheckOptions options;
};

/// Matches a function that passes `gradcheck` at `inputs`, and otherwise prints the verdict.
inline GradcheckMatcher PassesGradcheck(variable_list inputs,
                                        const GradcheckOptions& options = {}) {
  return {"gradcheck", gradcheck, std::move(inputs), options};
}

/// The same with `gradgradcheck`.
inline GradcheckMatcher PassesGradgradcheck(variable_list inputs,
                                            const GradcheckOptions& options = {}) {
  return {"gradgradcheck", gradgradcheck, std::move(inputs), options};
}

}  // namespace lacuna::autograd
