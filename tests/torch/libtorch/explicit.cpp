// Uses snug/torch.h with the variable unset.
#include <c10/cuda/CUDACachingAllocator.h>
#include <snug/torch.h>

int main() {
  namespace caching = c10::cuda::CUDACachingAllocator;
  TORCH_CHECK(!snug::pytorch::is_active());
  snug::pytorch::enable();
  TORCH_CHECK(snug::pytorch::is_active());
  caching::init(1);

  const auto kind_of_new_block = [] {
    return snug::pytorch::allocator().segment_of(caching::get()->allocate(1).get()).kind;
  };
  TORCH_CHECK(kind_of_new_block() == snug::SegmentKind::kHome);
  const snug::pytorch::PlainSegments scope;
  TORCH_CHECK(kind_of_new_block() == snug::SegmentKind::kPlain);
}
