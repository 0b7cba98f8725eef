#include "model/world.h"

#include <algorithm>

namespace snug::model {

World::World(const Scenario& scenario) : scenario(scenario), faults_(scenario.faults) {
  reset_gpu(scenario.machine);
  allocator.emplace(scenario.options);
  for (auto& limit : limits_) limit = SIZE_MAX;
  if (scenario.reclaims) allocator->set_reclaimer([this] { return free_passed_on(); });
  if (!scenario.listens) return;
  allocator->set_listener(
      [this](const Event& event) { histories_[event.stream.device()].hear(event); });
}

void World::arm() {
  if (scenario.faults.first == 0) return;
  faulted_ = false;
  calls_when_armed_ = snug_sim_counter("calls");
  snug_sim_fail_call(nullptr, faults_.first, faults_.code);
}

bool World::disarm() {
  if (faults_.first == 0) return false;
  snug_sim_fail_call(nullptr, 0, 0);
  const std::uint64_t calls = snug_sim_counter("calls") - calls_when_armed_;
  faulted_ = calls >= faults_.first;
  faults_.first = faulted_ ? faults_.period : faults_.first - calls;
  return faulted_;
}

bool World::undisturbed() const {
  return scenario.threads == 1 && captures == 0 && !faulted_ && !scenario.scarce;
}

void* World::allocate(std::size_t size, Stream stream, const Placement& placement) {
  const int device = stream.device();
  const bool usual = placement.pool == PoolId{} && !placement.plain && !placement.context;
  const std::size_t before = allocator->usage(device).reserved;
  void* block = nullptr;
  std::optional<Diagnosis> refusal;
  attempt([&] {
    try {
      block =
          usual ? allocator->allocate(size, stream) : allocator->allocate(size, stream, placement);
    } catch (const OutOfMemory& error) {
      refusal = error.diagnosis;
    }
  });
  if (refusal) check_refusal(*refusal, placement);
  if (scenario.threads == 1) {
    MODEL_CHECK(allocator->usage(device).reserved <= std::max(before, limit(device)));
  }
  return block;
}

void World::free(void* block) {
  shadow.remove(block);
  Freed freed;
  MODEL_CHECK(attempt([&] { freed = allocator->deallocate(block); }) && freed.size > 0);
}

void World::pass_on(void* block) {
  constexpr std::size_t kMostWaiting = 4;
  std::unique_lock lock(mutex_);
  passed_on_.push_back(block);
  if (passed_on_.size() < kMostWaiting) return;
  const std::vector<void*> blocks = std::exchange(passed_on_, {});
  lock.unlock();
  for (void* each : blocks) free(each);
}

bool World::free_passed_on() {
  std::unique_lock lock(mutex_);
  const std::vector<void*> blocks = std::exchange(passed_on_, {});
  lock.unlock();
  for (void* block : blocks) {
    shadow.remove(block);
    allocator->deallocate(block);
  }
  return !blocks.empty();
}

void World::set_limit(int device, std::optional<std::size_t> bytes) {
  limits_[device] = bytes.value_or(SIZE_MAX);
  allocator->set_limit(device, bytes);
}

std::size_t World::limit(int device) const {
  return std::min(limits_[device].load(), scenario.options.limit.value_or(SIZE_MAX));
}

PoolId World::retain_pool(int device, bool for_graphs, Supplier supplier, PoolId revived) {
  std::unique_lock lock(mutex_);
  const PoolId pool = revived == PoolId{} ? PoolId{++last_pool_, 0} : revived;
  pools_.insert(pool);
  if (for_graphs || supplier.allocate) hoarding_pools_.insert(pool);
  lock.unlock();
  allocator->retain_pool(device, pool, std::move(supplier));
  return pool;
}

void World::release_pool(int device, PoolId pool) {
  MODEL_CHECK(attempt([&] { allocator->release_pool(device, pool); }));
  MODEL_CHECK(allocator->pool_references(device, pool) == 0);
  const std::lock_guard lock(mutex_);
  pools_.erase(pool);
  hoarding_pools_.erase(pool);
}

void World::end(Tally& tally) {
  audit();
  for (int device = 0; device < scenario.devices; ++device) {
    const Stats stats = allocator->stats(device);
    tally["allocations"] += stats.allocation.all.allocated;
    tally["views made"] += stats.num_views_made;
    tally["view hits"] += stats.num_view_hits;
    tally["fences"] += stats.num_fences;
    tally["full cards"] += stats.num_alloc_retries;
    tally["out of memory"] += stats.num_ooms;
    tally["releases"] += stats.num_device_free;
    tally["MiB spilled"] += stats.spilled_bytes.allocated / kMiB;
  }
  attempt([&] { allocator.reset(); });
  MODEL_CHECK(context.use_count() == 1);
  tally["faults"] += snug_sim_counter("injected_faults");
}

}  // namespace snug::model
