// Runtime calls for streams, events and graphs.
#include <bit>

#include "api/runtime.h"

using namespace snug::sim;

namespace {

cudaError_t get_capture_info(cudaStream_t stream, cudaStreamCaptureStatus* status,
                             unsigned long long* id, cudaGraph_t* graph, size_t* dependency_count) {
  CUstreamCaptureStatus driver_status{};
  cuuint64_t driver_id = 0;
  const cudaError_t result = in_context(capture_info, stream, &driver_status, &driver_id, graph);
  *status = static_cast<cudaStreamCaptureStatus>(driver_status);
  if (id != nullptr) *id = driver_id;
  if (dependency_count != nullptr) *dependency_count = 0;
  return result;
}

}  // namespace

extern "C" {

cudaError_t cudaStreamCreate(cudaStream_t* stream) { return in_context(cuStreamCreate, stream, 0); }

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return in_context(cuStreamCreate, stream, flags);
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int priority) {
  return in_context(cuStreamCreateWithPriority, stream, flags, priority);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) { return in_context(cuStreamDestroy, stream); }

cudaError_t cudaStreamGetId(cudaStream_t stream, unsigned long long* id) {
  return in_context(cuStreamGetId, stream, id);
}

cudaError_t cudaStreamGetFlags(cudaStream_t stream, unsigned* flags) {
  return in_context(cuStreamGetFlags, stream, flags);
}

cudaError_t cudaStreamGetPriority(cudaStream_t stream, int* priority) {
  return in_context(cuStreamGetPriority, stream, priority);
}

cudaError_t cudaStreamQuery(cudaStream_t stream) { return in_context(cuStreamQuery, stream); }

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return in_context(cuStreamSynchronize, stream);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return in_context(cuStreamWaitEvent, stream, event, flags);
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* argument) {
  return in_context(cuLaunchHostFunc, stream, function, argument);
}

cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback,
                                  void* argument, unsigned /*flags*/) {
  const cudaError_t result = cudaLaunchHostFunc(
      stream, [](void*) {}, nullptr);
  if (result == cudaSuccess) callback(stream, result, argument);
  return result;
}

cudaError_t cudaEventCreate(cudaEvent_t* event) { return in_context(cuEventCreate, event, 0); }

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return in_context(cuEventCreate, event, flags);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) { return in_driver(cuEventDestroy, event); }

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return in_context(cuEventRecord, event, stream);
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  return in_context(cuEventRecordWithFlags, event, stream, flags);
}

cudaError_t cudaEventQuery(cudaEvent_t event) { return in_driver(cuEventQuery, event); }

cudaError_t cudaEventSynchronize(cudaEvent_t event) { return in_driver(cuEventSynchronize, event); }

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t first, cudaEvent_t last) {
  return in_driver(cuEventElapsedTime, milliseconds, first, last);
}

cudaError_t cudaIpcGetEventHandle(cudaIpcEventHandle_t* handle, cudaEvent_t event) {
  return in_context(cuIpcGetEventHandle, reinterpret_cast<CUipcEventHandle*>(handle), event);
}

cudaError_t cudaIpcOpenEventHandle(cudaEvent_t* event, cudaIpcEventHandle_t handle) {
  return in_context(cuIpcOpenEventHandle, event, std::bit_cast<CUipcEventHandle>(handle));
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  auto exchanged = static_cast<CUstreamCaptureMode>(*mode);
  const cudaError_t result = in_driver(cuThreadExchangeStreamCaptureMode, &exchanged);
  *mode = static_cast<cudaStreamCaptureMode>(exchanged);
  return result;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return get_capture_info(stream, status, nullptr, nullptr, nullptr);
}

// CUDA 13 added the edge data.
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* id, cudaGraph_t* graph,
                                     const cudaGraphNode_t** /*dependencies*/,
#if CUDART_VERSION >= 13000
                                     const cudaGraphEdgeData** /*edges*/,
#endif
                                     size_t* dependency_count) {
  return get_capture_info(stream, status, id, graph, dependency_count);
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return in_context(cuStreamBeginCapture, stream, static_cast<CUstreamCaptureMode>(mode));
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return in_context(cuStreamEndCapture, stream, graph);
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* count) {
  return in_context(cuGraphGetNodes, graph, nodes, count);
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* exec, cudaGraph_t graph,
                                 unsigned long long flags) {
  return in_context(cuGraphInstantiateWithFlags, exec, graph, flags);
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* exec, cudaGraph_t graph,
                                          unsigned long long flags) {
  return cudaGraphInstantiate(exec, graph, flags);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t exec, cudaStream_t stream) {
  return in_context(cuGraphLaunch, exec, stream);
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return in_context(cuGraphDestroy, graph); }

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t exec) {
  return in_context(cuGraphExecDestroy, exec);
}

}  // extern "C"
