#include "card/card.h"

#include "base/check.h"

namespace snug {

Card::Card(int device, const Options& options, Desk& desk)
    : options(options),
      desk(desk),
      ledger(desk.ledger),
      driver(device),
      fences(driver, desk.lock, ledger, options.fences),
      mapper(driver, ledger, options.max_mappings),
      total(driver.memory_info().total),
      has_virtual_memory(options.segments != Segments::kPlain && try_virtual_memory()),
      headroom_(options.headroom ? Bytes(*options.headroom) : std::min(total / 64, 512_MiB)) {}

bool Card::try_virtual_memory() {
  const auto failure = driver.try_virtual_memory();
  if (failure) {
    driver.memory_info();  // throws if the cause is a broken context rather than a missing feature
    log_line("device " + std::to_string(driver.device()) + " cannot map virtual memory (" +
             *failure + "), so it gets plain segments and no defragmentation");
  }
  return !failure;
}

Bytes Card::free_bytes() {
  return last_free_ = driver.is_integrated() ? excess(total, ledger.reserved_bytes())
                                             : driver.memory_info().free;
}

Room Card::room() {
  const Bytes free = free_bytes();
  const Bytes allowed = excess(limit(), ledger.reserved_bytes());
  return {round_down(std::min(free, allowed), kPage),
          round_down(std::min(excess(free, headroom_), allowed), kPage)};
}

void Card::reserve(PoolId pool, std::int64_t bytes) {
  change(ledger.rest.reserved_bytes.all, bytes);
  if (pool != PoolId{}) change(ledger.rest.reserved_bytes_by_pool[pool].all, bytes);
  ++(bytes > 0 ? ledger.rest.num_device_alloc : ledger.rest.num_device_free);
  last_free_ = bytes > 0 ? excess(last_free_, Bytes(bytes)) : last_free_ + Bytes(-bytes);
}

}  // namespace snug
