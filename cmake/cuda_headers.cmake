# Defines snug_cuda_headers. No CUDA library is linked: the driver is loaded at run time.
find_package(CUDAToolkit QUIET)
set(cuda_folders ${CUDAToolkit_INCLUDE_DIRS})
set(triton_folder "")
if(torch_dir)
  # NVIDIA's wheels beside PyTorch come first: they have its CUDA version. They lack crt/.
  cmake_path(GET torch_dir PARENT_PATH packages)
  string(REGEX MATCH "^[0-9]+" torch_cuda_major ${torch_cuda})
  list(PREPEND cuda_folders ${packages}/nvidia/cu${torch_cuda_major}/include
                            ${packages}/nvidia/cuda_runtime/include)
  set(triton_folder ${packages}/triton/backends/nvidia/include)
endif()
find_path(cuda_headers cuda_runtime_api.h PATHS ${cuda_folders} NO_DEFAULT_PATH NO_CACHE)
find_path(crt_headers crt/host_defines.h PATHS ${cuda_headers} ${triton_folder} ${cuda_folders}
          NO_DEFAULT_PATH NO_CACHE)
if(NOT cuda_headers OR NOT crt_headers)
  message(FATAL_ERROR "CUDA's headers were not found. Install a CUDA build of PyTorch with pip and "
                      "pass --no-build-isolation, or set CUDAToolkit_ROOT to a CUDA toolkit.")
endif()

file(STRINGS ${cuda_headers}/cuda.h cuda_version REGEX "^#define CUDA_VERSION ")
string(REGEX MATCH "[0-9]+" cuda_version ${cuda_version})
if(cuda_version LESS 12050)
  message(FATAL_ERROR "The headers in ${cuda_headers} are older than CUDA 12.5.")
elseif(torch_dir AND NOT cuda_version MATCHES "^${torch_cuda_major}")
  message(FATAL_ERROR "PyTorch was built for CUDA ${torch_cuda}, but the headers in ${cuda_headers} "
                      "have another major version. Set CUDAToolkit_ROOT to a toolkit that matches.")
endif()

add_library(snug_cuda_headers INTERFACE)
target_include_directories(snug_cuda_headers SYSTEM INTERFACE ${cuda_headers} ${crt_headers})
