cmake_minimum_required(VERSION 3.25)
project(train LANGUAGES CXX)

include(FetchContent)
FetchContent_Declare(lacuna GIT_REPOSITORY ${LACUNA_URL} GIT_TAG main)
FetchContent_MakeAvailable(lacuna)

add_executable(train train.cpp)
target_link_libraries(train PRIVATE lacuna::lacuna)
