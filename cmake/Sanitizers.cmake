# Builds the library with the sanitizers in LACUNA_SANITIZE. Programs get only the link flags, so
# their objects are those of a plain build, which ccache holds.
set(LACUNA_SANITIZE "" CACHE STRING "Sanitizers for the library: address,undefined or thread")
if(NOT LACUNA_SANITIZE)
  return()
endif()

# Instrumented code draws false warnings.
set(flags -fsanitize=${LACUNA_SANITIZE} -fno-sanitize-recover=all -O1 -g1 -fno-omit-frame-pointer -w)

if(LACUNA_SANITIZE MATCHES "address")
  # These three checks mostly repeat the address sanitizer's. Calls compile faster than inline checks.
  list(APPEND flags -fno-sanitize=null,object-size,vptr
       $<$<CXX_COMPILER_ID:GNU>:--param=asan-instrumentation-with-call-threshold=0>)
  # These would keep each vector of a kernel in memory, which takes minutes to compile.
  file(GLOB kernels src/cpu/*.cpp src/cuda/*.cpp)
  set_property(SOURCE ${kernels} TARGET_DIRECTORY lacuna APPEND PROPERTY COMPILE_OPTIONS
               -fno-sanitize=alignment,pointer-overflow -fno-sanitize-address-use-after-scope)
endif()

if(LACUNA_SANITIZE STREQUAL "thread")
  # TBB synchronises in its own library, out of the sanitizer's sight. So the one file that uses it
  # is left out, and announces each fork and join.
  set_property(SOURCE src/cpu/parallel.cpp TARGET_DIRECTORY lacuna APPEND PROPERTY COMPILE_OPTIONS
               -fno-sanitize=thread -DLACUNA_SHOWS_ORDER)
  # A program's own atomics, such as the counts of its handles, must be seen too.
  target_compile_options(lacuna INTERFACE -fsanitize=thread -g1)
endif()

target_compile_options(lacuna PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${flags}>")
if(TARGET lacuna_distributed)
  target_compile_options(lacuna_distributed PRIVATE ${flags})
endif()
target_link_options(lacuna PUBLIC -fsanitize=${LACUNA_SANITIZE})
