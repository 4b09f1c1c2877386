#include "capture/host/host_accounts.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>

#include "base/text.h"
#include "capture/host/native_groups.h"
#include "capture/host/page_ledger.h"
#include "capture/malloc/glibc_arenas.h"
#include "capture/sampler/samples.h"
#include "capture/target/proc_files.h"
#include "capture/target/ranges.h"
#include "snapshot/queries.h"

namespace unpin::host {
namespace {

using Backing = ResidentMapping::Backing;

/// Segments of shared memory are named by a counter or at random.
std::string without_numbers(std::string_view name) {
  std::string stem;
  for (const char letter : name) {
    if (!absl::ascii_isdigit(letter)) {
      stem += letter;
    } else if (!stem.ends_with('*')) {
      stem += '*';
    }
  }
  return stem;
}

class Accountant {
 public:
  Accountant(const Evidence& evidence, const BlockUses& uses)
      : evidence_(evidence),
        builder_(evidence.walker.builder()),
        heap_(*evidence.native.heap),
        uses_(uses) {}

  std::vector<HostPart> run() && {
    ledger_.add_layer();
    for (const AddressRange& buffer : uses_.buffers) ledger_.claim(buffer, {HostUse::Buffers});
    claim_pools();
    claim_chunks();
    claim_mappings();
    claim_heaps();
    find_tensors_and_stacks();
    for (const ResidentMapping& mapping : evidence_.residency.mappings) count(mapping);
    return std::move(ledger_).parts();
  }

 private:
  /// Which of a pool's blocks are free makes no difference, since all that were ever used are
  /// resident.
  void claim_pools() {
    ledger_.add_layer();
    for (const malloc::Pool& pool : heap_.pools())
      ledger_.claim({pool.first, pool[pool.blocks_in_use].start}, {HostUse::PythonObjects}, 0);
    ledger_.add_layer();
    for (const AddressRange& arena : heap_.python_arenas())
      ledger_.claim(arena, {HostUse::PythonFree});
  }

  void claim_chunks() {
    ledger_.add_layer();
    Address end{};
    for (size_t index = 0; index < heap_.chunks().size(); ++index) {
      const auto [start, size] = heap_.chunks()[index];
      // glibc's header goes with its block.
      const Address first = end + platform::kWord == start ? end : start;
      end = start + size;
      if (uses_.of_chunks[index].use != HostUse::Free)
        ledger_.claim({first, end}, uses_.of_chunks[index]);
    }
  }

  void claim_mappings() {
    ledger_.add_layer();
    if (evidence_.samples) {
      for (const AddressRange& range : sampler::own_memory(evidence_.walker.memory()))
        ledger_.claim(range,
                      {.use = HostUse::LibraryData, .name = builder_.string("unpin's sampler")});
    }
    ledger_.add_layer();
    for (const auto& [range, node] : evidence_.native.charges.mappings)
      ledger_.claim(range,
                    {.use = HostUse::MappedByObjects, .name = builder_.draft().type(node).name});
    ledger_.add_layer();
    for (const auto& [sample, is_leaked] : uses_.mapped) {
      if (is_leaked)
        ledger_.claim({sample->start, sample->start + sample->size}, {HostUse::LeakedMapping});
    }
    ledger_.add_layer();
    for (const AddressRange& frames :
         united({evidence_.frame_chunks.begin(), evidence_.frame_chunks.end()}))
      ledger_.claim(frames, {HostUse::Stacks}, 0);
  }

  void claim_heaps() {
    ledger_.add_layer();
    for (const malloc::glibc::HeapReader::Extent& extent : heap_.glibc_heaps()) {
      if (extent.arena != Address::Null)
        ledger_.claim({extent.top, extent.end}, {HostUse::FreeInThreadTop});
    }
    ledger_.add_layer();
    for (const malloc::Heap& heap : heap_.heaps()) {
      const LoadedLibrary* library = heap_.library_at(heap.library);
      const bool has_blocks = heap.role == malloc::Heap::Role::Blocks;
      ledger_.claim(heap.range,
                    {has_blocks ? HostUse::Free : HostUse::Bookkeeping, heap.allocator,
                     library == nullptr ? StringId::Empty : name_of_file(builder_, library->path)});
    }
    ledger_.add_layer();
    const Architecture& architecture = evidence_.walker.memory().architecture();
    for (const LoadedLibrary& library : heap_.libraries()) {
      ledger_.claim({library.range.start, architecture.round_up_to_page(library.range.end)},
                    {.use = HostUse::LibraryData, .name = name_of_file(builder_, library.path)});
    }
  }

  void find_tensors_and_stacks() {
    const Snapshot& draft = builder_.draft();
    const auto& mappings = evidence_.residency.mappings;
    absl::flat_hash_map<const Buffer*, uint64_t> in_views;
    for (const Tensor& tensor : draft.tensors) {
      if (const Buffer* buffer = draft.buffer(tensor.storage))
        in_views[buffer] += tensor.rank == kNone ? buffer->bytes : draft.element_bytes(tensor);
    }
    for (const auto& [buffer, bytes] : in_views)
      in_tensors_[holding(mappings, buffer->data)] += std::min(bytes, buffer->bytes);
    for (const Registers& thread : evidence_.threads)
      stacks_.insert(holding(mappings, thread.stack_pointer));
  }

  Use use_of_anonymous_pages(const ResidentMapping& mapping) {
    if (mapping.backing == Backing::Anonymous) {
      if (mapping.is_executable) return {HostUse::GeneratedCode};
      if (stacks_.contains(&mapping) || mapping.follows_guard) return {HostUse::Stacks};
    }
    return {.name = builder_.string(printable(mapping.name))};
  }

  Use use_of_backed_pages(const ResidentMapping& mapping) {
    if (heap_.library_at(mapping.range.start) != nullptr || mapping.name.starts_with("[v"))
      return {.use = HostUse::Library, .name = name_of_file(builder_, mapping.name)};
    if (mapping.backing == Backing::SharedMemory)
      return {.use = HostUse::Shared,
              .name = builder_.string(without_numbers(printable(mapping.name)))};
    return {.use = mapping.backing == Backing::Device ? HostUse::Device : HostUse::File,
            .name = builder_.string(printable(mapping.name))};
  }

  void count(const ResidentMapping& mapping) {
    const uint64_t anonymous_share =
        mapping.runs.empty() ? 0 : ledger_.count_runs(mapping, use_of_anonymous_pages(mapping));
    if (mapping.resident_bytes == mapping.anonymous_bytes) return;
    HostPart& part = ledger_.add(
        use_of_backed_pages(mapping), mapping.resident_bytes - mapping.anonymous_bytes,
        mapping.proportional_bytes - std::min(mapping.proportional_bytes, anonymous_share));
    if (const auto found = in_tensors_.find(&mapping); found != in_tensors_.end())
      part.bytes_in_buffers += found->second;
  }

  const Evidence& evidence_;
  SnapshotBuilder& builder_;
  const malloc::HeapMap& heap_;
  const BlockUses& uses_;
  PageLedger ledger_;
  absl::flat_hash_map<const ResidentMapping*, uint64_t> in_tensors_;
  absl::flat_hash_set<const ResidentMapping*> stacks_;
};

}  // namespace

HostState account_for_host(const Evidence& evidence, Progress& progress) {
  progress.at("accounting for host memory");
  const Residency& residency = evidence.residency;
  const BlockUses uses = find_block_uses(evidence, progress);
  HostTotals totals{.swapped_bytes = residency.swapped_bytes,
                    .lazy_free_bytes = residency.lazy_free_bytes,
                    .threads = static_cast<uint32_t>(evidence.threads.size()),
                    .is_from_kernel = residency.is_from_kernel,
                    .was_sampled = evidence.samples.has_value(),
                    .was_searched = evidence.native.is_conclusive};
  for (const ResidentMapping& mapping : residency.mappings) {
    totals.resident_bytes += mapping.resident_bytes;
    totals.proportional_bytes += mapping.proportional_bytes;
  }
  for (const AddressRange& pages : malloc::glibc::pages_to_trim(
           evidence.walker.memory().architecture(), *evidence.native.heap, uses.in_fast_bins))
    totals.trim_frees_bytes += residency.bytes_in(pages);
  return {{totals}, Accountant(evidence, uses).run(), group_native_blocks(evidence, uses)};
}

void add_surroundings(pid_t pid, HostState& host) {
  HostTotals& totals = host.totals.front();
  uint64_t mapped = 0;
  for (const HostPart& part : host.parts) mapped += part.use == HostUse::Shared ? part.bytes : 0;
  const uint64_t open = open_shared_memory(pid);
  totals.unmapped_shared_bytes = open - std::min(open, mapped);
  // Version 1 states the absence of a limit as nearly the largest number.
  constexpr uint64_t kNoLimit = uint64_t{1} << 62U;
  for (const Cgroup& group : cgroups_of(std::to_string(pid), "")) {
    if (group.limit == 0 || group.limit >= kNoLimit) continue;
    totals.cgroup = {group.limit, group.used, group.anonymous, group.shared,
                     group.inactive_cache + group.active_cache};
    break;
  }
}

}  // namespace unpin::host
