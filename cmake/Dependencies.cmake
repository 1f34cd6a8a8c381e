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
# Only to keep oneDNN and OpenBLAS from starting threads of their own.
find_package(OpenMP REQUIRED COMPONENTS CXX)

# Debian's package file for oneDNN demands OpenCL, which CPU code does not need.
find_library(LACUNA_DNNL_LIBRARY dnnl REQUIRED)
# Debian keeps each threading variant of OpenBLAS in a folder of its own. The OpenMP one can be held
# to one thread per caller; the serial one is not safe to call from two threads.
find_library(LACUNA_CBLAS_LIBRARY NAMES openblas cblas blas PATH_SUFFIXES openblas-openmp REQUIRED)
# libzip's package file demands its command-line tools, which distributions package apart.
find_library(LACUNA_ZIP_LIBRARY zip REQUIRED)

set(lacuna_plain_libraries DNNL CBLAS ZIP)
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

if(LACUNA_WITH_CUDA)
  find_package(CUDAToolkit REQUIRED)
endif()
