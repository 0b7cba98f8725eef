// snug_replay: replays a trace on `snug::Allocator`, with the options of `SNUG_ALLOC_CONF`.
#include "snug/allocator.h"
#include "snug_replay/engine.h"
#include "snug_replay/program.h"

namespace snug::replay {
namespace {

Options options_for(const Setup& setup) {
  Options options = options_from_environment().value_or(Options{});
  options.spill = setup.spill.value_or(options.spill);
  return options;
}

class SnugPlayer final : public Player {
 public:
  explicit SnugPlayer(const Setup& setup) : allocator_(options_for(setup)), blocks_(setup.slots) {
    for (CUstream_st* handle : setup.streams) streams_.push_back(Stream::lasting(0, handle));
  }

  bool allocate(const Op& op) {
    try {
      blocks_[op.slot] = allocator_.allocate(op.bytes, streams_[op.stream]);
      return true;
    } catch (const OutOfMemory&) {
      return false;
    }
  }
  void free(const Op& op) { allocator_.deallocate(blocks_[op.slot]); }
  void record_stream(const Op& op) {
    if (blocks_[op.slot]) allocator_.record_stream(blocks_[op.slot], streams_[op.stream]);
  }
  void trim() { allocator_.trim(); }

  bool play(std::span<const Op> ops) override { return replay::play(*this, ops); }
  const void* address(std::uint32_t slot) const override { return blocks_[slot]; }
  std::vector<AddressRange> segments() override {
    std::vector<AddressRange> ranges;
    for (const SegmentInfo& segment : allocator_.snapshot(0)) {
      ranges.push_back({segment.address, segment.size});
    }
    return ranges;
  }

 private:
  Allocator allocator_;
  std::vector<void*> blocks_;
  std::vector<Stream> streams_;
};

}  // namespace
}  // namespace snug::replay

int main(int argc, char** argv) {
  using namespace snug::replay;
  return run_program(argc, argv,
                     [](const Setup& setup) { return std::make_unique<SnugPlayer>(setup); });
}
