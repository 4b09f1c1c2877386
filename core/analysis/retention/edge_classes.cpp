#include "analysis/retention/edge_classes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <set>

#include "analysis/retention/describe.h"
#include "analysis/retention/generated_names.h"
#include "base/text.h"
#include "snapshot/queries.h"

namespace unpin {
namespace {

constexpr size_t kLongestLabel = 160;
// Deeper levels of nesting share one class, so that a chain of lists has a few and not millions.
constexpr uint8_t kDeepestName = 6;

std::string spell(LabelKind kind, std::string_view holder, std::string_view name) {
  switch (kind) {
    case LabelKind::Local: return fmt::format("{}() local {}", holder, name);
    case LabelKind::Capture: return fmt::format("{} captures {}", holder, name);
    case LabelKind::Default: return fmt::format("{}() default {}", holder, name);
    case LabelKind::ContextValue: return fmt::format("ContextVar('{}')", name);
    default: return is_entry(kind) ? std::string(holder) : fmt::format("{}.{}", holder, name);
  }
}

std::string spell_as_noun(LabelKind kind, std::string_view holder, std::string_view name) {
  switch (kind) {
    case LabelKind::Local: return fmt::format("{}'s local {}", holder, name);
    case LabelKind::Capture: return fmt::format("{}'s captured {}", holder, name);
    case LabelKind::Default: return fmt::format("{}'s default {}", holder, name);
    default: return spell(kind, holder, name);
  }
}

/// Python code that stores to an attribute of the same name does not declare a C field.
StringId declared_name(const Label& label) {
  return label.field_word == 0 ? label.name : StringId::Empty;
}

bool can_be_changed(LabelKind kind, Shape holder) {
  if (kind == LabelKind::Native)
    return holder == Shape::Object || holder == Shape::Native || holder == Shape::Code ||
           holder == Shape::Module;
  return kind != LabelKind::Fixed && (!is_entry(kind) || holder != Shape::Tuple);
}

/// Of the edges into a container, the one with the lowest rank names it.
int rank_as_name(const EdgeClass& edge) {
  if (edge.native) return 9;
  switch (edge.kind) {
    case LabelKind::Attribute:
    case LabelKind::Global: return edge.origin == Origin::User ? 1 : 3;
    case LabelKind::Default:
    case LabelKind::ContextValue: return 2;
    case LabelKind::Local: return edge.origin == Origin::User ? 5 : 7;
    case LabelKind::Capture: return 6;
    case LabelKind::Fixed: return 8;
    default: return 4;
  }
}

}  // namespace

EdgeClasses::EdgeClasses(const Snapshot& snapshot, const SourceIndex& sources, Region& whole,
                         const HolderTree& tree)
    : snapshot_(snapshot), sources_(sources), whole_(whole) {
  // Room that is never written costs nothing, and growing would move every class.
  constexpr size_t kForEachDefinition = 12;
  const size_t definitions = size_t{snapshot.classes.size()} + snapshot.scopes.size();
  reserve_in_huge_pages(classes_.values(),
                        std::min(whole.links.size(), kForEachDefinition * definitions));
  for (Link& link : whole.links) {
    if (!needs_name(link)) classify(link, {});
  }
  std::vector<Name> names(whole.size());
  for (const uint32_t node : tree.order) {
    names[node] = best_name(node, names, tree.via[node]);
    for (const uint32_t index : whole.out[node]) {
      if (needs_name(whole.links[index])) classify(whole.links[index], names[node]);
    }
  }
  add_finer_classes(tree, names);
  name_caches_after_functions();
  for (const EdgeClass& edges : classes_.values()) siblings_.add(edges.sibling);
  memo_ = {};
  by_identity_ = {};
}

EdgeClassId EdgeClasses::named_cache(StringId name) {
  const std::string text(snapshot_.strings[name]);
  return intern({.label = text,
                 .noun = text,
                 .identity = text,
                 .container = {text, text, text},
                 .kind = LabelKind::Item,
                 .name = name,
                 .origin = Origin::Library,
                 .cuttable = true,
                 .native = true});
}

// Several caches go at once, and users know them by the function that they compiled.
void EdgeClasses::name_caches_after_functions() {
  constexpr size_t kMostNamed = 3;
  std::map<EdgeClassId, std::set<std::string>> functions;
  for (const Link& link : whole_.links) {
    const Label& label = snapshot_.label(link.edge);
    if (label.kind != LabelKind::Native || label.name == StringId::Empty) continue;
    const NodeId holder = whole_.nodes[link.from];
    const NodeId code =
        snapshot_.shape(holder) == Shape::Code ? holder : snapshot_.follow(holder, "__wrapped__");
    if (code != NodeId::None && snapshot_.scope(code) != ScopeId::None &&
        origin_of(snapshot_, code) == Origin::User)
      functions[link.edge_class].emplace(
          without_locals(scope_name(snapshot_, snapshot_.scope(code))));
  }
  for (const auto& [id, names] : functions) {
    EdgeClass& cache = classes_[id];
    cache.traced.assign(names.begin(),
                        std::next(names.begin(), std::min(names.size(), kMostNamed)));
    cache.label = shorten(fmt::format("{} of {}{}", cache.label, fmt::join(cache.traced, ", "),
                                      names.size() > kMostNamed ? ", …" : ""),
                          kLongestLabel);
    cache.noun = cache.container.label = cache.container.noun = cache.label;
  }
}

bool EdgeClasses::needs_name(const Link& link) const {
  const LabelKind kind = snapshot_.label(link.edge).kind;
  const NodeId holder = snapshot_.unfolded(whole_.nodes[link.from]);
  if (kind == LabelKind::Through || kind == LabelKind::ContextValue) return false;
  if (snapshot_.shape(holder) == Shape::Cache) return !definition_of(snapshot_, holder);
  return is_entry(kind) || !is_self_named(snapshot_, holder);
}

EdgeClasses::Name EdgeClasses::best_name(uint32_t node, const std::vector<Name>& names,
                                         uint32_t tree_link) const {
  Name best;
  auto best_rank = std::pair(INT32_MAX, true);
  for (const uint32_t index : whole_.in[node]) {
    const Link& link = whole_.links[index];
    const bool through = snapshot_.label(link.edge).kind == LabelKind::Through;
    Name name = through ? names[link.from] : Name{link.edge_class};
    if (name.edge == EdgeClassId::None) continue;
    const bool from_owner = through && snapshot_.has(whole_.nodes[node], NodeFlag::Folded);
    const auto rank =
        std::pair(from_owner ? 0 : rank_as_name(classes_[name.edge]), index != tree_link);
    if (rank >= best_rank) continue;
    const NodeId key = snapshot_.key_of(link.edge);
    if (key != NodeId::None && snapshot_.has(key, NodeFlag::Literal) &&
        !snapshot_.text(key).empty()) {
      name.key = StringId{snapshot_.detail[key]};
    }
    best = name;
    best_rank = rank;
  }
  return best;
}

EdgeClass EdgeClasses::own_class(NodeId holder, const Label& label) const {
  EdgeClass result{.origin = origin_of(snapshot_, holder)};
  const bool is_cache = snapshot_.shape(holder) == Shape::Cache;
  result.scope = snapshot_.scope(is_cache ? snapshot_.follow(holder, "<function>") : holder);
  if (result.scope != ScopeId::None) {
    const Scope& scope = snapshot_.scopes[result.scope];
    const std::string_view name = snapshot_.strings[scope.name];
    result.origin = scope.origin;
    result.label = is_cache ? fmt::format("lru_cache({})", without_locals(name))
                            : std::string(without_locals(name));
    result.identity = fmt::format(
        "{}:{}", scope.is_module != 0 ? "" : file_name(snapshot_.strings[scope.file]), name);
    return result;
  }
  const ClassId defined = snapshot_.defined_class(holder);
  result.type = defined != ClassId::None
                    ? defined
                    : sources_.declaring_class(snapshot_.class_of[holder], declared_name(label));
  const Class& type = snapshot_.classes[result.type];
  result.origin = type.origin;
  // An attribute that is set from outside is none of the base class's, though it groups by it.
  const bool is_own =
      defined != ClassId::None || sources_.declares(result.type, declared_name(label));
  result.label =
      is_own ? without_locals(snapshot_.strings[type.name]) : class_name(snapshot_, holder);
  result.identity = fmt::format("{}{}.{}", defined != ClassId::None ? "class " : "",
                                snapshot_.strings[type.module], snapshot_.strings[type.name]);
  if (snapshot_.shape(holder) == Shape::Graph && snapshot_.strings[label.name] == kCapturedInputs) {
    result.label = fmt::format("{}({})", class_name(snapshot_, holder), snapshot_.text(holder));
    result.identity = result.label;
    result.traced = {std::string(snapshot_.text(holder))};
  }
  if (label.kind == LabelKind::ContextValue) result.identity.clear();
  return result;
}

EdgeClass EdgeClasses::named_class(const Link& link, NodeId holder, Name name) const {
  if (name.edge == EdgeClassId::None) {
    const std::string type(class_name(snapshot_, holder));
    return {.label = type,
            .identity = type,
            .origin = snapshot_.type(holder).origin,
            .nameless = has_unseen_owner(whole_.rooting[link.from]) &&
                        snapshot_.shape(holder) != Shape::Native};
  }
  const EdgeClass& parent = classes_[name.edge];
  Spelling own{parent.label, parent.noun, parent.identity};
  // An entry that the code asks for by a literal key is named by that key.
  if (name.key != StringId::Empty && parent.kind == LabelKind::Item && !parent.native) {
    const std::string key = fmt::format("['{}']", snapshot_.strings[name.key]);
    own.label = parent.container.label + key;
    own.noun = parent.container.noun + key;
    if (parent.cuttable) own.identity = parent.container.identity + key;
  }
  return {.label = std::move(own.label),
          .noun = std::move(own.noun),
          .identity = std::move(own.identity),
          .former_label = parent.former_label,
          .top = parent.top,
          .container_name = parent.is_entries() ? StringId::Empty : parent.name,
          .parent = name.edge,
          .origin = parent.origin,
          .depth = static_cast<uint8_t>(parent.depth + 1),
          .nameless = parent.nameless,
          .part = parent.part};
}

EdgeClass EdgeClasses::new_class(const Link& link, NodeId holder, Name name) const {
  const Label& label = snapshot_.label(link.edge);
  EdgeClass result = needs_name(link) ? named_class(link, holder, name) : own_class(holder, label);
  if (result.type == ClassId::None && label.kind == LabelKind::Attribute &&
      result.scope == ScopeId::None) {
    result.type = sources_.declaring_class(snapshot_.class_of[holder], label.name);
  }
  if (result.parent == EdgeClassId::None) {
    const ClassId defined = snapshot_.defined_class(holder);
    result.top = {label.kind, label.name,
                  defined != ClassId::None ? defined : snapshot_.class_of[holder], result.scope};
    result.noun = result.label;
  }
  result.kind = label.kind;
  result.name = label.name;
  result.holder_shape = snapshot_.shape(holder);
  result.bounded = snapshot_.has(holder, NodeFlag::Bounded);
  result.is_private_field =
      label.kind == LabelKind::Fixed && label.flags.has(LabelFlag::Inferred) &&
      (label.field_word == 0 || snapshot_.type(holder).origin == Origin::Standard);
  result.part |= label.flags.has(LabelFlag::Part);
  result.cuttable = can_be_changed(label.kind, result.holder_shape) && !result.nameless;
  // Signatures and suppressions know a C field by its offset, as they did before it had a name.
  const std::string lasting_name = label.field_word == 0
                                       ? std::string(snapshot_.strings[label.name])
                                       : unnamed_field(label.field_word * sizeof(Address));
  if (label.field_word != 0 || !result.former_label.empty()) {
    result.former_label = spell(
        label.kind, result.former_label.empty() ? result.label : result.former_label, lasting_name);
  }
  result.label = spell(label.kind, result.label, snapshot_.strings[label.name]);
  result.noun = spell_as_noun(label.kind, result.noun, snapshot_.strings[label.name]);
  result.identity = spell(label.kind, result.identity, lasting_name);
  return result;
}

void EdgeClasses::classify(Link& link, Name name) {
  const Label& label = snapshot_.label(link.edge);
  if (label.kind == LabelKind::Through) return;
  if (label.kind == LabelKind::Native && label.name != StringId::Empty) {
    link.edge_class = named_cache(label.name);
    return;
  }
  const NodeId holder = snapshot_.unfolded(whole_.nodes[link.from]);
  if (name.edge != EdgeClassId::None) {
    const EdgeClass& parent = classes_[name.edge];
    const bool recurs = !is_entry(label.kind) && parent.parent != EdgeClassId::None &&
                        parent.kind == label.kind && parent.name == label.name;
    const bool is_same_holder = label.kind == LabelKind::Native && parent.native &&
                                snapshot_.shape(holder) == Shape::Native;
    if (recurs || is_same_holder || parent.depth >= kDeepestName) {
      link.edge_class = name.edge;
      return;
    }
  }
  const bool is_cache = snapshot_.shape(holder) == Shape::Cache;
  const bool bounded = snapshot_.has(holder, NodeFlag::Bounded);
  const auto variant = static_cast<uint8_t>(2 * raw(whole_.rooting[link.from]) + int{bounded});
  const auto [known, is_new] = memo_.try_emplace(
      Memo{snapshot_.label_of[link.edge], snapshot_.class_of[holder],
           is_cache ? raw(holder) : snapshot_.detail[holder], name.edge, name.key, variant});
  if (is_new) {
    EdgeClass result = new_class(link, holder, name);
    known->second = is_entry(label.kind) ? add_entries(std::move(result), label.kind, holder)
                                         : intern(std::move(result));
  }
  link.edge_class = known->second;
}

EdgeClassId EdgeClasses::add_entries(EdgeClass entries, LabelKind wanted, NodeId holder) {
  const auto add = [&](LabelKind kind, std::string_view suffix) {
    EdgeClass variant = entries;
    variant.kind = kind;
    variant.name = {};
    variant.add_subscript(suffix);
    // The entries of a tuple cannot be cut, so they are not one class with those of a list.
    if (!variant.cuttable) variant.identity += "!";
    return intern(std::move(variant));
  };
  if (wanted == LabelKind::Native) {
    entries.native = true;
    if (is_self_named(snapshot_, holder)) entries.origin = origin_of(snapshot_, holder);
    return add(LabelKind::Item, entries.parent == EdgeClassId::None
                                    ? "[<native>]"
                                    : fmt::format("[<in {}>]", class_name(snapshot_, holder)));
  }
  const EdgeClassId all = add(LabelKind::Item, "[*]");
  if (wanted != LabelKind::Key && wanted != LabelKind::Value) return all;
  const EdgeClassId keys = add(LabelKind::Key, "[<key>]");
  classes_[all].sibling = keys;
  classes_[keys].sibling = all;
  return wanted == LabelKind::Key ? keys : all;
}

EdgeClassId EdgeClasses::intern(EdgeClass edge_class) {
  // Two lambdas in one function have the same name.
  const auto key_of = [&](const EdgeClass& edges) {
    return std::pair(without_addresses(edges.identity),
                     edges.scope == ScopeId::None ? 0 : snapshot_.scopes[edges.scope].line);
  };
  const auto key = key_of(edge_class);
  for (size_t hash = absl::HashOf(key);; ++hash) {
    const auto [entry, is_new] = by_identity_.try_emplace(hash);
    if (is_new) {
      for (std::string* text : {&edge_class.label, &edge_class.noun}) {
        if (text->size() > kLongestLabel) *text = shorten(*text, kLongestLabel);
      }
      return entry->second = classes_.add(std::move(edge_class));
    }
    EdgeClass& known = classes_[entry->second];
    if (key_of(known) != key) continue;
    if (known.identity != edge_class.identity) {
      for (std::string* text :
           {&known.label, &known.noun, &known.container.label, &known.container.noun})
        *text = without_addresses(*text);
    }
    return entry->second;
  }
}

std::vector<std::string> EdgeClasses::containers_of(const EdgeClass& edges) const {
  std::vector<std::string> labels;
  for (const EdgeClass* each = &edges;; each = &classes_[each->parent]) {
    if (each->is_entries()) labels.push_back(each->container.label);
    if (each->parent == EdgeClassId::None) return labels;
  }
}

std::vector<Hold> EdgeClasses::holds_without(const Region& region,
                                             std::span<const EdgeClassId> cut) const {
  std::vector<Hold> holds = holds_as_captured(snapshot_, region);
  if (cut.empty()) return holds;
  const auto is_cut = [&](EdgeClassId id) { return std::ranges::find(cut, id) != cut.end(); };
  for (size_t index = 0; index < holds.size(); ++index) {
    const Link& link = region.links[index];
    if (link.edge_class == EdgeClassId::None) continue;
    const bool sibling_is_cut = is_cut(siblings_[link.edge_class]);
    if (is_cut(link.edge_class) || is_cut(link.finer_class) ||
        (sibling_is_cut && classes_[link.edge_class].kind == LabelKind::Key)) {
      holds[index] = Hold::Cut;
    } else if (sibling_is_cut && link.key != kNone) {
      holds[index] = Hold::WhileKeyLives;
    }
  }
  return holds;
}

bool can_be_reached(const EdgeClasses& classes, EdgeClassId id) {
  if (classes[id].native) return true;  // through the API of its holder
  for (id = classes[id].parent; id != EdgeClassId::None; id = classes[id].parent) {
    const EdgeClass& above = classes[id];
    if (above.native || above.is_private_field) return false;
  }
  return true;
}

}  // namespace unpin
