# Runs unchanged on the simulator and on a real GPU, where GoogleTest may be missing.
add_executable(snug_driver_contract driver.cpp experiments.cpp fence_checks.cpp kernel_checks.cpp
  main.cpp mapping_checks.cpp reach_checks.cpp timings.cpp)
target_link_libraries(snug_driver_contract PRIVATE snug_cuda_headers Threads::Threads
  ${CMAKE_DL_LIBS})
set_target_properties(snug_driver_contract PROPERTIES UNITY_BUILD ${SNUG_UNITY})
install(TARGETS snug_driver_contract RUNTIME DESTINATION bin)

if(SNUG_BUILD_TESTS)
  add_test(NAME driver_contract COMMAND snug_driver_contract)
  add_test(NAME driver_experiments COMMAND snug_driver_contract --experiments)
  set_tests_properties(driver_contract driver_experiments PROPERTIES
    ENVIRONMENT LD_LIBRARY_PATH=$<TARGET_FILE_DIR:snug_sim>)
endif()
