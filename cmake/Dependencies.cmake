# The libraries that lacuna links. The installed package reads this file too, since a program that
# links the static library needs them all.
find_package(Threads REQUIRED)
# A parent project may have built these three itself.
if(NOT TARGET TBB::tbb)
  find_package(TBB CONFIG REQUIRED)
endif()
if(NOT TARGET hwy::hwy)
  find_package(hwy CONFIG REQUIRED)
endif()
if(NOT TARGET fmt::fmt)
  find_package(fmt CONFIG REQUIRED)
endif()
find_package(ZLIB REQUIRED)
find_package(LibArchive REQUIRED)
# Only to keep oneDNN and OpenBLAS from starting threads of their own.
find_package(OpenMP REQUIRED COMPONENTS CXX)

# Debian's package file for oneDNN demands OpenCL, which CPU code does not need.
find_library(LACUNA_DNNL_LIBRARY dnnl REQUIRED)
find_path(LACUNA_DNNL_INCLUDE_DIR dnnl.h REQUIRED)
# Debian keeps each threading variant of OpenBLAS in a folder of its own.
find_library(LACUNA_CBLAS_LIBRARY NAMES openblas cblas blas PATH_SUFFIXES openblas-openmp REQUIRED)

set(lacuna_plain_libraries DNNL CBLAS)
if(LACUNA_WITH_CUDNN)
  find_library(LACUNA_CUDNN_LIBRARY cudnn HINTS ${lacuna_cudnn_folder} REQUIRED)
  list(APPEND lacuna_plain_libraries CUDNN)
endif()

foreach(name IN LISTS lacuna_plain_libraries)
  if(NOT TARGET lacuna::${name})
    add_library(lacuna::${name} UNKNOWN IMPORTED)
    set_target_properties(lacuna::${name} PROPERTIES IMPORTED_LOCATION ${LACUNA_${name}_LIBRARY})
  endif()
endforeach()

# Stops unless `condition`, in C++, holds for the library `name` that was found. Only a build that
# runs on one thread or on OpenMP can be held to one thread in each of lacuna's tasks.
function(lacuna_check_threading name declarations condition remedy)
  set(library ${LACUNA_${name}_LIBRARY})
  if(library STREQUAL "${LACUNA_${name}_CHECKED}")
    return()
  endif()
  if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
    try_run(lacuna_status lacuna_is_built
      SOURCE_FROM_CONTENT threading.cpp "${declarations}\nint main() { return (${condition}) ? 0 : 3; }"
      CMAKE_FLAGS -DINCLUDE_DIRECTORIES=${LACUNA_DNNL_INCLUDE_DIR}
      LINK_LIBRARIES lacuna::${name} OpenMP::OpenMP_CXX NO_CACHE)
  endif()
  if(lacuna_is_built AND lacuna_status EQUAL 3)
    # The next run searches again.
    unset(LACUNA_${name}_LIBRARY CACHE)
    message(FATAL_ERROR "${library} is not built for OpenMP, so lacuna cannot control its threads. "
                        "Install ${remedy}, or set LACUNA_${name}_LIBRARY to such a build.")
  elseif(NOT lacuna_is_built OR NOT lacuna_status EQUAL 0)
    message(WARNING "No program can be run to ask ${library} for its threads. It must use OpenMP.")
  endif()
  set(LACUNA_${name}_CHECKED ${library} CACHE INTERNAL "")
endfunction()

# OpenBLAS's serial variant is not safe to call from two threads. Another BLAS lacks the function.
lacuna_check_threading(CBLAS [[
  extern "C" __attribute__((weak)) int openblas_get_parallel();
  extern "C" void cblas_dgemm();
  void (*volatile keeps_it_linked)() = cblas_dgemm;]]
  "!openblas_get_parallel || openblas_get_parallel() == 2"
  "Debian's libopenblas-openmp-dev or conda's openblas=*=openmp*")
lacuna_check_threading(DNNL "#include <dnnl.h>"
  "dnnl_version()->cpu_runtime == DNNL_RUNTIME_OMP || dnnl_version()->cpu_runtime == DNNL_RUNTIME_SEQ"
  "Debian's libdnnl-dev or conda's onednn=*=omp*")

if(LACUNA_WITH_CUDA)
  find_package(CUDAToolkit REQUIRED)
endif()
