add_library(snug_trace STATIC trace.cpp engine.cpp)
target_include_directories(snug_trace PUBLIC include)

add_library(snug_replay_program STATIC isolate.cpp memory_map.cpp program.cpp session.cpp)
target_link_libraries(snug_replay_program PUBLIC snug_trace snug_sim snug_cuda_headers)

add_executable(snug_replay snug_player.cpp)
target_link_libraries(snug_replay PRIVATE snug_replay_program snug::snug)
set_target_properties(snug_replay PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/sim;$ORIGIN/../lib")
install(TARGETS snug_replay RUNTIME DESTINATION bin)

if(TARGET snug_c10)
  add_executable(snug_replay_torch torch_player.cpp)
  target_link_libraries(snug_replay_torch PRIVATE snug_replay_program snug_c10)
  set_target_properties(snug_replay_torch PROPERTIES
    INSTALL_RPATH "$ORIGIN/../lib/sim;${SNUG_TORCH_RPATH}")
  install(TARGETS snug_replay_torch RUNTIME DESTINATION bin)
endif()
