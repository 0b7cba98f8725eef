// snug_model: plays random programs against the allocator until it has done enough operations.
#include <iostream>
#include <map>
#include <string>

#include "model/program.h"

namespace snug::model {
namespace {

constexpr std::size_t kRunLength = 4000;
constexpr char kUsage[] =
    "usage: snug_model [--seed FIRST] [--operations TOTAL] [--threads N] [--trace 1]\n"
    "Each seed is one run; --operations 1 plays just the first. --trace prints its operations,\n"
    "and audits after each.\n";

// Once this many operations are done, each kind and each dear path must have had its share.
constexpr std::uint64_t kEnoughToJudge = 100000;

void check_coverage(Tally& tally, bool threaded) {
  const std::uint64_t operations = tally["operations"];
  if (operations < kEnoughToJudge) return;
  for (const auto& [name, count] : tally) {
    if (count == 0 && !(threaded && name == "faults")) throw Mismatch("never reached: " + name);
  }
  for (const char* name : {"views made", "view hits", "fences", "full cards", "releases"}) {
    if (tally[name] < operations / 1000) throw Mismatch(std::string("too few: ") + name);
  }
}

int play(int argc, char** argv) {
  std::map<std::string, std::uint64_t> arguments{
      {"--seed", 1}, {"--operations", kEnoughToJudge}, {"--threads", 1}, {"--trace", 0}};
  for (int i = 1; i < argc; i += 2) {
    if (i + 1 == argc || !arguments.contains(argv[i])) throw std::invalid_argument(kUsage);
    arguments[argv[i]] = std::stoull(argv[i + 1]);
  }
  const unsigned threads = std::max<unsigned>(1, arguments["--threads"]);
  Tally tally;
  for (auto seed = arguments["--seed"]; tally["operations"] < arguments["--operations"]; ++seed) {
    const Scenario scenario(seed, threads);
    // Before the run, since the judge and the sanitizers end the process.
    std::cout << "snug_model --operations 1 --threads " << threads << " --seed " << seed
              << std::endl;
    if (arguments["--trace"]) std::cout << scenario.machine << std::endl;
    std::vector<std::vector<Op>> ops(threads);
    for (unsigned i = 0; i < threads; ++i) ops[i] = scenario.operations(kRunLength, i);
    run(scenario, ops, tally, arguments["--trace"]);
  }
  for (const auto& [name, count] : tally) std::cout << name << ": " << count << '\n';
  check_coverage(tally, threads > 1);
  return 0;
}

}  // namespace
}  // namespace snug::model

int main(int argc, char** argv) {
  try {
    return snug::model::play(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
