#include "capture/host/block_uses.h"

#include "base/text.h"
#include "capture/host/unreachable_blocks.h"
#include "capture/malloc/glibc_arenas.h"
#include "capture/native_search/python_blocks.h"
#include "capture/target/ranges.h"
#include "snapshot/queries.h"

namespace unpin::host {
namespace {

AddressRange range_of(malloc::Block block) { return {block.start, block.start + block.size}; }

std::vector<AddressRange> host_buffers(python::Walker& walker) {
  const Snapshot& draft = walker.draft();
  std::vector<AddressRange> ranges;
  const auto add = [&](const Buffer& buffer) {
    if (buffer.data != Address::Null && is_host(draft, buffer.device))
      ranges.push_back({buffer.data, buffer.data + buffer.bytes});
  };
  std::ranges::for_each(draft.buffers, add);
  for (const python::Loan& loan : walker.loans()) add(loan.buffer);
  return united(std::move(ranges));
}

class UseFinder {
 public:
  explicit UseFinder(const Evidence& evidence)
      : evidence_(evidence),
        walker_(evidence.walker),
        heap_(*evidence.native.heap),
        search_(evidence.native.search),
        charges_(evidence.native.charges) {
    for (const LoadedLibrary& library : heap_.libraries())
      library_names_.push_back(name_of_file(walker_.builder(), library.path));
  }

  BlockUses run(Progress& progress) && {
    uses_.buffers = host_buffers(walker_);
    name_namespaces();
    uses_.of_chunks.reserve(heap_.chunks().size());
    for (uint32_t chunk = 0; chunk < heap_.chunks().size(); ++chunk)
      uses_.of_chunks.push_back(use_of(chunk));
    mark_buffers();
    uses_.in_fast_bins = malloc::glibc::chunks_in_fast_bins(walker_.memory(), heap_);
    for (const uint32_t chunk : uses_.in_fast_bins) uses_.of_chunks[chunk] = {HostUse::Free};
    list_mappings();
    if (evidence_.native.is_conclusive) mark_leaks(progress);
    return std::move(uses_);
  }

 private:
  /// A library's file may hold many others, as libtorch holds oneDNN. The namespace tells which.
  void name_namespaces() {
    constexpr uint64_t kWorthAName = uint64_t{4} << 10U;
    absl::flat_hash_map<const cpp::ClassInfo*, StringId> known;
    namespaces_.resize(search_.visits.size());
    for (const uint32_t index : charges_.parents_first) {
      const native_search::Visit& visit = search_.visits[index];
      if (visit.parent == kNone) continue;
      namespaces_[index] = namespaces_[visit.parent];
      const cpp::ClassInfo* type =
          charges_.bytes_below[index] < kWorthAName ? nullptr : class_in(evidence_, visit.start);
      if (type == nullptr) continue;
      const auto [entry, is_new] = known.try_emplace(type);
      if (is_new) entry->second = namespace_of(*type);
      if (entry->second != StringId::Empty) namespaces_[index] = entry->second;
    }
  }

  StringId namespace_of(const cpp::ClassInfo& type) {
    const std::string name = name_of(type);
    const size_t end = name.find_first_of(":<");
    const bool has_own = end != std::string::npos && name[end] == ':' && !name.starts_with("std::");
    return has_own ? walker_.builder().string(printable(name.substr(0, end))) : StringId::Empty;
  }

  Use use_of(uint32_t chunk) {
    const uint32_t visit = search_.visit_of_chunk[chunk];
    if (visit >= search_.visits.size()) {
      return {native_search::is_accounted_for(walker_, heap_.chunks()[chunk])
                  ? HostUse::PythonObjects
                  : HostUse::HeldOtherwise};
    }
    const auto [node, library] = charges_.holders[visit];
    if (node != NodeId::None)
      return {.use = HostUse::HeldByObjects, .name = walker_.draft().type(node).name};
    if (library == kNone)
      return {.use = HostUse::HeldOtherwise, .cpp_namespace = namespaces_[visit]};
    return {.use = HostUse::HeldByLibrary,
            .name = library_names_[library],
            .cpp_namespace = namespaces_[visit]};
  }

  /// A block's padding goes with its buffer. A library's pool with a few buffers in it does not.
  void mark_buffers() {
    for (const AddressRange& buffer : uses_.buffers) {
      const uint32_t chunk = heap_.chunk_at(buffer.start);
      if (chunk != kNone && buffer.size() >= heap_.chunks()[chunk].size / 2)
        uses_.of_chunks[chunk] = {HostUse::Buffers};
    }
  }

  void list_mappings() {
    if (!evidence_.samples) return;
    std::vector<AddressRange> known = uses_.buffers;
    for (const malloc::Heap& heap : heap_.heaps()) known.push_back(heap.range);
    for (const auto& [range, node] : charges_.mappings) known.push_back(range);
    for (const Registers& thread : evidence_.threads)
      known.push_back({thread.stack_pointer, thread.stack_pointer + 1});
    known.insert(known.end(), heap_.python_arenas().begin(), heap_.python_arenas().end());
    known.insert(known.end(), evidence_.frame_chunks.begin(), evidence_.frame_chunks.end());
    known = united(std::move(known));
    Address end{};
    for (const malloc::SampledBlock& sample : *evidence_.samples) {
      if (sample.kind != malloc::SampledBlock::Kind::Mapping || sample.start < end ||
          sample.size == 0 ||
          !parts_within({sample.start, sample.start + sample.size}, known).empty())
        continue;
      uses_.mapped.push_back({&sample});
      end = sample.start + sample.size;
    }
  }

  /// For each visit, whether a pointer into the depths of a block is on the way to it. That one may
  /// be stale, and all that lies behind it lost.
  std::vector<bool> visits_in_doubt() const {
    std::vector<bool> in_doubt(search_.visits.size());
    for (uint32_t chunk = 0; chunk < heap_.chunks().size(); ++chunk) {
      const uint32_t visit = search_.visit_of_chunk[chunk];
      const AddressRange block = range_of(heap_.chunks()[chunk]);
      if (visit >= search_.visits.size() || block.size() <= kGranule) continue;
      in_doubt[visit] =
          !is_near_start(walker_.memory().pointer(search_.visits[visit].pointer), block);
    }
    for (const uint32_t visit : charges_.parents_first) {
      if (const uint32_t parent = search_.visits[visit].parent; parent != kNone && in_doubt[parent])
        in_doubt[visit] = true;
    }
    return in_doubt;
  }

  bool may_be_lost(uint32_t chunk, const std::vector<bool>& in_doubt) const {
    const HostUse use = uses_.of_chunks[chunk].use;
    if (use == HostUse::PythonObjects || use == HostUse::Buffers || use == HostUse::Free)
      return false;
    const uint32_t visit = search_.visit_of_chunk[chunk];
    return visit < search_.visits.size()
               ? in_doubt[visit]
               : parts_within(range_of(heap_.chunks()[chunk]), uses_.buffers).empty();
  }

  /// A stale pointer may have led the search to the chunk, and had it charged to an object.
  void mark_lost(uint32_t chunk) {
    if (std::exchange(uses_.of_chunks[chunk], {HostUse::Leaked}).use != HostUse::HeldByObjects)
      return;
    const NodeId node = charges_.holders[search_.visit_of_chunk[chunk]].node;
    std::vector<NativePayload>& payloads = walker_.draft().payloads;
    const auto payload = std::ranges::lower_bound(payloads, node, {}, &NativePayload::node);
    if (payload == payloads.end() || payload->node != node) return;
    payload->blocks -= std::min(payload->blocks, 1U);
    payload->bytes -= std::min(payload->bytes, heap_.chunks()[chunk].size);
  }

  void mark_leaks(Progress& progress) {
    struct Candidate {
      AddressRange range;
      uint32_t chunk;
      BlockUses::Mapped* mapped;
    };
    std::vector<Candidate> candidates;
    const std::vector<bool> in_doubt = visits_in_doubt();
    std::vector<bool> is_root(heap_.chunks().size());
    for (uint32_t chunk = 0; chunk < heap_.chunks().size(); ++chunk) {
      if (may_be_lost(chunk, in_doubt)) {
        candidates.push_back({range_of(heap_.chunks()[chunk]), chunk, nullptr});
      } else {
        is_root[chunk] = uses_.of_chunks[chunk].use != HostUse::Free;
      }
    }
    const auto of_chunks = std::ssize(candidates);
    // CUDA reserves addresses by the terabyte, and the scan keeps a word for each candidate's page.
    constexpr uint64_t kLargestCandidate = uint64_t{16} << 30U;
    for (BlockUses::Mapped& each : uses_.mapped) {
      if (each.sample->size <= kLargestCandidate)
        candidates.push_back({range_of({each.sample->start, each.sample->size}), kNone, &each});
    }
    std::ranges::inplace_merge(candidates, candidates.begin() + of_chunks, {},
                               [](const Candidate& each) { return each.range.start; });
    std::vector<AddressRange> ranges(candidates.size());
    std::ranges::transform(candidates, ranges.begin(), &Candidate::range);
    const std::vector<bool> is_lost = find_unreachable(walker_, heap_, ranges, is_root,
                                                       uses_.buffers, evidence_.threads, progress);
    for (size_t index = 0; index < candidates.size(); ++index) {
      if (!is_lost[index]) continue;
      if (candidates[index].mapped != nullptr) {
        candidates[index].mapped->is_leaked = true;
      } else {
        mark_lost(candidates[index].chunk);
      }
    }
    std::erase_if(walker_.draft().payloads,
                  [](const NativePayload& payload) { return payload.bytes == 0; });
  }

  const Evidence& evidence_;
  python::Walker& walker_;
  const malloc::HeapMap& heap_;
  const native_search::PointerSearch& search_;
  const native_search::Charges& charges_;
  std::vector<StringId> library_names_;
  std::vector<StringId> namespaces_;  // by visit
  BlockUses uses_;
};

}  // namespace

BlockUses find_block_uses(const Evidence& evidence, Progress& progress) {
  return UseFinder(evidence).run(progress);
}

StringId name_of_file(SnapshotBuilder& builder, std::string_view path) {
  return builder.string(printable(file_name(path)));
}

const cpp::ClassInfo* class_in(const Evidence& evidence, Address block) {
  Memory& memory = evidence.walker.memory();
  const Address vtable = memory.pointer(block);
  const malloc::HeapMap& heap = *evidence.native.heap;
  const bool is_possible = raw(vtable) % platform::kWord == 0 && !heap.is_allocators(vtable) &&
                           heap.library_at(vtable) != nullptr;
  return is_possible ? evidence.rtti.class_of(block) : nullptr;
}

std::string name_of(const cpp::ClassInfo& type) {
  const std::string name = type.name();
  return type.is_control_block() ? std::string(cpp::first_template_argument(name)) : name;
}

}  // namespace unpin::host
