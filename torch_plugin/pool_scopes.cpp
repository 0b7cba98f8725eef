#include "pool_scopes.h"

#include <algorithm>

#include "versions.h"

namespace snug::pytorch {
namespace {

bool is_capturing(Stream stream) {
  // The default stream cannot be captured, and asking it fails while a blocking stream is.
  if (stream.handle() == nullptr) return false;
  cudaStreamCaptureStatus status{};
  if (cudaStreamIsCapturing(stream.handle(), &status) == cudaSuccess) {
    return status != cudaStreamCaptureStatusNone;
  }
  // The context is broken or gone, and destructors get here, which must not throw.
  std::ignore = cudaGetLastError();
  return false;
}

}  // namespace

void PoolScopes::begin(PoolId pool, Filter filter, Stream current) {
  refresh();
  // See Note [Recognising a capture].
  const bool captures = is_capturing(current) || !filter(current.handle()) || !filter(nullptr);

  const std::lock_guard lock(mutex_);
  TORCH_CHECK(std::ranges::count(scopes_, pool, &Scope::pool) == 0,
              "beginAllocateToPool: already recording to mempool_id");
  core_.retain_pool(device_, pool);
  scopes_.push_back({pool, std::move(filter), current, std::this_thread::get_id(), captures});
  publish();
}

void PoolScopes::end(PoolId pool) {
  {
    const std::lock_guard lock(mutex_);
    if (const auto scope = std::ranges::find(scopes_, pool, &Scope::pool); scope != scopes_.end()) {
      if (scope->captures && scope->origin.is_lasting()) watch(scope->origin);
      scopes_.erase(scope);
    } else {
      const auto closed = std::ranges::find(abandoned_, pool);
      TORCH_CHECK(closed != abandoned_.end(),
                  "endAllocatePool: not currently recording to mempool_id");
      // PyTorch cleans up after all, and will release the scope's reference next.
      abandoned_.erase(closed);
      core_.retain_pool(device_, pool);
    }
  }
  refresh();
}

PoolId PoolScopes::route(Stream stream) {
  if (!busy_.is_open()) return {};
  if (capturing_) refresh();

  const std::lock_guard lock(mutex_);
  const auto scope = std::find_if(scopes_.rbegin(), scopes_.rend(),
                                  [&](const Scope& open) { return open.filter(stream.handle()); });
  if (scope == scopes_.rend()) return {};
  if (!capturing_ && is_capturing(stream)) adopt_capture(stream);
  return scope->pool;
}

void PoolScopes::note_capture(Stream stream) {
  const std::lock_guard lock(mutex_);
  if (!capturing_) adopt_capture(stream);
}

void PoolScopes::watch(Stream stream) {
  if (std::ranges::count(still_capturing_, stream) == 0) still_capturing_.push_back(stream);
}

void PoolScopes::adopt_capture(Stream stream) {
  // A stream that may be destroyed cannot be asked later, so the open scopes stand for its capture.
  if (stream.is_lasting()) {
    watch(stream);
  } else {
    for (Scope& scope : scopes_) scope.captures = true;
  }
  publish();
}

// Between opening a graph's scope and beginning its capture, and between ending the two, PyTorch
// makes no call to the allocator. So if the opening thread is here and sees no capture, it failed.
bool PoolScopes::is_abandoned(const Scope& scope) const {
  return scope.opener == std::this_thread::get_id() && scope.origin.is_lasting() &&
         may_be_left_open(scope.filter) && !is_capturing(scope.origin);
}

void PoolScopes::refresh() {
  std::vector<PoolId> orphans;
  {
    const std::lock_guard lock(mutex_);
    std::erase_if(scopes_, [&](const Scope& scope) {
      if (!is_abandoned(scope)) return false;
      orphans.push_back(scope.pool);
      return true;
    });
    abandoned_.insert(abandoned_.end(), orphans.begin(), orphans.end());
    std::erase_if(still_capturing_, std::not_fn(is_capturing));
    publish();
  }
  // Unlocked, because a pool's supplier may take the GIL.
  for (const PoolId pool : orphans) core_.release_pool(device_, pool);
}

void PoolScopes::publish() {
  const bool capturing =
      !still_capturing_.empty() || std::ranges::any_of(scopes_, &Scope::captures);
  if (capturing && !capturing_) core_.begin_capture(device_);
  if (!capturing && capturing_) core_.end_capture(device_);
  capturing_ = capturing;
  busy_.set_open(capturing || !scopes_.empty());
}

}  // namespace snug::pytorch
