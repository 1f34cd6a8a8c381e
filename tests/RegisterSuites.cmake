# CTest reads this file. It makes one entry of each suite in `program`, since a process per case
# would take minutes, and another of the suite's GPU cases, so that skipping them shows.

execute_process(COMMAND ${program} --gtest_list_tests OUTPUT_VARIABLE listing RESULT_VARIABLE status)
if(NOT status EQUAL 0)
  # The entry fails in the same way, and shows why.
  add_test(lacuna_tests ${program} --gtest_list_tests)
  return()
endif()

function(add_entry name filter)
  add_test(${name} ${program} --gtest_brief=1 --gtest_filter=${filter})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

string(REGEX REPLACE " +#[^\n]*" "" listing "${listing}")
string(REGEX MATCHALL "[^ \n]+\\.(\n  [^\n]+)+" suites "${listing}")
foreach(cases IN LISTS suites)
  string(REGEX MATCH "^[^.]+" suite "${cases}")
  string(REGEX REPLACE "\n[^\n]*[/_]cuda" "" cpu_cases "${cases}")
  if(cpu_cases MATCHES "\n")
    add_entry(${suite} "${suite}.*-*/cuda:*_cuda")
  endif()
  if(NOT cpu_cases STREQUAL cases)
    add_entry(${suite}.cuda "${suite}.*/cuda:${suite}.*_cuda")
    if(cpu_cases MATCHES "\n")
      set_tests_properties(${suite} PROPERTIES LABELS has_gpu_twin)
    endif()
  endif()
endforeach()
