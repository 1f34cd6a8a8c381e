#include "distributed/transport.h"

namespace lacuna::distributed {

const GpuTransportMaker make_gpu_transport = nullptr;

}  // namespace lacuna::distributed
