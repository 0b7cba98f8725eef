#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "model/history.h"
#include "model/scenario.h"
#include "model/shadow.h"

namespace snug::model {

// How often things happened, by name. A run proves something only if they did.
using Tally = std::map<std::string, std::uint64_t>;

// What the threads of a run share: the machine, the allocator, and the checks on both.
class World {
 public:
  static constexpr int kMostDevices = 3;

  explicit World(const Scenario& scenario);

  // Makes calls to the allocator, with the scenario's faults armed for them alone. Returns false if
  // they threw an error that a fault or a scarce driver excuses.
  template <class Call>
  bool attempt(Call call) {
    arm();
    try {
      call();
    } catch (const Error&) {
      if (!disarm() && !scenario.scarce) throw;
      return false;
    }
    disarm();
    return true;
  }

  // Null if there is no memory, for which there must be a reason.
  void* allocate(std::size_t size, Stream stream, const Placement& placement);
  void free(void* block);
  // The block is freed by a later call, from any thread, or by the reclaimer.
  void pass_on(void* block);
  void trim();
  void set_limit(int device, std::optional<std::size_t> bytes);
  void check_largest_available(Stream stream);

  // Pools are named here so that the checks know whose unused memory is excused.
  PoolId retain_pool(int device, bool for_graphs, Supplier supplier = {}, PoolId revived = {});
  void release_pool(int device, PoolId pool);

  // Runs the allocator's own checks, and compares all that it tells with the shadow and the driver.
  void audit();
  // Destroys the allocator with whatever is live, and adds up what it did.
  void end(Tally& tally);

  const Scenario scenario;
  std::optional<Allocator> allocator;
  Shadow shadow;
  const Context context = std::make_shared<int>();  // some blocks carry it
  std::atomic<int> captures = 0;
  std::array<std::array<std::atomic<bool>, kMostDevices>, kMostDevices> reaches{};

 private:
  void arm();
  bool disarm();
  bool free_passed_on();
  // Nothing but the allocator's own choices decided how the last call went.
  bool undisturbed() const;
  std::size_t limit(int device) const;
  std::size_t pinned_bytes(int device, const std::set<PoolId>& kept_whole, bool on_host = false);
  void check_card_is_full(std::size_t size, int device);
  void check_refusal(const Diagnosis& why, const Placement& placement);
  void audit(int device);

  std::array<History, kMostDevices> histories_;
  std::array<std::atomic<std::size_t>, kMostDevices> limits_;
  Faults faults_;
  std::uint64_t calls_when_armed_ = 0;
  bool faulted_ = false;

  std::mutex mutex_;
  std::vector<void*> passed_on_;
  std::uint64_t last_pool_ = 0;
  std::set<PoolId> pools_;
  std::set<PoolId> hoarding_pools_;  // those that give nothing back to a full card
};

}  // namespace snug::model
