#include "analysis/growth/bounded_growth.h"

#include <absl/container/flat_hash_set.h>

namespace unpin {
namespace {

/// The bounded container that a finding grows in, or None. A cache that is keyed by the leaked
/// objects does not count, since its limit was not chosen with them in mind.
NodeId bounded_container_of(const Snapshot& snapshot, const Finding& finding) {
  const FixEdge* edge = finding.first_edge();
  if (edge != nullptr && edge->is(reasons::kCacheKey)) return NodeId::None;
  if (edge != nullptr && edge->edges.bounded && finding.growth->entries > 0)
    return snapshot.unfolded(snapshot.holder(edge->sample));
  if (finding.bytes != 0 || finding.traces.empty() || finding.traces.front().path.empty())
    return NodeId::None;
  const NodeId holder = snapshot.unfolded(finding.traces.front().path.back().from);
  return snapshot.has(holder, NodeFlag::Bounded) ? holder : NodeId::None;
}

/// The bytes that the finding could still gain; 0 if that is unknown.
uint64_t room_for(const Snapshot& snapshot, const Finding& finding, uint64_t host_room) {
  if (finding.devices.empty() || is_host(snapshot, finding.devices.front().device))
    return host_room;
  return device_capacity(snapshot, snapshot.strings[finding.devices.front().device]).value_or(0);
}

/// Whether one of `targets` is a few edges from `nodes`, on a path that passes no root or class.
bool leads_to_any(const Snapshot& snapshot, std::vector<NodeId> nodes,
                  std::span<const NodeId> targets) {
  constexpr size_t kMostVisited = 200'000;
  absl::flat_hash_set<NodeId> seen(nodes.begin(), nodes.end());
  for (size_t next = 0; next < nodes.size() && nodes.size() < kMostVisited; ++next) {
    const NodeId node = nodes[next];
    if (std::ranges::binary_search(targets, node)) return true;
    if (snapshot.has(node, NodeFlag::Root) || snapshot.shape(node) == Shape::Class) continue;
    for (const EdgeId edge : snapshot.edges(node)) {
      if (snapshot.holds(edge) && seen.insert(snapshot.target[edge]).second)
        nodes.push_back(snapshot.target[edge]);
    }
  }
  return false;
}

/// The values that the running loops, and the generators on the finding's traces, pass to calls.
std::vector<NodeId> loop_inputs(const Snapshot& snapshot, const Finding& finding) {
  // The files of earlier releases have no lines in their stacks, and do not mark inputs either.
  const bool are_marked = std::ranges::any_of(snapshot.stacks.values(), &StackFrame::line);
  std::vector<NodeId> inputs;
  const auto add_from = [&](NodeId frame) {
    for (const EdgeId edge : snapshot.edges(frame)) {
      const Label& label = snapshot.label(edge);
      if (label.kind == LabelKind::Local && (label.flags.has(LabelFlag::Input) || !are_marked))
        inputs.push_back(snapshot.target[edge]);
    }
  };
  for (const RunningFrame& frame : snapshot.running_frames) add_from(frame.node);
  for (const Trace& trace : finding.traces) {
    for (const Hop& hop : trace.path) add_from(hop.from);
  }
  return inputs;
}

/// The names of the functions that the frames at the starts of the finding's traces call.
absl::flat_hash_set<std::string_view> callees_of(const Snapshot& snapshot, const Finding& finding) {
  absl::flat_hash_set<std::string_view> names;
  for (const Trace& trace : finding.traces) {
    const ScopeId caller = snapshot.scope(trace.start);
    for (const Site& site : snapshot.sites) {
      if (site.action == SiteAction::Call && site.scope == caller)
        names.insert(snapshot.strings[site.name]);
    }
  }
  return names;
}

/// Whether the function that adds the finding's entries also computes from all of them. If no code
/// adds to the container by its own name, that is a callee that takes it as an argument.
bool is_read_where_it_grows(const Snapshot& snapshot, const Finding& finding) {
  const FixEdge* edge = finding.first_edge();
  if (edge == nullptr) return false;
  const absl::flat_hash_set<std::string_view> callees = callees_of(snapshot, finding);
  bool is_added_by_name = false, is_read_by_name = false, is_read_by_callee = false;
  for (const Site& site : snapshot.sites) {
    if (site.action != SiteAction::Add) continue;
    const Scope& scope = snapshot.scopes[site.scope];
    const bool is_read = site.flags.has(SiteFlag::AlsoRead);
    if (std::ranges::any_of(edge->source.sites, [&](const Location& place) {
          return place.line == site.line && place.file == snapshot.strings[scope.file];
        })) {
      is_added_by_name = true;
      is_read_by_name |= is_read;
    } else if (is_read && site.flags.has(SiteFlag::FromArgument)) {
      const std::string_view name = snapshot.strings[scope.name];
      is_read_by_callee |= callees.contains(name.substr(name.rfind('.') + 1));
    }
  }
  return is_added_by_name ? is_read_by_name : is_read_by_callee;
}

}  // namespace

bool fills_a_container_that_fits(const Snapshot& snapshot, uint64_t host_room, Finding& finding) {
  const NodeId container = bounded_container_of(snapshot, finding);
  if (container == NodeId::None) return false;
  Growth& growth = *finding.growth;
  const std::optional<uint32_t> limit = snapshot.size_limit(container);
  const double entries = growth.entries > 0 ? growth.entries : growth.objects;
  if (!limit || entries <= 0) return true;
  constexpr double kMostBytes = 0x1p62;
  growth.size_limit = *limit;
  growth.bytes_when_full =
      static_cast<uint64_t>(std::min(growth.all_bytes() / entries * *limit, kMostBytes));
  const uint64_t room = room_for(snapshot, finding, host_room);
  return room == 0 || growth.bytes_when_full <=
                          finding.bytes + finding.object_bytes + finding.native_bytes + room;
}

bool is_state_of_a_call(const Snapshot& snapshot, const Finding& finding) {
  const auto starts_in_a_call = [&](const Trace& trace) {
    const Shape shape = snapshot.shape(trace.start);
    return trace.from == Trace::From::Root && (shape == Shape::Frame || shape == Shape::Generator);
  };
  return finding.growth->bytes > 0 && !finding.traces.empty() &&
         std::ranges::all_of(finding.traces, starts_in_a_call) &&
         (!finding.growth->adds_buffers || is_read_where_it_grows(snapshot, finding)) &&
         leads_to_any(snapshot, loop_inputs(snapshot, finding), finding.targets);
}

}  // namespace unpin
