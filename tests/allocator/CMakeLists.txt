add_executable(snug_allocator_tests basics_test.cpp fault_test.cpp host_allocations.cpp
  options_test.cpp pool_test.cpp process_test.cpp spill_test.cpp stream_test.cpp verdict_test.cpp
  ${PROJECT_SOURCE_DIR}/allocator/spill/host_memory.cpp)  # which no public call can aim at a folder
target_include_directories(snug_allocator_tests PRIVATE ${PROJECT_SOURCE_DIR}/allocator)
target_link_libraries(snug_allocator_tests PRIVATE snug_model_library GTest::gtest_main)
target_compile_options(snug_allocator_tests PRIVATE -O0)  # it builds three times as fast
set_target_properties(snug_allocator_tests PROPERTIES UNITY_BUILD ${SNUG_UNITY} UNITY_BUILD_BATCH_SIZE 0)
add_test(NAME allocator COMMAND snug_allocator_tests --gtest_brief=1 --gtest_filter=-EachDriverCall.*)
if(NOT SNUG_SANITIZE MATCHES thread)
  add_test(NAME allocator_each_call COMMAND snug_allocator_tests --gtest_filter=EachDriverCall.*)
endif()
