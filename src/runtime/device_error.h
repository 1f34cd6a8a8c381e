#pragma once

#include <cstdint>

// Errors that a GPU kernel finds in the data. It flags one and carries on with a harmless value,
// and the host raises it after its next wait.

namespace lacuna::runtime {

/// The message for a bad element. Both texts are literals, as they outlive the call. In `format`,
/// {0} is `op`, {1} the element's position, {2} its value, {3} the size and {4} `detail`.
struct ErrorFormat {
  const char* format;
  const char* op;
  int64_t detail = 0;
  /// Whether it is an `IndexError`, rather than a `ValueError`.
  bool is_index = true;
};

struct DeviceError {
  ErrorFormat error_format;
  int64_t position;
  int64_t value;
  int64_t size;

  [[noreturn]] void raise() const;
};

/// Where one GPU's kernels report.
struct DeviceErrorFlag {
  struct Record {
    /// The thread that changes this from 0 writes the rest.
    int32_t claimed;
    DeviceError error;
  };

  /// On the device.
  Record* record;
  /// In pinned memory, so that the host learns of an error without a copy.
  volatile int32_t* raised;
};

/// Of the current device.
DeviceErrorFlag device_error_flag();
/// Device memory that is not 0 while the current device has an error to report. Null if none of
/// its kernels could have flagged one.
const int32_t* device_error_word();
/// While it is set, the kernels that this thread launches do nothing if they find an error flagged.
/// That keeps what was computed from a bad element out of the parameters that in-place ops write.
inline constinit thread_local bool halts_at_device_error = false;
/// What such a kernel tests. Null if it need not.
inline const int32_t* halt_flag() { return halts_at_device_error ? device_error_word() : nullptr; }
/// Raises the error that any GPU has flagged, and clears it.
void raise_device_error();

}  // namespace lacuna::runtime
