#pragma once

#include <stdexcept>

namespace lacuna {

/// What lacuna throws. The message names the op, the argument and the remedy. Bad arguments raise
/// one of the kinds below, and a plain `Error` is about a state or the system.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// An index or a dim is out of range.
class IndexError : public Error {
 public:
  using Error::Error;
};

/// An argument has the wrong dtype, or is sparse where it must be dense or the reverse.
class TypeError : public Error {
 public:
  using Error::Error;
};

/// An argument has the wrong sizes, device or value, or a file is malformed.
class ValueError : public Error {
 public:
  using Error::Error;
};

/// A tensor does not fit its device. Smaller allocations throw `std::bad_alloc`.
class OutOfMemoryError : public Error {
 public:
  using Error::Error;
};

}  // namespace lacuna
