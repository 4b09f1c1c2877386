// Prints a snapshot's graph for tests that hold it against the interpreter's own view:
//   N address owners is_root is_folded class
//   E target strength        (for each edge of the node above)

#include <fmt/format.h>

#include "snapshot/file/snapshot_file.h"

int main(int argc, char** argv) try {
  using namespace unpin;
  Progress progress;
  const Result<Snapshot> snapshot = load_snapshot(argc == 2 ? argv[1] : "", progress);
  if (!snapshot) {
    fmt::print(stderr, "{}\n", snapshot.error().cause);
    return 2;
  }
  const Snapshot& s = *snapshot;
  for (const NodeId node : s.nodes()) {
    fmt::print("N {} {} {:d} {:d} {}\n", raw(s.address[node]), s.owners[node],
               s.has(node, NodeFlag::Root), s.has(node, NodeFlag::Folded),
               s.strings[s.type(node).name]);
    for (const EdgeId edge : s.edges(node)) {
      fmt::print("E {} {}\n", raw(s.address[s.target[edge]]), s.holds(edge) ? "strong" : "weak");
    }
  }
  return 0;
} catch (const std::exception&) {
  return 2;
}
