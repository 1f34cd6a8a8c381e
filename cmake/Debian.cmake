# Lets CPack build a Debian package with the library, its headers and its CMake package.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME liblacuna-dev)
set(CPACK_PACKAGE_CONTACT "The lacuna authors")
set(CPACK_PACKAGE_DESCRIPTION "It has libtorch's names, and derivatives for every sparse op.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)

if(BUILD_SHARED_LIBS)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  # This also has ldconfig run after installing.
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  # The library names OpenBLAS alone, which would let any variant do.
  set(depends libopenblas0-openmp)
else()
  # Those of Dependencies.cmake.
  set(depends libtbb-dev libhwy-dev libfmt-dev zlib1g-dev libdnnl-dev libopenblas-openmp-dev
              libarchive-dev)
endif()
list(JOIN depends ", " CPACK_DEBIAN_PACKAGE_DEPENDS)

include(CPack)
