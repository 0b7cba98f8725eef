#include "card/pending_frees.h"

#include "snug/errors.h"

namespace snug {

PendingFrees::PendingFrees(Card& card, std::function<void(Extent*)> complete)
    : card_(card), complete_(std::move(complete)) {}

void PendingFrees::open(int device) { recorders_.try_emplace(device, device); }

void PendingFrees::add(Extent* block) {
  const std::vector<Stream>& streams = block->notes->streams;
  block->notes->waits = static_cast<int>(streams.size());
  waits_ += streams.size();
  for (const Stream stream : streams) {
    try {
      if (start(block, stream)) continue;
    } catch (const DriverError&) {  // `poll` tries again
    }
    unstarted_.emplace_back(stream, block);
  }
}

bool PendingFrees::start(Extent* block, Stream stream) {
  Fences& fences = card_.fences;
  if (fences.capturing()) return false;
  if (stream.device() == card_.driver.device() &&
      (!stream.is_lasting() || (!stream.handle() && card_.driver.is_in_other_context()))) {
    const Epoch epoch = fences.now();
    fences.cover(epoch);
    fenced_.emplace_back(epoch, block);
    return true;
  }
  open(stream.device());
  Recorder& recorder = recorders_.at(stream.device());
  Queue& queue = queues_[{stream.device(), stream.handle()}];
  queue.recorder = &recorder;
  poll(queue);
  DeviceEvent event = recorder.events.take();
  const bool recorded = stream.is_lasting() || !fences.uses_events()
                            ? recorder.driver.record(event.get(), stream.handle())
                            : Fences::record_on(recorder.driver, event.get());
  if (!recorded) return false;
  queue.waits.push_back({block, std::move(event), order_++});
  return true;
}

void PendingFrees::poll() {
  Fences& fences = card_.fences;
  if (empty() || fences.capturing()) return;
  for (std::size_t left = unstarted_.size(); left > 0; --left) {
    const auto entry = unstarted_.front();
    if (!start(entry.second, entry.first)) unstarted_.push_back(entry);
    unstarted_.pop_front();
  }
  for (auto& [stream, queue] : queues_) poll(queue);
  if (fenced_.empty()) return;
  fences.cover(fenced_.back().first);
  fences.poll();
  for (; !fenced_.empty() && fences.has_passed(fenced_.front().first); fenced_.pop_front()) {
    finish(fenced_.front().second);
  }
}

void PendingFrees::poll(Queue& queue) {
  for (auto& waits = queue.waits; !waits.empty(); waits.pop_front()) {
    if (!queue.recorder->driver.has_passed(waits.front().event.get())) return;
    queue.recorder->events.give(std::move(waits.front().event));
    finish(waits.front().block);
  }
}

void PendingFrees::finish(Extent* block) {
  --waits_;
  if (--block->notes->waits == 0) complete_(block);
}

bool PendingFrees::wait_for_oldest() {
  if (card_.fences.capturing()) return false;
  const std::size_t before = waits_;
  poll();
  if (waits_ < before) return true;
  const Queue* oldest = nullptr;
  for (const auto& [stream, queue] : queues_) {
    if (queue.waits.empty()) continue;
    if (!oldest || queue.waits.front().order < oldest->waits.front().order) oldest = &queue;
  }
  if (oldest) {
    const DeviceEvent event = oldest->waits.front().event;
    Driver& driver = oldest->recorder->driver;
    const Unlocked unlocked(card_.desk.lock);
    driver.wait(event.get());
  } else if (!fenced_.empty()) {
    card_.fences.wait_for(fenced_.front().first);
  } else {
    return false;
  }
  poll();
  return true;
}

}  // namespace snug
