// The only way to CUDA. The simulator replaces what lies behind it, libcuda.so.1.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/descriptor.h"
#include "base/units.h"
#include "snug/stream.h"

struct CUctx_st;
struct CUevent_st;

namespace snug {

// Set in the child of a process that had used CUDA. There the driver refuses every call, and a lock
// may be held by a thread that no longer exists.
inline bool forked_after_cuda = false;

// One `cuMemCreate` allocation.
enum class Handle : unsigned long long {};

struct MemoryInfo {
  Bytes free;
  Bytes total;
};

// One device's primary context. Calls are thread-safe, and leave the thread's context as it was.
//
// A call that lacks memory returns nothing or false; any other failure throws `DriverError`. Calls
// that give something back run during rollbacks and frees, so they log a failure instead.
class Driver {
 public:
  static constexpr std::size_t kPlainHandleSize = 64;

  explicit Driver(int device);
  ~Driver();
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;

  int device() const { return device_; }

  // Maps a page for real, since drivers advertise what they cannot do. Returns what went wrong, or
  // nothing. Must precede the other virtual memory calls.
  std::optional<std::string> try_virtual_memory();
  // Throws unless every kind of copy and fill gives the right bytes on pinned host memory.
  void try_host_memory();
  bool can_export() const { return exportable_; }
  bool has_context_events() const;
  // Such a device shares the host's memory, and its free figure leaves out reclaimable cache.
  bool is_integrated() const { return integrated_; }
  MemoryInfo memory_info();

  std::optional<Address> reserve(Bytes size);
  void unreserve(Address address, Bytes size) noexcept;
  std::optional<Handle> create(Bytes size);
  void release(Handle handle) noexcept;
  bool map(Address address, Bytes size, Handle handle);
  // The range is any number of whole, adjacent mappings.
  bool grant(Address address, Bytes size, std::span<const int> devices);
  void unmap(Address address, Bytes size) noexcept;

  std::optional<Address> allocate_plain(Bytes size);
  void free_plain(Address address) noexcept;
  std::optional<Address> allocate_host(Bytes size);
  void free_host(Address address) noexcept;
  // Covers plain memory only; mappings need `grant`.
  void let_access(const Driver& owner);

  // Whether the calling thread is in another context of this device, such as a green one, where the
  // null handle names that context's stream.
  bool is_in_other_context();
  bool is_capturing(CUstream_st* stream);
  // Tells the stream from every other that has had its handle.
  std::uint32_t serial_of(CUstream_st* stream);

  CUevent_st* create_event();
  void destroy_event(CUevent_st* event) noexcept;
  // Refuses a stream that is capturing, where an event would mark a graph node and not progress.
  bool record(CUevent_st* event, CUstream_st* stream);
  void record_context(CUevent_st* event);
  bool has_passed(CUevent_st* event);
  void wait(CUevent_st* event);
  void synchronize();
  // The same before memory is given back whatever happens.
  void drain() noexcept;

  Descriptor export_chunk(Handle handle);
  Handle import_chunk(const Descriptor& descriptor);
  std::string export_plain(Address segment);
  Address import_plain(std::string_view handle);
  void close_plain(Address address) noexcept;

 private:
  bool map_trial_page();
  void destroy_stream(CUstream_st* stream) noexcept;
  std::optional<Handle> create_as_chosen(Bytes size);

  int device_;
  int cuda_device_ = 0;
  CUctx_st* context_ = nullptr;
  bool integrated_ = false;
  bool exportable_ = false;
  bool rdma_ = false;
  bool proven_ = false;  // a page with those two properties has been mapped
};

}  // namespace snug
