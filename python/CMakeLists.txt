find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
# With nanobind's own code in a separate package, one binary serves every Python from 3.10 on.
nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS BACKEND_MODULE nanobind_backend ${sources})
target_include_directories(_core PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(_core SYSTEM PRIVATE ${LACUNA_DLPACK_INCLUDE_DIR})
target_link_libraries(_core PRIVATE lacuna fmt::fmt OpenMP::OpenMP_CXX)
# It exports nothing of lacuna's, and needs no library that only the file readers use.
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL LINKER:--as-needed)
set_target_properties(_core PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
lacuna_warnings(_core)

install(TARGETS _core LIBRARY DESTINATION lacuna_torch COMPONENT python)
