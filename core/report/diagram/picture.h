#pragma once

#include <string>
#include <vector>

#include "analysis/diagnosis/finding.h"

namespace unpin {

/// The nodes and edges of a finding's traces, each once, for any format to draw.
struct Picture {
  static constexpr std::string_view kCycleColour = "#c2570c", kCutColour = "#c81e1e";

  struct Node {
    enum class Look : uint8_t { Plain, Start, InCycle, Buffer };

    NodeId id;
    Look look = Look::Plain;
    std::string title;
    std::string note;  // its size and device, or where it is defined
    std::string role;  // "(root)", for the start of a trace

    /// Those of the three that are not empty.
    std::vector<std::string> lines() const;
  };

  struct Edge {
    enum class Look : uint8_t { Plain, Uncertain, InCycle, Cut };

    EdgeId id;
    size_t from = 0;  // into `nodes`
    size_t to = 0;
    Look look = Look::Plain;
    std::string name;  // with a ✂ if it is to be cut
  };

  std::vector<Node> nodes;
  std::vector<Edge> edges;

  size_t index_of(NodeId node) const;
};

Picture picture_of(const Snapshot& snapshot, const Finding& finding);

Picture::Edge::Look look_of(const Snapshot& snapshot, const Hop& hop, bool in_cycle);

}  // namespace unpin
