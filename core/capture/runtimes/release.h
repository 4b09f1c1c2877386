#pragma once

#include <algorithm>
#include <compare>
#include <span>
#include <string>
#include <vector>

#include "capture/python/heap_view.h"

namespace unpin {

struct ProcessInfo;

/// The first two numbers of a version.
struct Release {
  unsigned major = 0;
  unsigned minor = 0;
  auto operator<=>(const Release&) const = default;
};

/// The version of a library that the target has imported.
class Version {
 public:
  /// Reads it from `module.__version__`.
  Version(python::HeapView& heap, std::string_view library, std::string_view module);

  Release release() const { return release_; }

  /// Lists it among the runtimes of the process, with a warning unless it lies between the two.
  void record(ProcessInfo& process, Release oldest, Release newest) const;

  /// Warns that `count` things, such as tensors, were not read in full.
  void warn_of(ProcessInfo& process, uint64_t count, std::string_view things,
               std::string_view consequence) const;

 private:
  std::string text_;
  Release release_;
};

/// Picks one group of offsets from a table with a row for each release: the first that the
/// target's memory confirms, trying the target's own release first and then its neighbours.
template <typename Group>
class LayoutChoice {
 public:
  template <typename Rows, typename Row>
  LayoutChoice(const Rows& table, Group Row::* group, Release release) {
    std::vector<const Row*> rows;
    rows.reserve(table.size());
    for (const Row& row : table) rows.push_back(&row);
    std::ranges::stable_sort(rows, {}, [&](const Row* row) {
      const auto number = [](Release r) { return int64_t{r.major} * 1000 + r.minor; };
      return std::abs(number(row->release) - number(release));
    });
    for (const Row* row : rows) candidates_.push_back(row->*group);
  }

  LayoutChoice(const LayoutChoice&) = delete;
  LayoutChoice& operator=(const LayoutChoice&) = delete;

  /// Null unless the object at hand fits. Once one has, no other layout is tried.
  template <typename Fits>
  const Group* confirm(Fits fits) {
    if (chosen_ != nullptr) return fits(*chosen_) ? chosen_ : nullptr;
    const auto found = std::ranges::find_if(candidates_, fits);
    return chosen_ = found == candidates_.end() ? nullptr : &*found;
  }

  /// The confirmed layout, or else the likeliest.
  const Group& best() const { return chosen_ != nullptr ? *chosen_ : candidates_.front(); }
  bool is_confirmed() const { return chosen_ != nullptr; }

 private:
  std::vector<Group> candidates_;
  const Group* chosen_ = nullptr;
};

}  // namespace unpin
