// Checks the CUDA driver that the loader finds, real or simulated, on device 0.
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <exception>
#include <string_view>

#include "driver.h"

using namespace contract;

namespace {

constexpr char kUsage[] =
    "usage: snug_driver_contract                    check what the allocator relies on\n"
    "       snug_driver_contract --experiments      print what the driver does where cuda.h is "
    "silent\n"
    "       snug_driver_contract --experiment NAME  run one of those\n";

// A driver call that hangs must not hang the caller.
constexpr unsigned kSecondsPerCase = 30;

template <typename Body>
bool succeeds(const char* name, Body body) {
  alarm(kSecondsPerCase);
  try {
    body();
    return true;
  } catch (const std::exception& error) {
    std::printf("FAILED %s: %s\n", name, error.what());
    return false;
  }
}

void describe_driver() {
  char name[100] = {};
  MUST(cu.cuDeviceGetName(name, sizeof name, 0));
  std::printf("%s, CUDA driver %d, granularity %zu KiB, chunks%s%s%s\n", name, cu.version,
              cu.page >> 10,
              cu.chunk.requestedHandleTypes == kDescriptor ? " exportable" : " not exportable",
              cu.chunk.allocFlags.gpuDirectRDMACapable != 0 ? " and fit for RDMA" : "",
              cu.simulated ? "; nothing below is measured on a GPU" : "");
}

bool run_checks() {
  size_t total = 0;
  size_t passed = 0;
  size_t skipped = 0;
  // The fence checks end with those that capture, where a failure leaves its capture open.
  for (const auto group : {mapping_checks(), kernel_checks(), reach_checks(), fence_checks()}) {
    for (const Case& check : group) {
      ++total;
      succeeds(check.name, [&] {
        try {
          check.run();
          std::printf("ok %s\n", check.name);
          ++passed;
        } catch (const Skipped& reason) {
          std::printf("skipped %s: %s\n", check.name, reason.what());
          ++skipped;
        }
      });
    }
  }
  std::printf("%zu of %zu checks passed, %zu skipped\n", passed, total, skipped);
  return passed + skipped == total;
}

// Each gets a process, since it may leave the context unusable.
bool run_experiments() {
  alarm(0);
  return std::ranges::count_if(experiments(), [](const Case& experiment) {
           std::printf("%s:\n", experiment.name);
           const bool finished = run_self({"--experiment", experiment.name});
           if (!finished) std::printf("  did not finish\n");
           return !finished;
         }) == 0;
}

}  // namespace

int main(int count, char** arguments) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  const std::string_view mode = count > 1 ? arguments[1] : "";
  const auto chosen = std::ranges::find(
      experiments(), std::string_view(count > 2 ? arguments[2] : ""), &Case::name);
  const bool one_experiment = mode == "--experiment" && chosen != experiments().end();
  if (!mode.empty() && mode != "--experiments" && mode != "--import" && !one_experiment) {
    std::fputs(kUsage, stderr);
    return 2;
  }
  if (!succeeds("to start the driver", start_driver)) return 1;
  if (one_experiment) return succeeds(chosen->name, chosen->run) ? 0 : 1;
  if (mode == "--import")
    return succeeds("to import", [] { import_and_overwrite(kInheritedFd); }) ? 0 : 1;
  if (!succeeds("to name the device", describe_driver)) return 1;
  return (mode.empty() ? run_checks() : run_experiments()) ? 0 : 1;
}
