#include "support/capture_stamp.h"

#include "support/check.h"

namespace lacuna {

void CaptureStamp::raise() {
  fail<Error>(
      "CUDAGraph: the step uses a sparse pattern in a way that has not been prepared yet. Run the "
      "step once before capturing it.");
}

}  // namespace lacuna
