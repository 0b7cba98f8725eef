// Tells PyTorch and Triton what they must know to run here, so that LD_PRELOAD is all a user sets.
#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>

namespace {

[[gnu::constructor]] void prepare_environment() {
  // cuDNN's graph interface is not simulated.
  setenv("TORCH_CUDNN_V8_API_DISABLED", "1", 1);
  // Triton links its launchers against the driver library.
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(prepare_environment), &library);
  setenv("TRITON_LIBCUDA_PATH", std::filesystem::path(library.dli_fname).parent_path().c_str(), 1);
}

}  // namespace
