#pragma once

#include <map>
#include <vector>

#include "capture/native_search/pointer_search.h"
#include "capture/native_search/private_routes.h"
#include "capture/python/walker.h"
#include "capture/runtimes/runtime.h"
#include "capture/target/variable_names.h"

namespace unpin::native_search {

/// Turns the paths that a search found into nodes and inferred edges. A block on a path becomes a
/// node if RTTI names it or several owners share it; the rest, such as a map's buckets, are part
/// of the edge.
class NativeHolders {
 public:
  NativeHolders(python::Walker& walker, cpp::Rtti& rtti, const malloc::HeapMap& heap,
                const PointerSearch& search, PrivateRoutes& routes);

  void add(const Hit& hit);

  /// Accounts for a count without naming its holder.
  void add_unknown(const Hit& hit);

  /// Adds the other owners of what is shared, and puts all edges in the snapshot.
  void finish() &&;

 private:
  struct Holder {
    NodeId node = NodeId::None;
    bool is_visible = false;  // to the collector
  };
  struct Shared {
    NodeId node;
    uint32_t visit;  // what its owners point at
    uint32_t owners_found;
  };

  /// The holder of a pointer in `visit`.
  Holder holder_of(uint32_t visit, Address pointer);
  Holder holder_at_seed(const Seed& seed, Address pointer);
  Holder root_named(const std::string& name, uint64_t place, Address pointer);
  std::string name_of_variable(uint64_t library, Address pointer);
  Holder holder_within(uint32_t index, Holder outer);
  NodeId add_node(const std::string& name, Address address, uint32_t owners);
  void link(Holder holder, NodeId target, uint32_t visit);
  bool is_below(uint32_t visit, uint32_t ancestor) const;
  void add_other_owners(Shared shared);

  python::Walker& walker_;
  cpp::Rtti& rtti_;
  const malloc::HeapMap& heap_;
  const PointerSearch& search_;
  PrivateRoutes& routes_;
  std::vector<Holder> holders_;  // for each visit
  std::map<std::pair<std::string, uint64_t>, NodeId> roots_;
  std::map<uint64_t, VariableNames> variables_;  // by library
  std::map<std::string, ClassId> classes_;
  std::map<ClassId, bool> visible_classes_;
  std::vector<Shared> shared_;
  std::vector<SnapshotBuilder::LateEdge> edges_;
};

}  // namespace unpin::native_search
