#pragma once

namespace unpin {

/// What a text report does for an editor that shows it.
struct EditorAids {
  bool whole_paths = false;  // only these become links
  bool problems = false;     // each site of a leak again, as a compiler would give it
};

}  // namespace unpin
