add_library(snug_trace STATIC trace.cpp engine.cpp)
target_include_directories(snug_trace PUBLIC include)
