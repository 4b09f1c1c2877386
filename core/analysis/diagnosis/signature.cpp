#include "analysis/diagnosis/signature.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <xxhash.h>

#include <set>

#include "analysis/diagnosis/finding.h"
#include "analysis/retention/generated_names.h"
#include "base/text.h"

namespace unpin {
namespace {

std::string hash_of(std::string_view names) {
  // Signatures are older than the escapes of invisible characters.
  const std::string text = unescape_invisible(names);
  return fmt::format("{:08x}", XXH32(text.data(), text.size(), 0));
}

std::set<std::string> names_in(const RetentionGraph& retention, const HolderGroup& group,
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
  return parts;
}

std::string hash_of(const RetentionGraph& retention, const HolderGroup& group,
                    const std::set<std::string>& parts) {
  const bool has_bytes = retention.snapshot().buffer(group.targets.front()) != nullptr;
  return hash_of(fmt::format("{} {} {}\n{}", to_string(kind_of(group.life)), raw(group.rest),
                             has_bytes, fmt::join(parts, "\n")));
}

}  // namespace

std::string signature_of(std::string_view names) { return hash_of(without_addresses(names)); }

std::string signature_of(const RetentionGraph& retention, const HolderGroup& group,
                         const Simulation& simulation) {
  std::set<std::string> parts;
  for (const std::string& name : names_in(retention, group, simulation))
    parts.insert(without_addresses(name));
  return hash_of(retention, group, parts);
}

std::string signature_with_addresses(std::string_view names) { return hash_of(names); }

std::string signature_with_addresses(const RetentionGraph& retention, const HolderGroup& group,
                                     const Simulation& simulation) {
  return hash_of(retention, group, names_in(retention, group, simulation));
}

bool looks_like_signature(std::string_view text) {
  return text.size() == 8 && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace unpin
