#include "analysis/diagnosis/inspector.h"

// With nothing better known, cutting the first edge of a path frees all that is on the path.
namespace unpin::inspectors {
namespace {

std::optional<Nomination> first_from_root(const Path& path) {
  // A path that starts with an attribute starts inside an object that native code holds.
  const bool is_inside = path.edges(0).kind == LabelKind::Attribute;
  return Nomination{0,
                    {is_inside ? &reasons::kOwnData : &reasons::kOwner, path_weight::kLastResort,
                     "It is the outermost reference that your code can remove."}};
}

std::optional<Nomination> first_from_cycle(const Path& path) {
  if (path.steps.empty()) return std::nullopt;
  return Nomination{0,
                    {path.steps.front().reason, path_weight::kLastResort,
                     "It is the first reference out of the cycle that your code can remove."}};
}

}  // namespace

const Inspector kOutermostEdge{.on_live_path = first_from_root, .on_dead_path = first_from_cycle};

}  // namespace unpin::inspectors
