// What moving memory between streams relies on, and what must not break a capture.
#include <functional>

#include "driver.h"

namespace contract {
namespace {

void need_context_events() {
  if (cu.cuCtxRecordEvent == nullptr) throw Skipped("needs a driver for CUDA 12.5");
}

// `submit` gets a function that queues slow work on a stream. Returns whether a context event that
// another thread records afterwards waits for that work.
template <typename Submit>
bool fence_covers(Submit submit) {
  const CUdeviceptr source = map_together({new_chunk(cu.page)}, cu.page);
  const CUdeviceptr arrived = pinned(sizeof(uint32_t));
  fill(source, cu.page, 8);
  MUST(cu.cuCtxSynchronize());
  CUevent fence = new_event();
  submit([&](CUstream stream) {
    keep_busy(stream, 50);
    MUST(cu.cuMemcpyAsync(arrived, source, sizeof(uint32_t), stream));
  });
  on_another_thread(cu.context, [&] { MUST(cu.cuCtxRecordEvent(cu.context, fence)); });
  MUST(cu.cuEventSynchronize(fence));
  return word_at(arrived) == 8;
}

bool fence_covers_stream(CUstream stream) {
  return fence_covers([&](auto queue) { queue(stream); });
}

CUgraphExec end_capture(CUstream stream) {
  CUgraph graph = nullptr;
  MUST(cu.cuStreamEndCapture(stream, &graph));
  CUgraphExec exec = nullptr;
  MUST(cu.cuGraphInstantiateWithFlags(&exec, graph, 0));
  return exec;
}

void relaxed(const std::function<void()>& body) {
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  MUST(cu.cuThreadExchangeStreamCaptureMode(&mode));
  body();
  MUST(cu.cuThreadExchangeStreamCaptureMode(&mode));
}

void a_context_event_covers_every_stream() {
  need_context_events();
  EXPECT(fence_covers_stream(CU_STREAM_LEGACY));
  EXPECT(fence_covers_stream(CU_STREAM_PER_THREAD));
  EXPECT(fence_covers_stream(new_stream(CU_STREAM_DEFAULT)));
  EXPECT(fence_covers_stream(new_stream()));
}

void a_context_event_covers_streams_that_are_gone() {
  need_context_events();
  const auto on_a_destroyed_stream = [](auto queue) {
    CUstream stream = new_stream();
    queue(stream);
    MUST(cu.cuStreamDestroy(stream));
  };
  const auto on_an_ended_thread = [](auto queue) {
    on_another_thread(cu.context, [&] { queue(CU_STREAM_PER_THREAD); });
  };
  EXPECT(fence_covers(on_a_destroyed_stream));
  EXPECT(fence_covers(on_an_ended_thread));
}

void a_context_event_covers_a_graph_replay() {
  need_context_events();
  const auto in_a_graph = [](auto queue) {
    CUstream stream = new_stream();
    MUST(cu.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    queue(stream);
    MUST(cu.cuGraphLaunch(end_capture(stream), stream));
  };
  EXPECT(fence_covers(in_a_graph));
}

void a_context_event_covers_a_green_context() {
  need_context_events();
  CUdevResource whole{};
  if (cu.cuGreenCtxStreamCreate == nullptr ||
      cu.cuDeviceGetDevResource(0, &whole, CU_DEV_RESOURCE_TYPE_SM) != CUDA_SUCCESS) {
    throw Skipped("needs green contexts");
  }
  CUdevResource part{};
  unsigned parts = 1;
  MUST(cu.cuDevSmResourceSplitByCount(&part, &parts, &whole, nullptr, 0, 8));
  CUdevResourceDesc description = nullptr;
  MUST(cu.cuDevResourceGenerateDesc(&description, &part, 1));
  CUgreenCtx green = nullptr;
  MUST(cu.cuGreenCtxCreate(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM));
  CUstream stream = nullptr;
  MUST(cu.cuGreenCtxStreamCreate(&stream, green, CU_STREAM_NON_BLOCKING, 0));
  EXPECT(fence_covers_stream(stream));
}

void a_context_event_is_pending_while_work_runs() {
  need_context_events();
  CUstream busy = new_stream();
  CUevent fence = new_event();
  keep_busy(busy, 500);
  MUST(cu.cuCtxRecordEvent(cu.context, fence));
  EXPECT(cu.cuEventQuery(fence) == CUDA_ERROR_NOT_READY);
  MUST(cu.cuCtxSynchronize());
  MUST(cu.cuEventQuery(fence));
}

void an_event_outlives_its_stream_whose_id_is_not_reused() {
  CUstream stream = new_stream();
  CUevent event = new_event();
  MUST(cu.cuEventQuery(event));
  unsigned long long old_id = 0;
  unsigned long long new_id = 0;
  MUST(cu.cuStreamGetId(stream, &old_id));
  keep_busy(stream, 10);
  MUST(cu.cuEventRecord(event, stream));
  MUST(cu.cuStreamDestroy(stream));
  MUST(cu.cuStreamGetId(new_stream(), &new_id));
  MUST(cu.cuEventSynchronize(event));
  EXPECT(new_id != old_id);
}

void a_thread_without_a_context_can_identify_a_stream_beside_a_capture() {
  CUstream stream = new_stream();
  CUstream capturing = new_stream();
  unsigned long long expected = 0;
  MUST(cu.cuStreamGetId(stream, &expected));
  MUST(cu.cuStreamBeginCapture(capturing, CU_STREAM_CAPTURE_MODE_GLOBAL));
  on_another_thread(nullptr, [&] {
    CUstreamCaptureStatus status{};
    MUST(cu.cuStreamIsCapturing(capturing, &status));
    EXPECT(status == CU_STREAM_CAPTURE_STATUS_ACTIVE);
    unsigned long long id = 0;
    MUST(cu.cuStreamGetId(stream, &id));
    EXPECT(id == expected);
  });
  MUST(abandon_capture(capturing));
}

void a_relaxed_wait_for_a_fence_spares_a_later_capture() {
  need_context_events();
  CUstream stream = new_stream();
  CUevent fence = new_event();
  keep_busy(stream, 50);
  MUST(cu.cuCtxRecordEvent(cu.context, fence));
  MUST(cu.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  on_another_thread(cu.context, [&] { relaxed([&] { MUST(cu.cuEventSynchronize(fence)); }); });
  MUST(abandon_capture(stream));
}

void a_relaxed_thread_can_map_during_a_capture() {
  CUstream stream = new_stream();
  CUdeviceptr plain = 0;
  CUdeviceptr mapped = 0;
  MUST(cu.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  relaxed([&] {
    MUST(cu.cuCtxPushCurrent(cu.context));
    free_bytes();
    MUST(cu.cuMemAlloc(&plain, cu.page));
    mapped = map_together({new_chunk(cu.page)}, cu.page);
    MUST(cu.cuCtxPopCurrent(nullptr));
  });
  fill(mapped, cu.page, 9, stream);
  MUST(cu.cuMemcpyAsync(plain, mapped, cu.page, stream));
  CUgraphExec exec = end_capture(stream);
  fill(plain, cu.page, 0, stream);
  MUST(cu.cuGraphLaunch(exec, stream));
  EXPECT(holds(plain, cu.page, 9, stream));
}

}  // namespace

std::span<const Case> fence_checks() {
  static constexpr Case kChecks[] = {
      CONTRACT_CASE(a_context_event_covers_every_stream),
      CONTRACT_CASE(a_context_event_covers_streams_that_are_gone),
      CONTRACT_CASE(a_context_event_covers_a_graph_replay),
      CONTRACT_CASE(a_context_event_covers_a_green_context),
      CONTRACT_CASE(a_context_event_is_pending_while_work_runs),
      CONTRACT_CASE(an_event_outlives_its_stream_whose_id_is_not_reused),
      CONTRACT_CASE(a_thread_without_a_context_can_identify_a_stream_beside_a_capture),
      CONTRACT_CASE(a_relaxed_wait_for_a_fence_spares_a_later_capture),
      CONTRACT_CASE(a_relaxed_thread_can_map_during_a_capture),
  };
  return kChecks;
}

}  // namespace contract
