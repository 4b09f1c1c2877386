#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "analysis/retention/describe.h"
#include "analysis/retention/edge_class.h"
#include "analysis/retention/namesakes.h"

namespace unpin {

/// What the program's own code says about a class of edges.
struct SourceFacts {
  std::vector<Location> sites;  // the lines that make it, the likeliest first
  bool in_user_code = false;
  bool grows = false;       // a container that is added to after its holder is built
  bool may_grow = false;    // one that no code is seen to build either
  bool reassigned = false;  // an attribute that the user sets outside a constructor
  bool from_argument = false;
  bool from_call = false;
  bool identity_only = false;
  bool in_constructor = false;  // every store is in a constructor of the holder
  bool passes_self = false;     // a method stores its own object, or a method of that, in another
};

/// Finds the source sites of a class of edges.
class SourceIndex {
 public:
  explicit SourceIndex(const Snapshot& snapshot);

  /// Whether the class's own code uses the attribute.
  bool declares(ClassId type, StringId attribute) const;
  /// The class that an attribute of `type` belongs to, so that its subclasses share one fix.
  ClassId declaring_class(ClassId type, StringId attribute) const;

  SourceFacts source_facts(const Column<EdgeClassId, EdgeClass>& classes, EdgeClassId id) const;

  /// The user's calls of functions with this name; none if there are too many to mean anything.
  std::vector<Location> calls_of(std::string_view function) const;

  /// Whether the function stores to, adds to or captures something of this name.
  bool uses(ScopeId function, StringId name) const;
  /// The lines that pass this function as an argument, as to register it; none if there are many.
  std::vector<Location> handovers_of(ScopeId function) const;

 private:
  using Sites = std::vector<const Site*>;

  bool is_inside(const Site& site, ClassId type) const;
  bool handles(const Site& site, ClassId type) const;
  bool is_construction(const Site& site) const;
  bool is_users(const Site& site) const;
  int closeness(const EdgeClass& variable, const Site& site) const;
  int closeness_to_scope(const EdgeClass& variable, const Site& site) const;
  /// Null if the name has so few sites that a pass over them is quicker.
  const Namesakes* namesakes_of(StringId name) const;
  std::vector<uint32_t> candidates_for(const EdgeClass& variable, int closeness) const;
  Sites sites_of(const EdgeClass& variable, SiteAction action, unsigned depth = 0) const;
  void weigh_container(const EdgeClass& variable, unsigned depth, SourceFacts& facts,
                       Sites& found) const;
  Sites callers_of(std::string_view function) const;
  std::vector<Location> sites_of_functions(std::span<const std::string> names) const;
  Sites uses_of(const EdgeClass& variable) const;
  Sites with_callers(Sites found) const;
  void weigh_variable(const EdgeClass& variable, SourceFacts& facts, Sites& found) const;

  bool is_of_related_class(const Site& site, ClassId type) const;
  Sites stores_by_any_name(const EdgeClass& variable) const;
  Sites worth_showing(const Column<EdgeClassId, EdgeClass>& classes, const EdgeClass& own,
                      Sites found) const;
  Location location_of(const Site& site) const;

  const Snapshot& snapshot_;
  Buckets by_name_;
  mutable std::mutex indexing_;
  mutable std::map<StringId, Namesakes> namesakes_;  // made when first asked for
  std::multimap<std::string_view, const Site*> calls_;
};

}  // namespace unpin
