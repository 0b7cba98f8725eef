// What all entry points share: the machine and its lock, the calling thread's state, and the
// wrapper that makes a driver call out of a piece of the model.
#pragma once

#include <cuda.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <type_traits>

#include "api/calls.h"
#include "model/machine.h"

namespace snug::sim {

template <typename T>
uint64_t bits(T* pointer) {
  return reinterpret_cast<uint64_t>(pointer);
}

// The place for a call's result.
template <typename T>
T& out(T* pointer) {
  require(pointer != nullptr, "the pointer for a result must not be null");
  return *pointer;
}

// ---- The calling thread ----

inline constexpr int kNoContext = -1;

struct ThreadState {
  std::array<int8_t, 64> contexts;  // A stack of devices: each has only its primary context.
  uint32_t depth;
  CUstreamCaptureMode capture_mode;
  int runtime_error;
  uint64_t serial;

  int device() const { return depth == 0 ? kNoContext : contexts[depth - 1]; }
};

[[gnu::tls_model("initial-exec")]] inline constinit thread_local ThreadState this_thread{};

Caller caller();
// The device of the current context. Refuses the call if there is none.
int current_device();
CUcontext context_of(int device);
// kNoContext unless `context` is a primary context that is retained.
int device_of(CUcontext context);

// ---- What the cheapest calls read without the lock ----

struct StreamCell {
  std::atomic<uint64_t> id;  // 0 when the stream is dead.
  std::atomic<int> device;
};

struct Published {
  std::atomic<CUresult> lifetime{CUDA_ERROR_NOT_INITIALIZED};  // Also after fork and at exit.
  std::atomic<CUresult> sticky_error{CUDA_SUCCESS};
  std::atomic<int> devices{0};
  std::atomic<bool> capturing{false};
  std::atomic<bool> keeps_up{false};
  std::array<std::atomic<int>, kMaxDevices> context_references{};
};

inline constinit Published published;

// Null if the handle is outside the table of cells, in which case the model must be asked.
StreamCell* stream_cell(uint64_t handle);

struct LiveStream {
  uint64_t id;
  int device;
};
// Empty if only the model can tell, or if the handle is wrong.
std::optional<LiveStream> peek_stream(CUstream handle);

// ---- The machine ----

struct Fault {
  std::optional<Call> call;
  uint64_t countdown = 0;
  CUresult code = CUDA_SUCCESS;
};

// Holds the lock, and publishes the machine's state when it ends.
class Session {
 public:
  Session();
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  Machine& machine() const { return *process_.machine; }
  Fault& fault() const { return process_.fault; }
  auto& call_counts() const { return process_.call_counts; }

  CUresult initialize();
  void reset(const Settings& settings);
  // Counts the call, and returns the error that an armed fault gives it.
  CUresult admit(Call call);

  // Runs `body(machine)`, which returns nothing or a CUresult.
  template <typename Body>
  CUresult run(const char* name, Body&& body) {
    try {
      if constexpr (std::is_void_v<decltype(body(machine()))>) {
        body(machine());
        return CUDA_SUCCESS;
      } else {
        return body(machine());
      }
    } catch (const Failure& failure) {
      return settle(name, failure);
    }
  }

 private:
  struct Process {
    Process();

    std::mutex mutex;
    std::unique_ptr<Machine> machine;
    std::array<uint64_t, std::size(kCallNames)> call_counts{};
    Fault fault;
    bool forked = false;
  };

  static Process& process();
  CUresult settle(const char* name, const Failure& failure);

  Process& process_;
  std::scoped_lock<std::mutex> lock_;
};

// The error that every call now returns, if any.
inline CUresult standing_error() {
  const CUresult lifetime = published.lifetime.load(std::memory_order_relaxed);
  return lifetime != CUDA_SUCCESS ? lifetime : published.sticky_error.load();
}

// A call that is neither counted nor failed on purpose.
template <typename Body>
CUresult quiet_call(const char* name, Body&& body) {
  if (const CUresult error = standing_error()) return error;
  return Session().run(name, body);
}

template <typename Body>
CUresult driver_call(Call call, Body&& body) {
  if (const CUresult error = standing_error()) return error;
  Session session;
  if (const CUresult error = session.admit(call)) return error;
  return session.run(kCallNames[static_cast<size_t>(call)], body);
}

// Resolves the legacy and per-thread handles through the current context.
StreamPtr find_stream(Machine& machine, CUstream handle);

}  // namespace snug::sim
