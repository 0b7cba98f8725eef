# The simulated GPU: one library that stands in for the CUDA driver, runtime and libraries.
add_library(snug_sim SHARED
  api/control.cpp
  api/driver_copy.cpp
  api/driver_device.cpp
  api/driver_graph.cpp
  api/driver_kernel.cpp
  api/driver_lookup.cpp
  api/driver_memory.cpp
  api/driver_stream.cpp
  api/driver_vmm.cpp
  api/process.cpp
  api/runtime_device.cpp
  api/runtime_kernel.cpp
  api/runtime_memory.cpp
  api/runtime_stream.cpp
  libraries/cublas.cpp
  libraries/cudnn.cpp
  libraries/cudnn_rnn.cpp
  libraries/cufft.cpp
  libraries/cupti.cpp
  libraries/cusolver.cpp
  libraries/environment.cpp
  model/address_space.cpp
  model/capture.cpp
  model/contents.cpp
  model/judge.cpp
  model/physical.cpp
  model/scheduler.cpp
  model/settings.cpp
  model/storage.cpp
  model/work.cpp)
target_include_directories(snug_sim PUBLIC include PRIVATE .)
target_compile_options(snug_sim PRIVATE -fno-semantic-interposition)
target_link_options(snug_sim PRIVATE
  LINKER:-Bsymbolic
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  LINKER:--no-as-needed)
# PyTorch opens NVML by name. As a dependency it is already loaded, so LD_PRELOAD is enough.
target_link_libraries(snug_sim PRIVATE snug_sim_nvml snug_cuda_headers Threads::Threads
  ${CMAKE_DL_LIBS})
set_target_properties(snug_sim PROPERTIES OUTPUT_NAME cuda INSTALL_RPATH $ORIGIN
  BUILD_WITH_INSTALL_RPATH ON UNITY_BUILD ${SNUG_UNITY}
  UNITY_BUILD_BATCH_SIZE 7)

add_library(snug_sim_nvml SHARED libraries/nvml.cpp)
target_include_directories(snug_sim_nvml PRIVATE include)
set_target_properties(snug_sim_nvml PROPERTIES OUTPUT_NAME nvidia-ml)

# A suffix instead of SOVERSION, which would add symbolic links that a wheel cannot hold.
set_target_properties(snug_sim snug_sim_nvml PROPERTIES
  SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/sim)
install(TARGETS snug_sim snug_sim_nvml LIBRARY DESTINATION lib/sim)

add_subdirectory(replay)
