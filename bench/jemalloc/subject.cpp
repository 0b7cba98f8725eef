// snug_micro_jemalloc: the single-stream microbenchmark cases on jemalloc.
#include <new>

#include "jemalloc/device_arena.h"
#include "micro/cases.h"

namespace snug::bench {
namespace {

struct Jemalloc {
  using Block = void*;
  Block allocate(std::size_t size) {
    void* block = jemalloc::allocate(size);
    if (!block) throw std::bad_alloc();
    return block;
  }
  void free(Block block) { jemalloc::free(block); }
  void trim() {}
};

}  // namespace
}  // namespace snug::bench

int main(int argc, char** argv) {
  snug::bench::register_cases<snug::bench::Jemalloc>("api");
  return snug::bench::run_cases(argc, argv);
}
