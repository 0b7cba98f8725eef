# A user's project, built against the installed package by test_libtorch.py.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 20)

find_package(snug REQUIRED)
find_package(CUDAToolkit REQUIRED)

include_directories(SYSTEM ${TORCH_DIR}/include ${CUDAToolkit_INCLUDE_DIRS})
link_libraries(${TORCH_DIR}/lib/libc10_cuda.so ${TORCH_DIR}/lib/libc10.so CUDA::cudart)
add_link_options(LINKER:--as-needed)

add_library(interface_checks OBJECT interface_checks.cpp)

add_executable(unaware)
target_link_libraries(unaware PRIVATE interface_checks)

add_executable(linked)
target_link_libraries(linked PRIVATE interface_checks snug::torch)

add_executable(explicit explicit.cpp)
target_link_libraries(explicit PRIVATE snug::torch)
