cmake_minimum_required(VERSION 3.25)
project(snugalloc VERSION 0.1.0 LANGUAGES CXX)

option(SNUG_BUILD_TORCH "Build the PyTorch plugin" OFF)
option(SNUG_BUILD_TESTS "Build the GoogleTest suites" OFF)
option(SNUG_BUILD_BENCH "Build the benchmarks" OFF)
set(SNUG_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
if(SNUG_SANITIZE)
  add_compile_options(-fsanitize=${SNUG_SANITIZE} -fno-sanitize-recover=all -g1)
  add_link_options(-fsanitize=${SNUG_SANITIZE})
endif()

find_package(Threads REQUIRED)
find_package(CUDAToolkit 12.5 REQUIRED)

# Headers only: the driver is loaded at run time, so everything links without a GPU.
add_library(snug_cuda_headers INTERFACE)
target_include_directories(snug_cuda_headers SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS})

add_subdirectory(torch_plugin)
add_subdirectory(simulator)
