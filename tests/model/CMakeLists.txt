add_library(snug_model_library STATIC
  audit.cpp gpu.cpp history.cpp program.cpp program_pools.cpp scenario.cpp shadow.cpp world.cpp)
target_include_directories(snug_model_library PUBLIC ..)
target_link_libraries(snug_model_library PUBLIC snug::snug snug_sim snug_trace snug_cuda_headers)
target_compile_options(snug_model_library PRIVATE -O1)  # it builds faster, and runs about as fast
set_target_properties(snug_model_library PROPERTIES UNITY_BUILD ${SNUG_UNITY} UNITY_BUILD_BATCH_SIZE 0)

add_executable(snug_model main.cpp)
target_link_libraries(snug_model PRIVATE snug_model_library)

add_executable(snug_steps steps.cpp)
target_link_libraries(snug_steps PRIVATE snug_model_library)

add_test(NAME model_threads COMMAND snug_model --operations 100000 --threads 3)
if(NOT SNUG_SANITIZE MATCHES thread)  # which would spend minutes on these, and they have one thread
  add_test(NAME model COMMAND snug_model --operations 300000)
  add_test(NAME steps COMMAND snug_steps 12000)
endif()
