// The part of `Device` that opens its memory to other devices and other processes.
#include "device/device.h"

namespace snug {

void Device::enable_peer(int accessor) {
  const Visit visit(*this);
  Card& card = open();
  if (card.mapper.has_peer(accessor)) return;
  // The reference keeps the accessor's context, and with it the grant, alive.
  peers_.try_emplace(accessor, accessor).first->second.let_access(card.driver);
  if (default_pool_.homes) default_pool_.homes->grant(accessor);
  for (const auto& [id, pool] : pools_) {
    if (pool.homes) pool.homes->grant(accessor);
  }
  imports_->grant(accessor);
  card.mapper.add_peer(accessor);
}

std::optional<SharedBlock> Device::share(Address address, const std::function<Nonce()>& exporter) {
  const Visit visit(*this);
  const Extent* block = blocks_.find(address);
  if (!block) return std::nullopt;
  const Arena& arena = *block->lane->arena;
  if (arena.kind() == SegmentKind::kHost) {
    throw Error(
        "snugalloc: this block was spilled to host memory, which cannot be shared with another "
        "process. Send a CPU copy, or allocate it while the card has room");
  }
  if (arena.kind() != SegmentKind::kHome) {
    const Address segment(arena.segment_of(*block).address);
    return SharedBlock{card_->driver.export_plain(segment), (address - segment).count};
  }
  if (!card_->driver.can_export()) {
    throw Error(
        "snugalloc: this device cannot export virtual memory to another process. Set "
        "SNUG_ALLOC_CONF=segments:plain");
  }
  const StitchPlan under = VirtualArena::chunks_of(*block);
  ShareHandle handle{exporter(), index_, {}};
  for (const Chunk* chunk : under.chunks) handle.parts.push_back({chunk->id, chunk->size});
  return SharedBlock{handle.encode(), under.offset.count};
}

Descriptor Device::export_chunk(std::uint64_t id) {
  const std::lock_guard lock(desk_.lock);
  const Chunk* chunk = nullptr;
  for_each_arena([&](const Arena& arena) {
    if (chunk || arena.kind() != SegmentKind::kHome) return;
    chunk = static_cast<const VirtualArena&>(arena).find_chunk(id);
  });
  if (!chunk) throw Error("the process that shared it has freed it since");
  return card_->driver.export_chunk(chunk->handle);
}

Address Device::open_shared(const std::string& handle) {
  const Visit visit(*this);
  open();
  return imports_->open(handle);
}

void Device::close_shared(const std::string& handle) {
  const Visit visit(*this);
  try {
    imports_->close(handle);
  } catch (const DriverError&) {  // this runs in a deleter; the unmap waits for a later fence
  }
}

}  // namespace snug
