// The operations that the model adds to the vocabulary of replay.
//
// Unlike in a trace, any `Op` may come at any time: its fields are taken modulo what exists, and
// one that cannot apply is skipped. So a fuzzer's bytes, and any part of a run, are a run too.
#pragma once

#include <array>

#include "snug_replay/trace.h"

namespace snug::model {

using replay::Op;
using replay::OpKind;

// `stream` also names the device. In the second group, `slot` names a pool, a graph or an output.
inline constexpr OpKind kAllocatePlain{'p'};
inline constexpr OpKind kAllocateInPool{'u'};
inline constexpr OpKind kAllocateAt{'@'};  // the address that was freed last
inline constexpr OpKind kPassOn{'h'};      // leaves the free to any thread, or to the reclaimer
inline constexpr OpKind kShare{'x'};
inline constexpr OpKind kMisuse{'!'};  // frees, and records on, the middle of a block

inline constexpr OpKind kReleasePool{'U'};
inline constexpr OpKind kLend{'l'};
inline constexpr OpKind kCapture{'c'};  // begins one, or ends the one that is open
inline constexpr OpKind kAllocateCaptured{'A'};
inline constexpr OpKind kRecordCaptured{'R'};
inline constexpr OpKind kFreeCaptured{'F'};
inline constexpr OpKind kReplay{'g'};
inline constexpr OpKind kCheckpoint{'k'};
inline constexpr OpKind kRestore{'K'};
inline constexpr OpKind kReleaseGraphs{'G'};

inline constexpr OpKind kRenewStream{'n'};  // destroys it; the next one gets its handle
inline constexpr OpKind kHoldStream{'H'};
inline constexpr OpKind kEnablePeer{'P'};
inline constexpr OpKind kSetLimit{'L'};
inline constexpr OpKind kCrowd{'o'};  // another process takes part of the card
inline constexpr OpKind kAskLargest{'q'};

// What a scenario may have or lack. Leaving features out reaches states that their mix never does.
enum Feature : unsigned {
  kBasics = 1 << 0,
  kRecording = 1 << 1,
  kPlain = 1 << 2,
  kPools = 1 << 3,
  kGraphs = 1 << 4,
  kPeers = 1 << 5,
  kSharing = 1 << 6,
  kPressure = 1 << 7,
  kTrimming = 1 << 8,
  kFickleStreams = 1 << 9,
};

struct OpInfo {
  OpKind kind;
  Feature feature;
  unsigned weight;
};

inline constexpr std::array kOperations = {
    OpInfo{OpKind::kAllocate, kBasics, 1600},
    OpInfo{OpKind::kFree, kBasics, 1600},
    OpInfo{OpKind::kRecordStream, kRecording, 300},
    OpInfo{OpKind::kStep, kBasics, 10},  // audits
    OpInfo{OpKind::kSynchronize, kBasics, 8},
    OpInfo{OpKind::kTrim, kTrimming, 10},
    OpInfo{kAllocatePlain, kPlain, 100},
    OpInfo{kAllocateInPool, kPools, 200},
    OpInfo{kAllocateAt, kPools, 30},
    OpInfo{kPassOn, kBasics, 40},
    OpInfo{kShare, kSharing, 4},
    OpInfo{kMisuse, kBasics, 4},
    OpInfo{kReleasePool, kPools, 15},
    OpInfo{kLend, kPools, 15},
    OpInfo{kCapture, kGraphs, 40},
    OpInfo{kAllocateCaptured, kGraphs, 400},
    OpInfo{kRecordCaptured, kGraphs, 80},
    OpInfo{kFreeCaptured, kGraphs, 300},
    OpInfo{kReplay, kGraphs, 60},
    OpInfo{kCheckpoint, kGraphs, 25},
    OpInfo{kRestore, kGraphs, 25},
    OpInfo{kReleaseGraphs, kGraphs, 20},
    OpInfo{kRenewStream, kFickleStreams, 60},
    OpInfo{kHoldStream, kFickleStreams, 30},
    OpInfo{kEnablePeer, kPeers, 15},
    OpInfo{kSetLimit, kPressure, 8},
    OpInfo{kCrowd, kPressure, 12},
    OpInfo{kAskLargest, kBasics, 8},
};

}  // namespace snug::model
