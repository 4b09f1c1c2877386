#include "capture/native_search/plain_data.h"

namespace unpin::native_search {

using platform::kWord;

bool is_plain_data(Memory& memory, AddressRange words) {
  constexpr uint64_t kLarge = uint64_t{1} << 20U, kSamples = 64, kSampleSize = 4096,
                     kMostScanned = uint64_t{256} << 20U;
  if (words.size() < kLarge) return false;
  const PointerFilter could_be_pointer(memory.architecture());
  uint64_t filled = 0;
  for (uint64_t index = 0; index < kSamples; ++index) {
    const View sample =
        memory.view(words.start + words.size() / kSamples / kWord * kWord * index, kSampleSize);
    for (uint64_t offset = 0; offset < sample.size(); offset += kWord) {
      const Address value = sample.pointer(offset);
      if (could_be_pointer(raw(value)) && memory.is_mapped(value, 1)) return false;
      filled += uint64_t{value != Address::Null};
    }
  }
  return filled > kSamples * kSampleSize / kWord / 2 || words.size() > kMostScanned;
}

}  // namespace unpin::native_search
