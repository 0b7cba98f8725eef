#include "model/storage.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>

#include "model/failure.h"

namespace snug::sim {
namespace {

constexpr uint64_t kMagic = 0x6d69735f67756e73;
constexpr uint64_t kHeaderBytes = 64 << 10;  // A multiple of any host's page size.

uint8_t* map_pages(void* at, uint64_t bytes, int flags, int fd) {
  void* pages =
      mmap(at, bytes, PROT_READ | PROT_WRITE, flags | MAP_NORESERVE, fd, fd < 0 ? 0 : kHeaderBytes);
  if (pages == MAP_FAILED) fail(CUDA_ERROR_OUT_OF_MEMORY);
  return static_cast<uint8_t*>(pages);
}

void check_system_call(bool succeeded) {
  if (!succeeded) fail(CUDA_ERROR_OPERATING_SYSTEM);
}

// Leaves out blocks of zeros, so that untouched memory stays free of cost.
void write_sparse(int fd, const uint8_t* data, uint64_t bytes) {
  static const uint8_t kZeros[4096] = {};
  for (uint64_t at = 0; at < bytes; at += sizeof kZeros) {
    const size_t count = std::min(sizeof kZeros, bytes - at);
    if (std::memcmp(data + at, kZeros, count) == 0) continue;
    check_system_call(std::cmp_equal(pwrite(fd, data + at, count, kHeaderBytes + at), count));
  }
}

}  // namespace

void Descriptor::reset(int fd) {
  if (fd_ >= 0) close(fd_);
  fd_ = fd;
}

SharedFile SharedFile::read(int fd) {
  SharedFile file{};
  require(pread(fd, &file, sizeof file, 0) == sizeof file && file.magic == kMagic,
          "the descriptor must be an exported allocation");
  return file;
}

Storage::Storage(uint64_t bytes, bool mapped)
    : bytes_(bytes),
      data_(mapped ? map_pages(nullptr, bytes, MAP_PRIVATE | MAP_ANONYMOUS, -1) : nullptr) {}

Storage::Storage(int fd, uint64_t bytes)
    : bytes_(bytes), data_(map_pages(nullptr, bytes, MAP_SHARED, fd)) {}

Storage::~Storage() {
  if (data_ != nullptr) munmap(data_, bytes_);
}

int Storage::share(int device) {
  if (file_.get() >= 0) return file_.get();
  const Descriptor file(memfd_create("snug-sim", MFD_CLOEXEC));
  struct stat status {};
  check_system_call(fstat(file.get(), &status) == 0 &&
                    ftruncate(file.get(), kHeaderBytes + bytes_) == 0);
  const SharedFile header{kMagic, bytes_, status.st_ino, device};
  check_system_call(pwrite(file.get(), &header, sizeof header, 0) == sizeof header);
  if (data_ != nullptr) {
    write_sparse(file.get(), data_, bytes_);
    map_pages(data_, bytes_, MAP_SHARED | MAP_FIXED, file.get());
  }
  file_.reset(fcntl(file.get(), F_DUPFD_CLOEXEC, 0));
  check_system_call(file_.get() >= 0);
  return file_.get();
}

int Storage::lend() const {
  // Opening anew, unlike dup, makes a description with a lock of its own.
  const int fd = open(("/proc/self/fd/" + std::to_string(file_.get())).c_str(), O_RDWR | O_CLOEXEC);
  check_system_call(fd >= 0 && flock(fd, LOCK_SH) == 0);
  return fd;
}

bool Storage::in_use_elsewhere() const {
  if (flock(file_.get(), LOCK_EX | LOCK_NB) != 0) return true;
  flock(file_.get(), LOCK_UN);
  return false;
}

}  // namespace snug::sim
