#pragma once

#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "card/card.h"
#include "layout/extent.h"

namespace snug {

// Blocks that are freed, but that streams named in `record_stream` may still use. Each stream has
// a queue of its own, so that a stalled one holds up no other.
class PendingFrees {
 public:
  // `complete` gets each block once all its streams are done with it.
  PendingFrees(Card& card, std::function<void(Extent*)> complete);

  bool empty() const { return waits_ == 0; }
  std::size_t waits() const { return waits_; }

  // Throws if streams of `device` cannot be waited for, while there is still a caller to tell.
  void open(int device);
  // A driver failure is not thrown here, in a free, but by the next `poll`.
  void add(Extent* block);
  void poll();
  // Lets go of the lock meanwhile. Returns false if there is nothing that can be waited for.
  bool wait_for_oldest();

 private:
  struct Recorder {
    explicit Recorder(int device) : driver(device), events(driver) {}
    Driver driver;
    EventPool events;
  };
  struct Wait {
    Extent* block;
    DeviceEvent event;
    std::uint64_t order;
  };
  struct Queue {
    Recorder* recorder;
    std::deque<Wait> waits;
  };

  bool start(Extent* block, Stream stream);
  void poll(Queue& queue);
  void finish(Extent* block);

  Card& card_;
  const std::function<void(Extent*)> complete_;
  std::size_t waits_ = 0;
  std::uint64_t order_ = 0;
  std::map<int, Recorder> recorders_;  // an event belongs to the device of its stream
  std::map<std::pair<int, CUstream_st*>, Queue> queues_;
  std::deque<std::pair<Epoch, Extent*>> fenced_;      // see Note [Stream identity]
  std::deque<std::pair<Stream, Extent*>> unstarted_;  // see Note [Captures]
};

}  // namespace snug
