#pragma once

#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "c10_types.h"
#include "detour.h"
#include "snug/allocator.h"

namespace snug::pytorch {

// Routes one device's requests to private pools, and tells the allocator about captures.
//
// Note [Recognising a capture]
// The allocator must hear of a capture before it begins, since a fence from another thread would
// invalidate it. PyTorch's only call that early opens a pool scope, which `use_mem_pool` does too;
// and there a full card must still be recoverable. A graph's filter picks streams, while that of
// `use_mem_pool` picks a thread and accepts any stream. So a scope counts as a capture unless its
// filter accepts both the current and the default stream, and even then from the moment that a
// stream is seen capturing. A capture ends when no such scope is open and its stream has stopped
// capturing: conditional nodes close and reopen the scope midway.
class PoolScopes {
 public:
  using Filter = std::function<bool(cudaStream_t)>;

  PoolScopes(Core& core, int device) : core_(core), device_(device) {}

  void begin(PoolId pool, Filter filter, Stream current);
  void end(PoolId pool);

  // The pool of the newest scope that accepts the stream, or else the default pool.
  PoolId route(Stream stream);

  // For a capture that PyTorch reports once it has begun.
  void note_capture(Stream stream);
  // Notices captures that have ended without a word.
  void refresh();
  bool may_be_capturing() const { return capturing_; }

 private:
  struct Scope {
    PoolId pool;
    Filter filter;
    Stream origin;
    std::thread::id opener;
    bool captures;
  };

  bool is_abandoned(const Scope& scope) const;
  void watch(Stream stream);
  void adopt_capture(Stream stream);
  void publish();

  Core& core_;
  const int device_;
  Detour busy_;
  std::atomic<bool> capturing_ = false;

  std::mutex mutex_;
  std::vector<Scope> scopes_;
  std::vector<Stream> still_capturing_;  // lasting streams, whose capture no scope stands for
  std::vector<PoolId> abandoned_;        // scopes that were closed and released on PyTorch's behalf
};

}  // namespace snug::pytorch
