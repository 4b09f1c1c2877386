#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>
#include <string>
#include <vector>

#include "snapshot/snapshot.h"

namespace unpin {

/// Follows the leaked counts of a process from one snapshot to the next. A stale pointer often
/// hides one for a while, so an object that only native memory points at counts as having one too.
class RisingCounts {
 public:
  struct Object {
    uint32_t lost = 0;
    uint32_t rise = 0;  // since the snapshot before
    bool has_native_holder = false;
  };

  void add(const Snapshot& snapshot);

  /// In the last snapshot; null for an object with no leaked count.
  const Object* find(Address address) const;

  /// Whether the last step added to a class whose counts have now risen `times` times, with no
  /// fall.
  bool has_risen(size_t times) const;
  /// The classes whose counts have risen so, by `class_key`, with the fastest first.
  std::vector<std::string> classes(size_t times) const;
  /// What has the agent measure the objects of these classes (agent.h).
  std::string orders(std::span<const std::string> classes) const;

 private:
  struct Course {
    uint64_t lost = 0;
    bool is_sure = false;  // nothing at all points at some of the counts
    uint64_t latest_rise = 0;
    size_t rises = 0;
    size_t rose_at = 0;
    Address sample{};
    std::vector<Address> lasting;  // old objects that gained counts, or that a call may let go of
  };

  absl::flat_hash_map<Address, Object> objects_;
  std::map<std::string, Course> classes_;
  size_t snapshots_ = 0;
};

/// A name for a class that is the same in each snapshot.
std::string class_key(const Snapshot& snapshot, ClassId type);

}  // namespace unpin
