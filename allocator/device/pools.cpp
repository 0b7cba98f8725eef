// The part of `Device` that keeps private pools, captures and checkpoints.
#include <algorithm>

#include "device/device.h"

namespace snug {
namespace {

std::string name_of(PoolId id) {
  return "(" + std::to_string(id.first) + ", " + std::to_string(id.second) + ")";
}

std::vector<const Extent*> leaves_in(const Pool& pool, Extent::State state) {
  std::vector<const Extent*> found;
  pool.for_each_arena([&](const Arena& arena) {
    arena.for_each_leaf([&](const Extent& leaf) {
      if (leaf.is(state)) found.push_back(&leaf);
    });
  });
  return found;
}

}  // namespace

Pool& Device::pool_to_allocate_in(PoolId id) {
  const Card& card = open();
  if (id == PoolId{}) return default_pool_;
  Pool& pool = private_pool(id);
  pool.holds_addresses |= card.fences.capturing();
  return pool;
}

Pool& Device::private_pool(PoolId id) {
  const auto found = pools_.find(id);
  if (found == pools_.end() || found->second.is_released()) {
    throw Error("snugalloc: device " + std::to_string(index_) + " has no private pool " +
                name_of(id));
  }
  return found->second;
}

void Device::retain_pool(PoolId id, Supplier supplier) {
  if (id == PoolId{}) throw Error("snugalloc: (0, 0) is the default pool, not a private one");
  if (!supplier.allocate != !supplier.release) {
    throw Error("snugalloc: a supplier needs both allocate and release");
  }
  const QuietVisit visit(*this);
  const auto [entry, is_new] = pools_.try_emplace(id, Pool{.id = id});
  if (is_new && supplier.allocate) {
    entry->second.supplier = std::make_shared<Supplier>(std::move(supplier));
  }
  ++entry->second.references;
}

void Device::release_pool(PoolId id) {
  const Visit visit(*this);
  --private_pool(id).references;
  drop_dead_pools();
  // Any pool may be that of a graph, since a capture need not allocate.
  const auto is_released = [](const auto& entry) { return entry.second.is_released(); };
  if (!card_ || card_->fences.capturing() || !std::ranges::all_of(pools_, is_released)) return;
  card_->graphs_alive = false;
  default_pool_.for_each_arena([](Arena& arena) { arena.release_lanes(); });
  if (default_pool_.homes) default_pool_.homes->views().unpin();
}

void Device::drop_dead_pools() {
  std::erase_if(pools_, [&](const auto& entry) {
    const Pool& pool = entry.second;
    bool dead = pool.is_released() && pool.waiters == 0;
    pool.for_each_arena([&](const Arena& arena) { dead &= !arena.reserved(); });
    // The last reference to a supplier must not die under the lock.
    if (dead && pool.supplier) desk_.errands.emplace_back([supplier = pool.supplier] {});
    if (dead) desk_.ledger.rest.reserved_bytes_by_pool.erase(pool.id);
    return dead;
  });
}

int Device::pool_references(PoolId id) {
  const Visit visit(*this);
  const auto found = pools_.find(id);
  return found == pools_.end() ? 0 : found->second.references;
}

void Device::set_pool_flag(PoolId id, bool Pool::*flag, bool value) {
  const Visit visit(*this);
  private_pool(id).*flag = value;
}

void Device::begin_capture() {
  const QuietVisit visit(*this);
  open().fences.begin_capture();
  card_->graphs_alive = true;
  default_pool_.for_each_arena([](Arena& arena) { arena.hold_side_lanes(); });
  if (default_pool_.homes) default_pool_.homes->views().pin();
}

void Device::end_capture() {
  const QuietVisit visit(*this);
  open().fences.end_capture();
  default_pool_.for_each_arena([](Arena& arena) { arena.hold_side_lanes(); });
}

Checkpoint Device::checkpoint(PoolId id) {
  const Visit visit(*this);
  Pool& pool = private_pool(id);
  pool.holds_addresses = true;
  Checkpoint checkpoint{index_, id};
  for (const Extent* block : leaves_in(pool, State::kBlock)) {
    checkpoint.blocks.push_back(block->lane->arena->describe(*block));
  }
  return checkpoint;
}

std::vector<void*> Device::restore(const Checkpoint& checkpoint) {
  const Visit visit(*this);
  while (!leaves_in(private_pool(checkpoint.pool), State::kPending).empty()) {
    if (pending_->wait_for_oldest()) continue;
    throw Error("snugalloc: cannot restore pool " + name_of(checkpoint.pool) +
                " during a capture, while frees wait on other streams");
  }
  const Pool& pool = private_pool(checkpoint.pool);

  std::vector<void*> freed;
  for (const Extent* live : leaves_in(pool, State::kBlock)) {
    freed.push_back(live->address.pointer());
    Extent* block = blocks_.remove(live->address);
    desk_.ledger.freed(block->size, block->requested);
    // The caller is rewinding to where a replay has put the pool; the graph orders its own streams.
    if (block->notes) block->notes->streams.clear();
    take_back(block, nullptr);
  }
  for (const BlockInfo& info : checkpoint.blocks) {
    Extent* block = claim_at(pool, Address(info.address), Bytes(info.size), info.stream);
    hand_out(block, Bytes(info.requested), info.context);
  }
  return freed;
}

}  // namespace snug
