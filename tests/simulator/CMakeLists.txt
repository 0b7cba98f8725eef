add_executable(snug_simulator_tests capture_test.cpp judge_test.cpp machine_test.cpp memory_test.cpp
  stream_test.cpp)
target_link_libraries(snug_simulator_tests PRIVATE snug_sim snug_cuda_headers GTest::gtest_main)
set_target_properties(snug_simulator_tests PROPERTIES UNITY_BUILD ${SNUG_UNITY})
add_test(NAME simulator COMMAND snug_simulator_tests)
