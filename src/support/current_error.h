#pragma once

#include <exception>
#include <string>

namespace lacuna {

/// The message of the exception that is being handled.
inline std::string current_error() {
  try {
    throw;
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "an exception that is no std::exception";
  }
}

}  // namespace lacuna
