add_library(lacuna)
add_library(lacuna::lacuna ALIAS lacuna)

# Each folder is one layer; docs/architecture.md says which may include which.
foreach(layer support runtime kernels cpu tensor autograd sparse ops pictures nn graph optim data io)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*.cpp)
  target_sources(lacuna PRIVATE ${sources})
endforeach()
add_subdirectory(cuda)

find_path(LACUNA_CBLAS_INCLUDE_DIR cblas.h PATH_SUFFIXES openblas-openmp openblas REQUIRED)
find_path(LACUNA_FAST_FLOAT_INCLUDE_DIR fast_float/fast_float.h REQUIRED)
find_path(LACUNA_JSON_INCLUDE_DIR nlohmann/json.hpp REQUIRED)
find_path(LACUNA_DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)
find_path(LACUNA_EIGEN_INCLUDE_DIR Eigen/SparseLU PATH_SUFFIXES eigen3 REQUIRED)

target_compile_features(lacuna PUBLIC cxx_std_20)
target_include_directories(lacuna
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(lacuna SYSTEM PRIVATE
  ${LACUNA_DNNL_INCLUDE_DIR} ${LACUNA_CBLAS_INCLUDE_DIR}
  ${LACUNA_FAST_FLOAT_INCLUDE_DIR} ${LACUNA_JSON_INCLUDE_DIR} ${LACUNA_DLPACK_INCLUDE_DIR})
set_source_files_properties(sparse/linalg/factorization.cpp PROPERTIES
  COMPILE_OPTIONS "-isystem${LACUNA_EIGEN_INCLUDE_DIR}")
target_link_libraries(lacuna PRIVATE
  Threads::Threads TBB::tbb hwy::hwy fmt::fmt OpenMP::OpenMP_CXX lacuna::DNNL lacuna::CBLAS
  ZLIB::ZLIB LibArchive::LibArchive)

# Integer tensors wrap on overflow, and NaN keeps its meaning whatever flags a parent project sets.
# The last two let loops with a select or a square root vectorise, and change no result.
target_compile_options(lacuna PRIVATE
  "$<$<COMPILE_LANGUAGE:CXX>:-fwrapv;-fno-fast-math;-fno-math-errno;-fno-trapping-math>"
  "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fno-semantic-interposition>")
# Kernels are built for AVX-512, AVX2 and NEON, and for plain scalars as the fallback. Highway's
# other fallback, EMU128, gives 0 for a division by 0.
# HWY_NEON demands AES, which a Raspberry Pi 4 lacks. The next bit is HWY_NEON_WITHOUT_AES, a name
# that Highway 1.0.3 does not have, nor need.
set(simd_targets "HWY_AVX3|HWY_AVX2|HWY_NEON|2*HWY_NEON|HWY_SCALAR")
target_compile_definitions(lacuna PRIVATE
  "$<$<COMPILE_LANGUAGE:CXX>:HWY_BROKEN_EMU128=1;HWY_DISABLED_TARGETS=(~(${simd_targets}))>")
set_target_properties(lacuna PROPERTIES
  POSITION_INDEPENDENT_CODE ON
  # Static and shared builds have the same objects.
  DEFINE_SYMBOL ""
  # An installed library must load the same OpenBLAS, wherever the system's default points.
  INSTALL_RPATH_USE_LINK_PATH ON
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
lacuna_warnings(lacuna)
if(LACUNA_UNITY)
  lacuna_join_folders(lacuna)
  # Their hot loops inline all that they can see, which in a whole folder takes a minute.
  set_source_files_properties(io/text/edge_list.cpp io/text/libsvm.cpp io/text/matrix_market.cpp io/text/smtx.cpp
    PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endif()

if(NOT PROJECT_IS_TOP_LEVEL)
  # The parent's warnings stay out of our headers, and its defaults that would break the library out
  # of our build.
  set_target_properties(lacuna PROPERTIES SYSTEM ON UNITY_BUILD OFF)
  set_property(TARGET lacuna PROPERTY CXX_VISIBILITY_PRESET)
endif()

add_subdirectory(distributed)
