#include "analysis/review/known_leaks.h"

#include <array>
#include <stdexcept>

#include "analysis/review/pattern.h"
#include "analysis/review/toml_entries.h"

namespace unpin {
namespace {

// The text of resources/known_leaks.toml.
constexpr std::string_view kText =
#include "known_leaks.inc"
    ;

constexpr auto kKnownLeakKeys =
    std::to_array<std::string_view>({"id", "library", "first_version", "last_version", "fixed_in",
                                     "summary", "workaround", "url", "edge", "file"});

struct Record {
  KnownLeak leak;
  Pattern edge;
  Pattern file;
};

std::vector<Record> read_records() {
  const auto entries = read_toml_entries(kText, "known_leaks.toml", "leak", kKnownLeakKeys);
  if (!entries) throw std::logic_error(entries.error().cause);
  std::vector<Record> records;
  for (const TomlEntry& entry : *entries) {
    for (const std::string_view key : kKnownLeakKeys) {
      if (key != "fixed_in" && entry[key].empty())
        throw std::logic_error("a known leak has no " + std::string(key));
    }
    records.push_back(
        {{entry["id"], entry["library"], entry["first_version"], entry["last_version"],
          entry["fixed_in"], entry["summary"], entry["workaround"], entry["url"]},
         Pattern(entry["edge"]),
         Pattern(entry["file"])});
  }
  return records;
}

const std::vector<Record>& records() {
  static const std::vector<Record> kRecords = read_records();
  return kRecords;
}

bool passes_through(const Snapshot& snapshot, const Finding& finding, const Pattern& file) {
  const auto is_from_file = [&](const Hop& hop) {
    const std::optional<Location> definition = definition_of(snapshot, hop.from);
    return definition && file.matches(definition->file);
  };
  return std::ranges::any_of(finding.traces, [&](const Trace& trace) {
    return std::ranges::any_of(trace.cycle, is_from_file) ||
           std::ranges::any_of(trace.path, is_from_file);
  });
}

}  // namespace

std::optional<KnownLeak> recognise(const Snapshot& snapshot, const Finding& finding) {
  if (finding.fixes.empty()) return std::nullopt;
  for (const Record& record : records()) {
    const auto has_its_edge = [&](const std::vector<std::string>& labels) {
      return std::ranges::any_of(
          labels, [&](const std::string& label) { return record.edge.matches(label); });
    };
    if ((has_its_edge(finding.fixes.front().labels()) ||
         std::ranges::any_of(finding.former_fixes, has_its_edge)) &&
        passes_through(snapshot, finding, record.file))
      return record.leak;
  }
  return std::nullopt;
}

std::vector<std::string> known_leak_ids() {
  std::vector<std::string> ids;
  for (const Record& record : records()) ids.push_back(record.leak.id);
  return ids;
}

}  // namespace unpin
