#include "report/wording.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "analysis/diagnosis/holder_names.h"
#include "base/text.h"
#include "patch/patch.h"

namespace unpin {
namespace {

/// Whether the edge is one of several entries of a Python container.
bool has_fellow_entries(const Snapshot& snapshot, EdgeId edge) {
  const LabelKind kind = snapshot.label(edge).kind;
  if (!is_entry(kind) || kind == LabelKind::Native) return false;
  for (const EdgeId other : snapshot.edges(snapshot.holder(edge))) {
    if (other != edge && snapshot.label(other).kind == kind) return true;
  }
  return false;
}

std::string nature_of_reachable(const Finding& finding) {
  std::string text = "held by " + brief_holder_of(finding);
  if (finding.instances > 1 && !finding.is_past())
    text = fmt::format("{} {}", counted(finding.instances, "item"), text);
  const bool has_edges = finding.first_edge() != nullptr;
  switch (finding.rest) {
    case HolderGroup::Rest::Native: return has_edges ? text + " · native code holds it too" : text;
    case HolderGroup::Rest::Fixed:
      return has_edges ? text + " · Python's own internals hold it too" : text;
    case HolderGroup::Rest::Untested: return text + " · it has more holders than unpin follows";
    case HolderGroup::Rest::Nothing: break;
  }
  return text;
}

}  // namespace

std::vector<Trace> shown_traces(const Finding& finding) {
  std::vector<Trace> traces = finding.traces;
  if (!is_owner(finding)) return traces;
  for (Trace& trace : traces) {
    for (Hop& hop : trace.path) hop.is_cut = false;
    for (Hop& hop : trace.cycle) hop.is_cut = false;
  }
  return traces;
}

std::string worth_of_owner(const Finding& finding) {
  const Fix& fix = finding.fixes.front();
  const uint64_t bytes = fix.frees_bytes + fix.frees_native_bytes;
  if (bytes == 0 || finding.is_past()) return "";
  return fmt::format("If {} let go, {} would be freed.", fix.edges.size() > 1 ? "they all" : "it",
                     format_bytes(bytes));
}

std::string edges_of(const Finding& finding, const Fix& fix) {
  constexpr size_t kMostNamed = 3;
  return fix.edges.empty() ? std::string(fix_without_edges(finding))
                           : list_of_holders(fix.labels(), kMostNamed);
}

std::string amount_of(const Snapshot& snapshot, std::span<const DeviceBytes> devices) {
  std::vector<std::string> parts;
  for (const DeviceBytes& device : devices) {
    parts.push_back(
        fmt::format("{} on {}", format_bytes(device.bytes), snapshot.strings[device.device]));
  }
  return fmt::format("{}", fmt::join(parts, " + "));
}

std::string amount_of(const Snapshot& snapshot, const Finding& finding) {
  std::string native = format_bytes(finding.native_bytes) + " of native memory";
  if (finding.is_native()) return native;
  if (finding.targets.empty() && finding.growth) return "nothing now";
  if (finding.native_bytes > std::max(finding.bytes / 10, finding.object_bytes))
    return finding.bytes == 0
               ? native
               : fmt::format("{} and {}", amount_of(snapshot, finding.devices), native);
  if (finding.bytes == 0 && finding.objects == 0) return counted(finding.targets.size(), "object");
  std::string objects = fmt::format("{} in {}", format_bytes(finding.object_bytes),
                                    counted(finding.objects, "object"));
  if (finding.bytes == 0) return objects;
  const std::string buffers = amount_of(snapshot, finding.devices);
  return finding.object_bytes > finding.bytes ? fmt::format("{} and {}", buffers, objects)
                                              : buffers;
}

std::string nature_of(const Snapshot& snapshot, const Finding& finding) {
  const std::string times =
      finding.instances > 1 ? fmt::format(" × {}", format_count(finding.instances)) : "";
  if (finding.is_native())
    return finding.kind == Kind::Refcount ? "never freed: nothing points at it"
                                          : "held by native code";
  if (finding.kind == Kind::Refcount) {
    return fmt::format("leaked reference count{} · {}", times,
                       finding.bytes == 0 && finding.objects == 0
                           ? "still in use, but can never be freed"
                           : "gc.collect() will not free it");
  }
  if (finding.kind == Kind::Uncollectable)
    return fmt::format("dead cycle{} · gc.collect() will not free it", times);
  if (finding.kind == Kind::Cycle) {
    return fmt::format("dead cycle{} · {}", times,
                       snapshot.process.collector_enabled
                           ? "freed only when the garbage collector next runs"
                           : "garbage collection is off, so only gc.collect() frees it");
  }
  return nature_of_reachable(finding);
}

std::string_view role_of_native_start(const Snapshot& snapshot, NodeId start) {
  if (snapshot.has(start, NodeFlag::Lost)) return "(nothing owns one of its references)";
  return snapshot.owners[start] == 0 ? "(native root)" : "(held by native code)";
}

std::string undecided(const LeakReport& report) {
  if (report.doubts.empty()) return "";
  return fmt::format("{}. {}", report.has_leak() ? "There may be more" : "Undecided",
                     fmt::join(report.doubts, " "));
}

std::string explained_share(const Accounting& sum) {
  // Rounded down, so that 100% means all.
  const auto share = [](uint64_t part, uint64_t whole) {
    const auto hundredths = static_cast<uint64_t>(10'000.0L * part / std::max<uint64_t>(whole, 1));
    return part == whole ? "100%" : fmt::format("{}.{:02}%", hundredths / 100, hundredths % 100);
  };
  return fmt::format(
      "Explained: unpin found the holder of {} of references and {} of buffer bytes.",
      share(sum.explained_references, sum.references), share(sum.explained_bytes, sum.bytes));
}

std::string short_location(const Location& location) {
  constexpr std::string_view kPackages = "-packages/";
  const std::string_view file = location.file;
  const size_t packages = file.rfind(kPackages);
  return fmt::format("{}:{}",
                     packages == std::string_view::npos ? file_name(file)
                                                        : file.substr(packages + kPackages.size()),
                     location.line);
}

std::string note_on(const Snapshot& snapshot, NodeId node) {
  if (const Buffer* buffer = buffer_behind(snapshot, node)) {
    const Tensor* tensor = snapshot.tensor(node);
    const bool is_view = tensor != nullptr && tensor->rank != kNone &&
                         snapshot.element_bytes(*tensor) < buffer->bytes;
    const std::optional<Location> made = allocation_site(snapshot, node);
    return fmt::format("{}{} on {}{}", is_view ? "view of " : "", format_bytes(buffer->bytes),
                       snapshot.strings[buffer->device],
                       made ? " · made at " + short_location(*made) : "");
  }
  const std::optional<Location> definition = definition_of(snapshot, node);
  return definition ? short_location(*definition) : "";
}

std::string describe_hop(const Snapshot& snapshot, const Hop& hop) {
  const Label& label = snapshot.label(hop.edge);
  std::string text = label.strength == Strength::WhileKeyLives ? "weak-keyed value"
                                                               : describe_edge(snapshot, hop.edge);
  if (hop.is_cut && hop.repeats == 1 && has_fellow_entries(snapshot, hop.edge))
    text = label.kind == LabelKind::Key ? "every key" : "every entry, such as " + text;
  if (hop.repeats > 1) text += fmt::format(" × {}", format_count(hop.repeats));
  if (label.is_guess() && label.strength != Strength::Weak) text += " (inferred)";
  if (label.strength == Strength::Weak) text += " (weak)";
  if (hop.skipped != 0) text += fmt::format(", then {}", counted(hop.skipped, "more reference"));
  return text;
}

std::string affected_by(const KnownLeak& leak) {
  return fmt::format("{} {} to {}; {}", leak.library, leak.first_version, leak.last_version,
                     leak.fixed_in.empty() ? "no fix is known" : "fixed in " + leak.fixed_in);
}

std::string heading_of(size_t number, const Fix& fix) {
  const uint64_t native =
      fix.frees_native_bytes > fix.frees_bytes / 10 ? fix.frees_native_bytes : 0;
  const uint64_t bytes = fix.frees_bytes + native;
  return fmt::format("Fix {}{}", number, bytes == 0 ? "" : " frees " + format_bytes(bytes));
}

std::string_view untried_remark(const Patch& patch) {
  return patch.is_for_peak ? "This edit has not been tried; `unpin fix --peak` does that."
                           : "This edit has not been tried; `unpin fix` does that.";
}

std::string remarks_on(const Patch& patch) {
  return patch.caveat + (patch.caveat.empty() ? "" : " ") +
         (patch.trial.empty() ? std::string(untried_remark(patch)) : patch.trial);
}

std::string_view fix_without_edges(const Finding& finding) {
  return finding.is_native() ? "free the blocks" : "release the reference";
}

std::string heading_of_evidence(const Finding& finding) {
  return fmt::format("Why ({})", to_string(finding.confidence));
}

std::string blame_of(const LibraryFault& library) {
  return fmt::format("This reference is made inside {}{}{}.", library.name,
                     library.version.empty() ? "" : " ", library.version);
}

std::vector<std::string> notes_on(const Finding& finding) {
  std::vector<std::string> notes;
  if (finding.verdict != Verdict::Held && !finding.evidence.empty()) {
    notes.push_back(
        fmt::format("{}: {}", heading_of_evidence(finding), fmt::join(finding.evidence, " ")));
  }
  if (finding.library && !finding.known_leak) {
    notes.push_back(
        fmt::format("{} Workaround: {}", blame_of(*finding.library), finding.library->workaround));
  }
  if (const auto& leak = finding.known_leak) {
    notes.push_back(fmt::format("Known leak {}: {}. {} Workaround: {} {}", leak->id,
                                affected_by(*leak), leak->summary, leak->workaround, leak->url));
  }
  for (const Suppression& entry : finding.suppressed_by)
    notes.push_back("Suppressed: " + entry.reason);
  return notes;
}

}  // namespace unpin
