#pragma once

#include <absl/container/flat_hash_map.h>

#include <span>
#include <string>
#include <vector>

#include "analysis/retention/edge_class.h"
#include "analysis/retention/holder_tree.h"
#include "analysis/retention/source_index.h"

namespace unpin {

using Cut = std::vector<EdgeClassId>;

/// Sorts the links of a region into classes, and names them.
class EdgeClasses {
 public:
  /// Sets the class of every link of `whole`, which must outlive this.
  EdgeClasses(const Snapshot& snapshot, const SourceIndex& sources, Region& whole,
              const HolderTree& tree);

  const EdgeClass& operator[](EdgeClassId id) const { return classes_[id]; }
  const Column<EdgeClassId, EdgeClass>& all() const { return classes_; }

  /// Whether a link of class `id` goes when `cut` does, or is the other half of such an entry.
  bool is_in(EdgeClassId id, EdgeClassId cut) const {
    return id != EdgeClassId::None && (id == cut || siblings_[id] == cut);
  }

  bool is_in(const Link& link, EdgeClassId cut) const {
    return is_in(link.edge_class, cut) || link.finer_class == cut;
  }
  /// The labels of the containers that the edges are in, from the inside out.
  std::vector<std::string> containers_of(const EdgeClass& edges) const;

  /// Cutting a mapping's entries takes keys and values. Cutting its keys makes it weak-keyed.
  std::vector<Hold> holds_without(const Region& region, std::span<const EdgeClassId> cut) const;

 private:
  /// How a container is known: by the edge that holds it, and the literal key of that edge.
  struct Name {
    EdgeClassId edge = EdgeClassId::None;
    StringId key{};
  };
  using Memo = std::tuple<LabelId, ClassId, uint32_t, EdgeClassId, StringId, uint8_t>;

  bool needs_name(const Link& link) const;
  Name best_name(uint32_t node, const std::vector<Name>& names, uint32_t tree_link) const;
  void classify(Link& link, Name name);
  EdgeClass own_class(NodeId holder, const Label& label) const;
  EdgeClass named_class(const Link& link, NodeId holder, Name name) const;
  EdgeClass new_class(const Link& link, NodeId holder, Name name) const;
  EdgeClassId named_cache(StringId name);
  void name_caches_after_functions();
  EdgeClassId add_entries(EdgeClass entries, LabelKind wanted, NodeId holder);
  void add_finer_classes(const HolderTree& tree, const std::vector<Name>& names);
  EdgeClassId cache_of_function(const Link& link, const HolderTree& tree);
  EdgeClassId children_of_module(const Link& link, EdgeClassId above);
  EdgeClassId inside_wrapper(const Link& link, const std::vector<Name>& names);
  EdgeClassId named_late(const Link& link, const std::vector<Name>& names);
  EdgeClassId changeable_copy(const Link& link, Finer finer);
  EdgeClassId intern(EdgeClass edge_class);

  const Snapshot& snapshot_;
  const SourceIndex& sources_;
  Region& whole_;
  Column<EdgeClassId, EdgeClass> classes_;
  Column<EdgeClassId, EdgeClassId> siblings_;  // apart, because each cut asks this of every link
  /// By a hash of the identity and the line. A class whose hash is taken gets the next free one.
  absl::flat_hash_map<size_t, EdgeClassId> by_identity_;
  absl::flat_hash_map<Memo, EdgeClassId> memo_;
};

/// Whether any code can name the edges. Those behind a private field or in native memory cannot.
bool can_be_reached(const EdgeClasses& classes, EdgeClassId id);

}  // namespace unpin
