# A project of its own, which needs only an installed lacuna.
cmake_minimum_required(VERSION 3.25)
project(sparsemax LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_package(lacuna 0.1 REQUIRED)

add_executable(sparsemax main.cpp sparsemax.cpp)
target_link_libraries(sparsemax PRIVATE lacuna::lacuna)
