// Passes chunks between processes as descriptors on a Unix socket. Unlike `pidfd_getfd`, that needs
// no ptrace rights, so it works in an unprivileged container.
#pragma once

#include <functional>
#include <thread>
#include <vector>

#include "base/descriptor.h"
#include "sharing/share_handle.h"

namespace snug {

// Answers processes of the same user, from a thread of its own.
class ChunkServer {
 public:
  // Throws `Error` with the reason if it cannot give that chunk.
  using Export = std::function<Descriptor(int device, std::uint64_t chunk)>;

  explicit ChunkServer(Export export_chunk);
  ~ChunkServer();

  const Nonce& nonce() const { return nonce_; }

 private:
  void serve();
  void answer(const Descriptor& client);

  const Export export_;
  Nonce nonce_{};
  Descriptor socket_;
  Descriptor stop_;
  std::thread thread_;
};

// Calls `take` with each chunk of `handle`, in order. Throws `Error` if the exporter has ended,
// does not answer in time, or refuses.
void fetch_chunks(const ShareHandle& handle, const std::function<void(const Descriptor&)>& take);

}  // namespace snug
