#include "analysis/diagnosis/signature.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <xxhash.h>

#include <set>

#include "analysis/diagnosis/finding.h"

namespace unpin {

std::string signature_of(std::string_view names) {
  return fmt::format("{:08x}", XXH32(names.data(), names.size(), 0));
}

std::string signature_of(const RetentionGraph& retention, const HolderGroup& group,
                         const Simulation& simulation) {
  std::set<std::string> parts;
  for (const Culprit& culprit : group.culprits)
    parts.insert(retention.classes()[culprit.edges].identity);
  // The same cycle is harmless in one place and a leak in another, so its ways out count.
  for (const Arc& arc : simulation.tree.dead_arcs) {
    const EdgeClassId id = simulation.region.links[arc.link].edge_class;
    const uint32_t cycle = simulation.tree.cycle_of[arc.from];
    if (cycle != kNone && cycle != simulation.tree.cycle_of[arc.to] && id != EdgeClassId::None) {
      parts.insert("out " + retention.classes()[id].identity);
    }
  }
  if (group.native_holder != ClassId::None)
    parts.insert(qualified_name(retention.snapshot(), group.native_holder));
  const bool has_bytes = retention.snapshot().buffer(group.targets.front()) != nullptr;
  return signature_of(fmt::format("{} {} {}\n{}", to_string(kind_of(group.life)), raw(group.rest),
                                  has_bytes, fmt::join(parts, "\n")));
}

bool looks_like_signature(std::string_view text) {
  return text.size() == 8 && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace unpin
