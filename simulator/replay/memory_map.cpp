#include "memory_map.h"

#include <algorithm>
#include <array>
#include <map>

#include "snug_sim/control.h"

namespace snug::replay {
namespace {

std::vector<snug_sim_piece> pieces_on_card(AddressRange range) {
  const auto start = reinterpret_cast<std::uintptr_t>(range.start);
  std::vector<snug_sim_piece> pieces(snug_sim_translate(0, start, range.bytes, nullptr, 0));
  snug_sim_translate(0, start, range.bytes, pieces.data(), pieces.size());
  std::erase_if(pieces, [](const snug_sim_piece& piece) { return piece.device < 0; });
  return pieces;
}

struct LiveBlock {
  std::uint64_t allocation = 0;
  std::uint64_t bytes = 0;
};

// By slot; an empty one has no bytes.
std::vector<LiveBlock> live_blocks(const Trace& trace, std::size_t last_op) {
  std::vector<LiveBlock> blocks(trace.slots);
  std::uint64_t allocations = 0;
  for (const Op& op : std::span(trace.ops).first(last_op + 1)) {
    if (op.kind == OpKind::kAllocate) blocks[op.slot] = {allocations++, rounded(op.bytes)};
    if (op.kind == OpKind::kFree) blocks[op.slot] = {};
  }
  return blocks;
}

struct Memory {
  std::uint64_t bytes = 0;
  std::vector<std::array<std::uint64_t, 3>> blocks;
};

}  // namespace

Json memory_map(const Trace& trace, std::size_t last_op, Player& player) {
  std::map<std::uint64_t, Memory> memories;
  for (const AddressRange& segment : player.segments()) {
    for (const snug_sim_piece& piece : pieces_on_card(segment)) {
      Memory& memory = memories[piece.memory];
      memory.bytes = std::max(memory.bytes, piece.offset + piece.bytes);
    }
  }
  const std::vector<LiveBlock> blocks = live_blocks(trace, last_op);
  for (std::uint32_t slot = 0; slot < trace.slots; ++slot) {
    if (blocks[slot].bytes == 0) continue;
    for (const snug_sim_piece& piece : pieces_on_card({player.address(slot), blocks[slot].bytes})) {
      memories[piece.memory].blocks.push_back({piece.offset, piece.bytes, blocks[slot].allocation});
    }
  }

  Json map = Json::array();
  for (auto& [id, memory] : memories) {
    std::ranges::sort(memory.blocks);
    Json placed = Json::array();
    for (const auto& [offset, bytes, allocation] : memory.blocks) {
      placed.add(Json::array().add(offset).add(bytes).add(allocation));
    }
    map.add(Json::object().add("bytes", memory.bytes).add("blocks", placed));
  }
  return map;
}

}  // namespace snug::replay
