#include "snapshot/validate.h"

#include <algorithm>
#include <array>
#include <functional>

#include "base/text.h"
#include "snapshot/gpu_state.h"
#include "snapshot/host_state.h"
#include "snapshot/timeline.h"

namespace unpin {
namespace {

using std::ranges::all_of;

bool fits(uint64_t first, uint64_t count, uint64_t size) { return first + count <= size; }

template <typename Record, typename Id>
bool strictly_ascending(const std::vector<Record>& records, Id Record::* field) {
  return std::ranges::adjacent_find(records, std::greater_equal<>(), field) == records.end();
}

bool has_string(const Snapshot& s, StringId id) { return s.strings.ends.contains(id); }

bool strings_are_sound(const Snapshot& s) {
  const auto& ends = s.strings.ends.values();
  if (ends.empty() || ends[0] != 0 || !std::ranges::is_sorted(ends) ||
      ends.back() != s.strings.bytes.size()) {
    return false;
  }
  for (const StringId id : s.strings.ends.ids()) {
    if (printable(s.strings[id]) != s.strings[id]) return false;
  }
  return true;
}

bool classes_are_sound(const Snapshot& s) {
  return all_of(s.ancestors, [&](ClassId id) { return s.classes.contains(id); }) &&
         all_of(s.classes.values(), [&](const Class& type) {
           return has_string(s, type.name) && has_string(s, type.module) &&
                  type.shape <= Shape::Last && type.origin <= Origin::Last &&
                  fits(type.first_ancestor, type.ancestor_count, s.ancestors.size());
         });
}

bool sources_are_sound(const Snapshot& s) {
  const auto is_sound = [&](const Site& site) {
    return has_string(s, site.name) && s.scopes.contains(site.scope) &&
           site.space <= Namespace::Last && site.action <= SiteAction::Last;
  };
  return all_of(s.scopes.values(),
                [&](const Scope& scope) {
                  return has_string(s, scope.name) && has_string(s, scope.file) &&
                         scope.origin <= Origin::Last;
                }) &&
         all_of(s.sites, is_sound) && all_of(s.indirect_sites, is_sound);
}

bool detail_is_sound(const Snapshot& s, NodeId node) {
  const uint32_t detail = s.detail[node];
  if (s.has(node, NodeFlag::Folded)) return detail < s.node_count();
  if (detail == kNone) return true;
  const Shape shape = s.shape(node);
  if (has_scope(shape)) return detail < s.scopes.size();
  if (shape == Shape::Class) return detail < s.classes.size();
  if (has_text(shape)) return has_string(s, StringId{detail});
  return true;
}

bool nodes_are_sound(const Snapshot& s) {
  const std::array sizes{s.class_of.size(), s.owners.size(), s.size.size(),
                         s.detail.size(),   s.flags.size(),  s.edges_end.size()};
  if (!all_of(sizes, [&](uint32_t size) { return size == s.node_count(); })) return false;
  for (const NodeId node : s.nodes()) {
    if (!s.classes.contains(s.class_of[node]) || !detail_is_sound(s, node)) return false;
  }
  return true;
}

bool edges_are_sound(const Snapshot& s) {
  const auto& ends = s.edges_end.values();
  return std::ranges::is_sorted(ends) && (ends.empty() ? 0 : ends.back()) == s.target.size() &&
         s.label_of.size() == s.target.size() &&
         all_of(s.target.values(), [&](NodeId node) { return s.address.contains(node); }) &&
         all_of(s.label_of.values(), [&](LabelId id) { return s.labels.contains(id); }) &&
         all_of(s.labels.values(),
                [&](const Label& label) {
                  return has_string(s, label.name) && label.kind <= LabelKind::Last &&
                         label.strength <= Strength::Last;
                }) &&
         strictly_ascending(s.ephemerons, &Ephemeron::edge) &&
         all_of(s.ephemerons, [&](const Ephemeron& entry) {
           return s.target.contains(entry.edge) && s.address.contains(entry.key);
         });
}

bool stacks_are_sound(const Snapshot& s) {
  for (const StackId id : s.stacks.ids()) {
    const StackFrame& frame = s.stacks[id];
    if (frame.caller != StackId::None && frame.caller >= id) return false;
    if (frame.scope != ScopeId::None && !s.scopes.contains(frame.scope)) return false;
  }
  return strictly_ascending(s.running_frames, &RunningFrame::node) &&
         all_of(s.running_frames, [&](const RunningFrame& frame) {
           return s.address.contains(frame.node) && s.shape(frame.node) == Shape::Frame &&
                  s.stacks.contains(frame.stack);
         });
}

bool stores_are_sound(const Snapshot& s) {
  return strictly_ascending(s.stores, &Store::edge) && all_of(s.stores, [&](const Store& store) {
           return s.target.contains(store.edge) && s.stacks.contains(store.stack) &&
                  store.kind <= StoreKind::Last;
         });
}

bool buffers_are_sound(const Snapshot& s) {
  return strictly_ascending(s.buffers, &Buffer::node) &&
         strictly_ascending(s.tensors, &Tensor::node) &&
         all_of(s.buffers,
                [&](const Buffer& buffer) {
                  return s.address.contains(buffer.node) && has_string(s, buffer.device);
                }) &&
         all_of(s.tensors, [&](const Tensor& tensor) {
           return s.address.contains(tensor.node) && has_string(s, tensor.dtype) &&
                  (tensor.storage == NodeId::None || s.buffer(tensor.storage) != nullptr) &&
                  (tensor.rank == kNone ||
                   fits(tensor.first_dimension, tensor.rank, s.dimensions.size()));
         });
}

bool native_tables_are_sound(const Snapshot& s) {
  return strictly_ascending(s.payloads, &NativePayload::node) &&
         all_of(s.payloads,
                [&](const NativePayload& each) { return s.address.contains(each.node); }) &&
         strictly_ascending(s.lost_counts, &LostCount::node) &&
         all_of(s.lost_counts, [&](const LostCount& each) {
           return s.address.contains(each.node) && s.stacks.contains(each.stack);
         });
}

bool host_is_sound(const Snapshot& s, const HostState& host) {
  return host.totals.size() == 1 &&
         all_of(host.parts,
                [&](const HostPart& part) {
                  return part.use <= HostUse::Last && part.allocator <= Allocator::Last &&
                         has_string(s, part.name) && has_string(s, part.cpp_namespace);
                }) &&
         all_of(host.groups, [&](const NativeGroup& group) {
           return has_string(s, group.cpp_class) && has_string(s, group.cpp_namespace) &&
                  group.leaked_bytes <= group.bytes &&
                  (group.stack == StackId::None || s.stacks.contains(group.stack));
         });
}

bool histories_are_sound(const Snapshot& s) {
  return strictly_ascending(s.allocations, &Allocation::node) &&
         all_of(s.allocations,
                [&](const Allocation& each) {
                  return s.address.contains(each.node) && s.stacks.contains(each.stack);
                }) &&
         all_of(s.idle_variables, [&](const IdleVariable& each) {
           return (each.frame == NodeId::None || s.address.contains(each.frame)) &&
                  s.scopes.contains(each.scope) && has_string(s, each.name) &&
                  each.kind <= LabelKind::Last;
         });
}

bool timeline_is_sound(const Snapshot& s, const Timeline& timeline) {
  const auto is_stack = [&](StackId id) { return id == StackId::None || s.stacks.contains(id); };
  if (timeline.moments.size() != 1 || timeline.moment().block >= timeline.blocks.size() ||
      !has_string(s, timeline.moment().device))
    return false;
  for (uint32_t time = 0; time < timeline.size(); ++time) {
    const TimedBlock& block = timeline.blocks[time];
    const uint64_t most = time + 1 == timeline.size() ? kLargestRequest : kLargestTimedBlock;
    if (block.freed_before <= time || block.bytes > most || !is_stack(block.allocated_on) ||
        !is_stack(block.freed_on) ||
        (block.buffer != NodeId::None && s.buffer(block.buffer) == nullptr))
      return false;
  }
  return all_of(timeline.other_devices,
                [&](const DevicePeak& peak) { return has_string(s, peak.device); });
}

}  // namespace

std::optional<std::string_view> find_inconsistency(const Snapshot& snapshot) {
  if (!strings_are_sound(snapshot)) return "strings";
  if (!classes_are_sound(snapshot)) return "classes";
  if (!sources_are_sound(snapshot)) return "source sites";
  if (!nodes_are_sound(snapshot)) return "nodes";
  if (!edges_are_sound(snapshot)) return "edges";
  if (!stacks_are_sound(snapshot)) return "stacks";
  if (!stores_are_sound(snapshot)) return "stores";
  if (!buffers_are_sound(snapshot)) return "buffers";
  if (!native_tables_are_sound(snapshot)) return "native blocks";
  if (!histories_are_sound(snapshot)) return "allocations";
  if (snapshot.timeline && !timeline_is_sound(snapshot, *snapshot.timeline))
    return "blocks of the timeline";
  if (snapshot.host && !host_is_sound(snapshot, *snapshot.host)) return "parts of host memory";
  if (snapshot.gpu && !snapshot.gpu->is_sound()) return "GPU blocks";
  return std::nullopt;
}

}  // namespace unpin
