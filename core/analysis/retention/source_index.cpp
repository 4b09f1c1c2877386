#include "analysis/retention/source_index.h"

#include <fmt/format.h>

#include <tuple>
#include <utility>

#include "snapshot/cells.h"

namespace unpin {
namespace {

constexpr size_t kMostSites = 3;

// How surely a site with the right name is about the variable in question.
constexpr int kUnrelated = 0, kSameNameOnly = 1, kCertain = 2;

bool has_flag(const Site* site, SiteFlag flag) { return site->flags.has(flag); }

/// "outer" for "outer.<locals>.inner".
std::string_view outermost_function(std::string_view name) {
  return name.substr(0, name.find(".<locals>"));
}

/// Whether `file` is in the top-level package of `module`.
bool is_in_package(std::string_view file, std::string_view module) {
  const std::string_view package = module.substr(0, module.find('.'));
  return file.find(fmt::format("/{}/", package)) != std::string_view::npos ||
         file.ends_with(fmt::format("/{}.py", package));
}

void add_location(const Location& location, std::vector<Location>& sites) {
  if (sites.size() < kMostSites && std::ranges::find(sites, location) == sites.end())
    sites.push_back(location);
}

}  // namespace

SourceIndex::SourceIndex(const Snapshot& snapshot)
    : snapshot_(snapshot),
      by_name_(snapshot.strings.ends.size(), snapshot.sites.size(),
               [&](uint32_t site) { return raw(snapshot.sites[site].name); }) {
  for (const Site& site : snapshot.sites) {
    if (site.action == SiteAction::Call) calls_.emplace(snapshot.strings[site.name], &site);
  }
}

bool SourceIndex::is_inside(const Site& site, ClassId type) const {
  const std::string_view scope = scope_name(snapshot_, site.scope);
  const std::string_view name = snapshot_.strings[snapshot_.classes[type].name];
  return scope.starts_with(name) && (scope.size() == name.size() || scope[name.size()] == '.') &&
         snapshot_.scopes[site.scope].origin == snapshot_.classes[type].origin;
}

bool SourceIndex::is_construction(const Site& site) const {
  const std::string_view scope = scope_name(snapshot_, site.scope);
  return site.flags.has(SiteFlag::OnSelf) &&
         std::ranges::any_of(
             std::initializer_list<std::string_view>{"__init__", "__post_init__", "__new__",
                                                     "__setstate__"},
             [&](std::string_view name) { return scope.substr(scope.rfind('.') + 1) == name; });
}

bool SourceIndex::is_users(const Site& site) const {
  return snapshot_.scopes[site.scope].origin == Origin::User;
}

const Namesakes* SourceIndex::namesakes_of(StringId name) const {
  constexpr size_t kFew = 32;
  if (by_name_[raw(name)].size() <= kFew) return nullptr;
  const std::scoped_lock lock(indexing_);
  return &namesakes_.try_emplace(name, snapshot_, by_name_[raw(name)]).first->second;
}

bool SourceIndex::declares(ClassId type, StringId attribute) const {
  const auto is_declaration = [&](uint32_t index) {
    const Site& site = snapshot_.sites[index];
    return site.flags.has(SiteFlag::OnSelf) && is_inside(site, type);
  };
  const Namesakes* many = namesakes_of(attribute);
  if (many == nullptr) return std::ranges::any_of(by_name_[raw(attribute)], is_declaration);
  return std::ranges::any_of(many->within(snapshot_.strings[snapshot_.classes[type].name]),
                             is_declaration);
}

ClassId SourceIndex::declaring_class(ClassId type, StringId attribute) const {
  ClassId declarer = declares(type, attribute) ? type : ClassId::None;
  ClassId eldest = type;
  for (const ClassId ancestor : snapshot_.ancestors_of(type)) {
    if (declares(ancestor, attribute)) declarer = ancestor;
    if (snapshot_.classes[ancestor].origin == snapshot_.classes[type].origin &&
        snapshot_.classes[type].origin != Origin::Standard) {
      eldest = ancestor;
    }
  }
  return declarer != ClassId::None ? declarer : eldest;
}

int SourceIndex::closeness_to_scope(const EdgeClass& variable, const Site& site) const {
  const Scope& own = snapshot_.scopes[variable.scope];
  const Scope& other = snapshot_.scopes[site.scope];
  const bool is_variable = site.space == Namespace::Local || site.space == Namespace::Captured;
  if (variable.kind == LabelKind::Global) {
    if (is_variable || site.flags.has(SiteFlag::OnSelf)) return kUnrelated;
    // `python -c` and notebooks give __main__ no file.
    const bool same_file = own.file == other.file || (own.file == StringId::Empty &&
                                                      own.origin == Origin::User && is_users(site));
    if (site.space == Namespace::Global && same_file) return kCertain;
    const bool can_be_imported =
        site.space == Namespace::Attribute || site.action == SiteAction::Add;
    const bool is_near =
        is_users(site) || is_in_package(snapshot_.strings[other.file], snapshot_.strings[own.name]);
    return can_be_imported && is_near ? kSameNameOnly : kUnrelated;
  }
  if (!is_variable) return kUnrelated;
  if (site.scope == variable.scope) return kCertain;
  // A cell is shared with the functions around and inside its own.
  const bool shares_cell =
      (site.space == Namespace::Captured || variable.kind == LabelKind::Capture) &&
      site.action != SiteAction::Capture && own.file == other.file &&
      outermost_function(snapshot_.strings[own.name]) ==
          outermost_function(snapshot_.strings[other.name]);
  if (shares_cell) return kCertain;
  // A container that is passed on usually keeps its name.
  return site.action == SiteAction::Add && is_users(site) && own.origin == Origin::User
             ? kSameNameOnly
             : kUnrelated;
}

int SourceIndex::closeness(const EdgeClass& variable, const Site& site) const {
  if (variable.kind == LabelKind::ContextValue) return is_users(site) ? kSameNameOnly : kUnrelated;
  if (variable.kind != LabelKind::Attribute) {
    return variable.scope == ScopeId::None ? kUnrelated : closeness_to_scope(variable, site);
  }
  if (site.space != Namespace::Attribute) return kUnrelated;
  const bool on_self = site.flags.has(SiteFlag::OnSelf);
  if (!on_self && is_users(site)) return kCertain;
  if (variable.type == ClassId::None) return kUnrelated;
  if (on_self && is_inside(site, variable.type)) return kCertain;
  // Perhaps a subclass, or a helper of the class's own library.
  const bool is_near =
      is_users(site) ||
      (!on_self && is_in_package(snapshot_.strings[snapshot_.scopes[site.scope].file],
                                 snapshot_.strings[snapshot_.classes[variable.type].module]));
  return is_near ? kSameNameOnly : kUnrelated;
}

/// Ascending. They include every site that the two functions above find as close as that.
std::vector<uint32_t> SourceIndex::candidates_for(const EdgeClass& variable, int closeness) const {
  std::vector<uint32_t> sites;
  const auto add = [&](Namesakes::Indices more) {
    sites.insert(sites.end(), more.begin(), more.end());
  };
  const auto add_package_of = [&](const Namesakes& many, StringId module) {
    const std::string_view name = snapshot_.strings[module];
    // A name with a slash spans several parts of a path.
    const bool is_one_part = name.find('/') == std::string_view::npos;
    add(is_one_part ? many.in_package(name.substr(0, name.find('.')))
                    : by_name_[raw(variable.name)]);
  };
  const Namesakes* many = namesakes_of(variable.name);
  if (many == nullptr) {
    add(by_name_[raw(variable.name)]);
    return sites;
  }
  const bool is_certain = closeness == kCertain;
  if (!is_certain) add(many->of_user());
  if (variable.kind == LabelKind::Attribute) {
    if (is_certain) add(many->of_user_from_outside());
    if (variable.type != ClassId::None) {
      const Class& type = snapshot_.classes[variable.type];
      is_certain ? add(many->within(snapshot_.strings[type.name]))
                 : add_package_of(*many, type.module);
    }
  } else if (variable.scope != ScopeId::None) {
    const Scope& own = snapshot_.scopes[variable.scope];
    if (variable.kind != LabelKind::Global) {
      if (is_certain) add(many->within(outermost_function(snapshot_.strings[own.name])));
    } else if (is_certain) {
      add(many->in_file(own.file));
      if (own.file == StringId::Empty && own.origin == Origin::User) add(many->of_user());
    } else {
      add_package_of(*many, own.name);
    }
  }
  std::ranges::sort(sites);
  sites.erase(std::ranges::unique(sites).begin(), sites.end());
  return sites;
}

SourceIndex::Sites SourceIndex::sites_of(const EdgeClass& variable, SiteAction action,
                                         unsigned depth) const {
  const auto as_close_as = [&](int wanted) {
    Sites found;
    for (const uint32_t index : candidates_for(variable, wanted)) {
      const Site& site = snapshot_.sites[index];
      if (site.action == action && site.depth == depth && closeness(variable, site) == wanted)
        found.push_back(&site);
    }
    return found;
  };
  if (Sites certain = as_close_as(kCertain); !certain.empty()) return certain;
  Sites possible = as_close_as(kSameNameOnly);
  // A name that many unrelated lines store to proves nothing.
  if (possible.size() > kMostSites)
    std::erase_if(possible, [&](const Site* site) { return !is_users(*site); });
  return possible;
}

void SourceIndex::weigh_container(const EdgeClass& variable, unsigned depth, SourceFacts& facts,
                                  Sites& found) const {
  const Sites additions = sites_of(variable, SiteAction::Add, depth);
  const Sites assignments = sites_of(variable, SiteAction::Assign);
  const auto starts_empty = [](const Site* site) { return has_flag(site, SiteFlag::FromEmpty); };
  // One that starts empty and has entries was added to, even if under another name.
  facts.grows |= additions.empty() ? depth == 0 && std::ranges::any_of(assignments, starts_empty)
                                   : !std::ranges::all_of(additions, [&](const Site* site) {
                                       return is_construction(*site);
                                     });
  facts.may_grow |= additions.empty() && assignments.empty() && depth == 0 &&
                    variable.kind != LabelKind::Fixed && variable.kind != LabelKind::Capture;
  const Sites& shown = additions.empty() && found.empty() ? assignments : additions;
  found.insert(found.end(), shown.begin(), shown.end());
}

void SourceIndex::weigh_variable(const EdgeClass& variable, SourceFacts& facts,
                                 Sites& found) const {
  SiteAction action = SiteAction::Assign;
  if (variable.kind == LabelKind::Capture) action = SiteAction::Capture;
  if (variable.kind == LabelKind::ContextValue) action = SiteAction::Add;  // by `set`
  found = sites_of(variable, action);
  facts.reassigned = variable.kind == LabelKind::ContextValue;
  for (const Site* site : found) {
    facts.from_argument |= has_flag(site, SiteFlag::FromArgument);
    facts.from_call |= has_flag(site, SiteFlag::FromCall) || has_flag(site, SiteFlag::FromEmpty);
    facts.identity_only |= has_flag(site, SiteFlag::IdentityOnly);
    facts.reassigned |= variable.kind == LabelKind::Attribute && is_users(*site) &&
                        !is_construction(*site) && !has_flag(site, SiteFlag::FromConstant);
  }
}

/// Whether the site's function belongs to the class or makes instances of it; others may be storing
/// to an attribute of the same name in another class.
bool SourceIndex::handles(const Site& site, ClassId type) const {
  if (type == ClassId::None) return false;
  const auto [first, last] =
      calls_.equal_range(without_locals(snapshot_.strings[snapshot_.classes[type].name]));
  return is_inside(site, type) || std::any_of(first, last, [&](const auto& call) {
           return call.second->scope == site.scope;
         });
}

SourceIndex::Sites SourceIndex::callers_of(std::string_view function) const {
  Sites callers;
  for (auto [call, end] = calls_.equal_range(function); call != end; ++call)
    callers.push_back(call->second);
  return callers.size() <= kMostSites ? callers : Sites();
}

std::vector<Location> SourceIndex::calls_of(std::string_view function) const {
  std::vector<Location> calls;
  for (const Site* site : callers_of(function)) {
    const Location call = location_of(*site);
    if (std::ranges::find(calls, call) == calls.end()) calls.push_back(call);
  }
  return calls;
}

/// Puts the user's calls of the library functions that make the edge after the likeliest store,
/// or before it if that is in the standard library.
SourceIndex::Sites SourceIndex::with_callers(Sites found) const {
  if (!found.empty() && is_users(*found.front())) return found;
  Sites callers;
  for (const Site* site : found) {
    std::string_view name = scope_name(snapshot_, site->scope);
    if (name.ends_with(".__init__")) name = name.substr(0, name.rfind('.'));
    name = name.substr(name.rfind('.') + 1);
    // A call of `forward` may be of any of hundreds.
    const auto is_namesake = [&](const Scope& scope) {
      const std::string_view other = snapshot_.strings[scope.name];
      return other.substr(other.rfind('.') + 1) == name;
    };
    const Sites more = callers_of(name);
    if (!more.empty() && snapshot_.scopes[site->scope].origin == Origin::Library &&
        std::ranges::count_if(snapshot_.scopes.values(), is_namesake) > ptrdiff_t{kMostSites})
      continue;
    callers.insert(callers.end(), more.begin(), more.end());
  }
  if (found.empty()) return found;
  const bool is_standard = snapshot_.scopes[found.front()->scope].origin == Origin::Standard;
  found.insert(found.begin() + (is_standard ? 0 : 1), callers.begin(), callers.end());
  return found;
}

/// The user's calls of these functions, then where they are defined.
std::vector<Location> SourceIndex::sites_of_functions(std::span<const std::string> names) const {
  std::vector<Location> sites;
  const auto add = [&](const Scope& scope, uint32_t line) {
    add_location({std::string(snapshot_.strings[scope.file]), line}, sites);
  };
  const auto last_part = [](std::string_view name) { return name.substr(name.rfind('.') + 1); };
  for (const std::string& name : names) {
    for (const Site* call : callers_of(last_part(name)))
      add(snapshot_.scopes[call->scope], call->line);
    for (const Scope& scope : snapshot_.scopes.values()) {
      if (scope.origin == Origin::User && scope.is_module == 0 &&
          last_part(snapshot_.strings[scope.name]) == last_part(name))
        add(scope, scope.line);
    }
  }
  return sites;
}

/// The user's calls of the object in a variable, or else where they add to it.
SourceIndex::Sites SourceIndex::uses_of(const EdgeClass& variable) const {
  const Sites additions = sites_of(variable, SiteAction::Add);
  return additions.empty() ? callers_of(snapshot_.strings[variable.name]) : additions;
}

SourceFacts SourceIndex::source_facts(const Column<EdgeClassId, EdgeClass>& classes,
                                      EdgeClassId id) const {
  const EdgeClass& own = classes[id];
  if (!own.traced.empty()) return {.sites = sites_of_functions(own.traced)};
  SourceFacts facts;
  Sites found;
  if (own.native) {
    // No bytecode shows what native code does, and a library's structures are many and harmless.
    facts.may_grow = true;
    if (own.parent != EdgeClassId::None) found = uses_of(classes[own.parent]);
  } else if (own.is_entries()) {
    facts.grows =
        own.holder_shape == Shape::Cache || (own.parent == EdgeClassId::None && own.cuttable);
    // `RESULTS.put(x)` adds to `RESULTS.queue`, so every name on the way up is tried.
    unsigned depth = 0;
    for (EdgeClassId above = own.parent; above != EdgeClassId::None;
         above = classes[above].parent) {
      if (classes[above].is_entries()) {
        ++depth;
      } else {
        weigh_container(classes[above], std::exchange(depth, 0), facts, found);
      }
    }
  } else {
    weigh_variable(own, facts, found);
  }

  const auto makes_no_edge = [](const Site* site) {
    return has_flag(site, SiteFlag::FromConstant);
  };
  if (!std::ranges::all_of(found, makes_no_edge)) std::erase_if(found, makes_no_edge);
  std::ranges::stable_sort(found, {}, [&](const Site* site) {
    // Of a notebook's cells, the latest to run is the likeliest.
    const uint32_t cell =
        cell_number(snapshot_.strings[snapshot_.scopes[site->scope].file]).value_or(0);
    return std::tuple(!is_users(*site), !handles(*site, own.type), is_construction(*site),
                      !has_flag(site, SiteFlag::FromArgument), ~cell, site->line);
  });
  facts.in_user_code = found.empty() ? own.origin == Origin::User : is_users(*found.front());
  const auto add_site = [&](ScopeId scope, uint32_t line) {
    add_location({std::string(snapshot_.strings[snapshot_.scopes[scope].file]), line}, facts.sites);
  };
  found = worth_showing(classes, own, std::move(found));
  facts.in_constructor = !found.empty() && std::ranges::all_of(found, [&](const Site* site) {
    return is_construction(*site);
  });
  facts.passes_self = std::ranges::any_of(
      found, [](const Site* site) { return has_flag(site, SiteFlag::FromSelf); });
  found = with_callers(std::move(found));
  for (const Site* site : found) add_site(site->scope, site->line);
  if (!found.empty()) return facts;
  if (own.scope != ScopeId::None && snapshot_.scopes[own.scope].is_module == 0) {
    add_site(own.scope, snapshot_.scopes[own.scope].line);
  } else if (own.parent != EdgeClassId::None) {
    facts.sites = this->source_facts(classes, own.parent).sites;
  }
  return facts;
}

}  // namespace unpin
