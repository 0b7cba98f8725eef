#include "model/physical.h"

#include "model/failure.h"

namespace snug::sim {

std::shared_ptr<Physical> PhysicalMemory::create(int device, uint64_t bytes) {
  const bool on_host = device == kHost;
  const uint64_t free = free_bytes(device);
  if (bytes > free || (!on_host && free - bytes < settings_.withheld))
    fail(CUDA_ERROR_OUT_OF_MEMORY);
  const bool has_pages = on_host || settings_.real_bytes || bytes <= kAlwaysRealBytes;
  auto storage = has_pages ? std::make_shared<Storage>(bytes, true) : nullptr;
  Gauge& gauge = on_host ? host_ : cards_[device];
  gauge.raise(bytes);
  if (!on_host) all_cards_.raise(bytes);
  return {new Physical{++last_id_, device, bytes, false, std::move(storage)},
          [this, &gauge](Physical* physical) {
            gauge.level -= physical->bytes;
            if (physical->device != kHost) all_cards_.level -= physical->bytes;
            delete physical;
          }};
}

std::shared_ptr<Physical> PhysicalMemory::adopt_host(uint64_t bytes) {
  return std::make_shared<Physical>(Physical{++last_id_, kHost, bytes});
}

int PhysicalMemory::share(Physical& physical) {
  require(!physical.imported, "imported memory cannot be exported again");
  if (!physical.storage) physical.storage = std::make_shared<Storage>(physical.bytes, false);
  return physical.storage->share(physical.device);
}

int PhysicalMemory::export_descriptor(const std::shared_ptr<Physical>& physical) {
  exported_[SharedFile::read(share(*physical)).inode] = physical;
  return physical->storage->lend();
}

std::shared_ptr<Physical> PhysicalMemory::import_descriptor(int fd) {
  const SharedFile file = SharedFile::read(fd);
  if (const auto own = exported_.find(file.inode); own != exported_.end()) return own->second;
  require(static_cast<uint64_t>(file.device) < settings_.devices,
          "the exporter's device must exist here", CUDA_ERROR_INVALID_DEVICE);
  std::erase_if(imported_, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<Physical> physical = imported_[file.inode].lock();
  if (!physical) {
    imported_[file.inode] = physical =
        std::make_shared<Physical>(Physical{++last_id_, static_cast<int>(file.device), file.bytes,
                                            true, std::make_shared<Storage>(fd, file.bytes)});
  }
  return physical;
}

void PhysicalMemory::collect_exports() {
  std::erase_if(exported_, [](const auto& entry) {
    return entry.second.use_count() == 1 && !entry.second->storage->in_use_elsewhere();
  });
}

uint64_t PhysicalMemory::free_bytes(int device) {
  collect_exports();
  const uint64_t size = device == kHost ? settings_.host_memory : settings_.card;
  const uint64_t taken = used(device).level + (device == kHost ? 0 : foreign_[device]);
  return size - std::min(size, taken);
}

void PhysicalMemory::set_foreign_bytes(int device, uint64_t bytes) {
  if (bytes > free_bytes(device) + foreign_[device]) fail(CUDA_ERROR_OUT_OF_MEMORY);
  foreign_[device] = bytes;
}

void PhysicalMemory::reset_peaks() {
  for (Gauge& card : cards_) card.peak = card.level;
  all_cards_.peak = all_cards_.level;
  host_.peak = host_.level;
}

}  // namespace snug::sim
