cmake_minimum_required(VERSION 3.25)
project(train LANGUAGES CXX)

find_package(lacuna 0.1 REQUIRED COMPONENTS distributed)
add_executable(train train_on_ranks.cpp)
target_link_libraries(train PRIVATE lacuna::distributed)
