# Finds the PyTorch of Python_EXECUTABLE. If it is a CUDA build, defines:
#   snug_c10            PyTorch's headers, libc10 and libc10_cuda
#   torch_dir           its folder, and torch_cuda, the CUDA version that it was built with
#   SNUG_TORCH_VERSION  torch.__version__
#   SNUG_TORCH_RPATH    the run path of whatever links snug_c10 and is installed to lib/ or bin/
# find_package(Torch) would enable the CUDA language, which is slow and needs a matching nvcc.
find_package(Python REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_LIST_DIR}/find_torch.py
  OUTPUT_VARIABLE found OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
if(NOT found)
  message(WARNING "${Python_EXECUTABLE} has no CUDA build of PyTorch, so the plugin is left out. "
                  "If it is installed, pass --no-build-isolation to pip.")
  return()
endif()
list(POP_FRONT found torch_dir torch_version torch_cuda)

if(torch_version VERSION_LESS 2.11 OR torch_version VERSION_GREATER_EQUAL 2.17)
  message(FATAL_ERROR "snugalloc supports PyTorch 2.11 to 2.16, but found ${torch_version}.")
endif()

# The CUDA runtime is not named: it must be the copy that libc10_cuda brings.
add_library(snug_c10 INTERFACE)
target_include_directories(snug_c10 SYSTEM INTERFACE ${torch_dir}/include)
target_link_libraries(snug_c10 INTERFACE
  snug_cuda_headers ${torch_dir}/lib/libc10_cuda.so ${torch_dir}/lib/libc10.so)
set(SNUG_TORCH_VERSION ${torch_version} CACHE INTERNAL "")
set(SNUG_TORCH_RPATH "$ORIGIN/../lib;$ORIGIN/../../torch/lib;${torch_dir}/lib" CACHE INTERNAL "")
