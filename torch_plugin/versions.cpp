#include "versions.h"

#include <dlfcn.h>
#include <torch/headeronly/version.h>

#include <filesystem>
#include <fstream>

#include "reports.h"
#include "torch_allocator.h"

#define SNUG_TORCH_SINCE(minor) (TORCH_VERSION_MINOR >= (minor))

namespace snug::pytorch {
namespace {

class VersionedAllocator final : public TorchAllocator {
 public:
  VersionedAllocator(const Options& options, CUDAAllocator& native)
      : TorchAllocator(options, native) {}

  caching::DeviceStats getDeviceStats(DeviceIndex device) override {
    const Stats stats = core_.stats(checked(device));
    caching::DeviceStats result = to_torch(stats);
#if SNUG_TORCH_SINCE(12)
    result.num_oom_rejections = rejections_[device];
#endif
#if SNUG_TORCH_SINCE(13)
    for (const auto& [pool, reserved] : stats.reserved_bytes_by_pool) {
      if (pool != PoolId{})
        result.reserved_bytes_by_private_pools[to_torch(pool)] = to_torch(reserved);
    }
#endif
    return result;
  }

#if SNUG_TORCH_SINCE(12)
  void resetAccumulatedStats(DeviceIndex device) override {
    TorchAllocator::resetAccumulatedStats(device);
    rejections_[device] = 0;
  }

  std::shared_ptr<c10::GatheredContext> getContextForPointer(const void* block) override {
    const auto found = core_.find_block(block);
    return found ? to_torch(found->context) : nullptr;
  }

  void attachOomRejectionObserver(caching::OomRejectionObserver observer) override {
    const std::lock_guard lock(mutex_);
    rejection_observers_.push_back(std::move(observer));
  }

  void notify_observers(const Diagnosis& diagnosis) override {
    if (rejection_fraction() >= getMemoryFraction(static_cast<DeviceIndex>(diagnosis.device))) {
      return TorchAllocator::notify_observers(diagnosis);
    }
    ++rejections_[diagnosis.device];
    const std::size_t reserved = core_.usage(diagnosis.device).reserved;
    for (const auto& observer : locked_copy(rejection_observers_)) {
      observer(diagnosis.device, diagnosis.request, reserved, diagnosis.card);
    }
  }
#endif

#if SNUG_TORCH_SINCE(13)
  // These are not counted: PyTorch sends no end for a capture that was abandoned.
  void markCaptureBegin(DeviceIndex device) override {
    state_of(device).scopes.note_capture(current_stream(checked(device)));
  }
  void markCaptureEnd(DeviceIndex device) override { state_of(device).scopes.refresh(); }

  c10::DataPtr allocateWithAddress(std::size_t size, void* address) override {
    TORCH_CHECK(isEnabled(), "Exact-address allocation needs the caching allocator enabled");
    TORCH_CHECK(address || size == 0, "Could not allocate CUDA storage at exact address 0");
    const DeviceIndex device = current_device();
    return own(allocate_in_full(size, current_stream(device), address), device);
  }
#endif

#if SNUG_TORCH_SINCE(14)
  bool supportsUserMetadata() override { return true; }

  void annotateMemory(const void* address, const std::string& metadata) override {
    const auto block = core_.find_block(address);
    TORCH_CHECK(block, "annotateMemory: no live allocation found at pointer ", address);
    const Context context = history_.gather(caching::RecordContext::ALLOC);
    std::string& label = History::labels().user_metadata;
    const std::string usual = std::exchange(label, metadata);
    history_.record(History::Action::ANNOTATE, reinterpret_cast<std::size_t>(address),
                    block->requested, block->stream, block->pool, context);
    label = usual;
  }
#endif

#if SNUG_TORCH_SINCE(16)
  bool isCaptureContext(DeviceIndex device) override {
    return initialized() && state_of(device).scopes.may_be_capturing() &&
           CUDAAllocator::isCaptureContext(device);
  }

  // With no capture of origin given, a lazy clone of a private pool's tensor copies at once.
  std::optional<c10::AllocationStreamInfo> allocation_stream_info(
      const void* address) const override {
    const auto block = installed()->core().find_block(address);
    if (!block) return std::nullopt;
    const auto device = static_cast<DeviceIndex>(block->stream.device());
    return c10::AllocationStreamInfo{
        .stream = c10::cuda::getStreamFromExternal(block->stream.handle(), device),
        .capture_id = 0,
        .private_pool = block->pool != PoolId{}};
  }

  void restoreExpandableSegment(DeviceIndex, cudaStream_t, MempoolId_t, bool, std::size_t,
                                std::size_t, std::size_t, caching::Expandable_Segments_Handle_Type,
                                const std::vector<std::pair<std::size_t, std::size_t>>&) override {
    TORCH_CHECK(false,
                "Restoring another process's addresses needs PyTorch's expandable segments. Unset "
                "SNUG_ALLOC_CONF in both the saving and the restoring process.");
  }
#endif

#if SNUG_TORCH_SINCE(12)
 private:
  std::vector<caching::OomRejectionObserver> rejection_observers_;
  std::array<std::atomic<std::int64_t>, Core::kMaxDevices> rejections_{};
#endif
};

}  // namespace

TorchAllocator& make_allocator(const Options& options, caching::CUDAAllocator& native) {
  return *new VersionedAllocator(options, native);
}

// The interface's layout changes with each minor version. The libraries do not carry their version,
// but wheels and LibTorch archives both ship it in a header beside them.
void check_loaded_version() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&c10::cuda::device_count), &library);
  const auto folder = std::filesystem::path(library.dli_fname).parent_path();
  std::ifstream header(folder / "../include/torch/headeronly/version.h");
  for (std::string word; header >> word;) {
    int minor = 0;
    if (word != "TORCH_VERSION_MINOR" || !(header >> minor)) continue;
    if (minor == TORCH_VERSION_MINOR) return;
    throw ConfigError(c10::str("snugalloc was built for PyTorch " TORCH_VERSION ", but ",
                               folder.string(), " holds 2.", minor,
                               ". Unset SNUG_ALLOC_CONF, or build snugalloc for that version."));
  }
}

double rejection_fraction() {
#if SNUG_TORCH_SINCE(12)
  using Config = caching::CUDAAllocatorConfig;
  if (Config::throw_on_cudamalloc_oom()) return Config::per_process_memory_fraction();
#endif
  return 1;
}

// Up to 2.12, `capture_end` throws before it closes the scope, and nothing releases the pool. Only
// the filter's type, a lambda of that class, tells these scopes from other programs' captures.
bool may_be_left_open(const std::function<bool(cudaStream_t)>& filter) {
  const std::string_view type = filter.target_type().name();
  return !SNUG_TORCH_SINCE(13) && type.find("2at4cuda9CUDAGraph") != std::string_view::npos;
}

void set_creation_order([[maybe_unused]] caching::SegmentInfo& segment,
                        [[maybe_unused]] std::uint64_t serial) {
#if SNUG_TORCH_SINCE(12)
  segment.registration_counter = static_cast<std::int32_t>(serial & INT32_MAX);
#endif
}

}  // namespace snug::pytorch
