// The wording of the out-of-memory error.
#include "base/units.h"
#include "snug/errors.h"
#include "snug/options.h"

namespace snug {
namespace {

std::string verdict_of(const Diagnosis& why) {
  const std::string amount = format_size(why.amount);
  switch (why.verdict) {
    case Verdict::kLiveTensors:
      return (why.amount ? "live tensors exceed the card by at least " + amount +
                               ", and no allocator can fit them."
                         : "live tensors and this request all but fill the card, and what is left "
                           "is too little or too scattered.") +
             " Use a smaller batch, activation checkpointing or lower precision.";
    case Verdict::kHugeRequest:
      return "this one request is larger than the card by " + amount +
             ". Check the shapes at the failing line, or compute the result in parts.";
    case Verdict::kLeak:
      return "live memory has grown step after step, by " + amount +
             " or more, which looks like a leak. Look for outputs or losses that are kept without "
             ".detach(), .item() or .cpu().";
    case Verdict::kLimit:
      return "your own cap of " + format_size(why.limit) + " was hit" +
             (why.amount ? "; it is short by at least " + amount : "") +
             ". Raise the limit option or the per-process memory fraction.";
    case Verdict::kOutside:
      return "another process or library holds " + amount +
             " of the card. See nvidia-smi for who, and stop it or choose another GPU.";
    case Verdict::kPools:
      return "graph and user pools hold " + amount +
             " that nothing else may use. Share one pool between graphs, or delete the graphs and "
             "pools that you no longer need.";
    case Verdict::kPendingFrees:
      return amount +
             " is freed but cannot be reclaimed while a CUDA graph is being captured. Call "
             "torch.cuda.empty_cache() just before the capture.";
    case Verdict::kFragmentation:
      return amount +
             " is free only in slivers between live tensors. Allocate long-lived tensors together, "
             "before the temporaries.";
    case Verdict::kRefused:
      return "the card has " + amount +
             " free, but the driver or the pool's own allocator refused. The process may be out of "
             "address space (ulimit -v) or of mappings.";
  }
  return {};
}

std::string spill_advice(const Diagnosis& why) {
  if (why.spill_needed == 0) {
    return why.spill_budget == 0 ? ""
                                 : "\nCaptures, private pools and plain memory are never spilled.";
  }
  if (why.verdict == Verdict::kLeak) return {};  // that would only put the error off
  if (why.spill_needed <= why.spill_budget) {
    return "\nThe spill budget has room, but the host had no memory to pin.";
  }
  const std::string setting = std::to_string(round_up(Bytes(why.spill_needed), 1_GiB) / 1_GiB);
  return "\nSNUG_ALLOC_CONF=spill:" + setting +
         "GiB would have served this request from host memory, more slowly; the rest of the step "
         "may need more.";
}

}  // namespace

std::string describe(const Diagnosis& why,
                     const std::function<std::string(const Context&)>& origin) {
  std::string text = "CUDA out of memory. Tried to allocate " + format_size(why.request) +
                     ". GPU " + std::to_string(why.device) + " has a total capacity of " +
                     format_size(why.card) + " of which " + format_size(why.free) + " is free.";
  if (why.limit < why.card) text += " " + format_size(why.limit) + " allowed.";
  text += "\nOn the card: " + format_size(why.live) + " live tensors, " + format_size(why.pending) +
          " pending frees, " + format_size(why.pools) + " unused in graph and user pools, " +
          format_size(why.slivers) + " slivers and idle cache, " + format_size(why.outside) +
          " outside the allocator.";
  if (why.spill_budget > 0) {
    text += "\nOn the host: " + format_size(why.spilled) + " spilled, of a budget of " +
            format_size(why.spill_budget) + ".";
  }
  text += "\nVerdict: " + verdict_of(why) + spill_advice(why);
  if (!why.largest.empty()) text += "\nLargest live blocks:";
  for (const BlockInfo& block : why.largest) {
    const std::string line = origin && block.context ? origin(block.context) : "";
    text += "\n  " + format_size(block.size) + (line.empty() ? "" : " from " + line);
  }
  return text;
}

}  // namespace snug
