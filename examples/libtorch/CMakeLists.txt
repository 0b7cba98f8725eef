cmake_minimum_required(VERSION 3.25)
project(libtorch_example LANGUAGES CXX)

find_package(Torch REQUIRED)
find_package(snug REQUIRED)

add_library(program OBJECT main.cpp)
target_link_libraries(program PUBLIC ${TORCH_LIBRARIES})

# Obeys SNUG_ALLOC_CONF.
add_executable(linked)
target_link_libraries(linked PRIVATE program snug::torch)

# Stands for a program that cannot be rebuilt. It obeys too, with the plugin in LD_PRELOAD.
add_executable(unlinked)
target_link_libraries(unlinked PRIVATE program)
