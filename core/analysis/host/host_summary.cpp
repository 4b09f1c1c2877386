#include "analysis/host/host_summary.h"

#include <fmt/format.h>

#include <map>

#include "analysis/gpu/device_holders.h"
#include "analysis/growth/census.h"
#include "base/text.h"

namespace unpin {
namespace {

constexpr size_t kMostHoldersKept = 16;

void add_buffer_holders(RetentionGraph& retention, HostSummary& summary) {
  const Snapshot& snapshot = retention.snapshot();
  std::vector<NodeId> buffers;
  for (const Buffer& buffer : snapshot.buffers) {
    if (!is_host(snapshot, buffer.device)) continue;
    buffers.push_back(buffer.node);
    if (retention.life(buffer.node) != Life::Reachable) summary.dead_buffer_bytes += buffer.bytes;
  }
  for (const DeviceHolder& holder : rank_holders(retention, buffers, kMostHoldersKept)) {
    summary.holders.push_back({"buffers",
                               (is_dead_cycle(holder.kind) ? "dead cycle: " : "") + holder.label,
                               holder.bytes, holder.buffers.size()});
  }
}

/// The outermost containers with many entries, and single objects that are large.
void add_object_holders(const Snapshot& snapshot, const Census& census, HostSummary& summary) {
  constexpr uint64_t kManyEntries = 64, kLarge = uint64_t{1} << 20U;
  const Column<PlaceId, Place>& places = census.places();
  Column<PlaceId, uint64_t> bytes_below(places.size(), 0);
  for (uint32_t index = places.size(); index-- > 0;) {
    const Place& place = places[PlaceId{index}];
    bytes_below[PlaceId{index}] += place.tally.object_bytes;
    if (place.parent != PlaceId::None) bytes_below[place.parent] += bytes_below[PlaceId{index}];
  }
  Column<PlaceId, uint8_t> is_listed(places.size(), 0);
  for (const PlaceId id : places.ids()) {
    const Place& place = places[id];
    is_listed[id] = place.parent != PlaceId::None ? is_listed[place.parent] : 0;
    if (is_listed[id] != 0 || place.parent == PlaceId::None || bytes_below[id] < kLarge ||
        (place.tally.entries < kManyEntries && place.tally.object_bytes < kLarge))
      continue;
    is_listed[id] = 1;
    summary.holders.push_back(
        {"python/objects", census.name_of(snapshot, id), bytes_below[id], place.tally.entries});
  }
}

/// Says where most of each class's native bytes are: "ImagingCore at __main__.HISTORY[*].im".
void place_payloads(const Snapshot& snapshot, const Census& census, HostSummary& summary) {
  std::map<std::string_view, PlaceId> fullest;
  const auto bytes_at = [&](PlaceId id) { return census.places()[id].tally.native_bytes; };
  for (const NativePayload& payload : snapshot.payloads) {
    const PlaceId place = census.place_of(payload.node);
    if (place == PlaceId::None) continue;
    PlaceId& best = fullest.try_emplace(class_name(snapshot, payload.node), place).first->second;
    if (bytes_at(place) > bytes_at(best)) best = place;
  }
  for (HostSummary::Part& part : summary.parts) {
    const auto place = fullest.find(part.name);
    if ((part.use == HostUse::HeldByObjects || part.use == HostUse::MappedByObjects) &&
        place != fullest.end() && 2 * bytes_at(place->second) >= part.bytes)
      part.name += " at " + census.name_of(snapshot, place->second);
  }
}

/// Threads by the outermost function of the user's that they are in, or else by their innermost.
void add_stack_holders(const Snapshot& snapshot, HostSummary& summary) {
  absl::flat_hash_map<StackId, int64_t> innermost;
  for (const RunningFrame& frame : snapshot.running_frames) {
    ++innermost[frame.stack];
    --innermost[snapshot.stacks[frame.stack].caller];
  }
  std::map<std::string, uint64_t> threads;
  for (const auto& [top, count] : innermost) {
    ScopeId named = ScopeId::None;
    for (StackId id = top; count > 0 && id != StackId::None; id = snapshot.stacks[id].caller) {
      const ScopeId scope = snapshot.stacks[id].scope;
      if (scope != ScopeId::None &&
          (named == ScopeId::None || snapshot.scopes[scope].origin == Origin::User))
        named = scope;
    }
    if (named == ScopeId::None) continue;
    const Scope& scope = snapshot.scopes[named];
    threads[fmt::format("{} ({}:{})", without_locals(snapshot.strings[scope.name]),
                        file_name(snapshot.strings[scope.file]), scope.line)] += count;
  }
  const uint64_t average =
      summary.bytes_of({HostUse::Stacks}) / std::max<uint32_t>(summary.totals.threads, 1);
  for (const auto& [function, count] : threads) {
    if (count > 1)
      summary.holders.push_back({"stacks", "threads in " + function, count * average, count});
  }
}

void add_leaked_blocks(const Snapshot& snapshot, HostSummary& summary) {
  for (const NativeGroup& group : snapshot.host->groups) {
    if (group.leaked_bytes == 0) continue;
    std::string label(snapshot.strings[group.cpp_class]);
    if (label.empty())
      label = group.block_size == 0 ? "blocks of several sizes"
                                    : "blocks of " + format_bytes(group.block_size);
    if (const std::optional<NativeOrigin> origin = origin_of_stack(snapshot, group.stack))
      label += " from " + origin->library;
    summary.holders.push_back({group.is_mapped != 0 ? "anonymous/leaked" : "malloc/leaked",
                               std::move(label), group.leaked_bytes, group.blocks});
  }
}

}  // namespace

uint64_t HostSummary::bytes_of(std::initializer_list<HostUse> uses) const {
  uint64_t bytes = 0;
  for (const Part& part : parts) {
    if (!part.is_copied && std::ranges::count(uses, part.use) != 0) bytes += part.bytes;
  }
  return bytes;
}

void HostSummary::add(HostSummary other) {
  for (const auto amount : {&HostTotals::resident_bytes, &HostTotals::swapped_bytes,
                            &HostTotals::lazy_free_bytes, &HostTotals::trim_frees_bytes})
    totals.*amount += other.totals.*amount;
  trains |= other.trains;
  totals.threads += other.totals.threads;
  totals.was_searched &= other.totals.was_searched;
  // A family has the same descriptors and, since the fork, the same objects.
  totals.unmapped_shared_bytes =
      std::max(totals.unmapped_shared_bytes, other.totals.unmapped_shared_bytes);
  dead_buffer_bytes = std::max(dead_buffer_bytes, other.dead_buffer_bytes);
  std::ranges::move(other.parts, std::back_inserter(parts));
  std::erase_if(other.holders, [&](const HostHolder& holder) {
    return std::ranges::any_of(holders, [&](const HostHolder& known) {
      return known.line == holder.line && known.label == holder.label;
    });
  });
  std::ranges::move(other.holders, std::back_inserter(holders));
}

HostSummary summarise_host(const HostState& host) {
  HostSummary summary{host.totals.front()};
  for (const HostPart& part : host.parts) {
    summary.parts.push_back({part.use, part.allocator, part.is_copied != 0, "", "", part.count,
                             part.bytes, part.bytes_in_buffers});
  }
  return summary;
}

HostSummary summarise_host(RetentionGraph& retention, bool is_proportional) {
  const Snapshot& snapshot = retention.snapshot();
  HostSummary summary = summarise_host(*snapshot.host);
  summary.is_proportional = is_proportional;
  if (is_proportional) summary.totals.resident_bytes = summary.totals.proportional_bytes;
  for (size_t index = 0; index < summary.parts.size(); ++index) {
    const HostPart& part = snapshot.host->parts[index];
    summary.parts[index].name = snapshot.strings[part.name];
    summary.parts[index].cpp_namespace = snapshot.strings[part.cpp_namespace];
    if (is_proportional) summary.parts[index].bytes = part.proportional_bytes;
  }
  const Instances optimizers(snapshot, {{"torch.optim.optimizer", "Optimizer"}});
  for (const NodeId node : retention.as_captured().region.nodes)
    summary.trains |= optimizers.contains(node);
  const Census census(snapshot, retention.ownership(), retention.progress());
  add_buffer_holders(retention, summary);
  add_object_holders(snapshot, census, summary);
  place_payloads(snapshot, census, summary);
  add_stack_holders(snapshot, summary);
  add_leaked_blocks(snapshot, summary);
  return summary;
}

}  // namespace unpin
