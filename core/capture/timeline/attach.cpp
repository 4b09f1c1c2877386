#include "capture/timeline/attach.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "snapshot/gpu_state.h"
#include "snapshot/running.h"
#include "snapshot/stack_interner.h"
#include "snapshot/timeline.h"

namespace unpin {
namespace {

using sampler::LoggedBlock;

StringId string_in(Snapshot& snapshot, std::string_view text) {
  for (const Buffer& buffer : snapshot.buffers) {
    if (snapshot.strings[buffer.device] == text) return buffer.device;
  }
  snapshot.strings.bytes.insert(snapshot.strings.bytes.end(), text.begin(), text.end());
  return snapshot.strings.ends.add(snapshot.strings.bytes.size());
}

/// Adds the log's stacks to those of a snapshot. Code that the snapshot lacks has no scope.
class LoggedStacks {
 public:
  LoggedStacks(Snapshot& snapshot, const TimelineLog& log) : snapshot_(snapshot), log_(log) {
    for (const NodeId node : snapshot.nodes()) {
      if (snapshot.shape(node) == Shape::Code && snapshot.scope(node) != ScopeId::None)
        scopes_[snapshot.address[node]] = snapshot.scope(node);
    }
    const Column<StackId, StackFrame> known = std::exchange(snapshot.stacks, {});
    for (const StackFrame& frame : known.values()) interner_.intern(frame, snapshot.stacks);
  }

  StackId operator[](uint16_t logged) {
    const auto [entry, is_new] = ids_.try_emplace(logged, StackId::None);
    if (!is_new) return entry->second;
    const std::span<const sampler::LoggedFrame> frames = log_.frames_of(logged);
    for (size_t index = frames.size(); index-- > 0;) {
      const sampler::LoggedFrame frame = frames[index];
      const auto scope = scopes_.find(Address{frame.code.value()});
      const bool is_known =
          scope != scopes_.end() && snapshot_.scopes[scope->second].line == frame.first_line;
      entry->second = interner_.intern(
          {entry->second, is_known ? scope->second : ScopeId::None, frame.line}, snapshot_.stacks);
    }
    return entry->second;
  }

 private:
  Snapshot& snapshot_;
  const TimelineLog& log_;
  absl::flat_hash_map<Address, ScopeId> scopes_;
  absl::flat_hash_map<uint16_t, StackId> ids_;
  StackInterner interner_;
};

/// The blocks of one device, on their way from the log to a timeline.
class Transcript {
 public:
  Transcript(Snapshot& snapshot, const TimelineLog& log, sampler::Device device)
      : snapshot_(snapshot), log_(log), device_(device), logged_(log.blocks()) {}

  /// `now` is a block of the log, or the end of the log.
  Timeline copy(uint32_t now) {
    const std::vector<NodeId> buffers = find_buffers(now);
    // Memory that is no buffer and stays to the end, such as a module's dict, is only background.
    const auto is_kept = [&](uint32_t index) {
      const LoggedBlock& block = logged_[index];
      const bool stays = block.freed_before == 0 || block.freed_before >= logged_.size();
      const bool is_background = device_ == sampler::Device::Host && stays && index < now &&
                                 is_live(index, now) && buffers[index] == NodeId::None &&
                                 !is_of_running_call(index, now);
      return block.device == device_ && block.bytes.value() <= kLargestTimedBlock && !is_background;
    };
    std::vector<uint32_t> times{0};
    for (uint32_t index = 0; index < logged_.size(); ++index)
      times.push_back(times.back() + uint32_t{is_kept(index)});
    LoggedStacks stacks(snapshot_, log_);
    Timeline timeline{{{times[now], string_in(snapshot_, name_of_device(device_))}}, {}, {}};
    timeline.blocks.reserve(times.back() + 1);
    for (uint32_t index = 0; index < logged_.size(); ++index) {
      if (times[index] == times[index + 1]) continue;
      const LoggedBlock block = logged_[index];
      const bool is_freed = block.freed_before > index && block.freed_before < times.size();
      timeline.blocks.push_back(
          {std::min(block.bytes.value(), kLargestTimedBlock),
           is_freed ? times[block.freed_before] : kNone, stacks[block.allocated_on],
           is_freed ? stacks[block.freed_on] : StackId::None, buffers[index]});
    }
    for (const TimelineLog::High& high : log_.highs()) {
      if (high.device != device_)
        timeline.other_devices.push_back(
            {high.bytes, string_in(snapshot_, name_of_device(high.device))});
    }
    timeline.moments.front().flags.set(MomentFlag::CutShort, log_.is_full());
    return timeline;
  }

 private:
  bool is_live(uint32_t index, uint32_t now) const {
    const uint32_t end = logged_[index].freed_before;
    return logged_[index].device == device_ && (end == 0 || end > now);
  }

  /// An operation's result and its scratch memory have no tensor yet.
  bool is_of_running_call(uint32_t index, uint32_t now) const {
    return now < logged_.size() && logged_[index].allocated_on == logged_[now].allocated_on;
  }

  /// For each block, the largest buffer in it.
  std::vector<NodeId> find_buffers(uint32_t now) const {
    std::map<uint64_t, uint32_t> live;
    for (uint32_t index = 0; index < logged_.size() && index <= now; ++index) {
      if (is_live(index, now)) live[logged_[index].address.value()] = index;
    }
    const std::string device = name_of_device(device_);
    std::vector<NodeId> found(logged_.size(), NodeId::None);
    for (const Buffer& buffer : snapshot_.buffers) {
      const auto next = live.upper_bound(raw(buffer.data));
      if (next == live.begin() || snapshot_.strings[buffer.device] != device) continue;
      const auto [start, index] = *std::prev(next);
      if (raw(buffer.data) - start >= logged_[index].bytes.value()) continue;
      if (found[index] == NodeId::None || snapshot_.buffer(found[index])->bytes < buffer.bytes)
        found[index] = buffer.node;
    }
    return found;
  }

  Snapshot& snapshot_;
  const TimelineLog& log_;
  sampler::Device device_;
  std::span<const LoggedBlock> logged_;
};

Timeline list_buffers_as_blocks(Snapshot& snapshot, const std::string& device) {
  Timeline timeline{{{0, string_in(snapshot, device), MomentFlag::NoHistory}}, {}, {}};
  for (const Buffer& buffer : snapshot.buffers) {
    if (buffer.device != timeline.moment().device || buffer.bytes > kLargestTimedBlock) continue;
    timeline.blocks.push_back({.bytes = buffer.bytes,
                               .allocated_on = snapshot.allocated_on(buffer.node),
                               .buffer = buffer.node});
  }
  return timeline;
}

void install(Snapshot& snapshot, Timeline timeline, const TimelineLog* log) {
  std::map<NodeId, StackId> stacks;
  for (const Allocation& known : snapshot.allocations) stacks[known.node] = known.stack;
  for (const TimedBlock& block : timeline.blocks) {
    if (block.buffer != NodeId::None && block.allocated_on != StackId::None)
      stacks[block.buffer] = block.allocated_on;
  }
  snapshot.allocations.clear();
  for (const auto& [node, stack] : stacks) snapshot.allocations.push_back({node, stack});
  if (log != nullptr)
    std::ranges::move(log->warnings(), std::back_inserter(snapshot.process.warnings));
  snapshot.timeline = std::make_shared<const Timeline>(std::move(timeline));
}

}  // namespace

void attach_allocator_trace(Snapshot& snapshot, const TimelineLog& log) {
  const std::span<const sampler::LoggedEvent> events = log.events();
  if (events.empty() || !snapshot.gpu || log.pid() != snapshot.process.pid) return;
  GpuState gpu = *snapshot.gpu;
  gpu.is_trace_cut_short = events.size() == sampler::kMostLoggedEvents;
  gpu.trace.clear();
  gpu.trace.reserve(events.size());
  const auto bytes_of = [](uint64_t bytes) { return std::min(bytes, kLargestEvent); };
  for (const sampler::LoggedEvent logged : events) {
    const EventKind kind{raw(logged.kind)};
    if (kind > EventKind::Last || logged.bytes == 0) continue;
    gpu.trace.push_back({Address{logged.address}, bytes_of(logged.bytes),
                         bytes_of(logged.reserved * sampler::kEventUnit),
                         bytes_of(logged.awaiting * sampler::kEventUnit), logged.stream,
                         logged.device, kind});
    gpu.trace.back()
        .flags.set(EventFlag::AfterEmptyCache, logged.is_after_empty_cache != 0)
        .set(EventFlag::AfterRetry, logged.is_after_retry != 0);
  }
  snapshot.gpu = std::make_shared<const GpuState>(std::move(gpu));
}

void attach_timeline(Snapshot& snapshot, const TimelineLog& log, const TimelineLog::Stop& stop,
                     bool ran_to_end) {
  const auto now = std::min<uint32_t>(stop.block, log.blocks().size());
  Timeline timeline = Transcript(snapshot, log, stop.device).copy(now);
  if (timeline.now() == timeline.size()) timeline.blocks.emplace_back();
  timeline.moments.front().flags.set(MomentFlag::RanToEnd, ran_to_end && !log.is_full());
  install(snapshot, std::move(timeline), &log);
  attach_allocator_trace(snapshot, log);
}

void attach_timeline_so_far(Snapshot& snapshot, const TimelineLog* log, const std::string& device,
                            std::optional<uint64_t> failed_bytes) {
  const std::optional<sampler::Device> logged = device_called(device);
  Timeline timeline;
  if (log != nullptr && logged && !log->is_full() && log->pid() == snapshot.process.pid)
    timeline = Transcript(snapshot, *log, *logged).copy(log->blocks().size());
  if (timeline.blocks.empty()) timeline = list_buffers_as_blocks(snapshot, device);
  timeline.moments.front().block = timeline.size();
  timeline.moments.front().flags.set(MomentFlag::Failure, failed_bytes.has_value());
  timeline.blocks.push_back({.bytes = std::min(failed_bytes.value_or(0), kLargestRequest),
                             .allocated_on = deepest_running_stack(snapshot)});
  install(snapshot, std::move(timeline), failed_bytes ? nullptr : log);
  if (log != nullptr) attach_allocator_trace(snapshot, *log);
}

}  // namespace unpin
