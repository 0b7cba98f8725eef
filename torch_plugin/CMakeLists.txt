include(CMakePackageConfigHelpers)
write_basic_package_version_file(snugConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/snugConfig.cmake ${CMAKE_CURRENT_BINARY_DIR}/snugConfigVersion.cmake
        DESTINATION lib/cmake/snug)
install(EXPORT snugTargets NAMESPACE snug:: DESTINATION lib/cmake/snug)

if(NOT TARGET snug_c10)
  return()
endif()

add_library(snug_torch SHARED
  c_api.cpp history.cpp install.cpp ipc.cpp observation.cpp plain_policy.cpp pool_scopes.cpp
  private_pools.cpp reports.cpp source_line.cpp streams.cpp torch_allocator.cpp versions.cpp
  viewer.cpp)
add_library(snug::torch ALIAS snug_torch)
target_link_libraries(snug_torch PUBLIC snug PRIVATE $<BUILD_INTERFACE:snug_c10> ${CMAKE_DL_LIBS})
target_compile_options(snug_torch PRIVATE -O2 -fno-plt)
set_source_files_properties(source_line.cpp PROPERTIES COMPILE_OPTIONS -fno-access-control)
set_target_properties(snug_torch PROPERTIES
  EXPORT_NAME torch
  CXX_VISIBILITY_PRESET hidden
  INSTALL_RPATH "${SNUG_TORCH_RPATH}"
  # PyTorch's headers are most of the compile time, so an install reads them once.
  UNITY_BUILD "${SKBUILD}"
  UNITY_BUILD_BATCH_SIZE 0)
# A program that only obeys SNUG_ALLOC_CONF names no symbol of the plugin.
target_link_options(snug_torch INTERFACE
  "LINKER:--push-state,--no-as-needed,$<TARGET_FILE:snug::torch>,--pop-state")

file(CONFIGURE OUTPUT torch_version.txt CONTENT "${SNUG_TORCH_VERSION}\n")
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/torch_version.txt DESTINATION lib)
install(TARGETS snug_torch EXPORT snugTargets DESTINATION lib)
