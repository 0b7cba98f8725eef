#include "sharing/imports.h"

#include "base/scope_exit.h"
#include "sharing/chunk_service.h"
#include "snug/errors.h"

namespace snug {

Imports::~Imports() {
  for (const auto& [handle, import] : open_) unmap(import);
}

Address Imports::open(const std::string& handle) {
  if (!open_.contains(handle)) {
    const bool plain = handle.size() == Driver::kPlainHandleSize;
    const Import import = plain ? Import{card_.driver.import_plain(handle)} : map_chunks(handle);
    if (open_.try_emplace(handle, import).second) return import.base;
    card_.fences.afterwards([this, import] { unmap(import); });  // another thread was quicker
  }
  Import& import = open_.at(handle);
  ++import.references;
  return import.base;
}

Imports::Import Imports::map_chunks(const std::string& bytes) {
  const ShareHandle handle = ShareHandle::decode(bytes);
  Import import;
  std::vector<Mapping> mappings;
  const ScopeExit release([&] {  // a mapping holds its own reference
    for (const Mapping& mapping : mappings) card_.driver.release(mapping.handle);
  });
  {
    const Unlocked unlocked(card_.desk.lock);
    fetch_chunks(handle, [&](const Descriptor& descriptor) {
      const Bytes size = handle.parts[mappings.size()].size;
      mappings.push_back({card_.driver.import_chunk(descriptor), size});
      import.mappings.push_back(size);
      import.size += size;
    });
  }
  const auto base = card_.driver.reserve(import.size);
  if (!base) throw Error("snugalloc: no addresses are left to open a shared block");
  ScopeExit roll_back([&] { card_.driver.unreserve(*base, import.size); });
  if (!card_.mapper.map(*base, mappings)) {
    throw Error("snugalloc: the driver has no memory left to map a shared block");
  }
  roll_back.dismiss();
  import.base = *base;
  return import;
}

void Imports::close(const std::string& handle) {
  const auto found = open_.find(handle);
  if (--found->second.references > 0) return;
  card_.fences.afterwards([this, import = std::move(found->second)] { unmap(import); });
  open_.erase(found);
  // The exporter is told next that it may reuse the memory, and a process that only receives would
  // never poll.
  card_.fences.wait_for(card_.fences.now());
}

void Imports::unmap(const Import& import) {
  if (import.mappings.empty()) return card_.driver.close_plain(import.base);
  Address address = import.base;
  for (const Bytes size : import.mappings) {
    card_.mapper.unmap(address, size);
    address += size;
  }
  card_.driver.unreserve(import.base, import.size);
}

void Imports::grant(int device) {
  for (const auto& [handle, import] : open_) {
    if (!import.mappings.empty()) card_.mapper.grant(import.base, import.size, device);
  }
}

}  // namespace snug
