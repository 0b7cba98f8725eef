// snug_replay_jemalloc: replays a single-stream trace on jemalloc.
#include <stdexcept>

#include "jemalloc/device_arena.h"
#include "snug_replay/engine.h"
#include "snug_replay/program.h"

namespace snug::bench {
namespace {

using replay::Op;

class JemallocPlayer final : public replay::Player {
 public:
  explicit JemallocPlayer(const replay::Setup& setup) : blocks_(setup.slots) {
    if (setup.streams.size() > 1) throw std::runtime_error("jemalloc knows no streams");
  }

  bool allocate(const Op& op) { return (blocks_[op.slot] = jemalloc::allocate(op.bytes)); }
  void free(const Op& op) { jemalloc::free(blocks_[op.slot]); }
  void record_stream(const Op&) {}
  void trim() {}

  bool play(std::span<const Op> ops) override { return replay::play(*this, ops); }
  const void* address(std::uint32_t slot) const override { return blocks_[slot]; }
  std::vector<replay::AddressRange> segments() override {
    throw std::runtime_error("jemalloc does not list its extents");
  }

 private:
  std::vector<void*> blocks_;
};

}  // namespace
}  // namespace snug::bench

int main(int argc, char** argv) {
  return snug::replay::run_program(argc, argv, [](const snug::replay::Setup& setup) {
    return std::make_unique<snug::bench::JemallocPlayer>(setup);
  });
}
