#include "model/contents.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace snug::sim {
namespace {

// Bytes move through a buffer of this size.
constexpr uint64_t kStep = 8 << 10;
using Buffer = std::array<uint8_t, kStep>;

// By words, which matters under the sanitizers.
void copy_masked(uint8_t* to, const uint8_t* from, uint64_t bytes, uint8_t mask) {
  uint64_t at = 0;
  for (uint64_t word = 0; at + sizeof word <= bytes; at += sizeof word) {
    std::memcpy(&word, from + at, sizeof word);
    word ^= mask * uint64_t{0x0101010101010101};
    std::memcpy(to + at, &word, sizeof word);
  }
  for (; at < bytes; ++at) to[at] = from[at] ^ mask;
}

void generate(Sequence sequence, uint64_t start, Buffer& buffer, uint64_t bytes) {
  for (uint64_t at = 0; at < bytes; at += sizeof(uint64_t)) {
    const uint64_t word = sequence.first + (start + at) / sizeof word * sequence.step;
    std::memcpy(buffer.data() + at, &word, sizeof word);
  }
}

}  // namespace

Contents::Contents(const std::vector<Piece>& pieces, Range range, uint8_t device_mask)
    : bytes_(range.bytes) {
  if (!is_device_address(range.address)) {
    extents_.push_back({0, range.bytes, reinterpret_cast<uint8_t*>(range.address), 0,
                        pieces.empty() ? nullptr : pieces.front().mapping->physical->storage});
    return;
  }
  uint64_t start = 0;
  for (const Piece& piece : pieces) {
    const std::shared_ptr<Storage>& storage = piece.mapping->physical->storage;
    extents_.push_back({start, piece.bytes, storage->data() + piece.offset, device_mask, storage});
    start += piece.bytes;
  }
}

Contents Contents::snapshot() const {
  Contents copy = *this;
  Extent& extent = copy.extents_.front();
  extent.owner = std::make_shared<Storage>(bytes_, true);
  extent.data = static_cast<uint8_t*>(std::memcpy(extent.owner->data(), extent.data, bytes_));
  return copy;
}

template <typename Visit>
void Contents::for_each_part(uint64_t start, uint64_t bytes, Visit visit) const {
  auto extent = std::ranges::upper_bound(extents_, start, {}, &Extent::start) - 1;
  for (uint64_t done = 0; done < bytes; ++extent) {
    const uint64_t offset = start + done - extent->start;
    const uint64_t count = std::min(extent->bytes - offset, bytes - done);
    visit(extent->data + offset, done, count, extent->mask);
    done += count;
  }
}

void Contents::read(uint64_t start, uint8_t* into, uint64_t bytes) const {
  for_each_part(start, bytes, [&](uint8_t* data, uint64_t done, uint64_t count, uint8_t mask) {
    copy_masked(into + done, data, count, mask);
  });
}

void Contents::write(uint64_t start, const uint8_t* from, uint64_t bytes) const {
  for_each_part(start, bytes, [&](uint8_t* data, uint64_t done, uint64_t count, uint8_t mask) {
    copy_masked(data, from + done, count, mask);
  });
}

void Contents::copy_from(const Contents& source) const {
  Buffer buffer;
  for (uint64_t start = 0; start < bytes_; start += kStep) {
    const uint64_t count = std::min(kStep, bytes_ - start);
    source.read(start, buffer.data(), count);
    write(start, buffer.data(), count);
  }
}

void Contents::fill(Sequence sequence) const {
  Buffer buffer;
  for (uint64_t start = 0; start < bytes_; start += kStep) {
    const uint64_t count = std::min(kStep, bytes_ - start);
    generate(sequence, start, buffer, count);
    write(start, buffer.data(), count);
  }
}

std::optional<uint64_t> Contents::first_difference(Sequence sequence) const {
  Buffer expected;
  Buffer found;
  for (uint64_t start = 0; start < bytes_; start += kStep) {
    const uint64_t count = std::min(kStep, bytes_ - start);
    generate(sequence, start, expected, count);
    read(start, found.data(), count);
    if (std::memcmp(expected.data(), found.data(), count) == 0) continue;
    return start + (std::ranges::mismatch(found, expected).in1 - found.begin());
  }
  return std::nullopt;
}

void Contents::zero() const {
  const Extent& extent = extents_.front();
  const uint64_t page = getpagesize();
  const uint64_t head = std::min(bytes_, -reinterpret_cast<uint64_t>(extent.data) % page);
  const uint64_t pages = extent.owner ? (bytes_ - head) / page * page : 0;
  std::memset(extent.data, 0, head);
  if (pages != 0) madvise(extent.data + head, pages, MADV_DONTNEED);
  std::memset(extent.data + head + pages, 0, bytes_ - head - pages);
}

}  // namespace snug::sim
