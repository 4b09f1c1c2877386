#include "report/diagram/picture.h"

#include <algorithm>

#include "report/wording.h"

namespace unpin {
namespace {

using NodeLook = Picture::Node::Look;
using EdgeLook = Picture::Edge::Look;

/// A node or an edge that several traces pass keeps the strongest of its looks.
class Painter {
 public:
  explicit Painter(const Snapshot& snapshot) : snapshot_(snapshot) {}

  void add(const Trace& trace) {
    const bool is_held = trace.from != Trace::From::Cycle;
    const size_t start = add_node(trace.start, is_held ? NodeLook::Start : NodeLook::Plain);
    if (is_held) {
      picture_.nodes[start].role =
          trace.from == Trace::From::Root ? "(root)" : role_of_native_start(snapshot_, trace.start);
    }
    for (const Hop& hop : trace.cycle) add_hop(hop, true);
    for (const Hop& hop : trace.path) add_hop(hop, false);
  }

  Picture finish() {
    for (Picture::Edge& edge : picture_.edges) {
      if (edge.look == EdgeLook::Cut) edge.name.insert(0, "✂ ");
    }
    return std::move(picture_);
  }

 private:
  size_t add_node(NodeId id, NodeLook look) {
    const size_t index = picture_.index_of(id);
    if (index == picture_.nodes.size()) {
      picture_.nodes.push_back(
          {.id = id,
           .look = buffer_behind(snapshot_, id) != nullptr ? NodeLook::Buffer : NodeLook::Plain,
           .title = describe_node(snapshot_, id),
           .note = note_on(snapshot_, id)});
    }
    picture_.nodes[index].look = std::max(picture_.nodes[index].look, look);
    return index;
  }

  void add_hop(const Hop& hop, bool in_cycle) {
    const size_t from = add_node(hop.from, NodeLook::Plain);
    const size_t to = add_node(hop.to, in_cycle ? NodeLook::InCycle : NodeLook::Plain);
    const EdgeLook look = look_of(snapshot_, hop, in_cycle);
    const auto known = std::ranges::find(picture_.edges, hop.edge, &Picture::Edge::id);
    if (known == picture_.edges.end()) {
      picture_.edges.push_back({hop.edge, from, to, look, describe_hop(snapshot_, hop)});
    } else {
      known->look = std::max(known->look, look);
    }
  }

  const Snapshot& snapshot_;
  Picture picture_;
};

}  // namespace

std::vector<std::string> Picture::Node::lines() const {
  std::vector lines{title, note, role};
  std::erase(lines, "");
  return lines;
}

size_t Picture::index_of(NodeId node) const {
  return std::ranges::find(nodes, node, &Node::id) - nodes.begin();
}

Picture picture_of(const Snapshot& snapshot, const Finding& finding) {
  Painter painter(snapshot);
  for (const Trace& trace : shown_traces(finding)) painter.add(trace);
  return painter.finish();
}

EdgeLook look_of(const Snapshot& snapshot, const Hop& hop, bool in_cycle) {
  if (hop.is_cut) return EdgeLook::Cut;
  if (in_cycle) return EdgeLook::InCycle;
  const Label& label = snapshot.label(hop.edge);
  return label.is_guess() || label.strength != Strength::Strong ? EdgeLook::Uncertain
                                                                : EdgeLook::Plain;
}

}  // namespace unpin
