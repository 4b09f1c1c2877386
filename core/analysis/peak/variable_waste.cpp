#include <fmt/format.h>

#include <map>

#include "analysis/peak/finders.h"

namespace unpin {
namespace {

/// Whether a younger tensor has the same shape, and elements of another type or on another device.
bool has_converted_copy(const PeakMoment& peak, NodeId node) {
  const Snapshot& snapshot = peak.snapshot;
  const Tensor* original = snapshot.tensor(node);
  if (original == nullptr || peak.block_of(original->storage) == kNone) return false;
  return std::ranges::any_of(snapshot.tensors, [&](const Tensor& other) {
    const uint32_t block = peak.block_of(other.storage);
    return other.dtype != original->dtype && block != kNone &&
           block > peak.block_of(original->storage) &&
           std::ranges::equal(snapshot.shape_of(other), snapshot.shape_of(*original));
  });
}

Waste in_running_frame(const PeakMoment& peak, const IdleVariable& variable, const Link& link) {
  const Snapshot& snapshot = peak.snapshot;
  const uint32_t line = snapshot.stacks[snapshot.stack_of(variable.frame)].line;
  const std::string_view name = snapshot.strings[variable.name];
  Waste waste{.edge = peak.edge_of(link), .cut = {link.edge}};
  waste.edge.source.sites = {peak.location(variable.scope, variable.last_use),
                             peak.location(variable.scope, line)};
  if (variable.last_use >= line) {
    waste.kind = WasteKind::LastRound;
    waste.advice = fmt::format(
        "{0} still has the last round's value, which is not read after line {1}. Let go of it "
        "there, with `del {0}`, so that the two rounds do not overlap.",
        name, variable.last_use);
  } else if (has_converted_copy(peak, peak.region.nodes[link.to])) {
    waste.kind = WasteKind::Original;
    waste.advice = fmt::format(
        "{0} is not read after line {1}, and there is a copy of its shape in another type. Let go "
        "of the original there, with `del {0}`.",
        name, variable.last_use);
  } else {
    waste.advice =
        fmt::format("{0} is not read after line {1}. Let go of it there, with `del {0}`.", name,
                    variable.last_use);
  }
  waste.time_for = [&rounds = peak.rounds, variable, line, known = std::pair(kNone, 0U)](
                       uint32_t, uint32_t youngest) mutable {
    if (std::exchange(known.first, youngest) == youngest) return known.second;
    const uint32_t since = rounds.idle_since(variable.scope, variable.last_use, line);
    return known.second =
               since > youngest ? since : rounds.end_of_statement(youngest, variable.scope);
  };
  return waste;
}

Waste in_attribute(const PeakMoment& peak, const IdleVariable& variable,
                   const std::vector<const Link*>& links) {
  Waste waste{.edge = peak.edge_of(*links.front()), .is_guess = true};
  for (const Link* link : links) waste.cut.push_back(link->edge);
  waste.edge.source.sites = {peak.location(variable.scope, variable.last_use)};
  waste.advice = fmt::format(
      "No code of yours reads the attribute {} after line {}. Unless a library or pickle does, set "
      "it to None there, or do not keep it.",
      peak.snapshot.strings[variable.name], variable.last_use);
  waste.time_for = [&rounds = peak.rounds, scope = variable.scope](uint32_t block, uint32_t) {
    return rounds.end_of_call(block, scope);
  };
  return waste;
}

/// A library's class may read what its subclass only stores.
bool is_only_users(const PeakMoment& peak, const Link& link, StringId name) {
  const Snapshot& snapshot = peak.snapshot;
  const NodeId holder = snapshot.unfolded(peak.region.nodes[link.from]);
  return snapshot.shape(holder) == Shape::Object && snapshot.type(holder).origin == Origin::User &&
         !snapshot.label(link.edge).flags.has(LabelFlag::Part) &&
         std::ranges::none_of(snapshot.ancestors_of(snapshot.class_of[holder]), [&](ClassId base) {
           return snapshot.classes[base].origin != Origin::User &&
                  peak.retention.sources().declares(base, name);
         });
}

}  // namespace

void find_idle_variables(const PeakMoment& peak, Wastes& found) {
  const Snapshot& snapshot = peak.snapshot;
  // A global is known by its module's file, and an attribute by its name alone.
  std::map<std::tuple<LabelKind, StringId, uint32_t>, std::vector<const Link*>> variables;
  for (const Link& link : peak.region.links) {
    const Label& label = snapshot.label(link.edge);
    const NodeId holder = snapshot.unfolded(peak.region.nodes[link.from]);
    if (label.kind == LabelKind::Local) {
      variables[{label.kind, label.name, raw(holder)}].push_back(&link);
    } else if (label.kind == LabelKind::Global
                   ? snapshot.scope(holder) != ScopeId::None &&
                         scope_name(snapshot, snapshot.scope(holder)) == "__main__"
                   : label.kind == LabelKind::Attribute) {
      variables[{label.kind, label.name, kNone}].push_back(&link);
    }
  }
  for (const IdleVariable& variable : snapshot.idle_variables) {
    const bool is_local = variable.kind == LabelKind::Local;
    const auto held =
        variables.find({variable.kind, variable.name, is_local ? raw(variable.frame) : kNone});
    if (held == variables.end()) continue;
    std::vector<const Link*> links = held->second;
    if (variable.frame != NodeId::None) {
      found.push_back(in_running_frame(peak, variable, *links.front()));
      continue;
    }
    std::erase_if(links,
                  [&](const Link* link) { return !is_only_users(peak, *link, variable.name); });
    if (!links.empty()) found.push_back(in_attribute(peak, variable, links));
  }
}

}  // namespace unpin
