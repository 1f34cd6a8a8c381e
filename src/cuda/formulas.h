#pragma once

#include <cmath>
#include <cstdlib>

#include "kernels/functions.h"
#include "kernels/portable.h"

namespace lacuna::gpu {
namespace math {

// nvcc gives all of <cmath> device overloads, so a new formula needs nothing from this file.
using namespace std;

template <class T>
LACUNA_PORTABLE T select(bool condition, T if_true, T if_false) {
  return condition ? if_true : if_false;
}

template <class T>
LACUNA_PORTABLE T quotient(T a, T b) {
  return a / b;
}

}  // namespace math

#include "kernels/formulas.inc"

}  // namespace lacuna::gpu
