#include "layout/diagram.h"

#include <fmt/format.h>

#include "analysis/queries/neighbours.h"
#include "base/text.h"
#include "report/wording.h"

namespace unpin::gui {
namespace {

constexpr size_t kLongestLabel = 44;
// Graphviz takes seconds beyond this.
constexpr size_t kMostBoxes = 200, kMostArrows = 260;
// How much one double click reveals.
constexpr size_t kLinksAtOnce = 6, kEntriesAtOnce = 4, kHoldersAtOnce = 6;
// So few of a thing are clearer drawn than counted.
constexpr uint64_t kFew = 3;

class DiagramMaker {
 public:
  DiagramMaker(const RetentionGraph& retention, const Finding& finding, const Unfolding& unfolding)
      : retention_(retention),
        snapshot_(retention.snapshot()),
        finding_(finding),
        traces_(shown_traces(finding)),
        fixes_(is_owner(finding) ? std::span<const Fix>() : finding.fixes),
        unfolding_(unfolding) {}

  Diagram run() && {
    for (const Trace& trace : traces_) add_trace(trace);
    for (const auto& [entry, rest] : entries_) add_other_entries(entry, rest);
    add_missing_fix_edges();
    add_weak_keys();
    count_samples();
    for (const NodeId node : unfolding_.holders_of) add_holders(node);
    return std::move(diagram_);
  }

 private:
  size_t times(Fold fold) const {
    const auto found = unfolding_.times.find(fold);
    return found == unfolding_.times.end() ? 0 : found->second;
  }

  bool has_room() {
    diagram_.is_full |=
        diagram_.boxes.size() >= kMostBoxes || diagram_.arrows.size() >= kMostArrows;
    return !diagram_.is_full;
  }

  uint32_t add_box(Box box) {
    diagram_.boxes.push_back(std::move(box));
    return static_cast<uint32_t>(diagram_.boxes.size() - 1);
  }

  uint32_t box_of(NodeId node) {
    if (!box_of_.contains(node)) box_of_[node] = add_box(box_for(snapshot_, node));
    return box_of_[node];
  }

  uint32_t add_omitted(std::string title, std::optional<Fold> fold) {
    return add_box(
        {.look = Look::Omitted, .title = title, .tooltip = std::move(title), .fold = fold});
  }

  /// Makes a box stand for `count` objects.
  void stack(uint32_t index, uint64_t count, std::optional<Fold> fold) {
    Box& box = diagram_.boxes[index];
    Box stacked = box_for(snapshot_, box.node, count);
    stacked.role = box.role;
    stacked.cycle = box.cycle;
    stacked.fold = fold;
    box = std::move(stacked);
  }

  /// An edge to something immortal is in no RetentionGraph, though its container may be what grows.
  void name_cut_by_sample(Arrow& arrow) const {
    for (size_t fix = 0; fix < fixes_.size(); ++fix) {
      for (const FixEdge& edge : fixes_[fix].edges) {
        if (edge.sample != arrow.edge) continue;
        arrow.cuts.emplace(snapshot_, edge.edges);
        arrow.fixes |= 1U << fix;
      }
    }
  }

  /// Whether a fix cuts the arrow by its finer class.
  bool name_finer_cut(Arrow& arrow) const {
    const EdgeClassId id = class_of_edge(retention_, arrow.edge, &Link::finer_class);
    if (id == EdgeClassId::None) return false;
    const EdgeName finer(snapshot_, retention_.classes()[id]);
    for (size_t fix = 0; fix < fixes_.size(); ++fix) {
      for (const FixEdge& edge : fixes_[fix].edges) {
        if (EdgeName(snapshot_, edge.edges) == finer) arrow.fixes |= 1U << fix;
      }
    }
    if (arrow.fixes != 0) arrow.cuts = finer;
    return arrow.fixes != 0;
  }

  void name_cut(Arrow& arrow) const {
    const EdgeClassId id = class_of_edge(retention_, arrow.edge);
    if (id == EdgeClassId::None) return name_cut_by_sample(arrow);
    if (name_finer_cut(arrow) || !retention_.classes()[id].cuttable) return;
    const EdgeClass& own = retention_.classes()[id];
    arrow.cuts.emplace(snapshot_, own);
    if (own.sibling != EdgeClassId::None)
      arrow.twin.emplace(snapshot_, retention_.classes()[own.sibling]);
    for (size_t fix = 0; fix < fixes_.size(); ++fix) {
      for (const FixEdge& edge : fixes_[fix].edges) {
        const EdgeName name(snapshot_, edge.edges);
        if (arrow.twin == name && arrow.fixes == 0) std::swap(arrow.cuts, arrow.twin);
        if (arrow.cuts == name || arrow.twin == name) arrow.fixes |= 1U << fix;
      }
    }
  }

  Arrow* arrow_of(EdgeId edge) {
    const auto found = std::ranges::find(diagram_.arrows, edge, &Arrow::edge);
    return found == diagram_.arrows.end() ? nullptr : &*found;
  }

  void add_arrow(uint32_t from, uint32_t to, const Hop& hop) {
    if (arrow_of(hop.edge) != nullptr) return;
    const Label& label = snapshot_.label(hop.edge);
    Arrow arrow{.from = from,
                .to = to,
                .edge = hop.edge,
                .label = shorten(describe_hop(snapshot_, hop), kLongestLabel),
                .strength = label.strength,
                .is_inferred = label.flags.has(LabelFlag::Inferred)};
    name_cut(arrow);
    diagram_.arrows.push_back(std::move(arrow));
  }

  void add_hop(const Hop& hop) {
    const uint32_t from = box_of(hop.from);
    add_arrow(from, box_of(hop.to), hop);
  }

  /// Draws the first links of a chain one by one, and returns what is left of it.
  std::optional<Hop> unfold_chain(const Hop& hop) {
    const size_t wanted = kLinksAtOnce * times({Fold::Of::Chain, raw(hop.edge)});
    if (wanted == 0 && hop.repeats + hop.skipped > kFew) return hop;
    const std::vector<Hop> links = spell_out(retention_, hop);
    if (links.empty()) return hop;
    for (size_t index = 0; index < links.size(); ++index) {
      const size_t left = links.size() - index;
      if (left > kFew && (index >= wanted || !has_room())) {
        Hop rest = links[index];
        rest.to = hop.to;
        (hop.skipped == 0 ? rest.repeats : rest.skipped) += left - 1;
        return rest;
      }
      add_hop(links[index]);
    }
    return std::nullopt;
  }

  /// A run of like objects is one box; a mixed stretch is a box between its ends.
  void add_folded(const Hop& hop, Fold fold, bool is_last) {
    const uint32_t from = box_of(hop.from);
    if (hop.skipped != 0) {
      const uint32_t middle =
          add_omitted(counted(hop.repeats + hop.skipped - 1, "more object"), fold);
      add_arrow(from, middle, {.edge = hop.edge});
      diagram_.arrows.push_back({.from = middle, .to = box_of(hop.to)});
      return;
    }
    const bool ends_alike = class_name(snapshot_, hop.to) == class_name(snapshot_, hop.from);
    const bool takes_end = ends_alike && !is_last && box_of_.try_emplace(hop.to, from).second;
    stack(from, hop.repeats + uint64_t{takes_end}, fold);
    add_arrow(from, box_of(hop.to), {.edge = hop.edge});
  }

  void add_way(std::span<const Hop> hops, bool is_cycle) {
    for (size_t index = 0; index < hops.size(); ++index) {
      const Hop& hop = hops[index];
      if (arrow_of(hop.edge) != nullptr) continue;
      if (hop.repeats == 1 && hop.skipped == 0) {
        add_hop(hop);
        if (!is_cycle) entries_.emplace_back(hop, hops.subspan(index + 1));
      } else if (const std::optional<Hop> rest = unfold_chain(hop)) {
        add_folded(*rest, {Fold::Of::Chain, raw(hop.edge)}, index + 1 == hops.size());
      }
    }
  }

  void add_cycle(const Trace& trace) {
    const size_t first = diagram_.arrows.size();
    add_way(trace.cycle, true);
    const std::span<Arrow> arrows = std::span(diagram_.arrows).subspan(first);
    auto cycle = static_cast<uint32_t>(diagram_.cycles.size());
    for (const Hop& hop : trace.cycle) {
      if (Arrow* arrow = arrow_of(hop.edge)) arrow->in_cycle = true;
      cycle = std::min(cycle, diagram_.boxes[box_of(hop.from)].cycle);
    }
    if (cycle == diagram_.cycles.size()) {
      const bool counts = diagram_.cycles.empty() && finding_.instances > 1;
      diagram_.cycles.push_back(counts ? "dead cycle, 1 of " + format_count(finding_.instances)
                                       : "dead cycle");
    }
    for (Arrow& arrow : arrows) {
      arrow.in_cycle = true;
      // The way to the tensor leaves from the start, which so goes at the bottom.
      arrow.goes_up = arrow.from == box_of(trace.start) && arrow.to != arrow.from;
    }
    for (const Arrow& arrow : diagram_.arrows) {
      if (!arrow.in_cycle) continue;
      for (const uint32_t end : {arrow.from, arrow.to})
        diagram_.boxes[end].cycle = std::min(diagram_.boxes[end].cycle, cycle);
    }
  }

  void add_trace(const Trace& trace) {
    const bool is_new = !box_of_.contains(trace.start);
    const uint32_t start = box_of(trace.start);
    if (trace.from == Trace::From::NativeCode) {
      const std::string_view bracketed = role_of_native_start(snapshot_, trace.start);
      diagram_.boxes[start].role = bracketed.substr(1, bracketed.size() - 2);
      if (is_new && snapshot_.has(trace.start, NodeFlag::Lost)) add_leaked_reference(start);
    }
    if (!trace.cycle.empty()) add_cycle(trace);
    add_way(trace.path, false);
  }

  /// How many entries the container has, and how many of them are of the same class as `entry`.
  std::pair<uint64_t, uint64_t> count_entries(const Hop& entry) const {
    uint64_t all = 0, alike = 0;
    for (const EdgeId edge : snapshot_.edges(snapshot_.holder(entry.edge))) {
      if (snapshot_.label(edge).kind != snapshot_.label(entry.edge).kind) continue;
      ++all;
      alike += uint64_t{snapshot_.class_of[snapshot_.shown(snapshot_.target[edge])] ==
                        snapshot_.class_of[entry.to]};
    }
    return {all, alike};
  }

  void stack_entries(const Hop& first, uint64_t count, std::optional<Fold> fold) {
    if (!diagram_.boxes[box_of(first.to)].fold) stack(box_of(first.to), count, fold);
    std::string& label = arrow_of(first.edge)->label;
    if (first.is_cut && count == count_entries(first).first) {
      const bool are_keys = snapshot_.label(first.edge).kind == LabelKind::Key;
      label = fmt::format("all {} {}", format_count(count), are_keys ? "keys" : "entries");
    } else if (label.starts_with('[')) {
      label += fmt::format(" and {} more", format_count(count - 1));
    }
  }

  /// The entries beside the one on the way are counted on its box until they are unfolded.
  void add_other_entries(const Hop& entry, std::span<const Hop> rest) {
    if (finding_.targets.size() < 2 && !entry.is_cut) return;
    const std::vector<EdgeId> others = entries_like(retention_, entry);
    // The graph has only samples of plain objects, but a cut takes every entry.
    const LabelKind kind = snapshot_.label(entry.edge).kind;
    if (entry.is_cut && finding_.bytes == 0 && is_entry(kind) && kind != LabelKind::Native) {
      if (const uint64_t alike = count_entries(entry).second; alike > others.size() + 1)
        return stack_entries(entry, alike, std::nullopt);
    }
    if (others.empty() || (others.size() < kFew && !entry.is_cut)) return;
    // The ways to one tensor unfold together, level by level.
    const auto is_below = [&](const Hop& hop) { return is_entry(snapshot_.label(hop.edge).kind); };
    const Fold fold{Fold::Of::Entries,
                    static_cast<uint32_t>(std::ranges::count_if(rest, is_below))};
    if (times(fold) == 0) {
      return stack_entries(entry, others.size() + 1, fold);
    }
    for (size_t index = 0; index < others.size(); ++index) {
      Hop hop = hop_along(snapshot_, others[index]);
      hop.from = entry.from;
      add_hop(hop);
      if (index + 1 < others.size() && (index >= kEntriesAtOnce * times(fold) || !has_room()))
        return stack_entries(hop, others.size() - index, fold);
      for (const Hop& model : rest) {
        const std::optional<Hop> step = step_like(retention_, hop.to, model);
        if (!step) break;
        add_hop(hop = *step);
      }
    }
  }

  /// Says why one tensor's bytes are fewer than the headline's.
  void count_samples() {
    if (traces_.empty() || finding_.targets.size() < 2) return;
    Box& sample = diagram_.boxes[box_of(traces_.front().end())];
    if (sample.count == 1 && std::ranges::binary_search(finding_.targets, sample.buffer_node))
      sample.note += " · 1 of " + counted(finding_.targets.size(), "buffer");
  }

  /// A leaked count is no edge of the snapshot, but it is what must go.
  void add_leaked_reference(uint32_t held) {
    Arrow arrow{
        .from = add_omitted("native code", std::nullopt), .to = held, .label = "never released"};
    for (size_t fix = 0; fix < fixes_.size(); ++fix)
      arrow.fixes |= uint32_t{fixes_[fix].edges.empty()} << fix;
    diagram_.arrows.push_back(std::move(arrow));
  }

  /// A fix may cut a cycle at an edge that the shortest loop does not take.
  void add_missing_fix_edges() {
    for (const Fix& fix : fixes_) {
      for (const FixEdge& edge : fix.edges) {
        const EdgeName name(snapshot_, edge.edges);
        const auto shows = [&](const Arrow& arrow) {
          return arrow.cuts == name || arrow.twin == name;
        };
        if (edge.sample != EdgeId::None && std::ranges::none_of(diagram_.arrows, shows))
          add_hop(hop_along(snapshot_, edge.sample));
      }
    }
  }

  /// Shows the key that a weak-keyed value depends on, when it is in the picture.
  void add_weak_keys() {
    std::vector<Arrow> added;
    for (const Arrow& arrow : diagram_.arrows) {
      if (!arrow.needs_key()) continue;
      const auto key = box_of_.find(snapshot_.key_of(arrow.edge));
      if (key != box_of_.end() && key->second != arrow.from)
        added.push_back({.from = arrow.from,
                         .to = key->second,
                         .label = "its key (weak)",
                         .strength = Strength::Weak});
    }
    diagram_.arrows.insert(diagram_.arrows.end(), added.begin(), added.end());
  }

  void add_like_holders(uint32_t held, std::span<const EdgeId> edges) {
    const Fold fold{Fold::Of::LikeHolders, raw(edges.front())};
    for (size_t index = 0; index < edges.size(); ++index) {
      const Hop hop = hop_along(snapshot_, edges[index]);
      const size_t left = edges.size() - index;
      if (left > kFew && (index >= kHoldersAtOnce * times(fold) || !has_room())) {
        const uint32_t several = add_box(box_for(snapshot_, hop.from));
        stack(several, left, fold);
        add_arrow(several, held, hop);
        return;
      }
      add_arrow(box_of(hop.from), held, hop);
    }
  }

  void add_holders(NodeId node) {
    if (!box_of_.contains(node)) return;
    const uint32_t held = box_of(node);
    std::vector<std::vector<EdgeId>> groups = edges_into(snapshot_, node);
    for (std::vector<EdgeId>& edges : groups)
      std::erase_if(edges, [&](EdgeId edge) { return arrow_of(edge) != nullptr; });
    std::erase_if(groups, [](const std::vector<EdgeId>& edges) { return edges.empty(); });

    const Fold fold{Fold::Of::OtherHolders, raw(node)};
    size_t left = 0;
    for (size_t index = 0; index < groups.size(); ++index) {
      if (index < kHoldersAtOnce * (1 + times(fold)) && has_room()) {
        add_like_holders(held, groups[index]);
      } else {
        left += groups[index].size();
      }
    }
    if (left != 0)
      diagram_.arrows.push_back(
          {.from = add_omitted(counted(left, "more holder"), fold), .to = held});

    const uint32_t unexplained = retention_.ownership().unexplained_owners(node);
    if (diagram_.boxes[held].role.empty() && unexplained != 0) {
      const std::string title =
          counted(unexplained, snapshot_.has(node, NodeFlag::Lost) ? "leaked reference"
                                                                   : "unexplained reference");
      diagram_.arrows.push_back(
          {.from = add_omitted(title, std::nullopt), .to = held, .is_inferred = true});
    }
  }

  const RetentionGraph& retention_;
  const Snapshot& snapshot_;
  const Finding& finding_;
  std::vector<Trace> traces_;
  std::span<const Fix> fixes_;  // that are marked
  const Unfolding& unfolding_;
  Diagram diagram_;
  std::map<NodeId, uint32_t> box_of_;
  std::vector<std::pair<Hop, std::span<const Hop>>> entries_;  // a hop, and the way on from it
};

}  // namespace

Diagram make_diagram(const RetentionGraph& retention, const Finding& finding,
                     const Unfolding& unfolding) {
  return DiagramMaker(retention, finding, unfolding).run();
}

}  // namespace unpin::gui
