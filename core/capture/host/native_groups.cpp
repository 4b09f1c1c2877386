#include "capture/host/native_groups.h"

#include <bit>
#include <cmath>
#include <map>

#include "base/text.h"

namespace unpin::host {
namespace {

using malloc::SampledBlock;

void add_blocks(NativeGroup& group, uint64_t size, uint64_t bytes, bool is_leaked) {
  group.block_size = group.bytes == 0 || group.block_size == size ? size : 0;
  group.blocks += std::max<uint64_t>(1, (bytes + size / 2) / std::max<uint64_t>(size, 1));
  group.bytes += bytes;
  if (is_leaked) group.leaked_bytes += bytes;
}

class Grouper {
 public:
  Grouper(const Evidence& evidence, const BlockUses& uses)
      : evidence_(evidence), heap_(*evidence.native.heap), uses_(uses) {}

  std::vector<NativeGroup> run() && {
    for (uint32_t chunk = 0; chunk < heap_.chunks().size(); ++chunk) {
      if (is_leaked(chunk)) magnitude_of(chunk).leaked_bytes += heap_.chunks()[chunk].size;
    }
    if (evidence_.samples) add_samples(*evidence_.samples);
    for (const auto& [sample, is_leaked] : uses_.mapped) {
      const uint64_t resident =
          evidence_.residency.bytes_in({sample->start, sample->start + sample->size});
      if (resident == 0) continue;
      NativeGroup& group = group_of(sample->stack);
      group.is_mapped = 1;
      add_blocks(group, resident, resident * std::max<uint64_t>(sample->weight / sample->size, 1),
                 is_leaked);
    }
    std::vector<NativeGroup> groups = without_stacks();
    for (const auto& [stack, group] : by_stack_) groups.push_back(group);
    return groups;
  }

 private:
  /// The leaked blocks whose sizes have one highest bit. Their bytes are known exactly, so samples
  /// only have to divide them, and a steady leak does not look uneven.
  struct Magnitude {
    uint64_t leaked_bytes = 0;
    uint64_t sampled_weight = 0;
  };

  bool is_leaked(uint32_t chunk) const { return uses_.of_chunks[chunk].use == HostUse::Leaked; }
  Magnitude& magnitude_of(uint32_t chunk) {
    return magnitudes_[std::bit_width(heap_.chunks()[chunk].size)];
  }
  NativeGroup& group_of(StackId stack) {
    return by_stack_.try_emplace(stack, NativeGroup{stack}).first->second;
  }

  StringId class_name_in(uint32_t chunk) {
    const cpp::ClassInfo* type = class_in(evidence_, heap_.chunks()[chunk].start);
    if (type == nullptr) return StringId::Empty;
    constexpr size_t kLongestName = 120;
    const auto [entry, is_new] = class_names_.try_emplace(type);
    if (is_new)
      entry->second =
          evidence_.walker.builder().string(shorten(printable(name_of(*type)), kLongestName));
    return entry->second;
  }

  void add_samples(std::span<const SampledBlock> samples) {
    std::vector<std::pair<const SampledBlock*, uint32_t>> placed;
    for (const SampledBlock& sample : samples) {
      const uint32_t chunk = heap_.chunk_at(sample.start);
      if (sample.kind != SampledBlock::Kind::Malloc || sample.stack == StackId::None ||
          chunk == kNone)
        continue;
      placed.emplace_back(&sample, chunk);
      if (is_leaked(chunk)) magnitude_of(chunk).sampled_weight += sample.weight;
    }
    for (const auto& [sample, chunk] : placed) {
      const Use& use = uses_.of_chunks[chunk];
      if (!is_leaked(chunk) && use.use != HostUse::HeldByLibrary &&
          use.use != HostUse::HeldOtherwise)
        continue;
      const auto [leaked_bytes, sampled_weight] = magnitude_of(chunk);
      const double scale = is_leaked(chunk)
                               ? static_cast<double>(leaked_bytes) /
                                     static_cast<double>(std::max<uint64_t>(sampled_weight, 1))
                               : 1;
      NativeGroup& group = group_of(sample->stack);
      add_blocks(group, sample->size, std::llround(scale * static_cast<double>(sample->weight)),
                 is_leaked(chunk));
      if (group.cpp_class == StringId::Empty) group.cpp_class = class_name_in(chunk);
      if (group.cpp_namespace == StringId::Empty) group.cpp_namespace = use.cpp_namespace;
    }
  }

  std::vector<NativeGroup> without_stacks() {
    constexpr size_t kMostKinds = 8;
    std::map<std::pair<StringId, uint64_t>, NativeGroup> alike;
    for (uint32_t chunk = 0; chunk < heap_.chunks().size(); ++chunk) {
      if (!is_leaked(chunk) || magnitude_of(chunk).sampled_weight != 0) continue;
      const uint64_t size = heap_.chunks()[chunk].size;
      const StringId type = class_name_in(chunk);
      NativeGroup& group = alike[{type, type == StringId::Empty ? size : 0}];
      group.cpp_class = type;
      add_blocks(group, size, size, true);
    }
    std::vector<NativeGroup> groups;
    groups.reserve(alike.size());
    for (const auto& [key, group] : alike) groups.push_back(group);
    std::ranges::stable_sort(groups, std::greater(), &NativeGroup::bytes);
    if (groups.size() <= kMostKinds) return groups;
    NativeGroup rest;
    for (const NativeGroup& group : std::span(groups).subspan(kMostKinds)) {
      rest.blocks += group.blocks;
      rest.leaked_bytes = rest.bytes += group.bytes;
    }
    groups.resize(kMostKinds);
    groups.push_back(rest);
    return groups;
  }

  const Evidence& evidence_;
  const malloc::HeapMap& heap_;
  const BlockUses& uses_;
  std::array<Magnitude, 65> magnitudes_{};
  std::map<StackId, NativeGroup> by_stack_;
  absl::flat_hash_map<const cpp::ClassInfo*, StringId> class_names_;
};

}  // namespace

std::vector<NativeGroup> group_native_blocks(const Evidence& evidence, const BlockUses& uses) {
  return Grouper(evidence, uses).run();
}

}  // namespace unpin::host
