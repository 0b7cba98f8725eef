#pragma once

#include <memory>
#include <vector>

#include "driver/driver.h"

namespace snug {

// Shared, so that a thread can wait on one with no lock held while another sees it pass.
using DeviceEvent = std::shared_ptr<CUevent_st>;

class EventPool {
 public:
  explicit EventPool(Driver& driver) : driver_(driver) {}

  DeviceEvent take() {
    if (spare_.empty()) {
      return {driver_.create_event(), [this](CUevent_st* event) { driver_.destroy_event(event); }};
    }
    DeviceEvent event = std::move(spare_.back());
    spare_.pop_back();
    return event;
  }

  // An event that someone still waits on must not be recorded again; its waiter destroys it.
  void give(DeviceEvent event) {
    if (event.use_count() == 1 && spare_.size() < kMostSpare) spare_.push_back(std::move(event));
  }

 private:
  static constexpr std::size_t kMostSpare = 4096;

  Driver& driver_;
  std::vector<DeviceEvent> spare_;
};

}  // namespace snug
