#include "model/capture.h"

#include <algorithm>
#include <utility>

namespace snug::sim {
namespace {

using Command = Graph::Command;

void join(const std::shared_ptr<Capture>& capture, const StreamPtr& stream) {
  stream->capture = capture;
  stream->lane = capture->lanes.size();
  capture->lanes.push_back(stream);
  capture->after.emplace_back();
  capture->graph->lane_devices.push_back(stream->device);
}

void release_streams(Capture& capture) {
  for (const StreamPtr& lane : std::exchange(capture.lanes, {})) lane->capture = nullptr;
}

bool blocks_legacy_stream(const Capture& capture, int device) {
  return std::ranges::any_of(capture.lanes, [&](const StreamPtr& lane) {
    return lane->blocking && lane->device == device;
  });
}

}  // namespace

Captures::~Captures() {
  for (const auto& capture : open_) release_streams(*capture);
}

void Captures::invalidate(Capture& capture) {
  if (!capture.lanes.empty() && !std::exchange(capture.broken, true)) ++totals_.broken_captures;
}

void Captures::refuse(Capture& capture, CUresult code, const char* rule) {
  invalidate(capture);
  reject(code, rule);
}

template <typename Predicate>
void Captures::refuse_if_any(Predicate conflicts, CUresult code, const char* rule) {
  bool any = false;
  for (const auto& capture : open_) {
    if (!conflicts(*capture)) continue;
    invalidate(*capture);
    any = true;
  }
  require(!any, rule, code);
}

bool Captures::captures(const Stream& stream) {
  if (scheduler_.is_legacy(stream)) {
    refuse_if_any([&](const Capture& open) { return blocks_legacy_stream(open, stream.device); },
                  CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                  "the legacy stream may not be used while a blocking stream captures");
  }
  if (stream.capture && stream.capture->broken) fail(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  return stream.capture != nullptr;
}

void Captures::add(const Stream& stream, Command command, bool is_node) {
  Capture& capture = *stream.capture;
  command.lane = stream.lane;
  capture.graph->commands.push_back(std::move(command));
  if (is_node) capture.after[stream.lane].add({stream.lane, ++capture.graph->nodes});
}

void Captures::submit(const StreamPtr& stream, const Work& work) {
  if (!captures(*stream)) return executor_.submit(stream, work, false);
  add(*stream, {Command::Kind::kWork, 0, work}, true);
}

void Captures::record(const StreamPtr& stream, Event& event, bool external) {
  require(event.device == stream->device, "the event and the stream must be of one context",
          CUDA_ERROR_INVALID_HANDLE);
  const bool capturing = captures(*stream);
  require(capturing || !external, "the external flag needs a capture", CUDA_ERROR_ILLEGAL_STATE);
  if (capturing && !external) {
    event.captured = {stream->capture, std::make_shared<Marker>(),
                      stream->capture->after[stream->lane]};
    return add(*stream, {Command::Kind::kRecord, 0, {}, event.captured->marker}, false);
  }
  event.mark_recorded();
  if (capturing) return add(*stream, {Command::Kind::kRecord, 0, {}, event.marker}, true);
  *event.marker = scheduler_.record(stream);
}

void Captures::wait(const StreamPtr& stream, const Event& event, bool external) {
  const bool capturing = captures(*stream);
  require(capturing || !external, "the external flag needs a capture", CUDA_ERROR_ILLEGAL_STATE);
  if (external) return add(*stream, {Command::Kind::kWait, 0, {}, event.marker}, true);
  if (!event.captured) {
    if (!capturing) return scheduler_.wait(stream, *event.marker);
    if (!event.recorded_at) return;
    refuse(*stream->capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
           "a capturing stream may not wait on an event from outside its capture");
  }
  const std::shared_ptr<Capture>& capture = event.captured->capture;
  require(!capture->lanes.empty(), "the event's capture must still be open");
  if (scheduler_.is_legacy(*stream)) {
    refuse(*capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "the legacy stream cannot join a capture");
  }
  if (!capturing) join(capture, stream);
  if (stream->capture != capture) {
    invalidate(*capture);
    refuse(*stream->capture, CUDA_ERROR_STREAM_CAPTURE_MERGE, "two captures may not be merged");
  }
  capture->after[stream->lane].join(event.captured->after);
  add(*stream, {Command::Kind::kWait, 0, {}, event.captured->marker}, false);
}

void Captures::launch(const StreamPtr& stream, GraphExec& exec) {
  check_not_capturing(*stream);
  const StreamPtr& origin = exec.lanes.front();
  scheduler_.wait(origin, scheduler_.record(stream));
  for (const Command& command : exec.graph->commands) {
    const StreamPtr& lane = exec.lanes[command.lane];
    if (command.kind == Command::Kind::kWork) executor_.submit(lane, command.work, true);
    if (command.kind == Command::Kind::kRecord) *command.marker = scheduler_.record(lane);
    if (command.kind == Command::Kind::kWait) scheduler_.wait(lane, *command.marker);
  }
  scheduler_.wait(stream, scheduler_.tail(origin));
}

void Captures::check_unsafe_call(Caller caller) {
  if (caller.mode == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  refuse_if_any(
      [&](const Capture& open) {
        if (open.thread == caller.thread) return open.mode != CU_STREAM_CAPTURE_MODE_RELAXED;
        return open.mode == CU_STREAM_CAPTURE_MODE_GLOBAL && caller.mode == open.mode;
      },
      CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
      "during a capture, this call needs the thread in relaxed capture mode");
}

void Captures::check_not_capturing(const Stream& stream) {
  if (!captures(stream)) return;
  refuse(*stream.capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
         "the stream must not be capturing");
}

void Captures::check_host_wait(const Stream& stream, Caller caller) {
  check_not_capturing(stream);
  check_unsafe_call(caller);
}

void Captures::check_host_wait(const Event& event, Caller caller) {
  if (event.captured) {
    refuse(*event.captured->capture, CUDA_ERROR_CAPTURED_EVENT,
           "the event must not have been last recorded in a capture");
  }
  check_unsafe_call(caller);
}

void Captures::check_whole_context(int device) {
  refuse_if_any(
      [&](const Capture& open) {
        return std::ranges::count(open.graph->lane_devices, device) != 0;
      },
      CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "no stream of the context may be capturing");
}

Capture& Captures::begin(const StreamPtr& stream, CUstreamCaptureMode mode, uint64_t thread) {
  require(!scheduler_.is_legacy(*stream), "the legacy stream cannot be captured",
          CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  require(!stream->capture, "the stream must not be capturing yet", CUDA_ERROR_ILLEGAL_STATE);
  open_.push_back(
      std::make_shared<Capture>(Capture{++last_id_, mode, thread, 0, std::make_shared<Graph>()}));
  join(open_.back(), stream);
  return *open_.back();
}

std::shared_ptr<Capture> Captures::end(const StreamPtr& stream, uint64_t thread,
                                       CUresult& outcome) {
  std::shared_ptr<Capture> capture = stream->capture;
  require(capture != nullptr, "the stream must be capturing", CUDA_ERROR_ILLEGAL_STATE);
  if (stream->lane != 0) {
    refuse(*capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED,
           "a capture must end on the stream that began it");
  }
  const auto unjoined = [&](const VectorClock& lane) {
    return lane.first_outside(capture->after.front()).has_value();
  };
  if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED && capture->thread != thread) {
    outcome = CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
  } else if (capture->broken) {
    outcome = CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  } else if (std::ranges::any_of(capture->after, unjoined)) {
    outcome = CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
  } else {
    outcome = CUDA_SUCCESS;
  }
  if (outcome != CUDA_SUCCESS) invalidate(*capture);
  release_streams(*capture);
  std::erase(open_, capture);
  return capture;
}

CUstreamCaptureStatus Captures::status(const Stream& stream) const {
  if (scheduler_.is_legacy(stream) && std::ranges::any_of(open_, [&](const auto& open) {
        return blocks_legacy_stream(*open, stream.device);
      })) {
    fail(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  }
  if (!stream.capture) return CU_STREAM_CAPTURE_STATUS_NONE;
  return stream.capture->broken ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                : CU_STREAM_CAPTURE_STATUS_ACTIVE;
}

}  // namespace snug::sim
