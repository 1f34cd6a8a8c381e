# Compiles and runs the code in the README and docs/, as extract.py describes.
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)

file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages} extract.py)
execute_process(COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/extract.py
                        ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_BINARY_DIR}
                OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "[^\n]+" listing "${listing}")

add_custom_target(manual)
foreach(line IN LISTS listing)
  separate_arguments(arguments UNIX_COMMAND "${line}")
  list(POP_FRONT arguments name program)
  set(target manual_${program})
  set(library lacuna::lacuna)
  set(launcher "")
  if(program MATCHES "^distributed_")
    set(library lacuna::distributed)
    set(launcher ${PROJECT_SOURCE_DIR}/tests/distributed/launch 2)
  endif()
  if(NOT TARGET ${library})
    continue()
  elseif(NOT TARGET ${target})
    add_executable(${target} ${CMAKE_CURRENT_BINARY_DIR}/${program}.cpp)
    target_include_directories(${target} PRIVATE ..)
    target_link_libraries(${target} PRIVATE ${library})
    target_compile_options(${target} PRIVATE -O0)
    add_dependencies(manual ${target})
  endif()
  if(NOT name STREQUAL "-")
    add_test(NAME manual.${name}
             COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/in-empty-folder ${launcher}
                     ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:${target}> ${arguments})
  endif()
endforeach()
