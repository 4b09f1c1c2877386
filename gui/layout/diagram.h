#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/queries/prediction.h"

// What the graph of a finding shows, before it has a place or a colour.
namespace unpin::gui {

enum class Look : uint8_t {
  Tensor,
  Closure,
  Graph,
  OrderedDict,
  Container,
  Frame,
  Module,
  Native,
  Object,
  Omitted,  // stands for objects that are not drawn
};

/// Something that is drawn as one box until it is unfolded.
struct Fold {
  enum class Of : uint8_t { Chain, Entries, LikeHolders, OtherHolders };

  Of of;
  uint32_t id;  // its first edge; for Entries a level, and for OtherHolders the held node
  auto operator<=>(const Fold&) const = default;
};

/// What the user has opened.
struct Unfolding {
  std::map<Fold, uint32_t> times;
  std::vector<NodeId> holders_of;

  bool empty() const { return times.empty() && holders_of.empty(); }
};

struct Box {
  NodeId node = NodeId::None;         // of several, the first
  NodeId buffer_node = NodeId::None;  // of a tensor
  Look look = Look::Object;
  std::string title;
  std::string note;  // where it is defined, or its bytes and device
  std::string role;  // why a way starts here
  std::string tooltip;
  uint64_t count = 1;
  uint32_t cycle = kNone;  // into Diagram::cycles
  std::optional<Fold> fold;
};

struct Arrow {
  uint32_t from = 0;
  uint32_t to = 0;
  EdgeId edge = EdgeId::None;
  std::string label;
  std::optional<EdgeName> cuts;  // what a click cuts; nothing if no change to the source can
  std::optional<EdgeName> twin;  // a mapping's keys and its entries go together
  uint32_t fixes = 0;            // bit n is set if fix n cuts it
  Strength strength = Strength::Strong;
  bool is_inferred = false;
  bool in_cycle = false;
  bool goes_up = false;  // closes a cycle, against the flow of the picture

  bool is_weak() const { return strength == Strength::Weak; }
  bool needs_key() const { return strength == Strength::WhileKeyLives; }
  bool is_in_fix(size_t fix) const { return (fixes >> fix & 1U) != 0; }
};

struct Diagram {
  std::vector<Box> boxes;
  std::vector<Arrow> arrows;
  std::vector<std::string> cycles;  // their captions
  bool is_full = false;             // something was left folded, as Graphviz would take too long
};

/// Reads `retention` without changing it.
Diagram make_diagram(const RetentionGraph& retention, const Finding& finding,
                     const Unfolding& unfolding);

/// A box for one object, or for `count` like it.
Box box_for(const Snapshot& snapshot, NodeId node, uint64_t count = 1);

}  // namespace unpin::gui
