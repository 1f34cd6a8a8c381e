#pragma once

#include <cstdint>
#include <cstdlib>
#include <optional>
#include <string>

namespace lacuna::test::programs {

/// The programs to run: the usual ones, or those that LACUNA_FIRST_SEED and LACUNA_PROGRAMS name.
struct Seeds {
  explicit Seeds(int64_t usual_count, int64_t usual_first = 0)
      : first(from_environment("LACUNA_FIRST_SEED").value_or(usual_first)),
        end(first + from_environment("LACUNA_PROGRAMS").value_or(usual_count)),
        is_counted_by_user(from_environment("LACUNA_PROGRAMS").has_value()) {}

  static std::optional<int64_t> from_environment(const char* name) {
    const char* text = std::getenv(name);
    return text != nullptr ? std::optional(std::stoll(text)) : std::nullopt;
  }

  int64_t first;
  int64_t end;
  bool is_counted_by_user;
};

}  // namespace lacuna::test::programs
