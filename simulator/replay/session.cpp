#include "session.h"

#include <cuda.h>

#include <algorithm>
#include <chrono>
#include <stdexcept>
#include <string>

#include "memory_map.h"
#include "snug_replay/engine.h"
#include "snug_sim/control.h"

namespace snug::replay {
namespace {

void check(CUresult result) {
  if (result != CUDA_SUCCESS) throw std::runtime_error("CUDA error " + std::to_string(result));
}

void start_machine(const Machine& machine) {
  // Only the spill budget is to limit host memory. No kernel runs, so there is nothing to judge.
  const std::string conf = "judge:off,host_memory:" + std::to_string(std::uint64_t{1} << 46) +
                           ",card:" + std::to_string(machine.card) +
                           ",lag:" + std::to_string(machine.lag);
  if (const char* error = snug_sim_configure(conf.c_str())) throw std::runtime_error(error);
  CUcontext context = nullptr;
  check(cuInit(0));
  check(cuDevicePrimaryCtxRetain(&context, 0));
  check(cuCtxSetCurrent(context));
}

std::vector<CUstream> make_streams(std::size_t count) {
  std::vector<CUstream> streams(count);
  for (std::size_t i = 1; i < count; ++i) {
    check(cuStreamCreate(&streams[i], CU_STREAM_NON_BLOCKING));
  }
  return streams;
}

bool is_on_host(const void* block) {
  snug_sim_piece piece{};
  snug_sim_translate(0, reinterpret_cast<std::uintptr_t>(block), 1, &piece, 1);
  return piece.device < 0;
}

// Running totals, so that the cost of a step is a difference.
struct Costs {
  std::uint64_t driver_us = 0;
  std::uint64_t mapping_calls = 0;
  std::uint64_t spilled_bytes = 0;

  void read_simulator() {
    driver_us = snug_sim_counter("driver_us");
    mapping_calls = 0;
    for (const char* call :
         {"creates", "maps", "access_grants", "unmaps", "releases", "mallocs", "frees"}) {
      mapping_calls += snug_sim_counter(call);
    }
  }

  Json since(const Costs& before) const {
    return Json::object()
        .add("driver_us", driver_us - before.driver_us)
        .add("mapping_calls", mapping_calls - before.mapping_calls)
        .add("spilled_bytes", spilled_bytes - before.spilled_bytes);
  }
};

class Timeline {
 public:
  explicit Timeline(std::size_t ops_per_point) : ops_per_point_(ops_per_point) {}

  void sample(std::size_t op) {
    points_.resize(op / ops_per_point_ + 1);
    points_.back() = std::max(points_.back(), snug_sim_used_bytes(0));
  }

  Json json() const {
    Json points = Json::array();
    for (const std::uint64_t point : points_) points.add(point);
    return points;
  }

 private:
  std::size_t ops_per_point_;
  std::vector<std::uint64_t> points_;
};

}  // namespace

void Player::synchronize() { check(cuCtxSynchronize()); }

Session::Session(const Trace& trace, const Machine& machine, const PlayerFactory& factory)
    : trace_(trace), lagging_(machine.lag > 0) {
  start_machine(machine);
  // Leaked: the process is about to end, and freeing a million blocks first would only take time.
  player_ = factory({trace.slots, make_streams(trace.streams), machine.spill}).release();
}

bool Session::play(const Op& op) {
  if (lagging_ && op.kind == OpKind::kAllocate) snug_sim_tick(1);
  return player_->play({&op, 1});
}

bool Session::fits() {
  return std::ranges::all_of(trace_.ops, [this](const Op& op) { return play(op); });
}

Outcome Session::measure(const Detail& detail) {
  const std::size_t peak = live_peak(trace_).op;
  Timeline timeline(detail.timeline);
  std::optional<Json> map;
  Json steps = Json::array();
  Costs costs;
  Costs at_last_step;
  std::uint64_t peak_mappings = 0;
  std::uint64_t own_syncs = 0;

  std::size_t done = 0;
  for (; done < trace_.ops.size() && play(trace_.ops[done]); ++done) {
    const Op& op = trace_.ops[done];
    if (op.kind == OpKind::kAllocate) {
      peak_mappings = std::max(peak_mappings, snug_sim_counter("mappings"));
      if (is_on_host(player_->address(op.slot))) costs.spilled_bytes += rounded(op.bytes);
    } else if (op.kind == OpKind::kStep) {
      costs.read_simulator();
      steps.add(costs.since(at_last_step));
      at_last_step = costs;
    } else if (op.kind == OpKind::kSynchronize) {
      ++own_syncs;
    }
    if (detail.timeline > 0) timeline.sample(done);
    if (detail.map && done == peak) map = memory_map(trace_, done, *player_);
  }

  costs.read_simulator();
  Json result = costs.since({});
  const bool fits = done == trace_.ops.size();
  result.add("fits", fits)
      .add("ops_done", done)
      .add("reserved_bytes", snug_sim_peak_used_bytes(0))
      .add("host_bytes", snug_sim_counter("peak_host_bytes"))
      .add("device_syncs", snug_sim_counter("device_syncs") - own_syncs)
      .add("blocked_waits", snug_sim_counter("blocked_waits"))
      .add("peak_mappings", peak_mappings)
      .add("steps", steps);
  if (detail.timeline > 0) result.add("timeline", timeline.json());
  if (detail.map) result.add("map", map);
  return {fits, result.str()};
}

double Session::nanoseconds_per_pair(std::size_t rounds) {
  constexpr std::size_t kWarmUpRounds = 3;
  const std::vector<Op> ops = repeatable(trace_);
  const auto pairs = std::ranges::count(ops, OpKind::kAllocate, &Op::kind);
  if (pairs == 0) throw std::runtime_error("the trace has no allocation to time");

  std::vector<std::chrono::duration<double, std::nano>> times;
  for (std::size_t round = 0; round < kWarmUpRounds + rounds; ++round) {
    const auto start = std::chrono::steady_clock::now();
    const bool fitted = player_->play(ops);
    const auto time = std::chrono::steady_clock::now() - start;
    if (!fitted) throw std::runtime_error("the timed replay ran out of memory");
    if (round >= kWarmUpRounds) times.emplace_back(time);
  }
  std::ranges::sort(times);
  return times[times.size() / 2].count() / pairs;
}

}  // namespace snug::replay
