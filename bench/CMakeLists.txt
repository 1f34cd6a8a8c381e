find_package(benchmark CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(lacuna_bench ${sources})
target_link_libraries(lacuna_bench PRIVATE lacuna::lacuna benchmark::benchmark CLI11::CLI11 fmt::fmt
  hwy::hwy)
lacuna_warnings(lacuna_bench)
set_source_files_properties(scaling.cpp PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/src)

add_executable(lacuna_bench_ops ops/main.cpp)
target_link_libraries(lacuna_bench_ops PRIVATE lacuna::lacuna hwy::hwy)
lacuna_warnings(lacuna_bench_ops)

# The scripts in files/ load this, and so meet SciPy and NumPy in one process.
add_library(lacuna_bridge MODULE files/bridge.cpp)
target_link_libraries(lacuna_bridge PRIVATE lacuna::lacuna)
lacuna_warnings(lacuna_bridge)

add_executable(lacuna_graph_layers graph_layers/main.cpp)
target_link_libraries(lacuna_graph_layers PRIVATE lacuna::lacuna)
lacuna_warnings(lacuna_graph_layers)

add_executable(lacuna_soak soak/main.cpp)
target_link_libraries(lacuna_soak PRIVATE lacuna::lacuna CLI11::CLI11 fmt::fmt)
lacuna_warnings(lacuna_soak)

if(TARGET lacuna::distributed)
  add_executable(lacuna_bench_distributed distributed/main.cpp)
  target_link_libraries(lacuna_bench_distributed PRIVATE lacuna::distributed fmt::fmt)
  lacuna_warnings(lacuna_bench_distributed)
endif()
