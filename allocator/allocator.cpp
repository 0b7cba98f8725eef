// The public API: finds the device that a call is for.
#include "snug/allocator.h"

#include <array>
#include <atomic>
#include <mutex>

#include "device/device.h"
#include "sharing/chunk_service.h"

namespace snug {
namespace {

[[noreturn, gnu::noinline]] void refuse_pointer(const void* block, const char* doing) {
  throw Error("snugalloc: invalid device pointer " + hex(Address(block)) + ": cannot " + doing +
              " a block that is already freed, or is not this allocator's");
}

void refuse_if_forked() {
  if (!forked_after_cuda) return;
  throw Error(
      "snugalloc: CUDA cannot be used in a forked child of a process that has used it; start the "
      "child with 'spawn'");
}

}  // namespace

class Allocator::Impl {
 public:
  explicit Impl(const Options& options) : commons(options) {
    commons.trim_host = [this] { for_each([](Device& device) { device.trim_host(); }); };
  }

  Device& device(int index) {
    if (static_cast<unsigned>(index) < kMaxDevices && !forked_after_cuda) [[likely]] {
      if (Device* device = devices_[index].load(std::memory_order_acquire)) [[likely]]
        return *device;
    }
    return *share_device(index);
  }

  [[gnu::noinline]] std::shared_ptr<Device> share_device(int index) {
    refuse_if_forked();
    if (index < 0 || index >= kMaxDevices) {
      throw Error("snugalloc: there is no device " + std::to_string(index));
    }
    const std::lock_guard lock(mutex_);
    if (!owned_[index]) {
      owned_[index] = std::make_shared<Device>(index, commons);
      owned_[index]->set_listener(listener_);
      devices_[index] = owned_[index].get();
      device_bound_ = std::max(device_bound_.load(), index + 1);
    }
    return owned_[index];
  }

  // Returns the first true result of `ask`, over the devices in use.
  template <class Ask>
  auto first(Ask ask) -> decltype(ask(std::declval<Device&>())) {
    refuse_if_forked();
    for (int index = 0; index < device_bound_; ++index) {
      if (Device* device = devices_[index]) {
        if (auto answer = ask(*device)) return answer;
      }
    }
    return {};
  }

  template <class Visit>
  void for_each(Visit visit) {
    first([&](Device& device) { return visit(device), false; });
  }

  Freed deallocate(void* block, const Context* context) {
    Device* guess = guess_for(block).load(std::memory_order_acquire);
    if (guess && !forked_after_cuda) [[likely]] {
      if (const Bytes size = guess->deallocate(Address(block), context)) [[likely]]
        return {guess->index(), size.count};
    }
    return deallocate_anywhere(block, context);
  }

  void set_listener(Listener listener) {
    const std::lock_guard lock(mutex_);
    listener_ = std::move(listener);
    for_each([&](Device& device) { device.set_listener(listener_); });
  }

  const Nonce& exporter() {
    const std::lock_guard lock(server_mutex_);
    if (!server_) {
      server_.emplace(
          [this](int index, std::uint64_t chunk) { return device(index).export_chunk(chunk); });
    }
    return server_->nonce();
  }

  Commons commons;

 private:
  // A pointer does not say which device it is of, but its neighbours are usually of the same.
  std::atomic<Device*>& guess_for(const void* block) {
    return guesses_[Address(block).value / (256_MiB).count % guesses_.size()];
  }

  [[gnu::noinline]] Freed deallocate_anywhere(void* block, const Context* context) {
    if (!block || forked_after_cuda) return {};
    Bytes size;
    Device* owner = first([&](Device& device) {
      return (size = device.deallocate(Address(block), context)) ? &device : nullptr;
    });
    if (!owner) refuse_pointer(block, "free");
    guess_for(block) = owner;
    return {owner->index(), size.count};
  }

  std::array<std::atomic<Device*>, kMaxDevices> devices_{};
  std::array<std::atomic<Device*>, 1024> guesses_{};
  std::atomic<int> device_bound_ = 0;
  std::mutex mutex_;
  Listener listener_;
  std::array<std::shared_ptr<Device>, kMaxDevices> owned_;
  std::mutex server_mutex_;
  std::optional<ChunkServer> server_;  // last, so that it stops before the devices go
};

Allocator::Allocator(const Options& options) : impl_(std::make_unique<Impl>(options)) {}

Allocator::~Allocator() {
  if (forked_after_cuda) std::ignore = impl_.release();  // it is all the parent's
}

[[gnu::flatten]] void* Allocator::allocate(std::size_t size, Stream stream) {
  if (size == 0) [[unlikely]]
    return nullptr;
  return impl_->device(stream.device()).allocate(Bytes(size), stream);
}

void* Allocator::allocate(std::size_t size, Stream stream, const Placement& placement) {
  if (size == 0) return nullptr;
  return impl_->device(stream.device()).allocate(Bytes(size), stream, placement);
}

void* Allocator::allocate_at(void* address, std::size_t size, Stream stream,
                             const Placement& placement) {
  return impl_->device(stream.device())
      .allocate_at(Address(address), Bytes(size), stream, placement);
}

[[gnu::flatten]] Freed Allocator::deallocate(void* block) {
  return impl_->deallocate(block, nullptr);
}

Freed Allocator::deallocate(void* block, const Context& context) {
  return impl_->deallocate(block, &context);
}

void Allocator::record_stream(void* block, Stream stream) {
  const auto record = [&](Device& device) { return device.record_stream(Address(block), stream); };
  if (block && !impl_->first(record)) refuse_pointer(block, "record a stream on");
}

void Allocator::trim(PoolId pool) {
  if (!forked_after_cuda) impl_->for_each([&](Device& device) { device.trim(pool); });
}

void Allocator::set_limit(int device, std::optional<std::size_t> bytes) {
  impl_->device(device).set_limit(bytes ? Bytes(*bytes) : kUnlimited);
}

std::size_t Allocator::largest_available(Stream stream) {
  return impl_->device(stream.device()).largest_available(stream).count;
}

void Allocator::set_reclaimer(std::function<bool()> reclaimer) {
  impl_->commons.reclaimer = std::move(reclaimer);
}

void Allocator::enable_peer_access(int accessor, int owner) {
  impl_->device(owner).enable_peer(accessor);
}

void Allocator::retain_pool(int device, PoolId pool, Supplier supplier) {
  impl_->device(device).retain_pool(pool, std::move(supplier));
}

void Allocator::release_pool(int device, PoolId pool) {
  if (!forked_after_cuda) impl_->device(device).release_pool(pool);
}

int Allocator::pool_references(int device, PoolId pool) {
  return impl_->device(device).pool_references(pool);
}

void Allocator::set_pool_lends(int device, PoolId pool, bool lends) {
  if (!forked_after_cuda) impl_->device(device).set_pool_flag(pool, &Pool::lends, lends);
}

void Allocator::set_pool_unsplit(int device, PoolId pool) {
  impl_->device(device).set_pool_flag(pool, &Pool::unsplit, true);
}

void Allocator::begin_capture(int device) { impl_->device(device).begin_capture(); }

void Allocator::end_capture(int device) { impl_->device(device).end_capture(); }

Checkpoint Allocator::checkpoint(int device, PoolId pool) {
  return impl_->device(device).checkpoint(pool);
}

std::vector<void*> Allocator::restore(const Checkpoint& checkpoint) {
  return impl_->device(checkpoint.device).restore(checkpoint);
}

SharedBlock Allocator::share(void* block) {
  auto shared = impl_->first([&](Device& device) {
    return device.share(Address(block), [&] { return impl_->exporter(); });
  });
  if (!shared) refuse_pointer(block, "share");
  return *std::move(shared);
}

std::shared_ptr<void> Allocator::open_shared(int device, std::string_view handle) {
  const std::shared_ptr<Device> importer = impl_->share_device(device);
  std::string key(handle);
  void* base = importer->open_shared(key).pointer();
  return {base, [weak = std::weak_ptr(importer), key = std::move(key)](void* /*base*/) {
            if (forked_after_cuda) return;
            if (const auto alive = weak.lock()) alive->close_shared(key);
          }};
}

Stats Allocator::stats(int device) { return impl_->device(device).stats(); }

Usage Allocator::usage(int device) { return impl_->device(device).usage(); }

void Allocator::reset_peak_stats(int device) {
  impl_->device(device).reset_stats(&Ledger::reset_peaks);
}

void Allocator::reset_accumulated_stats(int device) {
  impl_->device(device).reset_stats(&Ledger::reset_accumulated);
}

std::vector<SegmentInfo> Allocator::snapshot(int device, std::optional<PoolId> pool) {
  return impl_->device(device).snapshot(pool);
}

std::optional<BlockInfo> Allocator::find_block(const void* block, bool interior) {
  return impl_->first([&](Device& device) { return device.find_block(Address(block), interior); });
}

SegmentInfo Allocator::segment_of(const void* block) {
  auto segment = impl_->first([&](Device& device) { return device.segment_of(Address(block)); });
  if (!segment) refuse_pointer(block, "find the segment of");
  return *std::move(segment);
}

void Allocator::set_listener(Listener listener) {
  refuse_if_forked();
  impl_->set_listener(std::move(listener));
}

bool Allocator::has_virtual_memory(int device) {
  return impl_->device(device).has_virtual_memory();
}

void Allocator::check_invariants() {
  impl_->for_each([](Device& device) { device.check_invariants(); });
}

}  // namespace snug
