#include "model/work.h"

#include <algorithm>
#include <string>

#include "model/contents.h"

namespace snug::sim {
namespace {

using Kind = Work::Kind;
using Side = Work::Side;

// Device bytes are stored XORed with this, so new memory reads as junk without being touched.
constexpr uint8_t kJunk = 0xa5;

// For a machine without real bytes: whether one end of a copy or fill has contents all the same.
bool keeps_contents(const std::vector<Piece>& pieces, Side side, uint64_t bytes) {
  if (pieces.empty()) return true;
  const Physical& physical = *pieces.front().mapping->physical;
  if (physical.device != kHost) return physical.bytes <= kAlwaysRealBytes;
  return side == Side::kHost || (side == Side::kUnstated && bytes <= kAlwaysRealBytes);
}

Sequence sequence_of(const Work& work) {
  return {work.pattern, work.kind == Kind::kFill ? 0 : 0x9e3779b97f4a7c15};
}

const char* verb(bool writes) { return writes ? "write" : "read"; }

}  // namespace

std::vector<Piece> Executor::resolve(const Work& work, bool writes, int device, bool replayed) {
  const Range range{writes ? work.target : work.source, work.bytes};
  std::vector<Piece> pieces = addresses_.pieces(range);
  if (work.kind == Kind::kCopy && range.address != 0 && !is_device_address(range.address) &&
      addresses_.mapping_at(range.address) == nullptr) {
    return pieces;
  }
  const auto reachable = [&](const Piece& piece) {
    const Mapping& mapping = *piece.mapping;
    const bool mapped_by_hand = mapping.origin == Mapping::Origin::kMemMap;
    // The driver routes copies of its own allocations between any two devices.
    if (work.kind == Kind::kCopy && !mapped_by_hand) return true;
    return addresses_.may_access(mapping, work.between_peers ? mapping.physical->device : device,
                                 writes);
  };
  if (!pieces.empty() && std::ranges::all_of(pieces, reachable)) return pieces;

  const std::string what =
      std::string("a ") + verb(writes) + " of " + std::to_string(range.bytes) + " bytes at " +
      hex(range.address) + " reaches memory that " +
      (pieces.empty() ? "is not mapped" : "device " + std::to_string(device) + " may not access");
  if (work.is_kernel() || replayed) violate(CUDA_ERROR_ILLEGAL_ADDRESS, what);
  reject(CUDA_ERROR_INVALID_VALUE, what);
}

void Executor::judge(const std::vector<Piece>& pieces, bool writes, Epoch epoch,
                     const Stream& stream) {
  std::string race;
  for (const Piece& piece : pieces) {
    Mapping& mapping = *piece.mapping;
    mapping.uses.add(epoch);
    const auto other = mapping.physical->accesses.add(
        {piece.offset, piece.offset + piece.bytes, writes, epoch}, stream.clock, judge_.host());
    if (!other || !race.empty()) continue;
    race = std::string("unordered access: a ") + verb(writes) + " on " + judge_.stream_of(epoch) +
           " at " + hex(mapping.address + other->begin) + " races with a " + verb(other->writes) +
           " on " + judge_.stream_of(other->epoch) + ", in bytes " + std::to_string(other->begin) +
           " to " + std::to_string(other->end) + " of physical allocation " +
           std::to_string(mapping.physical->id);
  }
  if (!race.empty()) judge_.report(race);
}

std::function<void()> Executor::effect_of(const Work& work, const std::vector<Piece>& target,
                                          const std::vector<Piece>& source) {
  const uint8_t mask = settings_.real_bytes ? kJunk : 0;
  const auto to = [&] { return Contents(target, {work.target, work.bytes}, mask); };
  const auto from = [&] { return Contents(source, {work.source, work.bytes}, mask); };
  if (!settings_.real_bytes) {
    if (work.is_kernel()) return nullptr;
    const bool has_source = keeps_contents(source, work.source_side, work.bytes);
    const bool has_target = keeps_contents(target, work.target_side, work.bytes);
    if (!has_target && (is_device_address(work.target) || work.target_side == Side::kDevice)) {
      return nullptr;
    }
    if (!has_source || !has_target) return [to = to()] { to.zero(); };
  }
  switch (work.kind) {
    case Kind::kWriteKernel:
    case Kind::kFill:
      return [to = to(), sequence = sequence_of(work)] { to.fill(sequence); };
    case Kind::kCopy:
      // The caller may reuse pageable memory as soon as the call returns.
      return
          [to = to(), from = source.empty() ? from().snapshot() : from()] { to.copy_from(from); };
    case Kind::kVerifyKernel:
      return [this, work, from = from()] {
        if (const auto offset = from.first_difference(sequence_of(work))) {
          judge_.report("wrong contents: byte " + std::to_string(*offset) + " of the range at " +
                        hex(work.source) + " is not that of pattern " + hex(work.pattern));
        }
      };
    default:
      return nullptr;
  }
}

void Executor::submit(const StreamPtr& stream, const Work& work, bool replayed) {
  scheduler_.apply_implicit_order(stream);
  if (work.bytes == 0) return scheduler_.launch(stream, nullptr);

  std::vector<Piece> target;
  std::vector<Piece> source;
  if (work.writes()) target = resolve(work, true, stream->device, replayed);
  if (work.reads()) source = resolve(work, false, stream->device, replayed);
  if (judge_.tracks()) {
    const Epoch epoch = scheduler_.next_epoch(*stream);
    if (work.source != work.target) judge(source, false, epoch, *stream);
    judge(target, true, epoch, *stream);
  }
  scheduler_.launch(stream, effect_of(work, target, source));
  // A copy to pageable memory returns only when it is done.
  if (work.writes() && target.empty() && !replayed) scheduler_.synchronize(scheduler_.tail(stream));
}

}  // namespace snug::sim
