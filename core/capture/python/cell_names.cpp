#include "capture/python/cell_names.h"

#include <absl/container/flat_hash_map.h>

#include "snapshot/cells.h"
#include "snapshot/queries.h"

namespace unpin::python {

void name_cells(Walker& walker) {
  constexpr std::string_view kModule = "IPython.core.compilerop";
  if (walker.heap().globals_of(kModule) == Address::Null) return;
  Snapshot& draft = walker.draft();
  const Values& values = walker.values();
  const Instances compilers(draft, {{kModule, "CachingCompiler"}});
  absl::flat_hash_map<StringId, StringId> prompts;
  for (const NodeId node : draft.nodes()) {
    if (!compilers.contains(node)) continue;
    const NodeId numbers = draft.follow(node, "_filename_map");
    if (numbers == NodeId::None || draft.shape(numbers) != Shape::Dict) continue;
    const DictEntries entries = values.entries(draft.address[numbers]);
    for (uint64_t index = 0; index < entries.size(); ++index) {
      const std::string file = values.string(entries.key(index));
      const std::optional<uint32_t> number = values.small_integer(entries.value(index));
      if (number && !file.empty())
        prompts[walker.builder().string(file)] = walker.builder().string(cell_file(*number));
    }
  }
  for (Scope& scope : draft.scopes.values()) {
    if (const auto found = prompts.find(scope.file); found != prompts.end())
      scope.file = found->second;
  }
}

}  // namespace unpin::python
