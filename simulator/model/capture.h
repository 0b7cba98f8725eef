// Stream capture, the calls that it forbids, and the graphs that it makes.
#pragma once

#include <cuda.h>

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "model/scheduler.h"
#include "model/work.h"

namespace snug::sim {

// A graph is the calls that were captured. Replay issues them again, with a stream for each one
// that took part, so the judge sees parallel branches as parallel.
struct Graph {
  struct Command {
    enum class Kind { kWork, kRecord, kWait };
    Kind kind;
    uint32_t lane;
    Work work;
    std::shared_ptr<Marker> marker;
  };

  std::vector<Command> commands;
  std::vector<int> lane_devices;
  uint64_t nodes = 0;
};

struct GraphExec {
  std::shared_ptr<const Graph> graph;
  std::vector<StreamPtr> lanes;
};

struct Capture {
  uint64_t id;
  CUstreamCaptureMode mode;
  uint64_t thread;
  uint64_t graph_handle;
  std::shared_ptr<Graph> graph;
  std::vector<StreamPtr> lanes;    // The origin comes first. Empty once the capture has ended.
  std::vector<VectorClock> after;  // For each lane, the nodes that it follows.
  bool broken = false;
};

struct Event {
  // A record that marks nodes of a capture, not real progress.
  struct Captured {
    std::shared_ptr<Capture> capture;
    std::shared_ptr<Marker> marker;
    VectorClock after;
  };

  int device;
  unsigned flags;
  std::shared_ptr<Marker> marker = std::make_shared<Marker>();
  std::optional<std::chrono::steady_clock::time_point> recorded_at;
  std::optional<Captured> captured;

  void mark_recorded() {
    captured.reset();
    recorded_at = std::chrono::steady_clock::now();
  }
};

// The thread that makes a call.
struct Caller {
  uint64_t thread;
  CUstreamCaptureMode mode;
};

// Everything that is queued on a stream comes through here, to be captured or passed on.
class Captures {
 public:
  Captures(Totals& totals, Scheduler& scheduler, Executor& executor)
      : totals_(totals), scheduler_(scheduler), executor_(executor) {}
  ~Captures();

  void submit(const StreamPtr& stream, const Work& work);
  void record(const StreamPtr& stream, Event& event, bool external);
  void wait(const StreamPtr& stream, const Event& event, bool external);
  void launch(const StreamPtr& stream, GraphExec& exec);

  // Each refuses the call, and breaks the captures concerned, if an open capture forbids it.
  void check_unsafe_call(Caller caller);
  void check_host_wait(const Stream& stream, Caller caller);
  void check_host_wait(const Event& event, Caller caller);
  void check_whole_context(int device);
  void check_not_capturing(const Stream& stream);

  Capture& begin(const StreamPtr& stream, CUstreamCaptureMode mode, uint64_t thread);
  // Ends the capture and returns it. `outcome` says whether its graph is valid.
  std::shared_ptr<Capture> end(const StreamPtr& stream, uint64_t thread, CUresult& outcome);
  CUstreamCaptureStatus status(const Stream& stream) const;
  bool any_open() const { return !open_.empty(); }

 private:
  // Whether the stream captures. Refuses the call if the stream cannot be used at all.
  bool captures(const Stream& stream);
  void add(const Stream& stream, Graph::Command command, bool is_node);
  void invalidate(Capture& capture);
  [[noreturn]] void refuse(Capture& capture, CUresult code, const char* rule);
  template <typename Predicate>
  void refuse_if_any(Predicate conflicts, CUresult code, const char* rule);

  Totals& totals_;
  Scheduler& scheduler_;
  Executor& executor_;
  std::vector<std::shared_ptr<Capture>> open_;
  uint64_t last_id_ = 0;
};

}  // namespace snug::sim
