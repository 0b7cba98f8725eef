// Streams, and the clock by which their work completes behind the host.
#pragma once

#include <array>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <random>
#include <vector>

#include "model/judge.h"
#include "model/settings.h"
#include "model/totals.h"

namespace snug::sim {

struct Capture;
struct Stream;
using StreamPtr = std::shared_ptr<Stream>;

// Reached once `stream` has completed `position` operations.
struct Point {
  StreamPtr stream;
  uint64_t position;
};

// What an event remembers: where streams stood, and the accesses before that.
struct Marker {
  std::vector<Point> points;
  VectorClock clock;

  void join(const Marker& other) {
    points.insert(points.end(), other.points.begin(), other.points.end());
    clock.join(other.clock);
  }
};

struct Stream {
  enum class State { kRunning, kHeld, kStalled };
  struct Operation {
    uint64_t due;
    bool is_work;  // As opposed to a record or a wait.
    std::vector<Point> after;
    std::function<void()> effect;
  };

  uint64_t id;
  int device;
  bool blocking;  // Ordered against the legacy stream.
  int priority = 0;
  State state = State::kRunning;
  std::deque<Operation> queue;
  uint64_t completed = 0;
  bool watched = false;
  VectorClock clock;
  std::optional<uint32_t> slot;
  std::shared_ptr<Capture> capture;
  uint32_t lane = 0;  // Within the capture.

  uint64_t issued() const { return completed + queue.size(); }
};

constexpr uint64_t legacy_stream_id(int device) { return 1 + device; }

class Scheduler {
 public:
  // The caller of every method holds `mutex`. A wait on a stalled stream gives it up meanwhile.
  Scheduler(const Settings& settings, Totals& totals, Judge& judge, std::mutex& mutex);
  ~Scheduler();

  StreamPtr create_stream(int device, bool blocking);
  // Its queued work goes on.
  void destroy_stream(const StreamPtr& stream);
  const StreamPtr& legacy_stream(int device) const { return contexts_[device].legacy; }
  bool is_legacy(const Stream& stream) const {
    return stream.id == legacy_stream_id(stream.device);
  }

  // Orders the stream's next operation after whatever the legacy stream's rules put before it.
  void apply_implicit_order(const StreamPtr& stream);
  Epoch next_epoch(Stream& stream);
  void launch(const StreamPtr& stream, std::function<void()> effect);
  Marker record(const StreamPtr& stream);
  Marker record_context(int device);
  void wait(const StreamPtr& stream, const Marker& marker);

  // Where things stand now, without queueing anything.
  Marker tail(const StreamPtr& stream);
  Marker context_tail(int device) const;

  // The host's ways to learn that work is over.
  bool query(const Marker& marker);
  void synchronize(const Marker& marker);

  // Progress that the host does not learn of.
  void tick(uint64_t ticks);
  void finish(const Marker& marker);
  void advance(const StreamPtr& stream, uint64_t count);
  void drain();
  void set_state(const StreamPtr& stream, Stream::State state);
  void reseed() { random_.seed(settings_.lag_seed); }

  // Whether a kernel that touches nothing could be skipped without any visible difference.
  bool keeps_up() const { return settings_.lag == 0 && watched_.empty() && blocking_count_ == 0; }
  uint64_t queued_operations() const;
  uint64_t stalled_threads() const { return stalled_threads_; }

 private:
  enum class Push { kTime, kHostWait, kTest };
  struct Context {
    StreamPtr legacy;
    StreamPtr recorder;  // Makes a context's event lag even when no stream has work.
    std::vector<StreamPtr> blocking;
    VectorClock clock;
  };

  uint64_t draw_due();
  void enqueue(const StreamPtr& stream, Stream::Operation operation);
  void watch(const StreamPtr& stream);
  void order_after(const StreamPtr& stream, const Marker& marker);
  bool reach(const std::vector<Point>& points, Push push);
  bool reach(Stream& stream, uint64_t position, Push push);
  void run_due_work();

  const Settings& settings_;
  Totals& totals_;
  Judge& judge_;
  std::mutex& mutex_;
  std::condition_variable_any moved_;
  std::array<Context, kMaxDevices> contexts_;
  std::vector<StreamPtr> watched_;  // Those with queued operations, or not running.
  std::mt19937_64 random_;
  uint64_t now_ = 0;
  uint64_t last_stream_id_ = legacy_stream_id(kMaxDevices - 1);
  uint64_t blocking_count_ = 0;
  uint64_t idle_polls_ = 0;
  uint64_t stalled_threads_ = 0;
};

}  // namespace snug::sim
