#include <fmt/format.h>

#include <map>

#include "analysis/peak/finalizers.h"
#include "analysis/peak/finders.h"

namespace unpin {
namespace {

/// Whether a younger tensor has the same shape, and elements of another type.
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

/// For each frame or module, the youngest block that one of its variables has.
absl::flat_hash_map<NodeId, uint32_t> youngest_in_variables(const PeakMoment& peak) {
  absl::flat_hash_map<NodeId, uint32_t> youngest;
  for (const Link& link : peak.region.links) {
    const LabelKind kind = peak.snapshot.label(link.edge).kind;
    if (kind != LabelKind::Local && kind != LabelKind::Global) continue;
    const Buffer* buffer = buffer_behind(peak.snapshot, peak.region.nodes[link.to]);
    const uint32_t block = buffer == nullptr ? kNone : peak.block_of(buffer->node);
    if (block >= peak.timeline.now()) continue;
    uint32_t& known = youngest[peak.region.nodes[link.from]];
    known = std::max(known, block);
  }
  return youngest;
}

std::string advice_on(WasteKind kind, std::string_view name, const IdleVariable& variable) {
  if (kind == WasteKind::LastRound) {
    return fmt::format(
        "When line {1} runs, {0} still has the last round's value, which is not read again. Let go "
        "of it before then, so that the two rounds do not overlap.",
        name, variable.line);
  }
  return fmt::format(
      "Once the program is past line {1} on its way to line {2}, {0} is not read again{3}. Let go "
      "of it there.",
      name, variable.last_use, variable.line,
      kind == WasteKind::Original ? ", and there is a copy of its shape in another type" : "");
}

/// `settled` is a block that is known to be older than the statement that the frame is in.
Waste in_frame(const PeakMoment& peak, const IdleVariable& variable, const Link& link,
               uint32_t settled) {
  const Snapshot& snapshot = peak.snapshot;
  const bool is_suspended = snapshot.has(variable.frame, NodeFlag::Suspended);
  Waste waste{.edge = peak.edge_of(link)};
  waste.edge.source.sites = {peak.location(variable.scope, variable.last_use),
                             peak.location(variable.scope, variable.line)};
  if (variable.last_use >= variable.line) {
    waste.kind = WasteKind::LastRound;
  } else if (has_converted_copy(peak, peak.region.nodes[link.to])) {
    waste.kind = WasteKind::Original;
  }
  waste.advice = advice_on(waste.kind, snapshot.strings[variable.name], variable);
  waste.time_for = [&rounds = peak.rounds, variable, settled, is_suspended,
                    known = std::pair(kNone, 0U)](uint32_t, uint32_t youngest) mutable {
    if (std::exchange(known.first, youngest) == youngest) return known.second;
    if (is_suspended) return known.second = rounds.end_of_call(youngest, variable.scope);
    const uint32_t since = rounds.idle_since(variable.scope, variable.last_use, variable.line);
    return known.second = since > youngest ? since
                                           : rounds.end_of_statement(std::max(youngest, settled),
                                                                     variable.scope);
  };
  return waste;
}

void time_each_call_apart(const PeakMoment& peak, const IdleVariable& variable, Waste& waste) {
  waste.time_for = [&rounds = peak.rounds, variable, latest = waste.time_for](uint32_t block,
                                                                              uint32_t youngest) {
    return std::min(latest(block, youngest),
                    rounds.arrival_at(block, variable.scope, variable.line));
  };
}

Waste in_attribute(const PeakMoment& peak, const IdleVariable& variable,
                   const std::vector<const Link*>& links) {
  Waste waste{
      .edge = peak.edge_of(*links.front()), .editing = Editing::NeedsTrial, .is_guess = true};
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

/// The links of each variable. A local goes by its frame too, and a global is the main module's.
using Variables = std::map<std::tuple<LabelKind, StringId, NodeId>, std::vector<const Link*>>;

Variables variables_in_region(const PeakMoment& peak) {
  const Snapshot& snapshot = peak.snapshot;
  Variables variables;
  for (const Link& link : peak.region.links) {
    const Label& label = snapshot.label(link.edge);
    const NodeId holder = snapshot.unfolded(peak.region.nodes[link.from]);
    const bool is_in_main = label.kind == LabelKind::Global &&
                            snapshot.scope(holder) != ScopeId::None &&
                            scope_name(snapshot, snapshot.scope(holder)) == "__main__";
    if (label.kind == LabelKind::Local) {
      variables[{label.kind, label.name, holder}].push_back(&link);
    } else if (is_in_main || label.kind == LabelKind::Attribute) {
      variables[{label.kind, label.name, NodeId::None}].push_back(&link);
    }
  }
  return variables;
}

}  // namespace

void find_idle_variables(const PeakMoment& peak, Wastes& found) {
  const Snapshot& snapshot = peak.snapshot;
  const Variables variables = variables_in_region(peak);
  const Finalizers finalizers(snapshot);
  auto youngest = youngest_in_variables(peak);
  // One edit changes every call of a function, in a recursion or on other threads.
  std::map<std::tuple<ScopeId, StringId, uint32_t>, Waste> edits;
  for (const IdleVariable& variable : snapshot.idle_variables) {
    const bool is_local = variable.kind == LabelKind::Local;
    const auto held =
        variables.find({variable.kind, variable.name, is_local ? variable.frame : NodeId::None});
    if (held == variables.end()) continue;
    std::vector<const Link*> links = held->second;
    if (variable.frame == NodeId::None) {
      std::erase_if(links,
                    [&](const Link* link) { return !is_only_users(peak, *link, variable.name); });
      if (!links.empty()) found.push_back(in_attribute(peak, variable, links));
      continue;
    }
    const Link& link = *links.front();
    const auto [entry, is_new] =
        edits.try_emplace({variable.scope, variable.name, variable.last_use});
    Waste& waste = entry->second;
    if (is_new) waste = in_frame(peak, variable, link, youngest[peak.region.nodes[link.from]]);
    if (waste.cut.size() == 1) time_each_call_apart(peak, variable, waste);
    waste.cut.push_back(link.edge);
    if (waste.editing == Editing::Safe && finalizers.are_in(peak.region.nodes[link.to])) {
      waste.editing = Editing::NeedsTrial;
      waste.advice +=
          " Mind that its end does more than free memory: there is a finalizer or a weak "
          "reference.";
    }
  }
  for (auto& [key, waste] : edits) found.push_back(std::move(waste));
}

}  // namespace unpin
