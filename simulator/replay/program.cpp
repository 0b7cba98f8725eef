#include "snug_replay/program.h"

#include <algorithm>
#include <charconv>
#include <iostream>
#include <stdexcept>
#include <string>
#include <string_view>

#include "isolate.h"
#include "json.h"
#include "search.h"
#include "session.h"

namespace snug::replay {
namespace {

constexpr std::string_view kUsage = R"( TRACE [option...]

Replays a text trace on the simulated GPU and prints JSON. Sizes are plain bytes.

  --card CARD     add a run on this card; may be repeated. CARD is a size or one of
                    roomy     512 GiB, or four times the live peak if that is more
                    tight     1.05 times the live peak, plus 64 MiB
                    smallest  searched for in steps of 2 MiB
  --lag N         queued work completes N allocations later (default 0: at once)
  --spill-needed  search for the spill budget of each run that does not fit
  --timeline N    give each run's most reserved bytes in every N operations
  --map           give each run's physical layout at the live peak
  --time ROUNDS   time an allocate and free: the median of ROUNDS warm replays on a roomy card
)";

constexpr std::uint64_t kMiB = 1 << 20;
constexpr std::uint64_t kRoomyCard = kMiB << 19;

struct Arguments {
  std::string_view trace;
  std::vector<std::string_view> cards;
  std::uint64_t lag = 0;
  bool spill_needed = false;
  Detail detail;
  std::size_t rounds = 0;
  bool help = false;
};

std::uint64_t number(std::string_view text) {
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || end != text.end()) {
    throw std::runtime_error("expected a number, not '" + std::string(text) + "'");
  }
  return value;
}

Arguments parse_arguments(std::span<char*> words) {
  Arguments arguments;
  for (auto next = words.begin(); next != words.end();) {
    const std::string_view word = *next++;
    const auto value = [&]() -> std::string_view {
      if (next == words.end()) throw std::runtime_error(std::string(word) + " needs a value");
      return *next++;
    };
    if (word == "--card") {
      arguments.cards.push_back(value());
    } else if (word == "--lag") {
      arguments.lag = number(value());
    } else if (word == "--spill-needed") {
      arguments.spill_needed = true;
    } else if (word == "--timeline") {
      arguments.detail.timeline = number(value());
    } else if (word == "--map") {
      arguments.detail.map = true;
    } else if (word == "--time") {
      arguments.rounds = number(value());
    } else if (word == "--help") {
      arguments.help = true;
    } else if (word.starts_with('-') || !arguments.trace.empty()) {
      throw std::runtime_error("unexpected argument '" + std::string(word) + "'; see --help");
    } else {
      arguments.trace = word;
    }
  }
  if (arguments.trace.empty() && !arguments.help) throw std::runtime_error("no trace; see --help");
  return arguments;
}

class Program {
 public:
  Program(const Arguments& arguments, const PlayerFactory& factory)
      : arguments_(arguments),
        factory_(factory),
        trace_(read_trace(arguments.trace)),
        live_(live_peak(trace_).bytes),
        roomy_(std::max(kRoomyCard, 4 * live_)) {}

  Json results() const {
    Json runs = Json::array();
    for (const std::string_view name : arguments_.cards) runs.add(run(card_named(name)));
    Json results = Json::object().add("live_bytes", live_).add("runs", runs);
    if (arguments_.rounds > 0) results.merge(isolated([this] { return timed(); }).json);
    return results;
  }

 private:
  std::uint64_t card_named(std::string_view name) const {
    if (name == "roomy") return roomy_;
    if (name == "tight") return live_ + live_ / 20 + 64 * kMiB;
    if (name != "smallest") return number(name);
    // Under a cap no card may be enough; the run on a roomy one then says so.
    const auto enough = [this](std::uint64_t card) { return fits({card, arguments_.lag}); };
    return smallest(live_, roomy_, enough).value_or(roomy_);
  }

  Json run(std::uint64_t card) const {
    const Machine machine{card, arguments_.lag};
    const Outcome outcome =
        isolated([&] { return Session(trace_, machine, factory_).measure(arguments_.detail); });
    Json run = Json::object().add("card_bytes", card).merge(outcome.json);
    if (arguments_.spill_needed && !outcome.fits) {
      const auto enough = [&](std::uint64_t spill) { return fits({card, machine.lag, spill}); };
      run.add("spill_needed_bytes", smallest(live_ - std::min(live_, card), roomy_, enough));
    }
    return run;
  }

  bool fits(const Machine& machine) const {
    return isolated([&] { return Outcome{Session(trace_, machine, factory_).fits()}; }).fits;
  }

  Outcome timed() const {
    Session session(trace_, {.card = roomy_}, factory_);
    const double time = session.nanoseconds_per_pair(arguments_.rounds);
    return {true, Json::object().add("ns_per_pair", time).str()};
  }

  const Arguments& arguments_;
  const PlayerFactory& factory_;
  Trace trace_;
  std::uint64_t live_;
  std::uint64_t roomy_;
};

}  // namespace

int run_program(int argc, char** argv, const PlayerFactory& factory) {
  const std::string name = std::filesystem::path(argv[0]).filename();
  try {
    const Arguments arguments = parse_arguments({argv + 1, argv + argc});
    if (arguments.help) {
      std::cout << "usage: " << name << kUsage;
    } else {
      std::cout << Program(arguments, factory).results().str() << '\n';
    }
    return 0;
  } catch (const std::exception& error) {
    const std::string_view message = error.what();  // PyTorch appends a stack trace.
    std::cerr << name << ": " << message.substr(0, message.find('\n')) << '\n';
    return 1;
  }
}

}  // namespace snug::replay
