find_package(GTest REQUIRED)

add_subdirectory(simulator)
add_subdirectory(model)
add_subdirectory(allocator)
add_subdirectory(fuzz)
