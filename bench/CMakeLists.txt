# The programs are installed beside the replay programs, where `python -m bench` looks for them.
find_package(benchmark REQUIRED)
find_package(CUDAToolkit REQUIRED)
find_library(JEMALLOC_LIBRARY jemalloc REQUIRED)
include_directories(.)

function(snug_bench_program name source)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ${ARGN})
  set_target_properties(${name} PROPERTIES
    INSTALL_RPATH "$ORIGIN/../lib;${SNUG_TORCH_RPATH}" INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${name} RUNTIME DESTINATION bin)
endfunction()

snug_bench_program(snug_micro micro/api_subjects.cpp benchmark::benchmark snug::snug CUDA::cudart)

add_library(snug_jemalloc_arena STATIC jemalloc/device_arena.cpp)
# The simulator has the driver's soname, so unless it is preloaded these load the real driver.
target_link_libraries(snug_jemalloc_arena PUBLIC ${JEMALLOC_LIBRARY} snug_sim snug_cuda_headers)
snug_bench_program(snug_micro_jemalloc jemalloc/subject.cpp benchmark::benchmark snug_jemalloc_arena)
snug_bench_program(snug_replay_jemalloc jemalloc/player.cpp snug_replay_program snug_jemalloc_arena)

if(TARGET snug_c10)
  list(GET SNUG_TORCH_RPATH -1 torch_libraries)
  # Nothing names a symbol of libtorch_cuda, which registers the CUDA backend as it loads.
  snug_bench_program(snug_micro_torch micro/torch_subjects.cpp benchmark::benchmark snug_c10
    -Wl,--no-as-needed ${torch_libraries}/libtorch_cuda.so ${torch_libraries}/libtorch_cpu.so)
endif()
