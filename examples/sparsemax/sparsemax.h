#pragma once

#include <lacuna/lacuna.h>

/// Sparsemax (Martins and Astudillo, 2016) over the stored entries of each row of a sparse float32
/// or float64 matrix on the CPU. Like softmax it makes each row sum to 1, but it gives small
/// entries exactly 0. Duplicates are summed first, and the result has the pattern of the coalesced
/// input.
lacuna::Tensor sparsemax(const lacuna::Tensor& input);
