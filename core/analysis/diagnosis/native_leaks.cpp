#include "analysis/diagnosis/native_leaks.h"

#include <fmt/format.h>

#include <map>

#include "analysis/diagnosis/signature.h"
#include "analysis/diagnosis/verdict.h"
#include "snapshot/host_state.h"

namespace unpin {
namespace {

/// Lines move with every edit, so a place is known by its functions.
std::string identity_of(const std::optional<NativeOrigin>& origin) {
  if (!origin) return "native blocks";
  const auto caller =
      std::ranges::find(origin->frames, Address::Null, &NativeOrigin::Frame::instruction);
  return fmt::format("native {} {} {}", origin->stem(), origin->function,
                     caller == origin->frames.end() ? "" : caller->function);
}

void add_kind(const Snapshot& snapshot, const NativeGroup& group, std::vector<BlockKind>& kinds) {
  const BlockKind kind{group.blocks, group.bytes, group.block_size,
                       std::string(snapshot.strings[group.cpp_class]), group.is_mapped != 0};
  const auto same = std::ranges::find_if(kinds, [&](const BlockKind& known) {
    return known.size == kind.size && known.cpp_class == kind.cpp_class &&
           known.is_mapped == kind.is_mapped;
  });
  if (same == kinds.end()) return kinds.push_back(kind);
  same->count += kind.count;
  same->bytes += kind.bytes;
}

/// `groups` have one identity.
Finding finding_of(const Snapshot& snapshot, std::span<const NativeGroup* const> groups,
                   uint64_t min_bytes) {
  Finding finding;
  uint64_t leaked_bytes = 0;
  for (const NativeGroup* group : groups) {
    finding.instances += group->blocks;
    finding.native_bytes += group->bytes;
    leaked_bytes += group->leaked_bytes;
    add_kind(snapshot, *group, finding.blocks);
  }
  std::ranges::stable_sort(finding.blocks, std::greater(), &BlockKind::bytes);
  const NativeGroup& largest = **std::ranges::max_element(groups, {}, &NativeGroup::bytes);
  finding.origin = origin_of_stack(snapshot, largest.stack);
  finding.cpp_namespace = snapshot.strings[largest.cpp_namespace];
  finding.signature = signature_of(identity_of(finding.origin));
  // Stale pointers hide a few of a leak's blocks.
  const bool is_lost = 2 * leaked_bytes >= finding.native_bytes;
  finding.kind = is_lost ? Kind::Refcount : Kind::Retained;
  finding.rest = is_lost ? HolderGroup::Rest::Nothing : HolderGroup::Rest::Native;
  finding.is_minor = !is_lost || finding.native_bytes < min_bytes;
  finding.fixes = {{.frees_native_bytes = finding.native_bytes,
                    .calls = calls_on_stack(snapshot, largest.stack)}};
  finding.verdict = verdict_on(snapshot, finding);
  return finding;
}

}  // namespace

std::vector<Finding> find_native_leaks(const Snapshot& snapshot, uint64_t min_bytes) {
  // Every library allocates a little for good as it is loaded.
  constexpr uint64_t kLeastListed = uint64_t{64} << 10U;
  if (!snapshot.host) return {};
  std::map<std::string, std::vector<const NativeGroup*>> by_identity;
  for (const NativeGroup& group : snapshot.host->groups)
    by_identity[identity_of(origin_of_stack(snapshot, group.stack))].push_back(&group);
  std::vector<Finding> findings;
  for (const auto& [identity, groups] : by_identity) {
    Finding finding = finding_of(snapshot, groups, min_bytes);
    if (finding.native_bytes >= kLeastListed) findings.push_back(std::move(finding));
  }
  return findings;
}

std::string_view remedy_for_native_cache(std::string_view cpp_namespace) {
  if (cpp_namespace != "dnnl" && cpp_namespace != "ideep") return {};
  return "oneDNN keeps a compiled primitive for each of the last 1,024 shapes. Set "
         "ONEDNN_PRIMITIVE_CACHE_CAPACITY=16 (and LRU_CACHE_CAPACITY=16 for PyTorch), or pad the "
         "inputs to a few shapes.";
}

}  // namespace unpin
