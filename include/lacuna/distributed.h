#pragma once

// Training across processes. Link `lacuna::distributed`, and start the program with `mpirun`.

#include "lacuna/distributed/checkpoint.h"
#include "lacuna/distributed/data_parallel.h"
#include "lacuna/distributed/partitioned_matrix.h"
#include "lacuna/distributed/process_group.h"
#include "lacuna/distributed/prune_and_regrow.h"
#include "lacuna/distributed/sampler.h"
