if(SNUG_BUILD_TORCH)
  include(cmake/c10.cmake)
endif()
