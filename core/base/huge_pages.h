#pragma once

#include <cstddef>
#include <vector>

// Faulting in a large column 4 KiB at a time would take as long as filling it.
namespace unpin {

inline constexpr size_t kHugePage = size_t{2} << 20U;

void prefer_huge_pages(void* start, size_t bytes);

/// Changes no contents. False on a kernel before 5.14.
bool fault_in(void* start, size_t bytes);

/// Reserves room that costs nothing until it is written.
template <typename T>
void reserve_in_huge_pages(std::vector<T>& values, size_t count) {
  values.reserve(count);
  prefer_huge_pages(values.data(), values.capacity() * sizeof(T));
}

template <typename T>
void fill_in_huge_pages(std::vector<T>& values, size_t count, const T& value = T{}) {
  reserve_in_huge_pages(values, count);
  values.assign(count, value);
}

/// Address space that reads as zero, and costs memory only where it is written.
class ZeroPages {
 public:
  /// Throws bad_alloc.
  explicit ZeroPages(size_t bytes);
  ZeroPages(ZeroPages&& other) noexcept;
  ZeroPages& operator=(ZeroPages&& other) noexcept;
  ~ZeroPages();

  /// Lets the kernel take the pages back if it runs short, so their contents are unknown from now
  /// on. Those that it leaves cost nothing to write again.
  void lend_to_kernel() const;

  template <typename T = std::byte>
  T* data() const {
    return static_cast<T*>(start_);
  }

 private:
  void* start_;
  size_t bytes_;
};

}  // namespace unpin
