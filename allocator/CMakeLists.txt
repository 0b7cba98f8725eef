set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
add_compile_options(-O2 -fno-plt -fno-semantic-interposition)

# The folders are layers, lowest first; each may include only those before it.
add_library(snug_objects OBJECT
  config/c_api.cpp config/options.cpp config/sizes.cpp
  driver/cuda_api.cpp driver/driver.cpp driver/host_trial.cpp driver/stream.cpp
  card/card.cpp card/fences.cpp card/ledger.cpp card/mapper.cpp card/pending_frees.cpp
  arena/arena.cpp arena/inspect_arena.cpp arena/segment_arena.cpp arena/stitch_plan.cpp
  arena/stitching.cpp arena/view_cache.cpp arena/virtual_arena.cpp
  spill/host_budget.cpp spill/host_memory.cpp spill/planner.cpp spill/spill.cpp
  sharing/chunk_service.cpp sharing/imports.cpp sharing/share_handle.cpp
  device/describe.cpp device/device.cpp device/diagnosis.cpp device/inspect.cpp device/pools.cpp
  device/reach.cpp device/relief.cpp)
set_target_properties(snug_objects PROPERTIES UNITY_BUILD ${SNUG_UNITY} UNITY_BUILD_BATCH_SIZE 18)
target_include_directories(snug_objects PUBLIC . ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(snug_objects PUBLIC Threads::Threads ${CMAKE_DL_LIBS} PRIVATE snug_cuda_headers)

add_library(snug SHARED allocator.cpp)
add_library(snug::snug ALIAS snug)
target_link_libraries(snug PRIVATE snug_objects)
target_compile_features(snug PUBLIC cxx_std_20)
target_include_directories(snug PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)

install(TARGETS snug EXPORT snugTargets LIBRARY DESTINATION lib)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/snug DESTINATION include)
