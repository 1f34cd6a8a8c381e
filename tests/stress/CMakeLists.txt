# A program that has an allocator, TBB loops and OpenMP loops of its own, as a user's may.
file(GLOB sources CONFIGURE_DEPENDS host/*.cpp)
add_executable(lacuna_host_tests ${sources} ../harness/sanitizers.cpp ../harness/shortage.cpp)
target_link_libraries(lacuna_host_tests PRIVATE TBB::tbb OpenMP::OpenMP_CXX)
target_include_directories(lacuna_host_tests PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(lacuna_host_tests PRIVATE -O0)
lacuna_join_folders(lacuna_host_tests)
foreach(suite IN ITEMS FailedAllocation RefusedTensor InterruptedCheckpoint HostLoops ThreadCount Leaks)
  add_test(NAME ${suite} COMMAND lacuna_host_tests --gtest_brief=1 --gtest_filter=${suite}.*)
endforeach()

# It takes minutes and 13 GB, so it is built and run only by name.
add_executable(lacuna_large_tests EXCLUDE_FROM_ALL large/large_test.cpp)

foreach(program IN ITEMS lacuna_host_tests lacuna_large_tests)
  target_include_directories(${program} PRIVATE ..)
  target_link_libraries(${program} PRIVATE lacuna::lacuna GTest::gmock_main)
  lacuna_warnings(${program})
endforeach()
