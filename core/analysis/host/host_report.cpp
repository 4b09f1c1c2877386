#include "analysis/host/host_report.h"

#include <fmt/format.h>

#include <map>

#include "analysis/host/host_lines.h"
#include "base/text.h"

namespace unpin {
namespace {

/// Empty if the part's line says all that is known.
std::string label_of(const HostSummary::Part& part) {
  if (part.is_copied) {
    return part.use == HostUse::PythonObjects ? "Python objects"
           : part.use == HostUse::Buffers     ? "buffers"
                                              : "";
  }
  if (part.cpp_namespace.empty()) return part.name;
  return fmt::format("{}::*{}{}", part.cpp_namespace, part.name.empty() ? "" : " in ", part.name);
}

std::vector<HostHolder> largest_holders(const HostSummary& summary, size_t of_each) {
  constexpr uint64_t kLeastListed = uint64_t{1} << 20U;
  std::map<std::pair<std::string, std::string>, HostHolder> sums;
  const auto add = [&](const HostHolder& holder) {
    HostHolder& sum =
        sums.try_emplace({holder.line, holder.label}, HostHolder{holder.line, holder.label})
            .first->second;
    sum.bytes += holder.bytes;
    sum.count += holder.count;
  };
  std::ranges::for_each(summary.holders, add);
  for (const HostSummary::Part& part : summary.parts) {
    const bool has_blocks = part.use == HostUse::HeldByObjects ||
                            part.use == HostUse::HeldByLibrary || part.use == HostUse::Shared;
    add({std::string(line_of(part)), label_of(part), part.bytes, has_blocks ? part.count : 0});
  }
  std::vector<HostHolder> holders;
  for (const auto& [key, holder] : sums) {
    if (!holder.label.empty() && holder.bytes >= kLeastListed) holders.push_back(holder);
  }
  std::ranges::stable_sort(holders, std::greater(), &HostHolder::bytes);
  std::map<std::string, size_t> listed;
  std::erase_if(holders, [&](const HostHolder& holder) { return ++listed[holder.line] > of_each; });
  return holders;
}

}  // namespace

HostReport report_on_host(const HostSummary& summary, size_t holders_of_each) {
  HostReport report{summary.totals.resident_bytes,
                    unexplained_bytes(summary),
                    summary.totals.trim_frees_bytes,
                    summary.totals.lazy_free_bytes,
                    host_lines(summary),
                    largest_holders(summary, holders_of_each),
                    find_causes(summary)};
  if (summary.totals.is_from_kernel == 0) {
    report.warnings.emplace_back(
        "No kernel said which pages are resident, so every private page that could be read counts. "
        "Mapped files and shared memory are left out.");
  }
  return report;
}

Result<> check_has_host(const Snapshot& snapshot) {
  if (snapshot.host) return {};
  return fail("This snapshot is from a release that did not record host memory.",
              "Take a new one with `unpin snapshot`, or give --pid PID.");
}

HostReport account_for_host(RetentionGraph& retention, size_t holders_of_each) {
  const ProcessInfo& process = retention.snapshot().process;
  HostReport report = report_on_host(summarise_host(retention, false), holders_of_each);
  report.warnings.insert(report.warnings.end(), process.warnings.begin(), process.warnings.end());
  if (process.python_children != 0) {
    report.warnings.emplace_back(
        "Python processes run under this one, and are not counted. --children adds them.");
  }
  return report;
}

}  // namespace unpin
