#pragma once

#include <memory>
#include <type_traits>
#include <vector>

#include "base/huge_pages.h"

namespace unpin {

/// Memory for many small things that all go at once.
class Arena {
 public:
  /// A few kilobytes at most.
  template <typename T>
  T* make(size_t count = 1) {
    static_assert(std::is_trivially_destructible_v<T>);
    const size_t bytes = count * sizeof(T);
    if (std::align(alignof(T), bytes, next_, left_) == nullptr) add_block();
    auto* made = static_cast<T*>(next_);
    next_ = made + count;
    left_ -= bytes;
    std::uninitialized_default_construct_n(made, count);
    return made;
  }

 private:
  void add_block() {
    // A small heap should not pay for a huge page.
    left_ = blocks_.empty() ? kHugePage / 2 : 16 * kHugePage;
    next_ = blocks_.emplace_back(left_).data();
    prefer_huge_pages(next_, left_);
  }

  std::vector<ZeroPages> blocks_;
  void* next_ = nullptr;
  size_t left_ = 0;
};

}  // namespace unpin
