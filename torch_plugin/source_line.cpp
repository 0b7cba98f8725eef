// Compiled without access control. PyTorch's public `symbolize` also resolves the C++ frames, which
// runs addr2line for seconds, and programs provoke out-of-memory errors on purpose.
#include "source_line.h"

#include <torch/csrc/profiler/combined_traceback.h>

#include <algorithm>
#include <string_view>
#include <typeinfo>

namespace snug::pytorch {

std::string source_line(const Context& context) {
  const auto* gathered = static_cast<const c10::GatheredContext*>(context.get());
  // By name, since a dynamic_cast would tie the plugin to all of libtorch.
  constexpr std::string_view kTracebackType = "N5torch17CapturedTracebackE";
  if (gathered == nullptr || typeid(*gathered).name() != kTracebackType) return {};
  const auto& traceback = static_cast<const torch::CapturedTraceback&>(*gathered);
  if (traceback.frames_.empty()) return {};

  torch::SymbolizedTracebacks symbolized;
  symbolized.tracebacks.emplace_back();  // the list that the frames are appended to
  traceback.python_->appendSymbolized(traceback.frames_, symbolized);
  const auto& frames = symbolized.all_frames;
  auto frame = std::ranges::find_if(frames, [](const torch::unwind::Frame& candidate) {
    return candidate.filename.find("-packages/torch/") == std::string::npos;
  });
  if (frame == frames.end()) frame = frames.begin();
  return frame->filename + ":" + std::to_string(frame->lineno) + " in " + frame->funcname;
}

}  // namespace snug::pytorch
