#include "base/huge_pages.h"

#include <sys/mman.h>

#include <memory>

namespace unpin {

void prefer_huge_pages(void* start, size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20U;
  if (std::align(kHugePage, kHugePage, start, bytes) != nullptr)
    ::madvise(start, bytes, MADV_HUGEPAGE);
}

}  // namespace unpin
