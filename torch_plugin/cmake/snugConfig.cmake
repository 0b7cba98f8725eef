# Defines snug::snug, which needs no PyTorch, and snug::torch if the package was built with one.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include("${CMAKE_CURRENT_LIST_DIR}/snugTargets.cmake")
