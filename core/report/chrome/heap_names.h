#pragma once

#include <absl/container/flat_hash_map.h>

#include <bitset>
#include <deque>
#include <string>
#include <vector>

#include "snapshot/snapshot.h"

// What a .heapsnapshot calls the nodes and edges of a Snapshot.
namespace unpin::chrome {

// In the order of the file's header.
enum class NodeType : uint8_t { Object = 3, Code = 4, Closure = 5, Native = 8, Synthetic = 9 };
enum class EdgeType : uint8_t { Context = 0, Element = 1, Property = 2, Internal = 3, Weak = 6 };

struct NodeName {
  NodeType type;
  uint32_t text;  // into Names::strings
};

struct EdgeName {
  EdgeType type;
  uint32_t text;  // or the index of an Element
};

class Names {
 public:
  explicit Names(const Snapshot& snapshot);

  /// DevTools groups by this name, so it has a tensor's shape but not a list's length.
  NodeName of(NodeId node);
  EdgeName of(NodeId holder, EdgeId edge);
  uint32_t intern(std::string text);

  const std::vector<std::string_view>& strings() const { return strings_; }

 private:
  uint32_t intern_view(std::string_view lasting);
  EdgeName of_label(EdgeId edge);

  const Snapshot& snapshot_;
  std::vector<std::string_view> strings_;
  std::deque<std::string> made_;
  absl::flat_hash_map<std::string_view, uint32_t> index_of_;
  Column<ClassId, uint32_t> by_class_;
  Column<LabelId, EdgeName> by_label_;
};

/// Ids have 32 bits, and DevTools compares two files by them. So an odd id is made from the
/// address, and an even one is given out where there is none or two addresses share their bits.
class Ids {
 public:
  uint32_t at(Address address);
  uint32_t fresh() { return last_even_ += 2; }

 private:
  static constexpr uint32_t kPage = 4096;

  absl::flat_hash_map<uint32_t, std::bitset<kPage>> taken_;
  uint32_t last_even_ = 0;
};

}  // namespace unpin::chrome
