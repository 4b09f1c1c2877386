#include "patch/edge_facts.h"

#include <cmath>
#include <set>

#include "analysis/diagnosis/libraries/library.h"
#include "analysis/fixes/weak_safety.h"

namespace unpin {
namespace {

using nlohmann::json;

/// Empty for advice that no rule carries out.
std::string_view name_of_edit(EditKind kind) {
  using enum EditKind;
  switch (kind) {
    case WeakenKeys: return "weaken_keys";
    case WeakenPathToKey: return "weaken_path_to_key";
    case CachePlainValues: return "cache_plain_values";
    case LimitCache: return "limit_cache";
    case CacheOnInstance: return "cache_on_instance";
    case DefaultToNone: return "default_to_none";
    case CaptureLess: return "capture_less";
    case CaptureId: return "capture_id";
    case ClearOwnClosure: return "clear_own_closure";
    case WeakenReference: return "weaken_reference";
    case WeakenCallable: return "weaken_callable";
    case DropException: return "drop_exception";
    case DropTraceback: return "drop_traceback";
    case DeleteLocal: return "delete_local";
    case CopyView: return "copy_view";
    case Detach: return "detach";
    case WriteWithoutGraph: return "write_without_graph";
    case SaveForBackward: return "save_for_backward";
    case ClearGrad: return "clear_grad";
    case CallLibrary: return "call_library";
    default: return "";
  }
}

std::string_view name_of_reference(const EdgeClass& edges) {
  if (edges.is_entries()) return "entry";
  switch (edges.kind) {
    case LabelKind::Attribute: return "attribute";
    case LabelKind::Global: return "global";
    case LabelKind::Local: return "local";
    case LabelKind::Capture: return "capture";
    default: return "other";
  }
}

std::string_view name_of_shape(Shape shape) {
  using enum Shape;
  switch (shape) {
    case List: return "list";
    case Tuple: return "tuple";
    case Dict: return "dict";
    case Set: return "set";
    case Cache: return "cache";
    case Function: return "function";
    case Method: return "method";
    case Partial: return "partial";
    case Exception: return "exception";
    case Tensor: return "tensor";
    default: return "object";
  }
}

std::string_view last_part(std::string_view qualified) {
  return qualified.substr(qualified.rfind('.') + 1);
}

json end_facts(const Snapshot& snapshot, NodeId node) {
  json classes{last_part(class_name(snapshot, node))};
  for (const ClassId base : snapshot.ancestors_of(snapshot.class_of[node]))
    classes.push_back(last_part(snapshot.strings[snapshot.classes[base].name]));
  return {{"shape", name_of_shape(snapshot.shape(node))},
          {"classes", classes},
          {"can_be_weak", snapshot.type(node).flags.has(ClassFlag::WeakReferenceable)}};
}

void add_keys(const EdgeInFix& at, json& facts) {
  constexpr size_t kMostPlainKeys = 4;
  const Snapshot& snapshot = at.snapshot;
  const EdgeId sample = at.edge.sample;
  const LabelKind kind = snapshot.label(sample).kind;
  const NodeId key = kind == LabelKind::Key     ? at.target
                     : kind == LabelKind::Value ? snapshot.key_of(sample)
                                                : NodeId::None;
  facts["key"] = key != NodeId::None        ? end_facts(snapshot, key)
                 : kind == LabelKind::Value ? json{{"shape", "object"}}
                                            : json();
  if (key == NodeId::None) return;
  facts["weak_dict"] = libraries::ask(&Library::weak_dict, snapshot, key);
  std::set<std::string> plain;
  for (const EdgeId edge : snapshot.edges(snapshot.holder(sample))) {
    const NodeId other = snapshot.target[edge];
    if (snapshot.label(edge).kind == LabelKind::Key && plain.size() < kMostPlainKeys &&
        !snapshot.type(other).flags.has(ClassFlag::WeakReferenceable))
      plain.insert(describe_key(snapshot, other));
  }
  facts["plain_keys"] = plain;
}

void add_tensor(const EdgeInFix& at, json& facts) {
  const Snapshot& snapshot = at.snapshot;
  const Tensor* own = snapshot.tensor(at.target);
  facts["is_one_number"] = own != nullptr && snapshot.element_bytes(*own) == own->element_bytes;
  const bool is_view = at.edge.edit.kind == EditKind::CopyView && !at.finding.traces.empty();
  const NodeId tensor = own == nullptr && is_view ? at.finding.traces.front().end() : at.target;
  if (snapshot.tensor(tensor) == nullptr) return;
  const std::string_view copy = libraries::ask(&Library::copy_expression, snapshot, tensor);
  facts["copy_expression"] = copy.empty() ? "view.clone()" : copy;
}

Location start_of(const Snapshot& snapshot, const Scope& scope) {
  return {std::string(snapshot.strings[scope.file]), scope.line};
}

/// The container may be made in another file than it is filled in.
std::vector<Location> declarations(const EdgeInFix& at) {
  const Snapshot& snapshot = at.snapshot;
  const EdgeClass& edges = at.edge.edges;
  std::set<std::string_view> modules;
  for (const ClassId type : {edges.top.holder, edges.type, snapshot.class_of[at.holder]}) {
    if (type != ClassId::None) modules.insert(snapshot.strings[snapshot.classes[type].module]);
  }
  std::vector<Location> places;
  if (edges.top.scope != ScopeId::None)
    places.push_back(start_of(snapshot, snapshot.scopes[edges.top.scope]));
  for (const Scope& scope : snapshot.scopes.values()) {
    if (scope.is_module != 0 && modules.contains(snapshot.strings[scope.name]))
      places.push_back(start_of(snapshot, scope));
  }
  return places;
}

void add_places(const EdgeInFix& at, const Placer& place, json& facts) {
  facts["sites"] = json::array();
  std::vector<size_t> sources;
  const auto add_source = [&](size_t file) {
    if (std::ranges::count(sources, file) == 0) sources.push_back(file);
  };
  for (const Location& site : at.edge.source.sites) {
    const auto placed = place(site);
    if (!placed) continue;
    facts["sites"].push_back(*placed);
    add_source(placed->first);
  }
  for (const Location& declaration : declarations(at)) {
    if (const auto placed = place(declaration)) add_source(placed->first);
  }
  facts["sources"] = sources;
  facts["function"] = json();
  const ScopeId scope = at.edge.edges.scope;
  if (scope == ScopeId::None || at.snapshot.scopes[scope].is_module != 0) return;
  if (const auto placed = place(start_of(at.snapshot, at.snapshot.scopes[scope])))
    facts["function"] = {placed->first, last_part(scope_name(at.snapshot, scope)), placed->second};
}

uint64_t stores_per_step(const EdgeInFix& at) {
  const double entries = at.finding.growth ? std::ceil(at.finding.growth->entries) : 0;
  return std::max(at.edge.observation ? at.edge.observation->times : 0,
                  static_cast<uint64_t>(std::max(entries, 0.0)));
}

}  // namespace

json facts_of_reference(const Snapshot& snapshot, const FixEdge& edge, const Placer& place) {
  const EdgeClass& edges = edge.edges;
  json sites = json::array();
  for (const Location& site : edge.source.sites) {
    if (const auto placed = place(site)) sites.push_back(*placed);
  }
  return {{"reference", name_of_reference(edges)},
          {"name", snapshot.strings[edges.is_entries() ? edges.container_name : edges.name]},
          {"sites", sites},
          {"sources", json::array()},
          {"sightings", json::array()},
          {"holder", json::object()},
          {"target", json::object()},
          {"key", nullptr},
          {"function", nullptr}};
}

json facts_of(const EdgeInFix& at, const Placer& place) {
  const Snapshot& snapshot = at.snapshot;
  const EdgeClass& edges = at.edge.edges;
  std::set<std::string_view> classes;
  for (const Trace& trace : at.finding.traces) {
    for (const auto* hops : {&trace.cycle, &trace.path}) {
      for (const Hop& hop : *hops) {
        if (snapshot.shape(hop.to) == Shape::Object)
          classes.insert(last_part(class_name(snapshot, hop.to)));
      }
    }
  }
  json facts{{"edit", name_of_edit(at.edge.edit.kind)},
             {"reference", name_of_reference(edges)},
             {"name", snapshot.strings[edges.is_entries() ? edges.container_name : edges.name]},
             {"top_name", snapshot.strings[edges.top.name]},
             {"holder", end_facts(snapshot, at.holder)},
             {"target", end_facts(snapshot, at.target)},
             {"classes_on_the_way", classes},
             {"is_dead", at.is_dead()},
             {"is_registry", libraries::ask(&Library::is_registry, snapshot, edges)},
             {"has_another_owner", has_another_owner(at, at.target)},
             {"stores_per_step", stores_per_step(at)}};
  add_keys(at, facts);
  add_tensor(at, facts);
  add_places(at, place, facts);
  return facts;
}

}  // namespace unpin
