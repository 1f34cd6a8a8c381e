find_package(GTest CONFIG REQUIRED)

cmake_path(SET default_data NORMALIZE ${PROJECT_SOURCE_DIR}/../shared/data)
set(LACUNA_DATA_DIR ${default_data} CACHE PATH "Real data files; tests skip if they are absent")

set(LACUNA_TEST_FILES "*/*.cpp" CACHE STRING "Globs of the test files to build, under tests/")

file(GLOB harness CONFIGURE_DEPENDS harness/*.cpp)
add_library(lacuna_harness OBJECT ${harness})
target_include_directories(lacuna_harness PUBLIC . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(lacuna_harness PUBLIC lacuna::lacuna GTest::gmock fmt::fmt hwy::hwy)
target_compile_definitions(lacuna_harness PUBLIC
  LACUNA_DATA_DIR="${LACUNA_DATA_DIR}" LACUNA_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
lacuna_warnings(lacuna_harness)
lacuna_join_folders(lacuna_harness)

file(GLOB sources CONFIGURE_DEPENDS ${LACUNA_TEST_FILES})
list(FILTER sources EXCLUDE REGEX "/tests/(distributed|harness|package)/[^/]*$")
add_executable(lacuna_tests ${sources})
target_link_libraries(lacuna_tests PRIVATE lacuna_harness LibArchive::LibArchive)
lacuna_warnings(lacuna_tests)
lacuna_join_folders(lacuna_tests)

# Optimising test bodies costs far more time than it saves. The harness and the model of the
# random programs hold the long loops.
target_compile_options(lacuna_tests PRIVATE -O0)
target_compile_options(lacuna_harness PRIVATE -O1)
file(GLOB model CONFIGURE_DEPENDS programs/*.cpp)
list(FILTER model EXCLUDE REGEX "/(menu|programs_test|routes|training_test)\\.cpp$")
set_source_files_properties(${model} PROPERTIES COMPILE_OPTIONS -O1)

if(TARGET lacuna::distributed)
  add_subdirectory(distributed)
endif()

# These examples check their own results, and docs/research.md quotes them.
foreach(example IN ITEMS new_op poisson)
  if(TARGET ${example})
    add_test(NAME example.${example} COMMAND ${example})
  endif()
endforeach()

add_subdirectory(manual)

if(LACUNA_TEST_FILES STREQUAL "*/*.cpp")
  add_subdirectory(stress)
endif()

set(registration ${CMAKE_CURRENT_BINARY_DIR}/registration.cmake)
file(GENERATE OUTPUT ${registration} CONTENT "
set(program \"${CMAKE_CROSSCOMPILING_EMULATOR}\" \"$<TARGET_FILE:lacuna_tests>\")
include(\"${CMAKE_CURRENT_SOURCE_DIR}/RegisterSuites.cmake\")
")
set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${registration})
