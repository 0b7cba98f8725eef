#include "fixture.h"

class Capture : public SimulatedGpu {
 protected:
  static CUstream begin(CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL,
                        unsigned flags = CU_STREAM_NON_BLOCKING) {
    CUstream stream = new_stream(flags);
    OK(cuStreamBeginCapture(stream, mode));
    return stream;
  }
  static CUresult end(CUstream stream) {
    CUgraph graph = nullptr;
    return cuStreamEndCapture(stream, &graph);
  }
  static CUgraphExec instantiate(CUstream stream) {
    CUgraph graph = nullptr;
    CUgraphExec exec = nullptr;
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiateWithFlags(&exec, graph, 0));
    OK(cuGraphDestroy(graph));
    return exec;
  }
};

TEST_F(Capture, UnsafeCallsFollowTheModeTable) {
  constexpr auto kGlobal = CU_STREAM_CAPTURE_MODE_GLOBAL;
  constexpr auto kLocal = CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
  constexpr auto kRelaxed = CU_STREAM_CAPTURE_MODE_RELAXED;
  const struct {
    CUstreamCaptureMode capture, caller;
    bool same_thread, allowed;
  } rows[] = {
      {kGlobal, kGlobal, true, false}, {kGlobal, kLocal, true, false},
      {kGlobal, kRelaxed, true, true}, {kGlobal, kGlobal, false, false},
      {kGlobal, kLocal, false, true},  {kLocal, kGlobal, true, false},
      {kLocal, kGlobal, false, true},  {kRelaxed, kGlobal, true, true},
  };
  CUevent event = record(nullptr);
  for (const auto& row : rows) {
    SCOPED_TRACE(&row - rows);
    CUstream stream = begin(row.capture);
    const auto query = [&] {
      CUstreamCaptureMode mode = row.caller;
      OK(cuThreadExchangeStreamCaptureMode(&mode));
      EXPECT_EQ(cuEventQuery(event) == CUDA_SUCCESS, row.allowed);
      OK(cuThreadExchangeStreamCaptureMode(&mode));
    };
    row.same_thread ? query() : std::thread(query).join();
    EXPECT_EQ(end(stream), row.allowed ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  }
}

TEST_F(Capture, SomeCallsBreakEvenARelaxedCapture) {
  using Call = CUresult (*)(CUstream);
  const std::pair<Call, int> calls[] = {
      {[](CUstream) { return cuCtxSynchronize(); }, 900},
      {[](CUstream) { return cuCtxRecordEvent(context(), new_event()); }, 900},
      {cuStreamSynchronize, 900},
      {cuStreamQuery, 900},
      {[](CUstream stream) { return cuStreamWaitEvent(stream, record(new_stream()), 0); }, 905},
      {[](CUstream) { return cuEventRecord(new_event(), nullptr); }, 906},
      {[](CUstream stream) { return cuEventQuery(record(stream)); }, 907},
  };
  for (const auto& [call, code] : calls) {
    CUstream stream = begin(CU_STREAM_CAPTURE_MODE_RELAXED, CU_STREAM_DEFAULT);
    EXPECT_EQ(call(stream), code);
    EXPECT_EQ(snug_sim_read(stream, map(), 1), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    EXPECT_EQ(end(stream), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  }
  EXPECT_EQ(snug_sim_counter("broken_captures"), std::size(calls));
}

TEST_F(Capture, ASideStreamJoinsAndMustRejoin) {
  for (const bool rejoins : {false, true}) {
    CUstream side = new_stream();
    CUstream origin = begin();
    OK(cuStreamWaitEvent(side, record(origin), 0));
    CUstreamCaptureStatus status{};
    OK(cuStreamIsCapturing(side, &status));
    EXPECT_EQ(status, CU_STREAM_CAPTURE_STATUS_ACTIVE);
    OK(snug_sim_read(side, map(), 1));
    if (rejoins) {
      OK(cuStreamWaitEvent(origin, record(side), 0));
    }
    EXPECT_EQ(end(origin), rejoins ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
    OK(cuStreamQuery(side));
  }
}

TEST_F(Capture, WorkRunsAtEachReplayAndNotBefore) {
  boot("real_bytes:on,lag:5");
  const CUdeviceptr from = map();
  const CUdeviceptr to = map();
  OK(cuMemsetD8(to, 1, 1));
  CUstream stream = begin();
  OK(cuMemcpyAsync(to, from, 1, stream));
  CUgraphExec exec = instantiate(stream);
  EXPECT_EQ(byte_at(to), 1);
  for (const uint8_t value : {2, 3}) {
    OK(cuMemsetD8(from, value, 1));
    OK(cuGraphLaunch(exec, nullptr));
    EXPECT_EQ(byte_at(to), value);
  }
}

TEST_F(Capture, ParallelBranchesRaceAtReplay) {
  for (const bool ordered : {false, true}) {
    const CUdeviceptr at = map();
    CUstream side = new_stream();
    CUstream origin = begin();
    CUevent start = record(origin);
    OK(snug_sim_write(origin, at, 8, 0));
    OK(cuStreamWaitEvent(side, ordered ? record(origin) : start, 0));
    OK(snug_sim_write(side, at, 8, 0));
    OK(cuStreamWaitEvent(origin, record(side), 0));
    CUgraphExec exec = instantiate(origin);
    OK(cuGraphLaunch(exec, origin));
    OK(cuGraphLaunch(exec, side));
    EXPECT_EQ(bool(violated("unordered access")), !ordered);
  }
}

TEST_F(Capture, AReplayNeedsItsAddressesMapped) {
  const CUdeviceptr at = map();
  CUstream stream = begin();
  OK(cuMemsetD8Async(at, 0, 8, stream));
  CUgraphExec exec = instantiate(stream);
  OK(cuGraphLaunch(exec, stream));
  OK(cuMemUnmap(at, kPage));
  EXPECT_TRUE(violated("has not seen finish"));
  EXPECT_EQ(cuGraphLaunch(exec, stream), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_TRUE(violated("is not mapped"));
}
