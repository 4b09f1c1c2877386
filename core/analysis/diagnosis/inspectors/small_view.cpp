#include "analysis/diagnosis/inspector.h"

// A view keeps the whole of its buffer, however little of it the view covers.
namespace unpin::inspectors {
namespace {

constexpr Reason kWastefulView = known_shape("small view", EditKind::CopyView);

std::optional<Nomination> view_on_path(const Path& path) {
  if (!path.ends_in_small_view) return std::nullopt;
  return Nomination{path.steps.size() - 1,
                    {&kWastefulView, path_weight::kWastesBuffer,
                     "The views that are held cover at most a quarter of the buffer."}};
}

}  // namespace

const Inspector kSmallView{.on_live_path = view_on_path};

}  // namespace unpin::inspectors
