#include "base/huge_pages.h"

#include <sys/mman.h>

#include <memory>
#include <new>
#include <utility>

namespace unpin {

void prefer_huge_pages(void* start, size_t bytes) {
  if (std::align(kHugePage, kHugePage, start, bytes) != nullptr)
    ::madvise(start, bytes, MADV_HUGEPAGE);
}

bool fault_in(void* start, size_t bytes) {
  constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, which older headers lack
  return ::madvise(start, bytes, kPopulateWrite) == 0;
}

ZeroPages::ZeroPages(size_t bytes)
    : start_(::mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)),
      bytes_(bytes) {
  if (start_ == MAP_FAILED) throw std::bad_alloc();
}

ZeroPages::ZeroPages(ZeroPages&& other) noexcept
    : start_(std::exchange(other.start_, nullptr)), bytes_(other.bytes_) {}

ZeroPages& ZeroPages::operator=(ZeroPages&& other) noexcept {
  std::swap(start_, other.start_);
  std::swap(bytes_, other.bytes_);
  return *this;
}

void ZeroPages::lend_to_kernel() const {
  // Locked pages and old sandboxes refuse the first.
  if (::madvise(start_, bytes_, MADV_FREE) != 0) ::madvise(start_, bytes_, MADV_DONTNEED);
}

ZeroPages::~ZeroPages() {
  if (start_ != nullptr) ::munmap(start_, bytes_);
}

}  // namespace unpin
