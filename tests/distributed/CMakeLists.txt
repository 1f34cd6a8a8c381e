file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(lacuna_distributed_tests ${sources})
target_link_libraries(lacuna_distributed_tests PRIVATE lacuna::distributed lacuna_harness)
lacuna_join_folders(lacuna_distributed_tests)
if(TARGET lacuna::NCCL OR LACUNA_CUDA STREQUAL "EMULATED")
  target_compile_definitions(lacuna_distributed_tests PRIVATE LACUNA_EXCHANGES_GPU_TENSORS)
endif()

add_executable(lacuna_distributed_job job.cpp)
target_link_libraries(lacuna_distributed_job PRIVATE lacuna::distributed)

foreach(target IN ITEMS lacuna_distributed_tests lacuna_distributed_job)
  target_compile_options(${target} PRIVATE -O0)
  lacuna_warnings(${target})
endforeach()

function(add_distributed_test name script)
  add_test(NAME distributed.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${ARGN})
  set_tests_properties(distributed.${name} PROPERTIES
    LABELS distributed TIMEOUT 120 PROCESSORS 2 SKIP_RETURN_CODE 77)
endfunction()

set(tests $<TARGET_FILE:lacuna_distributed_tests> --gtest_brief=1)
foreach(ranks IN ITEMS 2 3)
  add_distributed_test(${ranks}_ranks launch ${ranks} ${tests} --gtest_filter=-*cuda)
  add_distributed_test(${ranks}_ranks.cuda launch ${ranks} ${tests} --gtest_filter=*cuda)
endforeach()

foreach(scenario IN ITEMS early_exit timeout kill_and_resume)
  add_distributed_test(${scenario} scenarios ${scenario} $<TARGET_FILE:lacuna_distributed_job>)
endforeach()
if(TARGET distributed_gcn)
  foreach(example IN ITEMS gcn recommender)
    add_distributed_test(${example} scenarios ${example} $<TARGET_FILE_DIR:recommender>
                         ${LACUNA_DATA_DIR})
  endforeach()
endif()
