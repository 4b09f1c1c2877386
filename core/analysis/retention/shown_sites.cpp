// Which of the sites that have an edge's name are worth showing. A wrong one is worse than none.
#include <algorithm>

#include "analysis/retention/source_index.h"

namespace unpin {
namespace {

// More lines than this with one name are about several things.
constexpr size_t kMostNamesakes = 3;

/// An attribute that no class declares is grouped under a base as wide as torch.nn.Module.
ClassId holder_class(const EdgeClass& variable) {
  return variable.parent == EdgeClassId::None ? variable.top.holder : variable.type;
}

}  // namespace

Location SourceIndex::location_of(const Site& site) const {
  return {std::string(snapshot_.strings[snapshot_.scopes[site.scope].file]), site.line};
}

bool SourceIndex::uses(ScopeId function, StringId name) const {
  return std::ranges::any_of(by_name_[raw(name)], [&](uint32_t index) {
    return snapshot_.sites[index].scope == function;
  });
}

/// Whether the site is in a method of `type`, of a base of it, or of a class that has it as a base.
/// A class that has been renamed has no methods by its name, and may be any of these.
bool SourceIndex::is_of_related_class(const Site& site, ClassId type) const {
  if (type == ClassId::None) return false;
  const auto has_site = [&](ClassId id) {
    const std::string_view module = snapshot_.strings[snapshot_.classes[id].module];
    const std::string_view package =
        package_of_file(snapshot_.strings[snapshot_.scopes[site.scope].file]);
    return is_inside(site, id) &&
           (package.empty() || module.substr(0, module.find('.')) == package);
  };
  if (has_site(type) || std::ranges::any_of(snapshot_.ancestors_of(type), has_site)) return true;
  bool is_in_another = false;
  for (const ClassId id : snapshot_.classes.ids()) {
    if (!has_site(id)) continue;
    if (std::ranges::count(snapshot_.ancestors_of(id), type) != 0) return true;
    is_in_another = true;
  }
  return !is_in_another;
}

/// Code that sets an attribute from outside its class, if little code does.
SourceIndex::Sites SourceIndex::stores_by_any_name(const EdgeClass& variable) const {
  Sites found;
  const auto consider = [&](const Site& site) {
    if (site.name == variable.name && site.action == SiteAction::Assign &&
        site.space == Namespace::Attribute && !site.flags.has(SiteFlag::FromConstant) &&
        (!site.flags.has(SiteFlag::OnSelf) || is_of_related_class(site, holder_class(variable))))
      found.push_back(&site);
  };
  for (const uint32_t index : by_name_[raw(variable.name)]) {
    if (found.size() <= kMostNamesakes) consider(snapshot_.sites[index]);
  }
  std::ranges::for_each(snapshot_.indirect_sites, consider);
  return found.size() <= kMostNamesakes ? found : Sites();
}

SourceIndex::Sites SourceIndex::worth_showing(const Column<EdgeClassId, EdgeClass>& classes,
                                              const EdgeClass& own, Sites found) const {
  std::erase_if(found, [&](const Site* site) {
    if (site->flags.has(SiteFlag::FromConstant)) return true;
    const EdgeClass* variable = &own;
    while (variable->name != site->name && variable->parent != EdgeClassId::None)
      variable = &classes[variable->parent];
    return site->flags.has(SiteFlag::OnSelf) && variable->kind == LabelKind::Attribute &&
           !is_of_related_class(*site, holder_class(*variable));
  });
  // A constructor that stores neither an argument nor a result only gives the attribute a start.
  const auto is_initial = [&](const Site* site) {
    return is_construction(*site) && site->flags.bits() == raw(SiteFlag::OnSelf);
  };
  if (own.kind == LabelKind::Attribute && std::ranges::all_of(found, is_initial)) {
    Sites others = stores_by_any_name(own);
    std::erase_if(others, is_initial);
    return others.empty() ? found : others;
  }
  if (own.kind == LabelKind::Capture) {
    // What is captured is decided where the variable is set.
    for (const Site* site : sites_of(own, SiteAction::Assign)) {
      if (!site->flags.has(SiteFlag::FromConstant)) found.push_back(site);
    }
  }
  return found;
}

std::vector<Location> SourceIndex::handovers_of(ScopeId function) const {
  if (function == ScopeId::None) return {};
  const Scope& own = snapshot_.scopes[function];
  const std::string_view qualified = snapshot_.strings[own.name];
  const std::string_view name = qualified.substr(qualified.rfind('.') + 1);
  const std::string_view file = snapshot_.strings[own.file];
  // A lambda is written where it is passed.
  if (name == "<lambda>") return {{std::string(file), own.line}};
  const size_t locals = qualified.rfind(".<locals>");
  const bool is_method = without_locals(qualified) != name;
  std::vector<Location> found;
  for (const Site& site : snapshot_.indirect_sites) {
    if (site.action != SiteAction::Call || snapshot_.strings[site.name] != name) continue;
    const Location location = location_of(site);
    const bool is_nested = locals != std::string_view::npos && !is_method;
    const bool fits =
        is_nested ? location.file == file &&
                        scope_name(snapshot_, site.scope).starts_with(qualified.substr(0, locals))
                  : (!is_method || site.space == Namespace::Attribute) &&
                        (is_users(site) || package_of_file(location.file) == package_of_file(file));
    if (fits && std::ranges::count(found, location) == 0) found.push_back(location);
  }
  return found.size() <= kMostNamesakes ? found : std::vector<Location>();
}

}  // namespace unpin
