# Decides from LACUNA_CUDA whether nvcc builds the CUDA back end, and for which GPUs. Sets
# LACUNA_WITH_CUDA, which is off for the emulated device since that needs no toolkit, and
# LACUNA_WITH_CUDNN.
set(LACUNA_WITH_CUDA OFF)
set(LACUNA_WITH_CUDNN OFF)
option(LACUNA_CUDNN "Run convolutions on cuDNN, if it is found" ON)
set(lacuna_oldest_cuda 13.0)
# The oldest architecture that this CUDA supports. Its PTX runs on every later GPU.
set(lacuna_portable_architecture 75)

# The architectures of this machine's GPUs, or else the portable one. Each gets code and PTX.
function(lacuna_default_architectures result)
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                  OUTPUT_VARIABLE capabilities ERROR_QUIET)
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-arch OUTPUT_VARIABLE known ERROR_QUIET)
  string(REGEX MATCHALL "[0-9]+\\.[0-9]" capabilities "${capabilities}")
  string(REGEX MATCHALL "[0-9]+" known "${known}")
  set(architectures "")
  foreach(capability IN LISTS capabilities)
    string(REPLACE "." "" architecture ${capability})
    if(architecture IN_LIST known)
      list(APPEND architectures ${architecture})
    endif()
  endforeach()
  if(NOT architectures)
    set(architectures ${lacuna_portable_architecture})
  endif()
  list(REMOVE_DUPLICATES architectures)
  set(${result} ${architectures} PARENT_SCOPE)
endfunction()

if(LACUNA_CUDA STREQUAL "EMULATED")
  message(STATUS "lacuna: CUDA is emulated on the host, for testing only")
  return()
elseif(LACUNA_CUDA STREQUAL "OFF")
  message(STATUS "lacuna: CUDA is off")
  return()
elseif(NOT LACUNA_CUDA MATCHES "^(AUTO|ON)$")
  message(FATAL_ERROR "LACUNA_CUDA is \"${LACUNA_CUDA}\". Set it to AUTO, ON, OFF or EMULATED.")
endif()

# check_language caches a failure, which would hide a toolkit that is installed later.
if(NOT CMAKE_CUDA_COMPILER)
  unset(CMAKE_CUDA_COMPILER CACHE)
endif()
include(CheckLanguage)
check_language(CUDA)

if(CMAKE_CUDA_COMPILER)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    # Not cached, where it would become a parent project's choice too.
    lacuna_default_architectures(CMAKE_CUDA_ARCHITECTURES)
  endif()
  enable_language(CUDA)
endif()

if(CMAKE_CUDA_COMPILER_ID STREQUAL "NVIDIA"
   AND CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL lacuna_oldest_cuda)
  set(LACUNA_WITH_CUDA ON)
  message(STATUS "lacuna: CUDA ${CMAKE_CUDA_COMPILER_VERSION}, "
                 "for architectures ${CMAKE_CUDA_ARCHITECTURES}")
elseif(LACUNA_CUDA STREQUAL "ON")
  message(FATAL_ERROR "LACUNA_CUDA is ON, but no working nvcc ${lacuna_oldest_cuda} or later was "
                      "found. Put one on PATH, or name it in CMAKE_CUDA_COMPILER.")
else()
  message(STATUS "lacuna: CUDA is off, as no working nvcc ${lacuna_oldest_cuda} or later was found")
endif()

if(LACUNA_WITH_CUDA AND LACUNA_CUDNN)
  find_path(LACUNA_CUDNN_INCLUDE_DIR cudnn.h HINTS ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  find_library(LACUNA_CUDNN_LIBRARY cudnn HINTS ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES})
  if(LACUNA_CUDNN_INCLUDE_DIR AND LACUNA_CUDNN_LIBRARY)
    set(LACUNA_WITH_CUDNN ON)
    message(STATUS "lacuna: cuDNN is ${LACUNA_CUDNN_LIBRARY}")
  else()
    message(STATUS "lacuna: cuDNN was not found, so GPU convolutions are cuBLAS products")
  endif()
endif()
