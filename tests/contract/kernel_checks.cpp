// What only kernels can show, since copies and fills bypass the caches of the multiprocessors.
#include "driver.h"

namespace contract {
namespace {

// Without `mismatches` it stores `word`. With it, it counts the words that differ, and each block
// reads what another one stored.
constexpr char kStampEntry[] = R"(
.address_size 64
.visible .entry stamp(.param .u64 words, .param .u32 word, .param .u64 mismatches) {
  .reg .u64 %at, %offset, %counter;
  .reg .u32 %word, %found, %block, %blocks, %width, %index;
  .reg .pred %reads, %differs;
)";
constexpr char kOverlapPrologue[] = R"(
  griddepcontrol.launch_dependents;
  griddepcontrol.wait;
)";
constexpr char kStampBody[] = R"(
  ld.param.u64 %at, [words];
  ld.param.u32 %word, [word];
  ld.param.u64 %counter, [mismatches];
  setp.ne.u64 %reads, %counter, 0;
  mov.u32 %block, %ctaid.x;
  mov.u32 %blocks, %nctaid.x;
  mov.u32 %width, %ntid.x;
  mov.u32 %index, %tid.x;
  @%reads add.u32 %block, %block, 1;
  rem.u32 %block, %block, %blocks;
  mad.lo.u32 %index, %block, %width, %index;
  mul.wide.u32 %offset, %index, 4;
  add.u64 %at, %at, %offset;
  @%reads bra compare;
  st.global.u32 [%at], %word;
  ret;
compare:
  ld.global.u32 %found, [%at];
  setp.ne.u32 %differs, %found, %word;
  @%differs red.global.add.u32 [%counter], 1;
  ret;
})";

class Stamper {
 public:
  // Few enough blocks that several kernels fit on the GPU at once, and their words in its caches.
  static constexpr unsigned kBlocks = 32;
  static constexpr unsigned kThreads = 256;
  static constexpr uint32_t kWords = kBlocks * kThreads;
  static constexpr size_t kBytes = kWords * sizeof(uint32_t);

  // With `overlaps`, each launch starts before the last has ended, as those of cuBLAS may.
  explicit Stamper(bool overlaps)
      : overlaps_(overlaps),
        kernel_(load_kernel(std::string(".version 7.8\n.target ") + (overlaps ? "sm_90" : "sm_70") +
                                kStampEntry + (overlaps ? kOverlapPrologue : "") + kStampBody,
                            "stamp")) {}

  void write(CUdeviceptr words, uint32_t word) { launch(words, word, 0); }
  void compare(CUdeviceptr words, uint32_t word) { launch(words, word, mismatches_); }

  uint32_t mismatches() {
    MUST(cu.cuStreamSynchronize(stream_));
    if (cu.simulated) throw Skipped("needs kernels that compute");
    return word_at(mismatches_);
  }

 private:
  void launch(CUdeviceptr words, uint32_t word, CUdeviceptr mismatches) {
    CUlaunchAttribute overlap{CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
    overlap.value.programmaticStreamSerializationAllowed = 1;
    const CUlaunchConfig config{kBlocks, 1, 1, kThreads, 1, 1, 0, stream_, &overlap, overlaps_};
    void* arguments[] = {&words, &word, &mismatches};
    MUST(cu.cuLaunchKernelEx(&config, kernel_, arguments, nullptr));
  }

  const bool overlaps_;
  CUfunction kernel_;
  CUstream stream_ = new_stream();
  const CUdeviceptr mismatches_ = pinned(sizeof(uint32_t));
};

// One stream's blocks follow each other in the same bytes, now at home and now in a view.
uint32_t mismatches_between_owners(bool overlaps) {
  const std::vector<Handle> chunks = {new_chunk(cu.page), new_chunk(cu.page)};
  const CUdeviceptr addresses[] = {map_together(chunks, cu.page), map_together(chunks, cu.page)};
  Stamper stamper(overlaps);
  for (uint32_t owner = 1; owner <= 10'000; ++owner) {
    const CUdeviceptr block = addresses[owner % 2] + cu.page - Stamper::kBytes / 2;
    stamper.write(block, owner);
    stamper.compare(block, owner);
  }
  return stamper.mismatches();
}

// First, since it also shows that a mismatch is noticed.
void kernels_read_write_and_add_in_pinned_memory() {
  const CUdeviceptr block = pinned(Stamper::kBytes);
  Stamper stamper(false);
  stamper.write(block, 23);
  stamper.compare(block, 23);
  EXPECT(stamper.mismatches() == 0 && word_at(block + Stamper::kBytes - 4) == 23);
  stamper.compare(block, 24);
  EXPECT(stamper.mismatches() == Stamper::kWords);
}

void kernels_reuse_bytes_through_an_alias() { EXPECT(mismatches_between_owners(false) == 0); }

void overlapping_kernels_reuse_bytes_through_an_alias() {
  int major = 0;
  MUST(cu.cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0));
  if (major < 9) throw Skipped("needs compute capability 9.0");
  EXPECT(mismatches_between_owners(true) == 0);
}

}  // namespace

std::span<const Case> kernel_checks() {
  static constexpr Case kChecks[] = {
      CONTRACT_CASE(kernels_read_write_and_add_in_pinned_memory),
      CONTRACT_CASE(kernels_reuse_bytes_through_an_alias),
      CONTRACT_CASE(overlapping_kernels_reuse_bytes_through_an_alias),
  };
  return kChecks;
}

}  // namespace contract
