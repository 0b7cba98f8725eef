// Driver calls for streams and events.
#include <algorithm>

#include "api/process.h"
#include "api/shared_calls.h"

using namespace snug::sim;

namespace {

constexpr char kIpcEventMark = 'e';

CUresult readiness(bool ready) { return ready ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY; }

CUresult create_stream(Call call, CUstream* handle, unsigned flags, int priority) {
  return driver_call(call, [&](Machine& machine) {
    require(handle != nullptr && flags <= CU_STREAM_NON_BLOCKING,
            "the result needs a place, and the flags must be known");
    const StreamPtr stream =
        machine.scheduler.create_stream(current_device(), flags != CU_STREAM_NON_BLOCKING);
    stream->priority = std::clamp(priority, kGreatestStreamPriority, 0);
    *handle = reinterpret_cast<CUstream>(machine.streams.add(stream));
    if (StreamCell* cell = stream_cell(bits(*handle))) {
      cell->device = stream->device;
      cell->id = stream->id;
    }
  });
}

CUevent add_event(Machine& machine, unsigned flags) {
  return reinterpret_cast<CUevent>(
      machine.events.add(std::make_shared<Event>(Event{current_device(), flags})));
}

CUresult record_event(Call call, CUevent handle, CUstream stream, unsigned flags) {
  return driver_call(call, [&](Machine& machine) {
    Event& event = *machine.events.at(bits(handle));
    machine.captures.record(find_stream(machine, stream), event, flags == CU_EVENT_RECORD_EXTERNAL);
    // Another process cannot see our queues, so the work is done before it can ask.
    if ((event.flags & CU_EVENT_INTERPROCESS) != 0) machine.scheduler.finish(Marker(*event.marker));
  });
}

}  // namespace

extern "C" {

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return create_stream(Call::cuStreamCreate, stream, flags, 0);
}

CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned flags, int priority) {
  return create_stream(Call::cuStreamCreateWithPriority, stream, flags, priority);
}

CUresult cuStreamDestroy(CUstream handle) {
  return driver_call(Call::cuStreamDestroy, [&](Machine& machine) {
    machine.captures.check_not_capturing(*machine.streams.at(bits(handle)));
    machine.scheduler.destroy_stream(machine.streams.take(bits(handle)));
    if (StreamCell* cell = stream_cell(bits(handle))) cell->id = 0;
  });
}

CUresult cuStreamGetId(CUstream stream, unsigned long long* id) {
  if (const auto live = peek_stream(stream); live && id != nullptr && !published.capturing) {
    *id = live->id;
    return published.lifetime;
  }
  return quiet_call("cuStreamGetId", [&](Machine& machine) {
    const StreamPtr found = find_stream(machine, stream);
    if (found->capture) machine.captures.check_not_capturing(*found);
    out(id) = found->id;
  });
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  return driver_call(Call::cuStreamGetCtx, [&](Machine& machine) {
    out(context) = context_of(find_stream(machine, stream)->device);
  });
}

CUresult cuStreamGetFlags(CUstream handle, unsigned* flags) {
  return driver_call(Call::cuStreamGetFlags, [&](Machine& machine) {
    const StreamPtr stream = find_stream(machine, handle);
    const bool blocks = stream->blocking || machine.scheduler.is_legacy(*stream);
    out(flags) = blocks ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING;
  });
}

CUresult cuStreamGetPriority(CUstream stream, int* priority) {
  return driver_call(Call::cuStreamGetPriority, [&](Machine& machine) {
    out(priority) = find_stream(machine, stream)->priority;
  });
}

CUresult cuStreamQuery(CUstream handle) {
  return driver_call(Call::cuStreamQuery, [&](Machine& machine) {
    const StreamPtr stream = find_stream(machine, handle);
    machine.captures.check_host_wait(*stream, caller());
    return readiness(machine.scheduler.query(machine.scheduler.tail(stream)));
  });
}

CUresult cuStreamSynchronize(CUstream handle) {
  return driver_call(Call::cuStreamSynchronize, [&](Machine& machine) {
    const StreamPtr stream = find_stream(machine, handle);
    machine.captures.check_host_wait(*stream, caller());
    machine.scheduler.synchronize(machine.scheduler.tail(stream));
  });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  return driver_call(Call::cuStreamWaitEvent, [&](Machine& machine) {
    machine.captures.wait(find_stream(machine, stream), *machine.events.at(bits(event)),
                          flags == CU_EVENT_WAIT_EXTERNAL);
    ++machine.totals.stream_waits;
  });
}

// The function runs on the calling thread, outside the lock, once the stream has caught up.
CUresult cuLaunchHostFunc(CUstream handle, CUhostFn function, void* argument) {
  const CUresult result = driver_call(Call::cuLaunchHostFunc, [&](Machine& machine) {
    const StreamPtr stream = find_stream(machine, handle);
    if (stream->capture) fail(CUDA_ERROR_NOT_SUPPORTED);
    machine.scheduler.synchronize(machine.scheduler.record(stream));
  });
  if (result == CUDA_SUCCESS) function(argument);
  return result;
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return driver_call(Call::cuEventCreate, [&](Machine& machine) {
    require((flags & CU_EVENT_INTERPROCESS) == 0 || (flags & CU_EVENT_DISABLE_TIMING) != 0,
            "an interprocess event must have timing disabled");
    out(event) = add_event(machine, flags);
  });
}

CUresult cuEventDestroy(CUevent event) {
  return driver_call(Call::cuEventDestroy,
                     [&](Machine& machine) { machine.events.take(bits(event)); });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return record_event(Call::cuEventRecord, event, stream, CU_EVENT_RECORD_DEFAULT);
}

CUresult cuEventRecordWithFlags(CUevent event, CUstream stream, unsigned flags) {
  // Plain records are counted and failed under one name.
  const Call call = flags == 0 ? Call::cuEventRecord : Call::cuEventRecordWithFlags;
  return record_event(call, event, stream, flags);
}

CUresult cuEventQuery(CUevent handle) {
  return driver_call(Call::cuEventQuery, [&](Machine& machine) {
    const Event& event = *machine.events.at(bits(handle));
    machine.captures.check_host_wait(event, caller());
    return readiness(machine.scheduler.query(*event.marker));
  });
}

CUresult cuEventSynchronize(CUevent handle) {
  return driver_call(Call::cuEventSynchronize, [&](Machine& machine) {
    const Event& event = *machine.events.at(bits(handle));
    machine.captures.check_host_wait(event, caller());
    // A copy, since another thread may record or destroy the event during the wait.
    machine.scheduler.synchronize(Marker(*event.marker));
  });
}

// The host's time between the two records.
CUresult cuEventElapsedTime(float* milliseconds, CUevent first, CUevent last) {
  return driver_call(Call::cuEventElapsedTime, [&](Machine& machine) {
    const Event& start = *machine.events.at(bits(first));
    const Event& end = *machine.events.at(bits(last));
    if (!start.recorded_at || !end.recorded_at ||
        ((start.flags | end.flags) & CU_EVENT_DISABLE_TIMING) != 0) {
      reject(CUDA_ERROR_INVALID_HANDLE, "both events must have been recorded, with timing");
    }
    out(milliseconds) =
        std::chrono::duration<float, std::milli>(*end.recorded_at - *start.recorded_at).count();
    return readiness(machine.scheduler.query(*start.marker) &&
                     machine.scheduler.query(*end.marker));
  });
}

CUresult cuIpcGetEventHandle(CUipcEventHandle* handle, CUevent event) {
  return driver_call(Call::cuIpcGetEventHandle, [&](Machine& machine) {
    require((machine.events.at(bits(event))->flags & CU_EVENT_INTERPROCESS) != 0,
            "the event must be an interprocess one");
    out(handle) = {{kIpcEventMark}};
  });
}

CUresult cuIpcOpenEventHandle(CUevent* event, CUipcEventHandle handle) {
  return driver_call(Call::cuIpcOpenEventHandle, [&](Machine& machine) {
    require(handle.reserved[0] == kIpcEventMark, "the handle must be an exported event");
    out(event) = add_event(machine, CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING);
  });
}

}  // extern "C"
