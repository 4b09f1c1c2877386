#include "analysis/review/suppressions.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

#include "analysis/diagnosis/signature.h"
#include "analysis/review/known_leaks.h"
#include "analysis/review/pattern.h"
#include "analysis/review/toml_entries.h"
#include "base/file.h"
#include "base/text.h"

namespace unpin {
namespace {

using By = Suppression::By;

// In the order of By.
constexpr auto kKeys = std::to_array<std::string_view>({"signature", "edge", "known", "reason"});
constexpr size_t kLargestFile = size_t{16} << 20U;

Result<Suppression> to_suppression(const TomlEntry& entry, const std::string& file) {
  const auto refuse = [&](std::string_view cause, std::string remedy) {
    return fail(fmt::format("{}:{}: {}.", file, entry.line, cause), std::move(remedy));
  };
  Suppression result{.file = printable(file), .line = entry.line, .reason = entry["reason"]};
  for (const By by : {By::Signature, By::Edge, By::Known}) {
    if (entry[to_string(by)].empty()) continue;
    if (!result.value.empty()) {
      return refuse(
          fmt::format("The entry has both '{}' and '{}'", to_string(result.by), to_string(by)),
          "Keep one of them, or make two entries.");
    }
    result.by = by;
    result.value = entry[to_string(by)];
  }
  if (result.value.empty()) {
    return refuse("The entry does not say what it suppresses",
                  R"(Add signature = "...", edge = "..." or known = "...".)");
  }
  if (result.reason.empty()) {
    return refuse("The entry has no reason",
                  R"(Add reason = "why this leak is accepted", for whoever reads the report.)");
  }
  if (result.by == By::Signature) {
    absl::AsciiStrToLower(&result.value);
    if (!looks_like_signature(result.value)) {
      return refuse(fmt::format("'{}' is not a signature", entry["signature"]),
                    "Give the 8 hex digits that a report with --check or --json has.");
    }
  }
  if (result.by == By::Known && std::ranges::count(known_leak_ids(), result.value) == 0) {
    return refuse(fmt::format("'{}' is not a known leak", result.value),
                  fmt::format("They are: {}.", fmt::join(known_leak_ids(), ", ")));
  }
  return result;
}

bool names(const Suppression& entry, const Finding& finding) {
  if (entry.by == By::Signature) return entry.value == finding.signature;
  return entry.by == By::Known && finding.known_leak && entry.value == finding.known_leak->id;
}

/// The entries that match a fix's edges, and the labels that none matches.
struct Cover {
  std::vector<Suppression*> entries;
  std::vector<std::string> rest;
};

Cover cover(std::span<const std::string> labels, std::span<Suppression> entries) {
  Cover result;
  for (const std::string& label : labels) {
    bool is_covered = false;
    for (Suppression& entry : entries) {
      if (entry.by != By::Edge || !Pattern(entry.value).matches(label)) continue;
      is_covered = entry.matched = true;
      if (std::ranges::count(result.entries, &entry) == 0) result.entries.push_back(&entry);
    }
    if (!is_covered) result.rest.push_back(label);
  }
  return result;
}

/// An accepted holder must not hide a new one, so it takes every edge of the first fix. A later fix
/// may cut below the holders, whoever they are. Returns why a match is not enough.
std::optional<std::string> suppress_by_edges(Finding& finding, std::span<Suppression> entries) {
  if (finding.fixes.empty()) return std::nullopt;
  Cover first = cover(finding.fixes.front().labels(), entries);
  if (finding.rest == HolderGroup::Rest::Native) first.rest.emplace_back("native code");
  if (first.rest.empty() && finding.suppressed_by.empty()) {
    for (const Suppression* entry : first.entries) finding.suppressed_by.push_back(*entry);
  }
  for (const Fix& fix : finding.fixes) {
    const Cover found = cover(fix.labels(), entries);
    if (found.entries.empty() || first.rest.empty() || !finding.fails_check()) continue;
    return fmt::format("{}:{} does not suppress leak {}, since {} holds it too.",
                       found.entries[0]->file, found.entries[0]->line, finding.signature,
                       fmt::join(first.rest, " and "));
  }
  return std::nullopt;
}

/// The entries that name the finding as an earlier release did.
std::vector<Suppression*> entries_for_former_names(const Finding& finding,
                                                   std::span<Suppression> entries) {
  std::vector<Suppression*> found;
  for (Suppression& entry : entries) {
    if (entry.by == By::Signature &&
        std::ranges::count(finding.former_signatures, entry.value) != 0)
      found.push_back(&entry);
  }
  if (finding.rest == HolderGroup::Rest::Native) return found;
  for (const std::vector<std::string>& labels : finding.former_fixes) {
    if (!found.empty()) break;
    const Cover covered = cover(labels, entries);
    if (covered.rest.empty()) found = covered.entries;
  }
  return found;
}

void suppress_by_former_names(Finding& finding, std::span<Suppression> entries,
                              std::vector<std::string>& warnings) {
  for (Suppression* entry : entries_for_former_names(finding, entries)) {
    entry->matched = true;
    finding.suppressed_by.push_back(*entry);
    const std::string value =
        entry->by == By::Signature || finding.first_edge() == nullptr
            ? fmt::format("signature = \"{}\"", finding.signature)
            : fmt::format("edge = \"{}\"",
                          fmt::join(finding.fixes.front().labels(), "\" and edge = \""));
    warnings.push_back(
        fmt::format("The suppression at {}:{} names its finding as an earlier unpin did. Write {}.",
                    entry->file, entry->line, value));
  }
}

}  // namespace

std::string_view to_string(By by) { return kKeys[raw(by)]; }

Result<std::vector<Suppression>> read_suppressions(const std::string& path) {
  const File file = File::open_for_reading(path);
  std::string text;
  if (!file.is_open() || !file.read_into(text, kLargestFile) || text.size() == kLargestFile) {
    return fail(fmt::format("Cannot read the suppressions in {}: {}.", path,
                            describe_errno(text.size() == kLargestFile ? EFBIG : errno)),
                "Give --suppressions, or UNPIN_SUPPRESSIONS, the path of a TOML file.");
  }
  const Result<std::vector<TomlEntry>> entries = read_toml_entries(text, path, "suppress", kKeys);
  if (!entries) return fail(entries.error());
  std::vector<Suppression> suppressions;
  for (const TomlEntry& entry : *entries) {
    Result<Suppression> suppression = to_suppression(entry, path);
    if (!suppression) return fail(suppression.error());
    suppressions.push_back(std::move(*suppression));
  }
  return suppressions;
}

std::vector<std::string> suppress(std::span<Finding> findings, std::span<Suppression> entries) {
  std::vector<std::string> warnings;
  for (Finding& finding : findings) {
    for (Suppression& entry : entries) {
      // An entry for a small part of a leak is still in use, and does not accept the rest.
      entry.matched |= entry.by == By::Signature &&
                       std::ranges::count(finding.merged_signatures, entry.value) != 0;
      if (!names(entry, finding)) continue;
      entry.matched = true;
      finding.suppressed_by.push_back(entry);
    }
    std::optional<std::string> refusal = suppress_by_edges(finding, entries);
    if (finding.suppressed_by.empty()) suppress_by_former_names(finding, entries, warnings);
    if (refusal && finding.suppressed_by.empty()) warnings.push_back(std::move(*refusal));
  }
  return warnings;
}

std::vector<std::string> describe_unmatched(std::span<const Suppression> entries) {
  std::vector<std::string> warnings;
  for (const Suppression& entry : entries) {
    if (entry.matched) continue;
    warnings.push_back(fmt::format("The suppression at {}:{} ({} {}) matched nothing here.",
                                   entry.file, entry.line, to_string(entry.by), entry.value));
  }
  return warnings;
}

}  // namespace unpin
