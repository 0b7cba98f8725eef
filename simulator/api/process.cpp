#include "api/process.h"

#include <pthread.h>

#include <cstdlib>
#include <stdexcept>
#include <string>

namespace snug::sim {
namespace {

constexpr uint64_t kFirstContextHandle = 0xc700'0000;
constexpr uint64_t kContextStride = 16;

constinit std::array<StreamCell, 4096> stream_cells{};

Settings settings_from_environment() {
  const char* conf = std::getenv("SNUG_SIM_CONF");
  try {
    return Settings().with(conf != nullptr ? conf : "");
  } catch (const std::invalid_argument& error) {
    log_line(std::string("SNUG_SIM_CONF: ") + error.what());
    std::_Exit(2);
  }
}

bool is_legacy(CUstream handle) { return handle == nullptr || handle == CU_STREAM_LEGACY; }

}  // namespace

Caller caller() {
  static std::atomic<uint64_t> last_serial;
  if (this_thread.serial == 0) this_thread.serial = ++last_serial;
  return {this_thread.serial, this_thread.capture_mode};
}

int current_device() {
  const int device = this_thread.device();
  require(device != kNoContext && device < published.devices,
          "the thread must have a current context", CUDA_ERROR_INVALID_CONTEXT);
  require(published.context_references[device] > 0, "the current context must be retained",
          CUDA_ERROR_CONTEXT_IS_DESTROYED);
  return device;
}

CUcontext context_of(int device) {
  if (device == kNoContext) return nullptr;
  return reinterpret_cast<CUcontext>(kFirstContextHandle + device * kContextStride);
}

int device_of(CUcontext context) {
  const uint64_t index = (bits(context) - kFirstContextHandle) / kContextStride;
  const bool valid =
      std::cmp_less(index, published.devices.load()) && published.context_references[index] > 0;
  return valid ? static_cast<int>(index) : kNoContext;
}

StreamCell* stream_cell(uint64_t handle) {
  const uint64_t index = (handle - kFirstStreamHandle) / HandleTable<Stream>::kStride;
  return index < stream_cells.size() ? &stream_cells[index] : nullptr;
}

std::optional<LiveStream> peek_stream(CUstream handle) {
  if (const int device = this_thread.device(); is_legacy(handle) && device != kNoContext) {
    return LiveStream{legacy_stream_id(device), device};
  }
  const StreamCell* cell = stream_cell(bits(handle));
  if (cell == nullptr || cell->id == 0) return std::nullopt;
  return LiveStream{cell->id, cell->device};
}

StreamPtr find_stream(Machine& machine, CUstream handle) {
  if (is_legacy(handle)) return machine.scheduler.legacy_stream(current_device());
  if (handle != CU_STREAM_PER_THREAD) return machine.streams.at(bits(handle));
  StreamPtr& stream = machine.per_thread_streams[{caller().thread, current_device()}];
  if (!stream) stream = machine.scheduler.create_stream(current_device(), true);
  return stream;
}

Session::Process::Process()
    : machine(std::make_unique<Machine>(settings_from_environment(), mutex)) {
  pthread_atfork([] { process().mutex.lock(); }, [] { process().mutex.unlock(); },
                 [] {
                   process().forked |= published.lifetime == CUDA_SUCCESS;
                   published.lifetime = CUDA_ERROR_NOT_INITIALIZED;
                   process().mutex.unlock();
                 });
}

Session::Process& Session::process() {
  // Never destroyed: programs call the driver from their own static destructors.
  static auto* const kProcess = new Process;
  return *kProcess;
}

Session::Session() : process_(process()), lock_(process_.mutex) {}

Session::~Session() {
  const auto update = [](auto& value, auto wanted) {
    if (value != wanted) value = wanted;
  };
  update(published.devices, static_cast<int>(machine().settings.devices));
  update(published.capturing, machine().captures.any_open());
  update(published.keeps_up, machine().scheduler.keeps_up() && !machine().captures.any_open());
}

CUresult Session::initialize() {
  if (machine().settings.devices == 0) return CUDA_ERROR_NO_DEVICE;
  if (published.lifetime == CUDA_ERROR_NOT_INITIALIZED && !process_.forked) {
    published.devices = static_cast<int>(machine().settings.devices);
    published.lifetime = CUDA_SUCCESS;
    std::atexit([] { published.lifetime = CUDA_ERROR_DEINITIALIZED; });
  }
  return published.lifetime;
}

void Session::reset(const Settings& settings) {
  if (machine().scheduler.stalled_threads() != 0) die("reset while a thread waits on a stream");
  process_.machine = std::make_unique<Machine>(settings, process_.mutex);
  process_.call_counts = {};
  process_.fault = {};
  if (std::exchange(process_.forked, false)) published.lifetime = CUDA_SUCCESS;
  published.sticky_error = CUDA_SUCCESS;
  for (StreamCell& cell : stream_cells) cell.id.store(0, std::memory_order_relaxed);
  this_thread = {};
}

CUresult Session::admit(Call call) {
  ++process_.call_counts[static_cast<size_t>(call)];
  Fault& armed = fault();
  if (armed.countdown == 0 || armed.call.value_or(call) != call || --armed.countdown != 0) {
    return CUDA_SUCCESS;
  }
  ++machine().totals.injected_faults;
  return armed.code;
}

CUresult Session::settle(const char* name, const Failure& failure) {
  if (failure.kind == Failure::Kind::kRejected) {
    ++machine().totals.rejected_calls;
    log_line(std::string(name) + " returns " + std::to_string(failure.code) + ": " +
             failure.reason);
  } else if (failure.kind == Failure::Kind::kViolation) {
    machine().judge.report(std::string(name) + ": " + failure.reason);
    if (failure.code == CUDA_ERROR_ILLEGAL_ADDRESS) published.sticky_error = failure.code;
  }
  return failure.code;
}

}  // namespace snug::sim
