#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <vector>

#include "capture/python/code_table.h"
#include "capture/python/node_index.h"
#include "capture/python/running_frames.h"
#include "capture/python/types.h"

namespace unpin::python {

/// The object whose edges are being added.
struct Object {
  NodeId node;
  Address address;
  const Type& type;
  Address body;  // what its offsets count from
  View bytes;    // the fixed part of that
};

/// Labels that nearly every heap uses many times.
struct CommonLabels {
  LabelId item, element, key, value, through, instance_class, instance_dict, referent;
};

/// Words of native memory that belong to a node and may point at more than its reader decoded.
struct Lead {
  enum class Trust : uint8_t {
    Owns,
    MayBorrow,  // weak and borrowed pointers are likely, so any other explanation comes first
  };
  NodeId owner;
  Trust trust;
  AddressRange words;
};

/// Turns objects into nodes and has each one's reader add its edges, breadth first.
class Walker {
 public:
  Walker(Memory& memory, const Interpreter& python, SnapshotBuilder& builder);

  Memory& memory() { return memory_; }
  const Interpreter& python() const { return python_; }
  const Layout& layout() const { return *python_.layout; }
  const Values& values() const { return values_; }
  const Counts& counts() const { return counts_; }
  RunningFrames& running_frames() { return running_frames_; }
  SnapshotBuilder& builder() { return builder_; }
  Snapshot& draft() { return builder_.draft(); }
  Types& types() { return types_; }
  CodeTable& codes() { return codes_; }
  const CommonLabels& labels() const { return labels_; }

  /// The node of the Python object at `address`; None when no live object is there.
  NodeId node_at(Address address) {
    const NodeId known = index_.find(address);
    return known != NodeId::None ? known : discover(address);
  }
  /// The same, more warily, for a word that need not be a reference at all.
  NodeId guess_node_at(Address address);
  NodeId known_node_at(Address address) const { return index_.find(address); }
  /// The node of a C++ object, made on first use.
  NodeId native_node_at(Address address, ClassId type, uint32_t owners);
  /// Makes a pointer to `address` count as one to `node`, as for a tensor's C++ object.
  void alias(Address address, NodeId node);
  const std::vector<std::pair<Address, NodeId>>& aliases() const { return aliases_; }

  /// Says that the block of memory at `address` is decoded, so that no search reads it again.
  void claim(Address address) { index_.claim(address); }
  /// Whether a node or a claim starts in the first `bytes` from `address`.
  bool is_accounted_for(Address address, uint64_t bytes = 1) const {
    return index_.is_taken(address, bytes);
  }
  /// Leaves words of the object being read to the search for native holders.
  void add_lead(Address start, uint64_t size, Lead::Trust trust = Lead::Trust::Owns) {
    leads_.push_back({builder_.open_node(), trust, {start, start + size}});
  }
  const std::vector<Lead>& leads() const { return leads_; }

  /// The globals of an imported module, at any time; null when there is none.
  Address globals_of(std::string_view module);

  /// Adds an edge from the object being read. None for a null or damaged pointer.
  EdgeId link(Address target, LabelId label);
  EdgeId link(Address target, std::string_view fixed_name) {
    return target == Address::Null ? EdgeId::None
                                   : link(target, builder_.label(LabelKind::Fixed, fixed_name));
  }
  /// The same, but the edge gets its target later, together with others, which hides the wait for
  /// memory. Until `read_all` returns, nothing may follow it.
  void link_soon(Address target, LabelId label) {
    if (target == Address::Null) return;
    const Recent& recent = recent_[raw(target) / 16 % recent_.size()];
    const EdgeId edge = builder_.add_edge(recent.node, label);
    unresolved_[unresolved_count_] = {target, edge};
    unresolved_count_ += uint32_t{recent.address != target};
    if (unresolved_count_ == unresolved_.size()) resolve();
  }
  void link_if_object(Address target, LabelId label);
  /// Adds an edge for each value that `keys` names, as in an instance or a split dict.
  void link_split_values(Address keys, Address values, LabelKind kind);

  /// Counts memory that the object owns beyond its fixed part.
  void add_size(NodeId node, uint64_t bytes);
  void warn(std::string warning);

  /// Reads every node that has not been read, and every node that those lead to.
  void read_all(Progress& progress);
  void warn_of_unread();

 private:
  struct Recent {
    Address address{};
    NodeId node = NodeId::None;
  };
  struct Unresolved {
    Address target;
    EdgeId edge;
  };

  NodeId discover(Address address);
  void resolve();
  void count_damage(Address target);
  void prefetch(NodeId node) const;
  uint32_t fixed_size(const Type& type) const;
  void read(NodeId node, const Type& type);
  Address link_managed_values(const Object& object);
  void link_attributes(const Object& object);

  Memory& memory_;
  const Interpreter& python_;
  SnapshotBuilder& builder_;
  Values values_;
  Counts counts_;
  RunningFrames running_frames_;
  Types types_;
  CodeTable codes_;
  CommonLabels labels_;
  NodeIndex index_;
  absl::flat_hash_map<std::pair<Address, LabelKind>, std::vector<LabelId>> split_labels_;
  std::vector<std::pair<Address, NodeId>> aliases_;
  std::vector<Lead> leads_;
  std::array<Recent, 1024> recent_{};
  std::array<Unresolved, 64> unresolved_{};
  uint32_t unresolved_count_ = 0;
  std::vector<EdgeId> dangling_;
  uint64_t damaged_references_ = 0;
};

}  // namespace unpin::python
