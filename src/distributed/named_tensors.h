#pragma once

#include <vector>

#include "lacuna/distributed/process_group.h"
#include "lacuna/io.h"

namespace lacuna::distributed {

/// On rank 0, copies on the CPU of the tensors of each rank, which need have nothing in common.
std::vector<io::NamedTensors> gather_on_rank_0(const ProcessGroup& group,
                                               const io::NamedTensors& own);

}  // namespace lacuna::distributed
