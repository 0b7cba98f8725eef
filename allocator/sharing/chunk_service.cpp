#include "sharing/chunk_service.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>

#include "snug/errors.h"

namespace snug {
namespace {

// Few enough descriptors at a time for the usual limit of 1024.
constexpr std::size_t kBatch = 64;
constexpr timeval kClientPatience{.tv_sec = 10};
constexpr timeval kServerPatience{.tv_sec = 2};
// An answer is the descriptors with this text, or the reason why not.
constexpr std::string_view kGranted = "+";

struct Request {
  std::int64_t device;
  std::uint64_t count;
  std::array<std::uint64_t, kBatch> chunks;
};

struct Message {
  Message(void* data, std::size_t size, std::size_t descriptors) : payload{data, size} {
    header.msg_iov = &payload;
    header.msg_iovlen = 1;
    if (descriptors == 0) return;
    header.msg_control = control;
    header.msg_controllen = CMSG_SPACE(descriptors * sizeof(int));
  }

  iovec payload;
  alignas(cmsghdr) char control[CMSG_SPACE(kBatch * sizeof(int))]{};
  msghdr header{};
};

// In the abstract namespace, so that no file outlives the process.
sockaddr_un address_of(const Nonce& nonce) {
  sockaddr_un address{.sun_family = AF_UNIX};
  std::snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "snugalloc-%016lx%016lx",
                nonce[0], nonce[1]);
  return address;
}

Descriptor open_socket() { return Descriptor(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0)); }

void set_patience(const Descriptor& socket, timeval patience) {
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    setsockopt(socket.get(), SOL_SOCKET, option, &patience, sizeof patience);
  }
}

bool is_same_user(const Descriptor& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         peer.uid == geteuid();
}

std::vector<Descriptor> fetch_batch(const Nonce& exporter, const Request& request) {
  const auto fail = [](const std::string& why) {
    return Error("snugalloc: cannot open a shared block: " + why);
  };
  const Descriptor socket = open_socket();
  if (!socket) throw fail(std::strerror(errno));
  set_patience(socket, kClientPatience);
  const sockaddr_un address = address_of(exporter);
  const auto* generic = reinterpret_cast<const sockaddr*>(&address);
  if (TEMP_FAILURE_RETRY(connect(socket.get(), generic, sizeof address)) != 0) {
    throw fail("the process that shared it has ended, or is in another network namespace");
  }
  if (!is_same_user(socket)) throw fail("it belongs to another user");

  char text[256];
  Message reply(text, sizeof text, kBatch);
  ssize_t size = TEMP_FAILURE_RETRY(send(socket.get(), &request, sizeof request, MSG_NOSIGNAL));
  if (size > 0) size = TEMP_FAILURE_RETRY(recvmsg(socket.get(), &reply.header, MSG_CMSG_CLOEXEC));
  if (size <= 0) throw fail("the process that shared it has ended or does not answer");

  std::vector<Descriptor> descriptors;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&reply.header)) {
    std::vector<int> numbers((rights->cmsg_len - CMSG_LEN(0)) / sizeof(int));
    std::memcpy(numbers.data(), CMSG_DATA(rights), numbers.size() * sizeof(int));
    for (const int number : numbers) descriptors.emplace_back(number);
  }
  if (std::string_view(text, size) != kGranted) throw fail(std::string(text, size));
  if (descriptors.size() != request.count) throw fail("this process has too many open files");
  return descriptors;
}

}  // namespace

ChunkServer::ChunkServer(Export export_chunk)
    : export_(std::move(export_chunk)), socket_(open_socket()), stop_(eventfd(0, EFD_CLOEXEC)) {
  const bool named = getentropy(nonce_.data(), sizeof nonce_) == 0;
  const sockaddr_un address = address_of(nonce_);
  if (!named || !socket_ || !stop_ ||
      bind(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      listen(socket_.get(), SOMAXCONN) != 0) {
    throw Error(std::string("snugalloc: cannot open a socket to share blocks: ") +
                std::strerror(errno));
  }
  thread_ = std::thread([this] { serve(); });
}

ChunkServer::~ChunkServer() {
  eventfd_write(stop_.get(), 1);  // under gVisor, `shutdown` would not wake the thread
  thread_.join();
}

void ChunkServer::serve() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);  // they are meant for the program's own threads
  for (;;) {
    pollfd ready[] = {{stop_.get(), POLLIN}, {socket_.get(), POLLIN}};
    if (poll(ready, std::size(ready), -1) < 0) continue;
    if (ready[0].revents) return;
    const Descriptor client(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (client) {
      if (is_same_user(client)) answer(client);
    } else {  // out of descriptors, for now
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  }
}

void ChunkServer::answer(const Descriptor& client) {
  set_patience(client, kServerPatience);
  Request request{};
  if (recv(client.get(), &request, sizeof request, 0) != sizeof request) return;
  std::string text(kGranted);
  std::vector<Descriptor> descriptors;
  std::vector<int> numbers;
  try {
    for (std::size_t i = 0; i < std::min(request.count, kBatch); ++i) {
      descriptors.push_back(export_(static_cast<int>(request.device), request.chunks[i]));
      numbers.push_back(descriptors.back().get());
    }
  } catch (const Error& error) {
    text = error.what();
    numbers.clear();
  }
  Message reply(text.data(), text.size(), numbers.size());
  if (cmsghdr* rights = CMSG_FIRSTHDR(&reply.header)) {
    rights->cmsg_len = CMSG_LEN(numbers.size() * sizeof(int));
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(rights), numbers.data(), numbers.size() * sizeof(int));
  }
  sendmsg(client.get(), &reply.header, MSG_NOSIGNAL);
}

void fetch_chunks(const ShareHandle& handle, const std::function<void(const Descriptor&)>& take) {
  for (std::size_t done = 0; done < handle.parts.size(); done += kBatch) {
    Request request{handle.device, std::min(kBatch, handle.parts.size() - done), {}};
    for (std::size_t i = 0; i < request.count; ++i)
      request.chunks[i] = handle.parts[done + i].chunk;
    for (const Descriptor& descriptor : fetch_batch(handle.exporter, request)) take(descriptor);
  }
}

}  // namespace snug
