#pragma once

#include <array>
#include <vector>

#include "base/huge_pages.h"
#include "capture/python/heap_view.h"
#include "capture/python/node_index.h"
#include "snapshot/builder.h"

namespace unpin::python {

/// Words of native memory that belong to a node and may point at more than its reader decoded.
struct UndecodedRange {
  NodeId owner;
  PointerKind pointers;
  AddressRange words;
};

/// A block that is a decoded part of a node, such as the items of a list.
struct Claim {
  Address block;
  NodeId owner;
};

/// Memory that a storage uses but did not allocate, as after `torch.from_numpy`.
struct Loan {
  Buffer buffer;                 // as the borrower sees it
  NodeId lender = NodeId::None;  // what the borrower keeps alive for it, if that is known
};

/// Walks the heap breadth first. It has each object read into a Readout, and it alone turns the
/// addresses in that into nodes and edges. Readers never see it; the passes after the walk do.
class Walker {
 public:
  Walker(Memory& memory, const Interpreter& python, SnapshotBuilder& builder);

  HeapView& heap() { return heap_; }
  SnapshotBuilder& builder() { return builder_; }
  Snapshot& draft() { return builder_.draft(); }

  // Shorthands for the parts of `heap()`.
  Memory& memory() { return heap_.memory(); }
  const Interpreter& python() const { return heap_.python(); }
  const Layout& layout() const { return heap_.layout(); }
  const Values& values() const { return heap_.values(); }
  const Counts& counts() const { return heap_.counts(); }
  Types& types() { return heap_.types(); }
  CodeTable& codes() { return heap_.codes(); }
  const CommonLabels& labels() const { return heap_.labels(); }

  /// The node of the Python object at `address`, made on first use; None when no live object is
  /// there.
  NodeId node_at(Address address) {
    const NodeId known = index_.find(address);
    return known != NodeId::None ? known : discover(address);
  }
  NodeId known_node_at(Address address) const { return index_.find(address); }
  /// Makes a node for a structure of the interpreter, such as a thread. No edge can lead to it.
  void add_root(Address address, ClassId type, uint32_t detail);
  /// Applies a Readout that belongs to no node, and so has only objects, aliases and counts.
  void add_objects(const Readout& readout);

  /// Reads every node that has not been read, and every node that those lead to.
  void read_all(Progress& progress);

  /// Says that the block of memory at `address` is decoded, so that the native search skips it.
  void claim(Address address) { index_.claim(address); }
  /// From now on, lists what the readers claim, for `take_claims`.
  void list_claims(size_t expected) { reserve_in_huge_pages(claims_.emplace(), expected); }
  bool lists_claims() const { return claims_.has_value(); }
  std::vector<Claim> take_claims() { return std::move(claims_).value_or(std::vector<Claim>()); }
  /// Whether a node or a claim starts in the first `bytes` from `address`.
  bool is_accounted_for(Address address, uint64_t bytes = 1) const {
    return index_.is_taken(address, bytes);
  }
  /// Addresses, such as that of a tensor's C++ object, at which a pointer counts as one to a node.
  const std::vector<std::pair<Address, NodeId>>& aliases() const { return aliases_; }
  const std::vector<UndecodedRange>& undecoded() const { return undecoded_; }
  const std::vector<Loan>& loans() const { return loans_; }

  void warn(std::string warning);
  void warn_of_unread();

 private:
  struct Recent {
    Address address{};
    NodeId node = NodeId::None;
  };
  struct PendingEdge {
    Address target;
    EdgeId edge;
  };

  // These are in walker.cpp.
  NodeId discover(Address address);
  NodeId guess_node_at(Address address);
  NodeId native_node_at(const Referent& object);
  void count_damage(Address target);
  void resolve_batch();
  void prefetch(NodeId node) const;
  void read(NodeId node, const Type& type);
  void add_edges(NodeId node, const Readout& readout);
  void add_batched_edge(Address target, LabelId label);
  void add_item_edges(Pointers items, LabelId label);
  void add_entry_edges(DictEntries entries);
  void add_edge(NodeId node, const Readout::Reference& reference, const Referent*& natives);

  // These are in walker_extras.cpp.
  void apply_extras(NodeId node, const Readout::Extras& extras);
  void apply_merges(const Readout::Extras& extras);
  void add_payload(NodeId node, const Readout::Payload& payload);
  std::optional<Buffer> buffer_of(const BufferReading& reading) const;

  SnapshotBuilder& builder_;
  HeapView heap_;
  Readout readout_;
  NodeIndex index_;
  std::vector<std::pair<Address, NodeId>> aliases_;
  std::vector<UndecodedRange> undecoded_;
  std::vector<Loan> loans_;
  std::optional<std::vector<Claim>> claims_;
  std::array<Recent, 1024> recent_{};
  std::array<PendingEdge, 64> batch_{};
  uint32_t batch_size_ = 0;
  std::vector<EdgeId> dangling_;
  uint64_t damaged_references_ = 0;
};

}  // namespace unpin::python
