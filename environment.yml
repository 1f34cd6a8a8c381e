# A second toolchain: clang and the current libraries of conda-forge. docs/getting-started.md has
# the commands.
name: lacuna
channels:
  - conda-forge
dependencies:
  - clangxx
  - llvm-openmp
  - cmake
  - ninja
  - tbb-devel
  - libhwy
  - onednn >=3 omp*
  - openblas=*=openmp*
  - fmt
  - fast_float
  - nlohmann_json
  - eigen
  - zlib
  - libarchive
  - dlpack
  # For the examples, tests and benchmarks.
  - cli11
  - gtest
  - gmock
  - benchmark
