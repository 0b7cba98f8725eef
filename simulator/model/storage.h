// The host pages that stand for one physical allocation, and their sharing between processes.
#pragma once

#include <cstdint>
#include <memory>

namespace snug::sim {

// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { reset(-1); }

  int get() const { return fd_; }
  void reset(int fd);

 private:
  int fd_;
};

// What a shared file says about the memory in it.
struct SharedFile {
  uint64_t magic;
  uint64_t bytes;
  uint64_t inode;
  int64_t device;

  // Rejects a descriptor that Storage::share did not make.
  static SharedFile read(int fd);
};

class Storage {
 public:
  // Zero pages that cost nothing until they are touched. Unless `mapped`, there are none.
  Storage(uint64_t bytes, bool mapped);
  // The pages of another process.
  Storage(int fd, uint64_t bytes);
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage();

  uint8_t* data() const { return data_; }

  // Moves the pages into a memfd, at the same address, and returns that descriptor, which stays
  // ours.
  int share(int device);

  // After share: a new descriptor for the caller. It carries a file lock, which the kernel drops
  // when its last copy or mapping in any process is gone; in_use_elsewhere looks for such locks.
  int lend() const;
  bool in_use_elsewhere() const;

 private:
  uint64_t bytes_;
  uint8_t* data_ = nullptr;
  Descriptor file_;
};

}  // namespace snug::sim
