#include "spill/host_memory.h"

#include <dlfcn.h>

#include <algorithm>
#include <fstream>
#include <optional>
#include <sstream>
#include <string>

namespace snug {
namespace {

using std::filesystem::path;

// The number after `key` on the line that it begins, or the first number if `key` is empty.
std::optional<std::size_t> read_number(const path& file, const std::string& key = "") {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    std::size_t number = 0;
    if (line.starts_with(key) && std::istringstream(line.substr(key.size())) >> number) {
      return number;
    }
  }
  return std::nullopt;
}

struct CgroupFiles {
  const char* mount;
  const char* limit;
  const char* usage;
  const char* reclaimable;
};
constexpr CgroupFiles kVersion2{"sys/fs/cgroup", "memory.max", "memory.current", "file "};
constexpr CgroupFiles kVersion1{"sys/fs/cgroup/memory", "memory.limit_in_bytes",
                                "memory.usage_in_bytes", "total_cache "};

void apply_cgroup(HostMemory& host, const path& folder, const CgroupFiles& files) {
  const auto limit = read_number(folder / files.limit);
  if (!limit) return;
  const Bytes usage(read_number(folder / files.usage).value_or(0));
  const Bytes cache(read_number(folder / "memory.stat", files.reclaimable).value_or(0));
  host.available = std::min(host.available, excess(Bytes(*limit), excess(usage, cache)));
  if (Bytes(*limit) < host.total) host = {Bytes(*limit), host.available, "this process's cgroup"};
}

}  // namespace

HostMemory read_host_memory(const path& root) {
  const auto from_meminfo = [&](const char* key) {
    const auto kibibytes = read_number(root / "proc/meminfo", key);
    return kibibytes ? 1_KiB * *kibibytes : kUnlimited;
  };
  HostMemory host{from_meminfo("MemTotal:"), from_meminfo("MemAvailable:"), "this machine"};
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string id, controllers, group; std::getline(groups, id, ':') &&
                                           std::getline(groups, controllers, ':') &&
                                           std::getline(groups, group);) {
    if (!controllers.empty() && controllers.find("memory") == std::string::npos) continue;
    const CgroupFiles& files = controllers.empty() ? kVersion2 : kVersion1;
    path folder = root / files.mount;
    apply_cgroup(host, folder, files);  // every ancestor's limit holds too
    for (const path& name : path(group).relative_path()) apply_cgroup(host, folder /= name, files);
  }
  return host;
}

HostMemory host_memory() {
  if (void* simulated = dlsym(RTLD_DEFAULT, "snug_sim_host_memory")) {
    const Bytes total(reinterpret_cast<std::uint64_t (*)()>(simulated)());
    return {total, total, "the simulated machine"};
  }
  return read_host_memory("/");
}

}  // namespace snug
