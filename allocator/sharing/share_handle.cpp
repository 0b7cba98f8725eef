#include "sharing/share_handle.h"

#include "driver/driver.h"
#include "layout/bins.h"
#include "snug/errors.h"

namespace snug {
namespace {

constexpr std::string_view kMagic = "snugipc1";
constexpr std::size_t kHeader = kMagic.size() + sizeof(Nonce) + sizeof(std::int32_t);
static_assert((Driver::kPlainHandleSize - kHeader) % sizeof(ShareHandle::Part) != 0,
              "its length must tell a handle from that of a plain segment");

template <class Value>
void put(std::string& bytes, const Value& value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

template <class Value>
void get(std::string_view& bytes, Value& value) {
  bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(&value), sizeof value));
}

}  // namespace

std::string ShareHandle::encode() const {
  std::string bytes(kMagic);
  put(bytes, exporter);
  put(bytes, device);
  for (const Part& part : parts) put(bytes, part);
  return bytes;
}

ShareHandle ShareHandle::decode(std::string_view bytes) {
  const auto refuse = [] { return Error("snugalloc: this is not the handle of a shared block"); };
  if (!bytes.starts_with(kMagic) || bytes.size() <= kHeader ||
      (bytes.size() - kHeader) % sizeof(Part) != 0) {
    throw refuse();
  }
  bytes.remove_prefix(kMagic.size());
  ShareHandle handle{};
  get(bytes, handle.exporter);
  get(bytes, handle.device);
  while (!bytes.empty()) {
    Part& part = handle.parts.emplace_back();
    get(bytes, part);
    if (!part.size || part.size > kLargestRequest || round_up(part.size, kPage) != part.size) {
      throw refuse();
    }
  }
  return handle;
}

}  // namespace snug
