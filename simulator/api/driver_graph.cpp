// Driver calls for stream capture and graphs.
#include <utility>

#include "api/process.h"
#include "api/shared_calls.h"

using namespace snug::sim;

CUresult snug::sim::capture_info(CUstream handle, CUstreamCaptureStatus* status, cuuint64_t* id,
                                 CUgraph* graph) {
  if (!published.capturing && status != nullptr && peek_stream(handle)) {
    *status = CU_STREAM_CAPTURE_STATUS_NONE;
    return standing_error();
  }
  return quiet_call("cuStreamIsCapturing", [&](Machine& machine) {
    const StreamPtr stream = find_stream(machine, handle);
    out(status) = machine.captures.status(*stream);
    if (!stream->capture) return;
    if (id != nullptr) *id = stream->capture->id;
    if (graph != nullptr) *graph = reinterpret_cast<CUgraph>(stream->capture->graph_handle);
  });
}

extern "C" {

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return capture_info(stream, status, nullptr, nullptr);
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  if (const CUresult error = published.lifetime) return error;
  std::swap(*mode, this_thread.capture_mode);
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  return driver_call(Call::cuStreamBeginCapture, [&](Machine& machine) {
    Capture& capture = machine.captures.begin(find_stream(machine, stream), mode, caller().thread);
    capture.graph_handle = machine.graphs.add(capture.graph);
  });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return driver_call(Call::cuStreamEndCapture, [&](Machine& machine) {
    out(graph) = nullptr;
    CUresult outcome = CUDA_SUCCESS;
    const auto capture =
        machine.captures.end(find_stream(machine, stream), caller().thread, outcome);
    if (outcome == CUDA_SUCCESS) {
      *graph = reinterpret_cast<CUgraph>(capture->graph_handle);
    } else {
      machine.graphs.take(capture->graph_handle);
    }
    return outcome;
  });
}

// Nodes can be counted but not looked into.
CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  return driver_call(Call::cuGraphGetNodes, [&](Machine& machine) {
    if (nodes != nullptr) fail(CUDA_ERROR_NOT_SUPPORTED);
    out(count) = machine.graphs.at(bits(graph))->nodes;
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return driver_call(Call::cuGraphDestroy,
                     [&](Machine& machine) { machine.graphs.take(bits(graph)); });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* handle, CUgraph graph,
                                     unsigned long long /*flags*/) {
  return driver_call(Call::cuGraphInstantiateWithFlags, [&](Machine& machine) {
    auto exec = std::make_shared<GraphExec>(GraphExec{machine.graphs.at(bits(graph))});
    for (const int device : exec->graph->lane_devices) {
      exec->lanes.push_back(machine.scheduler.create_stream(device, false));
    }
    out(handle) = reinterpret_cast<CUgraphExec>(machine.graph_execs.add(std::move(exec)));
  });
}

CUresult cuGraphExecDestroy(CUgraphExec handle) {
  return driver_call(Call::cuGraphExecDestroy, [&](Machine& machine) {
    const auto exec = machine.graph_execs.take(bits(handle));
    for (const StreamPtr& lane : exec->lanes) machine.scheduler.destroy_stream(lane);
  });
}

CUresult cuGraphLaunch(CUgraphExec exec, CUstream stream) {
  return driver_call(Call::cuGraphLaunch, [&](Machine& machine) {
    machine.captures.launch(find_stream(machine, stream), *machine.graph_execs.at(bits(exec)));
  });
}

}  // extern "C"
