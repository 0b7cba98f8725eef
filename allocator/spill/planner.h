#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <unordered_map>
#include <vector>

#include "base/units.h"

namespace snug {

// Chooses which large blocks of a repeating step go to the host. What overflows is the temporaries
// at the peak, again and again; far fewer bytes move if the blocks that lie idle across the peak
// go.
//
// Nobody says where steps begin. A request is known by its size and the bytes live before it, and
// when one recurs, what followed it last time is the forecast. A forecast is acted on only if that
// period and the one before it both overflowed, and only for as long as it comes true.
class SpillPlanner {
 public:
  using Position = std::uint64_t;

  struct Limits {
    Bytes card;  // for large blocks, counting those that stay on the host for good
    Bytes host;
  };

  explicit SpillPlanner(std::function<Limits()> limits) : limits_(std::move(limits)) {}

  // Whether the request should go to the host. `live` is the large bytes in both places.
  bool wants_host(Bytes size, Bytes live);
  // That request got its block.
  Position allocated(Bytes size, Bytes live, bool on_host);
  void freed(Position birth);

  // Whether nothing has gone to the host for so long that there is nothing left to learn from.
  bool has_forgotten() const { return end() - last_spill_ > kMemory; }

 private:
  static constexpr std::size_t kMemory = 1 << 17;
  static constexpr Position kNever = ~Position{0};

  struct Entry {
    std::uint64_t key;
    Bytes size;
    Bytes demand;    // live bytes once it is allocated
    Position death;  // of the first request after its free
    std::uint64_t spills_before;
  };
  struct Step {
    std::uint64_t key;
    bool to_host;
  };

  Position end() const { return first_ + log_.size(); }
  const Entry& at(Position position) const { return log_[position - first_]; }
  std::uint64_t key_of(Bytes size, Bytes live) const;
  void plan_from(Position start);
  std::vector<bool> choose(Position start, std::size_t length, Limits limits) const;

  const std::function<Limits()> limits_;
  std::deque<Entry> log_;
  Position first_ = 0;
  std::unordered_map<std::uint64_t, Position> last_seen_;
  std::uint64_t spills_ = 0;
  Position last_spill_ = 0;
  std::deque<Step> plan_;
  std::size_t credit_ = 0;  // bounds the planning done for each request
};

}  // namespace snug
