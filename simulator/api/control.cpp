#include "snug_sim/control.h"

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <string>
#include <string_view>

#include "api/process.h"

using namespace snug::sim;

namespace {

const char* keep_for_caller(std::string text) {
  thread_local std::string kept;
  kept = std::move(text);
  return kept.c_str();
}

template <typename Apply>
const char* apply_settings(Apply apply) {
  try {
    Session session;
    apply(session);
    return nullptr;
  } catch (const std::invalid_argument& error) {
    return keep_for_caller(error.what());
  }
}

// A control function has no error to return, so misuse is fatal.
template <typename Body>
auto control(Body body) {
  const Session session;
  try {
    session.machine().physical.collect_exports();
    return body(session.machine());
  } catch (const Failure& failure) {
    die("bad control call: " + failure.reason);
  }
}

StreamPtr controlled_stream(Machine& machine, void* stream) {
  auto* handle = static_cast<CUstream>(stream);
  if (this_thread.depth == 0 && (handle == nullptr || handle == CU_STREAM_LEGACY)) {
    return machine.scheduler.legacy_stream(machine.checked_device(0));
  }
  return find_stream(machine, handle);
}

int launch(const char* name, void* stream, const Work& work) {
  if (published.lifetime == CUDA_ERROR_NOT_INITIALIZED) cuInit(0);
  return quiet_call(name, [&](Machine& machine) {
    machine.captures.submit(controlled_stream(machine, stream), work);
  });
}

Call call_named(std::string_view name) {
  const auto* found = std::ranges::find(kCallNames, name);
  if (found == std::end(kCallNames)) die("no counter or driver call is named " + std::string(name));
  return static_cast<Call>(found - std::begin(kCallNames));
}

std::optional<uint64_t> machine_counter(const Machine& machine, std::string_view name) {
  const Totals& totals = machine.totals;
  const std::pair<std::string_view, uint64_t> counters[] = {
      {"creates", totals.creates},
      {"maps", totals.maps},
      {"access_grants", totals.access_grants},
      {"unmaps", totals.unmaps},
      {"releases", totals.releases},
      {"mallocs", totals.mallocs},
      {"frees", totals.frees},
      {"driver_us", totals.driver_us()},
      {"device_syncs", totals.device_syncs},
      {"blocked_waits", totals.blocked_waits},
      {"stream_waits", totals.stream_waits},
      {"rejected_calls", totals.rejected_calls},
      {"broken_captures", totals.broken_captures},
      {"violations", totals.violations},
      {"injected_faults", totals.injected_faults},
      {"handles", machine.addresses.handle_count()},
      {"mappings", machine.addresses.mapping_count()},
      {"reservations", machine.addresses.reservation_count()},
      {"address_bytes", machine.addresses.reserved_bytes()},
      {"allocations", machine.addresses.allocation_count()},
      {"events", machine.events.size()},
      {"streams", machine.streams.size()},
      {"queued_ops", machine.scheduler.queued_operations()},
      {"stalled_threads", machine.scheduler.stalled_threads()},
      {"host_bytes", machine.physical.used(kHost).level},
      {"peak_host_bytes", machine.physical.used(kHost).peak},
      {"used_bytes", machine.physical.used_on_all_cards().level},
      {"peak_used_bytes", machine.physical.used_on_all_cards().peak},
  };
  for (const auto& [known, value] : counters) {
    if (known == name) return value;
  }
  return std::nullopt;
}

}  // namespace

extern "C" {

const char* snug_sim_reset(const char* conf) {
  return apply_settings(
      [&](Session& session) { session.reset(Settings().with(conf != nullptr ? conf : "")); });
}

const char* snug_sim_configure(const char* conf) {
  return apply_settings([&](Session& session) {
    Machine& machine = session.machine();
    const Settings changed = machine.settings.with(conf != nullptr ? conf : "");
    if (changed.devices != machine.settings.devices ||
        changed.real_bytes != machine.settings.real_bytes) {
      throw std::invalid_argument("'devices' and 'real_bytes' change only in a reset");
    }
    if (std::exchange(machine.settings, changed).lag_seed != changed.lag_seed) {
      machine.scheduler.reseed();
    }
  });
}

uint64_t snug_sim_setting(const char* key) {
  try {
    return Session().machine().settings.get(key);
  } catch (const std::invalid_argument& error) {
    die(error.what());
  }
}

uint64_t snug_sim_host_memory() { return Session().machine().settings.host_memory; }

int snug_sim_set_foreign_bytes(int device, uint64_t bytes) {
  return Session().run("snug_sim_set_foreign_bytes", [&](Machine& machine) {
    machine.physical.set_foreign_bytes(machine.checked_device(device), bytes);
  });
}

uint64_t snug_sim_foreign_bytes(int device) {
  return control([&](Machine& machine) {
    return machine.physical.foreign_bytes(machine.checked_device(device));
  });
}

uint64_t snug_sim_counter(const char* name) {
  const Session session;
  session.machine().physical.collect_exports();
  const auto& calls = session.call_counts();
  if (std::string_view(name) == "calls") return std::reduce(calls.begin(), calls.end());
  if (const auto value = machine_counter(session.machine(), name)) return *value;
  return calls[static_cast<size_t>(call_named(name))];
}

uint64_t snug_sim_used_bytes(int device) {
  return control([&](Machine& machine) {
    return machine.physical.used(machine.checked_device(device)).level;
  });
}

uint64_t snug_sim_peak_used_bytes(int device) {
  return control(
      [&](Machine& machine) { return machine.physical.used(machine.checked_device(device)).peak; });
}

void snug_sim_reset_counters() {
  const Session session;
  session.call_counts() = {};
  session.machine().totals = {};
  session.machine().physical.reset_peaks();
}

int snug_sim_write(void* stream, uint64_t address, uint64_t bytes, uint64_t pattern) {
  return launch("snug_sim_write", stream, {Work::Kind::kWriteKernel, address, 0, bytes, pattern});
}

int snug_sim_read(void* stream, uint64_t address, uint64_t bytes) {
  return launch("snug_sim_read", stream, {Work::Kind::kReadKernel, 0, address, bytes});
}

int snug_sim_verify(void* stream, uint64_t address, uint64_t bytes, uint64_t pattern) {
  return launch("snug_sim_verify", stream, {Work::Kind::kVerifyKernel, 0, address, bytes, pattern});
}

void snug_sim_tick(uint64_t ticks) { Session().machine().scheduler.tick(ticks); }

void snug_sim_set_stream_state(void* stream, int state) {
  control([&](Machine& machine) {
    require(state >= SNUG_SIM_RUNNING && state <= SNUG_SIM_STALLED, "the state must be known");
    machine.scheduler.set_state(controlled_stream(machine, stream),
                                static_cast<Stream::State>(state));
  });
}

void snug_sim_advance(void* stream, uint64_t count) {
  control([&](Machine& machine) {
    machine.scheduler.advance(controlled_stream(machine, stream), count);
  });
}

void snug_sim_drain() { Session().machine().scheduler.drain(); }

size_t snug_sim_translate(int device, uint64_t address, uint64_t bytes, snug_sim_piece* pieces,
                          size_t capacity) {
  return control([&](Machine& machine) {
    machine.checked_device(device);
    size_t count = 0;
    for (const Piece& piece : machine.addresses.pieces({address, bytes})) {
      if (!machine.addresses.may_access(*piece.mapping, device, true)) return size_t{0};
      const Physical& physical = *piece.mapping->physical;
      if (count < capacity)
        pieces[count] = {physical.id, piece.offset, piece.bytes, physical.device};
      ++count;
    }
    return count;
  });
}

void snug_sim_fail_call(const char* name, uint64_t nth, int code) {
  Session().fault() = {name != nullptr ? std::optional(call_named(name)) : std::nullopt, nth,
                       static_cast<CUresult>(code)};
}

void snug_sim_set_sticky_error(int code) { published.sticky_error = static_cast<CUresult>(code); }

const char* snug_sim_last_violation() {
  return keep_for_caller(Session().machine().judge.last_violation());
}

}  // extern "C"
