#pragma once

namespace lacuna::test {

/// Whether the program runs under a sanitizer. Tests may be compiled without knowing.
bool is_sanitized();

}  // namespace lacuna::test
