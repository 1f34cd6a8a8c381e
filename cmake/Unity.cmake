# Most of the time that a small file takes to compile goes to its headers. So the tests are compiled
# a folder at a time, and so is the library for the sanitizers and for clang-tidy. Two files of one
# folder therefore must not give one name to two things, even in anonymous namespaces.
option(LACUNA_UNITY "Compile the library a folder at a time" OFF)
mark_as_advanced(LACUNA_UNITY)

# Joins the sources of `target` that lie under one folder of src/ or tests/. Kernels stay apart, since
# Highway compiles each file several times, and so does any file with flags of its own.
function(lacuna_join_folders target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  # GCC takes each joined file for a header.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources EXCLUDE REGEX "/src/(cpu|cuda)/([^/]*/)?[^/]*$")
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source OUTPUT_VARIABLE absolute)
    cmake_path(RELATIVE_PATH absolute BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE relative)
    string(REGEX REPLACE "^[^/]*/([^/]*)/.*" "\\1" group "${relative}")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP "${group}")
  endforeach()
endfunction()
