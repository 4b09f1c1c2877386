#include <absl/container/flat_hash_set.h>
#include <fmt/format.h>

#include <map>
#include <set>

#include "analysis/peak/finders.h"

namespace unpin {
namespace {

bool is_torch_function(const Snapshot& snapshot, ScopeId scope, std::string_view folder,
                       std::initializer_list<std::string_view> names) {
  if (scope == ScopeId::None) return false;
  const std::string_view name = scope_name(snapshot, scope);
  const std::string_view file = snapshot.strings[snapshot.scopes[scope].file];
  return std::ranges::count(names, name.substr(name.rfind('.') + 1)) != 0 &&
         file.substr(0, file.rfind('/')).ends_with(folder);
}

/// When the autograd engine was at work.
class BackwardPasses {
 public:
  explicit BackwardPasses(const PeakMoment& peak) : timeline_(peak.timeline) {
    const Snapshot& snapshot = peak.snapshot;
    for (const StackFrame& frame : snapshot.stacks.values()) {
      is_backward_.add(static_cast<uint8_t>(
          (frame.caller != StackId::None && has(frame.caller)) ||
          is_torch_function(snapshot, frame.scope, "/torch/autograd", {"backward", "grad"})));
    }
    for (uint32_t time = 0; time < timeline_.size(); ++time) {
      if (has(timeline_.blocks[time].allocated_on)) times_.push_back(time);
    }
  }

  /// On CUDA the engine has threads of its own, with no Python frame.
  bool has(StackId stack) const { return stack == StackId::None || is_backward_[stack] != 0; }

  /// Whether one ran while the block lived.
  bool meet(uint32_t index) const {
    const TimedBlock& block = timeline_.blocks[index];
    const auto next = std::ranges::lower_bound(times_, index);
    return (next != times_.end() && *next < block.freed_before) ||
           (block.is_freed() && has(block.freed_on));
  }

 private:
  const Timeline& timeline_;
  Column<StackId, uint8_t> is_backward_;
  std::vector<uint32_t> times_;
};

/// A block that is never freed has its answer only if the program ran to its end. Otherwise its
/// like in earlier rounds stand in for it.
bool is_never_used(const PeakMoment& peak, const BackwardPasses& passes, uint32_t block) {
  const Timeline& timeline = peak.timeline;
  if (passes.meet(block)) return false;
  if (timeline.blocks[block].is_freed() || timeline.moment().flags.has(MomentFlag::RanToEnd))
    return true;
  const uint32_t first = peak.rounds.like(block).front();
  return timeline.blocks[first].is_freed() && !passes.meet(first);
}

/// The user's frame to put under no_grad: the innermost that is outside every module's call, and
/// whose line is not also that of a forward pass that is differentiated.
std::optional<StackFrame> frame_for_no_grad(const PeakMoment& peak, StackId stack,
                                            const std::set<std::pair<ScopeId, uint32_t>>& needed) {
  const Snapshot& snapshot = peak.snapshot;
  std::optional<StackFrame> found;
  for (const StackId id : peak.rounds.frames_of(stack)) {
    const StackFrame& frame = snapshot.stacks[id];
    if (is_torch_function(snapshot, frame.scope, "/torch/nn/modules", {"_call_impl"})) break;
    if (frame.scope != ScopeId::None && snapshot.scopes[frame.scope].origin == Origin::User &&
        !needed.contains({frame.scope, frame.line}))
      found = frame;
  }
  return found;
}

std::set<std::pair<ScopeId, uint32_t>> differentiated_lines(const PeakMoment& peak,
                                                            const BackwardPasses& passes) {
  absl::flat_hash_set<StackId> seen;
  std::set<std::pair<ScopeId, uint32_t>> lines;
  for (const TimedBlock& block : peak.timeline.blocks) {
    if (!block.is_freed() || !passes.has(block.freed_on)) continue;
    for (StackId id = block.allocated_on; id != StackId::None && seen.insert(id).second;
         id = peak.snapshot.stacks[id].caller)
      lines.emplace(peak.snapshot.stacks[id].scope, peak.snapshot.stacks[id].line);
  }
  return lines;
}

/// With no graph, an activation lives until the operation after it has made its own result.
uint32_t time_after_next_result(const Timeline& timeline, uint32_t block) {
  uint32_t time = block + 1;
  while (time < timeline.now() && timeline.blocks[time].bytes < timeline.blocks[block].bytes / 8)
    ++time;
  return std::min(time + 1, timeline.now());
}

/// Whether the first of `activation`'s like that was made while a gradient lived outlived it.
bool is_outlived(const PeakMoment& peak, const TimedBlock& gradient, uint32_t born,
                 uint32_t activation) {
  const std::span<const uint32_t> like = peak.rounds.like(activation);
  const auto next = std::ranges::upper_bound(like, born);
  return next != like.end() && *next < gradient.freed_before &&
         peak.timeline.blocks[*next].freed_before > gradient.freed_before;
}

/// The line that drops the gradients, and the one in the same function that starts the forward
/// pass.
std::vector<Location> sites_of_late_clearing(const PeakMoment& peak, StackId clearing,
                                             StackId forward) {
  const Snapshot& snapshot = peak.snapshot;
  const std::vector<StackId> late = peak.rounds.frames_of(clearing),
                             early = peak.rounds.frames_of(forward);
  const auto [one, other] = std::ranges::mismatch(late, early);
  if (one != late.end() && other != early.end()) {
    const StackFrame &cleared = snapshot.stacks[*one], &begun = snapshot.stacks[*other];
    if (cleared.scope == begun.scope && cleared.scope != ScopeId::None)
      return {peak.location(cleared.scope, cleared.line), peak.location(begun.scope, begun.line)};
  }
  const std::optional<Location> site = line_on(snapshot, clearing);
  return site ? std::vector{*site} : std::vector<Location>();
}

/// The largest gradient, and the edges of them all.
std::pair<uint32_t, std::vector<const Link*>> gradients_at(const PeakMoment& peak) {
  const Snapshot& snapshot = peak.snapshot;
  uint32_t largest = kNone;
  std::vector<const Link*> links;
  for (const Link& link : peak.region.links) {
    const Buffer* buffer = buffer_behind(snapshot, peak.region.nodes[link.to]);
    const uint32_t block = buffer == nullptr ? kNone : peak.block_of(buffer->node);
    if (block == kNone || snapshot.shape(peak.region.nodes[link.from]) != Shape::Tensor ||
        snapshot.strings[snapshot.label(link.edge).name] != "grad")
      continue;
    links.push_back(&link);
    if (largest == kNone || buffer->bytes > peak.timeline.blocks[largest].bytes) largest = block;
  }
  return {largest, links};
}

}  // namespace

// Gradients that accumulate outlive the next forward pass's activations. Stale ones are dropped
// between that pass and its backward pass.
void find_stale_gradients(const PeakMoment& peak, Wastes& found) {
  const Timeline& timeline = peak.timeline;
  const auto [largest, links] = gradients_at(peak);
  if (links.empty()) return;
  const uint32_t known =
      timeline.blocks[largest].is_freed() ? largest : peak.rounds.like(largest).front();
  const TimedBlock& gradient = timeline.blocks[known];
  uint32_t forward = kNone;
  for (const auto& [edge, buffer] : saved_buffers(peak)) {
    const uint32_t activation = peak.block_of(buffer);
    if (activation > largest && gradient.is_freed() &&
        is_outlived(peak, gradient, known, activation))
      forward = std::min(forward, activation);
  }
  if (forward == kNone) return;
  Waste waste{.kind = WasteKind::StaleGradients, .edge = peak.edge_of(*links.front())};
  for (const Link* link : links) waste.cut.push_back(link->edge);
  waste.edge.source.sites =
      sites_of_late_clearing(peak, gradient.freed_on, timeline.blocks[forward].allocated_on);
  waste.advice =
      "The last step's gradients are kept through the forward pass, and then dropped unread. Call "
      "zero_grad() before the forward pass, or straight after the optimizer's step.";
  waste.time_for = [forward](uint32_t, uint32_t) { return forward; };
  found.push_back(std::move(waste));
}

void find_unused_graphs(const PeakMoment& peak, Wastes& found) {
  const std::vector<std::pair<EdgeId, NodeId>> saved = saved_buffers(peak);
  if (saved.empty()) return;
  const BackwardPasses passes(peak);
  const auto needed = differentiated_lines(peak, passes);
  std::map<ScopeId, Waste> by_function;
  for (const auto& [edge, buffer] : saved) {
    const uint32_t block = peak.block_of(buffer);
    // Weights and inputs are saved too, but their owners keep them.
    if (!is_never_used(peak, passes, block) || !peak.is_held_by_graph(buffer)) continue;
    const std::optional<StackFrame> frame =
        frame_for_no_grad(peak, peak.timeline.blocks[block].allocated_on, needed);
    Waste& waste = by_function[frame ? frame->scope : ScopeId::None];
    if (waste.edge.edges.label.empty()) waste.edge.edges.label = peak.holder_of(buffer);
    std::vector<Location>& sites = waste.edge.source.sites;
    if (frame && std::ranges::count(sites, peak.location(frame->scope, frame->line)) == 0)
      sites.push_back(peak.location(frame->scope, frame->line));
    if (!frame && sites.empty()) {
      const auto shared = frame_for_no_grad(peak, peak.timeline.blocks[block].allocated_on, {});
      if (shared) sites.push_back(peak.location(shared->scope, shared->line));
    }
    waste.cut.push_back(edge);
  }
  for (auto& [scope, waste] : by_function) {
    waste.kind = WasteKind::UnusedGraph;
    std::ranges::sort(waste.edge.source.sites, {}, &Location::line);
    waste.advice =
        "These activations are saved for a backward pass, and none comes while they live. Run the "
        "forward pass under torch.no_grad(); eval() alone does not do that.";
    if (scope == ScopeId::None && !waste.edge.source.sites.empty()) {
      waste.editing = Editing::ByHand;
      waste.advice +=
          " This line also makes graphs that are needed, so choose with torch.set_grad_enabled().";
    }
    waste.time_for = [&timeline = peak.timeline](uint32_t block, uint32_t) {
      return time_after_next_result(timeline, block);
    };
    found.push_back(std::move(waste));
  }
}

}  // namespace unpin
