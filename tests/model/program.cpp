#include "model/program.h"

#include <algorithm>
#include <deque>
#include <future>
#include <iostream>

namespace snug::model {
namespace {

constexpr std::size_t kStamp = 256;

template <class Call>
bool is_refused(Call call) {
  try {
    call();
  } catch (const Error&) {
    return true;
  }
  return false;
}

// The refusal also shows that the server's thread has closed the descriptors of its last answer,
// which hold memory that the checks would miss.
void ask_for_unknown_chunk(Allocator& allocator, int device, std::string handle) {
  constexpr std::size_t kTopByteOfFirstChunk = 35;
  handle.at(kTopByteOfFirstChunk) = 1;
  MODEL_CHECK(is_refused([&] { allocator.open_shared(device, handle); }));
}

}  // namespace

Program::Program(World& world)
    : world_(world),
      scenario_(world.scenario),
      devices_(scenario_.devices),
      blocks_(scenario_.slots) {
  for (int device = 0; device < scenario_.devices; ++device) {
    DeviceState& state = devices_[device];
    state.streams = {Stream::lasting(device), Stream::lasting(device, create_stream(device))};
    while (state.streams.size() < scenario_.streams) {
      state.streams.emplace_back(device, create_stream(device));
    }
    state.origin = create_stream(device);
    state.side = create_stream(device);
  }
}

Program::~Program() {
  for (const DeviceState& state : devices_) {
    for (const GraphPool& pool : state.graph_pools)
      std::ranges::for_each(pool.graphs, cuGraphExecDestroy);
    for (const Stream stream : state.streams) {
      if (stream.handle()) cuStreamDestroy(stream.handle());
    }
    cuStreamDestroy(state.origin);
    cuStreamDestroy(state.side);
  }
}

void Program::play(std::span<const Op> ops, bool trace) {
  std::array<std::uint64_t, 128> applied{};
  for (const Op& op : ops) {
    const char kind = static_cast<char>(op.kind);
    if (trace) {
      std::cout << kind << ' ' << op.slot << ' ' << op.bytes << ' ' << op.stream << std::endl;
    }
    applied[kind] += apply(op);
    if (trace) world_.audit();
  }
  end_capture();
  for (const OpInfo& info : kOperations) {
    const char kind = static_cast<char>(info.kind);
    tally_[std::string("op ") + kind] += applied[kind];
    tally_["operations"] += applied[kind];
  }
}

bool Program::apply(const Op& op) {
  const int device = device_of(op);
  const OpKind kind = op.kind;
  if (kind == OpKind::kAllocate) {
    return allocate(op, {.context = op.bytes % 8 == 1 ? world_.context : nullptr});
  }
  if (kind == OpKind::kFree || kind == kPassOn) return free(op);
  if (kind == OpKind::kRecordStream) return record_stream(op);
  if (kind == OpKind::kSynchronize) return synchronize(op);
  if (kind == kAllocatePlain) return allocate(op, {.plain = true});
  if (kind == kAllocateInPool) return allocate_in_pool(op);
  if (kind == kAllocateAt) return allocate_at(op);
  if (kind == kShare) return share(op);
  if (kind == kMisuse) return misuse(op);
  if (kind == kReleasePool || kind == kLend) return change_pool(op);
  if (kind == kCapture) return end_capture() || begin_capture(op);
  if (kind == kAllocateCaptured) return allocate_captured(op);
  if (kind == kRecordCaptured) return record_captured(op);
  if (kind == kFreeCaptured) return free_captured(op);
  if (kind == kReplay) return replay(op);
  if (kind == kCheckpoint) return checkpoint(op);
  if (kind == kRestore) return restore(op);
  if (kind == kReleaseGraphs) return release_graphs(op);
  if (kind == kRenewStream) return renew_stream(op);
  if (kind == kEnablePeer) return enable_peer(op);

  const std::size_t part_of_card = scenario_.card / 64 * (op.slot % 32);
  if (kind == OpKind::kStep) {
    world_.audit();
  } else if (kind == OpKind::kTrim) {
    world_.trim();
  } else if (kind == kHoldStream) {
    use_device(device);
    snug_sim_set_stream_state(stream_of(op).handle(),
                              op.slot % 3 ? SNUG_SIM_RUNNING : SNUG_SIM_HELD);
  } else if (kind == kSetLimit) {
    world_.set_limit(
        device, op.slot / 32 % 2 ? std::optional(scenario_.card - part_of_card) : std::nullopt);
  } else if (kind == kCrowd) {
    snug_sim_set_foreign_bytes(device, part_of_card / 2);
  } else if (kind == kAskLargest) {
    world_.check_largest_available(stream_of(op));
  }
  return true;
}

Stream& Program::stream_of(const Op& op) {
  return devices_[device_of(op)].streams[op.stream / scenario_.devices % scenario_.streams];
}

// Without real bytes, one kernel writes the whole block. With them that would take too long, so
// both ends of each physical piece are stamped, and the rest is only read.
Program::Block Program::adopt(void* address, std::size_t size, Stream stream) {
  static std::atomic<std::uint64_t> last_pattern = 0;
  Block block{address, replay::rounded(size), stream, ++last_pattern};
  const auto& pieces = world_.shadow.add(address, stream.device(), size);
  use_device(stream.device());
  if (!scenario_.real_bytes) {
    MODEL_CUDA(snug_sim_write(stream.handle(), bits(address), block.size, 0));
    return block;
  }
  std::size_t offset = 0;
  for (const snug_sim_piece& piece : pieces) {
    block.stamped.push_back(offset);
    offset += piece.bytes;
    block.stamped.push_back(offset - kStamp);
  }
  for (const std::size_t at : block.stamped) {
    MODEL_CUDA(
        snug_sim_write(stream.handle(), bits(address) + at, kStamp, block.pattern + (at << 24)));
  }
  return block;
}

void Program::verify(const Block& block, Stream stream, const void* address) const {
  if (block.pattern == 0) return;
  use_device(stream.device());
  MODEL_CUDA(snug_sim_read(stream.handle(), bits(address), block.size));
  for (const std::size_t at : block.stamped) {
    MODEL_CUDA(
        snug_sim_verify(stream.handle(), bits(address) + at, kStamp, block.pattern + (at << 24)));
  }
}

bool Program::allocate(const Op& op, const Placement& placement) {
  Block& block = block_of(op);
  if (block.address) return false;
  if (void* address = world_.allocate(op.bytes, stream_of(op), placement)) {
    block = adopt(address, op.bytes, stream_of(op));
    if (op.bytes >= std::max(scenario_.card / 2, 4 * kGiB)) ++tally_["huge blocks"];
  }
  return true;
}

bool Program::allocate_at(const Op& op) {
  Block& block = block_of(op);
  if (block.address || !last_freed_.address) return false;
  const Stream stream = stream_of(op);
  const std::size_t size = std::min(op.bytes, last_freed_.size);
  const bool granted = world_.attempt([&] {
    try {
      world_.allocator->allocate_at(last_freed_.address, size, stream, {});
      block.address = last_freed_.address;
    } catch (const Error&) {  // it may be another stream's or pool's, or in use again
    }
  });
  if (granted && block.address) block = adopt(block.address, size, stream);
  return true;
}

bool Program::free(const Op& op) {
  if (!block_of(op).address) return false;
  last_freed_ = std::exchange(block_of(op), {});
  verify(last_freed_, last_freed_.stream, last_freed_.address);
  op.kind == kPassOn ? world_.pass_on(last_freed_.address) : world_.free(last_freed_.address);
  return true;
}

bool Program::record_stream(const Op& op) {
  const Block& block = block_of(op);
  if (block.pattern == 0) return false;
  Op user = op;
  const int owner = block.stream.device();
  const bool may_die = !stream_of(op).is_lasting() && !scenario_.options.fences;
  if (!world_.reaches[device_of(op)][owner] || may_die) {
    user.stream += owner - device_of(op);
    if (device_of(user) != owner) return false;
  }
  if (world_.attempt([&] { world_.allocator->record_stream(block.address, stream_of(user)); })) {
    order_after(stream_of(user), block.stream);
    verify(block, stream_of(user), block.address);
  }
  return true;
}

bool Program::misuse(const Op& op) {
  const Block& block = block_of(op);
  if (!block.address) return false;
  void* middle = static_cast<char*>(block.address) + block.size / 2;
  MODEL_CHECK(is_refused([&] { world_.allocator->deallocate(middle); }));
  MODEL_CHECK(is_refused([&] { world_.allocator->record_stream(middle, stream_of(op)); }));
  MODEL_CHECK(world_.allocator->find_block(middle, true)->address == block.address);
  return true;
}

// A process can open its own virtual memory, though not its own plain segments.
bool Program::share(const Op& op) {
  const Block& block = block_of(op);
  if (block.pattern == 0 || capture_) return false;
  Allocator& allocator = *world_.allocator;
  const SegmentKind kind = allocator.segment_of(block.address).kind;
  if (kind != SegmentKind::kHome && kind != SegmentKind::kView) return false;
  std::shared_ptr<void> base;
  SharedBlock shared;
  const bool opened = world_.attempt([&] {
    shared = allocator.share(block.address);
    base = allocator.open_shared(block.stream.device(), shared.handle);
  });
  if (opened) verify(block, block.stream, static_cast<char*>(base.get()) + shared.offset);
  MODEL_CHECK(world_.attempt([&] { base.reset(); }));
  if (!shared.handle.empty()) {
    world_.attempt([&] { ask_for_unknown_chunk(allocator, block.stream.device(), shared.handle); });
  }
  return true;
}

bool Program::synchronize(const Op& op) {
  if (capture_) return false;
  use_device(device_of(op));
  MODEL_CUDA(scenario_.threads == 1 ? cuCtxSynchronize()
                                    : cuStreamSynchronize(stream_of(op).handle()));
  return true;
}

bool Program::renew_stream(const Op& op) {
  Stream& stream = stream_of(op);
  if (stream.is_lasting()) return false;
  for (Block& block : blocks_) {
    if (block.stream != stream) continue;
    verify(block, stream, block.address);
    block.pattern = 0;
  }
  snug_sim_set_stream_state(stream.handle(), SNUG_SIM_RUNNING);
  MODEL_CUDA(cuStreamDestroy(stream.handle()));
  stream = Stream(stream.device(), create_stream(stream.device()));
  return true;
}

bool Program::enable_peer(const Op& op) {
  const int accessor = device_of(op);
  const int owner = op.slot % scenario_.devices;
  if (world_.attempt([&] { world_.allocator->enable_peer_access(accessor, owner); })) {
    world_.reaches[accessor][owner] = true;
  }
  return accessor != owner;
}

void run(const Scenario& scenario, const std::vector<std::vector<Op>>& threads, Tally& tally,
         bool trace) {
  {
    std::deque<Program> programs;
    World world(scenario);
    std::vector<std::future<void>> others;
    for (std::size_t i = 0; i < threads.size(); ++i) programs.emplace_back(world);
    for (std::size_t i = 1; i < threads.size(); ++i) {
      others.push_back(
          std::async(std::launch::async, [&, i] { programs[i].play(threads[i], false); }));
    }
    programs.front().play(threads.front(), trace);
    for (auto& other : others) other.get();
    world.end(tally);
    for (const Program& program : programs) {
      for (const auto& [name, count] : program.tally()) tally[name] += count;
    }
  }
  check_driver_is_clean();
}

}  // namespace snug::model
