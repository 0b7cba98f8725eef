cmake_minimum_required(VERSION 3.25)
project(cuda_example LANGUAGES CXX CUDA)

find_package(CUDAToolkit REQUIRED)
find_package(snug REQUIRED)

add_executable(cuda_example main.cpp fill.cu)
target_link_libraries(cuda_example PRIVATE snug::snug CUDA::cudart)
# The simulated GPU can only stand in for a shared CUDA runtime. snugalloc works with either kind.
set_target_properties(cuda_example PROPERTIES CUDA_RUNTIME_LIBRARY Shared CUDA_STANDARD 17)
