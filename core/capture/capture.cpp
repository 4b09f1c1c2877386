#include "capture/capture.h"

#include <fmt/format.h>

#include <chrono>

#include "base/text.h"
#include "capture/gpu/probe.h"
#include "capture/host/host_accounts.h"
#include "capture/malloc/copy_planner.h"
#include "capture/native_search/native_search.h"
#include "capture/pausing.h"
#include "capture/python/cell_names.h"
#include "capture/python/idle_variables.h"
#include "capture/python/naming.h"
#include "capture/python/origins.h"
#include "capture/python/packages.h"
#include "capture/python/readers.h"
#include "capture/python/roots.h"
#include "capture/python/sites.h"
#include "capture/python/stacks.h"
#include "capture/python/tracked.h"
#include "capture/reuse/same_heap.h"
#include "capture/runtimes/registry.h"
#include "capture/runtimes/torch/history.h"
#include "capture/sampler/births.h"
#include "capture/sampler/samples.h"
#include "capture/target/proc_files.h"

namespace unpin {
namespace {

using namespace std::chrono_literals;

constexpr int kMostTriesWithoutPayloads = 2;
constexpr uint64_t kTypicalObjectSize = 96;

/// The part that a capture has in a series which may repeat its snapshots.
struct Reuse {
  std::shared_ptr<const reuse::Baseline>& baseline;  // is used up, and left anew on success
  const Snapshot* last;
};

/// What a walk gives besides the draft.
struct Walked {
  std::optional<HostState> host;
  std::optional<reuse::MemoryUses> uses;
};

/// If a dump lacks some memory, that is the likelier cause of a failure, so it is reported instead.
Error explain_by_gaps(const Target& target, Error otherwise) {
  const std::vector<Error> gaps = target.gaps();
  if (gaps.empty()) return otherwise;
  return {"No Python interpreter could be read. " + gaps.front().cause, gaps.front().remedy};
}

native_search::Conditions conditions_of(Target& target, bool is_in_a_collection,
                                        ProcessInfo& process) {
  const std::vector<Error> gaps = target.gaps();
  for (const Error& gap : gaps) process.warnings.push_back(printable(gap.cause + " " + gap.remedy));
  if (const std::optional<std::string> effect = target.side_effect())
    process.warnings.push_back(*effect);
  if (is_in_a_collection && !target.dump()) {
    process.warnings.emplace_back(
        "The process was forked while another thread was collecting garbage. Its collector is "
        "still marked as running, so it will never run again, not even for gc.collect(). Fork "
        "before other threads start, or use the spawn start method.");
  } else if (is_in_a_collection) {
    process.warnings.emplace_back(
        "The core was taken in the middle of a garbage collection. Some dead objects may be "
        "missing or half cleared, and those shown may have been about to be freed.");
  }
  return {target.registers(), is_in_a_collection, !gaps.empty()};
}

Residency residency_of(Target& target, const Memory& memory) {
  std::optional<Residency> known;
  if (target.is_local()) {
    known = read_residency(live_thread_of(static_cast<pid_t>(target.pid())),
                           memory.architecture().page_size);
  }
  return known ? std::move(*known) : assume_residency(target, memory.mappings());
}

void record_history(python::Walker& walker, cpp::Rtti& rtti, const gpu::BlockContexts& contexts) {
  for (const Buffer& buffer : walker.draft().buffers) {
    const auto context = contexts.find(buffer.data);
    if (context == contexts.end()) continue;
    const StackId stack = torch::read_captured_traceback(walker, rtti, context->second);
    if (stack != StackId::None) walker.draft().allocations.push_back({buffer.node, stack});
  }
}

/// A huge mapping is mostly a reservation of addresses, so its object has only the pages in use.
void discount_reservations(const native_search::NativeMemory& native, const Residency& residency,
                           std::vector<NativePayload>& payloads) {
  constexpr uint64_t kLeastReservation = uint64_t{1} << 30U;
  for (const auto& [range, node] : native.charges.mappings) {
    if (range.size() < kLeastReservation) continue;
    const auto payload = std::ranges::find(payloads, node, &NativePayload::node);
    const uint64_t unused = range.size() - std::min(range.size(), residency.bytes_in(range));
    if (payload != payloads.end()) payload->bytes -= std::min(payload->bytes, unused);
  }
  std::erase_if(payloads, [](const NativePayload& payload) { return payload.bytes == 0; });
}

native_search::OtherWork naming_of(python::Walker& walker, const CaptureOptions& options,
                                   Progress& progress) {
  const auto name = [&] {
    progress.at("naming references");
    python::assign_origins(walker);
    python::name_edges(walker);
  };
  native_search::OtherWork work{.before_search = {}, .during_search = [&, name] {
                                  if (!options.preview) name();
                                  python::record_sites(walker, progress);
                                  python::record_idle_variables(walker);
                                }};
  if (options.preview) {
    work.before_search = [&, name](const native_search::Unsearched& rest) {
      name();
      if (walker.memory().is_sound())
        options.preview({walker.draft(), rest.cached_names, rest.native_bytes});
    };
  }
  return work;
}

Walked walk(python::Walker& walker, native_search::Conditions conditions,
            const Residency& residency, const gpu::BlockContexts& contexts,
            const CaptureOptions& options, Progress& progress) {
  Memory& memory = walker.memory();
  python::HeapView& heap = walker.heap();
  python::add_builtin_rules(heap);
  cpp::Rtti rtti(memory);
  Runtimes runtimes(heap, rtti);

  python::add_tracked_objects(walker, progress);
  python::Roots found = python::find_roots(heap);
  const uint32_t first_root = walker.draft().node_count();
  for (const auto& [address, type, detail] : found.roots) walker.add_root(address, type, detail);
  const IdRange<NodeId> roots(first_root, walker.draft().node_count());
  walker.read_all(progress);
  if (memory.failure()) return {};
  python::record_stacks(walker, roots);
  record_history(walker, rtti, contexts);
  std::optional<std::vector<malloc::SampledBlock>> samples = sampler::read_samples(walker);
  // Warn before the native search. It recognises objects by their headers alone, and the bad
  // references of a look-alike are no sign of damage.
  walker.warn_of_unread();
  conditions.shared_memory = residency.shared_memory;
  const native_search::NativeMemory native = native_search::explain_reference_counts(
      walker, rtti, runtimes.sought_classes(), found.frame_chunks, conditions,
      naming_of(walker, options, progress), progress);
  if (memory.failure()) return {};
  discount_reservations(native, residency, walker.draft().payloads);
  runtimes.finish(walker);
  python::record_packages(walker);
  python::name_cells(walker);
  if (samples) {
    sampler::record_births(*samples, walker.draft());
    sampler::record_allocations(*samples, walker.draft());
    std::erase_if(*samples, [](const malloc::SampledBlock& block) {
      return block.kind == malloc::SampledBlock::Kind::Device;
    });
  }
  Walked walked;
  if (options.accounts_for_host) {
    walked.host = host::account_for_host(
        {walker, rtti, native, residency, conditions.threads, found.frame_chunks, samples},
        progress);
  }
  if (walker.lists_claims())
    walked.uses = reuse::MemoryUses::of(walker, native, found.frame_chunks, roots);
  return walked;
}

uint64_t seconds_since_1970() { return std::chrono::system_clock::now().time_since_epoch() / 1s; }

void describe_process(Target& target, std::optional<HostState> host, Snapshot& draft) {
  if (host) {
    if (target.is_local()) host::add_surroundings(static_cast<pid_t>(target.pid()), *host);
    draft.host = std::make_shared<const HostState>(std::move(*host));
  }
  ProcessInfo& process = draft.process;
  process.pid = target.pid();
  process.captured_at = seconds_since_1970();
  if (const std::optional<DumpFile> dump = target.dump()) process.captured_at = dump->written_at;
  if (target.is_local()) process.started_at_ms = start_time_ms(static_cast<pid_t>(target.pid()));
}

struct Copied {
  std::unique_ptr<CopyChanges> changes;  // since the baseline, if they are known
  uint64_t expected_nodes = 0;
};

/// A process too large to copy stays stopped, and the walk fetches just the pages that it needs.
Copied copy_and_release(Memory& memory, const malloc::CopyPlanner& planner,
                        const Residency& residency, const reuse::Baseline* baseline,
                        TimedPause& pause, const CaptureOptions& options) {
  std::optional<CopyPlan> plan = planner.plan(memory.mappings());
  if (!plan) return {};
  Copied copied{nullptr, total_size(plan->copied) / kTypicalObjectSize};
  plan->unshared = residency.unshared();
  copied.changes = memory.copy(std::move(*plan), baseline != nullptr ? &baseline->copy : nullptr);
  pause.end();
  if (options.on_release && !memory.failure()) options.on_release();
  return copied;
}

std::shared_ptr<const reuse::Baseline> baseline_of(Memory& memory, reuse::Surroundings surroundings,
                                                   reuse::MemoryUses uses) {
  std::optional<CopyRecord> copy = memory.record_of_copy();
  if (!copy) return nullptr;
  return std::make_shared<const reuse::Baseline>(
      reuse::Baseline{std::move(*copy), std::move(surroundings), std::move(uses)});
}

/// Blocks that were left out of the copy as payloads, but turned out to hold pointers, are added to
/// `needed`. The snapshot must then be discarded and the capture repeated.
Result<Look> try_capture(Target& target, TimedPause& pause, std::vector<AddressRange>& needed,
                         const CaptureOptions& options, const Reuse* reuse, Progress& progress) {
  std::shared_ptr<const reuse::Baseline> baseline =
      reuse == nullptr ? nullptr : std::exchange(reuse->baseline, {});
  // To keep the pause short, all checks and preparations come before the target is stopped.
  Result<std::vector<Mapping>> mappings = target.mappings();
  if (!mappings) return fail(mappings.error());
  Memory memory(target, std::move(*mappings), options.spare);
  const Result<python::Interpreter> python = python::Interpreter::find(memory, target.pid());
  if (!python) return fail(explain_by_gaps(target, python.error()));
  const uint64_t spare_bytes = target.is_local() ? spare_memory() : 0;
  gpu::Probe gpu(target, memory);
  progress.at("copying memory");
  const malloc::CopyPlanner planner(target, memory.mappings(), needed);
  memory.prepare(planner.expected());
  gpu.ask_driver();

  if (const Result<> paused =
          pause_between_collections(target, *python, memory, gpu, pause, progress);
      !paused) {
    return fail(paused.error());
  }
  if (python->states(memory).empty() && !memory.failure()) {
    return fail(fmt::format("Python in process {} shut down during the capture.", target.pid()),
                "Run it again, and keep it alive until unpin has finished reading.");
  }
  SnapshotBuilder builder;
  ProcessInfo& process = builder.draft().process;
  process.resident_bytes = target.resident_bytes();
  // Reading a page can make it resident, so the kernel is asked first.
  const Residency residency = residency_of(target, memory);
  const auto [changes, expected_nodes] =
      copy_and_release(memory, planner, residency, baseline.get(), pause, options);
  if (residency.is_estimated) {
    process.warnings.emplace_back(
        "This kernel does not list a process's pages, as under gVisor. The pause is longer, "
        "reading can add to the resident memory, and the lines of `unpin memory` are estimates.");
  }
  const bool is_in_a_collection = python->is_collecting(memory);
  if (!pause.is_ours()) gpu.ask_driver();
  builder.draft().gpu = std::make_shared<const GpuState>(gpu.read(process.warnings));
  std::optional<reuse::Surroundings> surroundings;
  if (reuse != nullptr && !is_in_a_collection)
    surroundings.emplace(residency, *builder.draft().gpu, target.registers());
  if (changes && surroundings &&
      reuse::is_same_heap(memory, *python, *changes, *surroundings, *baseline, *reuse->last)) {
    reuse->baseline = std::move(baseline);
    return Repeat{seconds_since_1970(), process.resident_bytes};
  }
  baseline.reset();

  builder.expect_nodes(expected_nodes);
  python::Walker walker(memory, *python, builder);
  if (surroundings && memory.is_copied()) walker.list_claims(expected_nodes);
  auto [host, uses] = walk(walker, conditions_of(target, is_in_a_collection, process), residency,
                           gpu.contexts(), options, progress);
  if (is_in_a_collection && !target.dump()) process.collector_enabled = false;
  const bool could_have_changed = pause.microseconds() != 0;
  if (could_have_changed) std::ranges::copy(memory.misjudged(), std::back_inserter(needed));
  pause.end();
  if (const auto& failure = memory.failure()) return fail(*failure);

  if (surroundings && uses)
    reuse->baseline = baseline_of(memory, std::move(*surroundings), std::move(*uses));
  describe_process(target, std::move(host), builder.draft());
  process.python = python->version;
  process.spare_bytes = spare_bytes;
  process.paused_microseconds = pause.microseconds();
  return std::move(builder).finish();
}

Result<Look> capture_or_repeat(Target& target, const CaptureOptions& options, const Reuse* reuse,
                               Progress& progress) {
  TimedPause pause;
  std::vector<AddressRange> needed;
  for (int tries = 1;; ++tries) {
    const size_t known = needed.size();
    Result<Look> look = try_capture(target, pause, needed, options, reuse, progress);
    Snapshot* snapshot = look ? std::get_if<Snapshot>(&*look) : nullptr;
    if (snapshot != nullptr && options.births == Births::Omitted) snapshot->lost_counts.clear();
    if (!look || needed.size() == known) return look;
    if (options.on_retry) options.on_retry();
    if (reuse != nullptr) reuse->baseline.reset();
    if (tries == kMostTriesWithoutPayloads) needed = {{Address::Null, Address{UINT64_MAX}}};
  }
}

}  // namespace

Result<> check_readable(Target& target) {
  return target.mappings().and_then([&](std::vector<Mapping> mappings) {
    Memory memory(target, std::move(mappings));
    return python::Interpreter::find(memory, target.pid()).map([](const python::Interpreter&) {});
  });
}

bool may_run_python(Target& target) {
  Result<std::vector<Mapping>> mappings = target.mappings();
  if (!mappings) return true;
  Memory memory(target, std::move(*mappings));
  return python::Interpreter::may_be_loaded(memory) || memory.failure();
}

Result<Snapshot> capture(Target& target, Progress& progress, const CaptureOptions& options) {
  return capture_or_repeat(target, options, nullptr, progress).map([](Look&& look) {
    return std::get<Snapshot>(std::move(look));
  });
}

Result<Look> look_again(Target& target, Lookback& lookback, const Snapshot* last,
                        Progress& progress) {
  if (last == nullptr) lookback.baseline.reset();
  const Reuse reuse{lookback.baseline, last};
  return capture_or_repeat(target, {.spare = &lookback.spare},
                           lookback.may_repeat ? &reuse : nullptr, progress);
}

}  // namespace unpin
