#pragma once

#include "runtime/allocator.h"

namespace lacuna::cpu {

runtime::Allocator& allocator();

}  // namespace lacuna::cpu
