#include "analysis/queries/finding_names.h"

#include <fmt/format.h>

#include "analysis/diagnose.h"
#include "base/text.h"

namespace unpin {

std::optional<uint64_t> number_in(std::string_view name) {
  return parse_number(name.starts_with('#') ? name.substr(1) : name);
}

Result<Finding> finding_called(const Snapshot& snapshot, std::string_view name, LeakOptions options,
                               Progress& progress) {
  const std::optional<uint64_t> number = number_in(name);
  RetentionGraph retention(snapshot, progress);
  // Minor findings rank last, so listing them changes no other's number.
  for (const bool all : {false, true}) {
    options.all = all;
    std::vector<Finding> findings = diagnose(retention, options).findings;
    for (size_t index = 0; index < findings.size(); ++index) {
      if (findings[index].signature == name || number == index + 1)
        return std::move(findings[index]);
    }
  }
  return fail(fmt::format("There is no finding {}.", name), "`unpin leaks` lists them.");
}

Result<std::vector<std::string>> with_fixes_spelt_out(const Snapshot& snapshot,
                                                      std::span<const std::string> names,
                                                      Progress& progress) {
  std::vector<std::string> labels;
  for (const std::string& name : names) {
    // A bare number can be part of a label, as it is for the layers of a Sequential.
    const bool is_number = name.starts_with('#') && number_in(name);
    if (!is_number && !looks_like_signature(name)) {
      labels.push_back(name);
      continue;
    }
    const Result<Finding> finding = finding_called(snapshot, name, {}, progress);
    if (!finding) {
      if (is_number) return fail(finding.error());
      labels.push_back(name);
      continue;
    }
    if (finding->fixes.empty() || finding->fixes.front().edges.empty()) {
      return fail(fmt::format("Finding {} has no edge that can be cut.", name),
                  "`unpin why` shows what holds it.");
    }
    for (const FixEdge& edge : finding->fixes.front().all_edges())
      labels.push_back(edge.edges.label);
  }
  return labels;
}

}  // namespace unpin
