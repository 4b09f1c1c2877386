#include <fmt/format.h>

#include <set>

#include "base/text.h"
#include "report/family.h"
#include "report/text/text_page.h"

namespace unpin {
namespace {

using Roles = std::vector<const ProcessRole*>;

bool is_news_in_job(const Finding& finding) {
  return finding.fails_check() || (finding.is_growing_suspect() && finding.suppressed_by.empty());
}

void add_role(Roles& roles, const ProcessRole* role) {
  if (std::ranges::count(roles, role) == 0) roles.push_back(role);
}

/// One process's report, which stands for all that have its findings.
struct FamilySection {
  const RelativeReport* relative = nullptr;
  Roles processes;
};

std::vector<FamilySection> sections_of_family(const StepsReport& report) {
  std::vector<FamilySection> sections;
  for (const FamilyFinding& each : findings_of_family(report)) {
    if (!is_news_in_job(*each.finding)) continue;
    auto section = std::ranges::find(sections, each.relative, &FamilySection::relative);
    if (section == sections.end()) section = sections.insert(section, {each.relative, {}});
    for (const ProcessRole* role : each.processes) add_role(section->processes, role);
  }
  return sections;
}

std::string heading_of(const FamilySection& section, const ProcessRole& role) {
  if (section.processes.size() < 2) return fmt::format("In {}:", role.describe());
  const Roles others(section.processes.begin() + 1, section.processes.end());
  return fmt::format("In {}, and likewise in {}:", role.describe(), describe_processes(others));
}

void write_other_processes(Page& page, const StepsReport& report, Roles shown) {
  Roles clean, brief;
  const auto sort_out = [&](const StepsReport& own) {
    const bool is_unsure = std::ranges::any_of(own.findings, [](const Finding& finding) {
      return !finding.is_minor && finding.growth->trend == Trend::Unsure;
    });
    if (std::ranges::count(shown, &*own.role) == 0)
      (own.judged_steps < 2 || is_unsure ? brief : clean).push_back(&*own.role);
  };
  sort_out(report);
  for (const RelativeReport& relative : report.relatives) sort_out(relative.report);
  if (!clean.empty()) page.line(fmt::format("No leak in {}.", describe_processes(clean)));
  if (!brief.empty())
    page.line(fmt::format("Too few steps were seen of {} to tell.", describe_processes(brief)));
}

}  // namespace

std::string to_text(const Snapshot& snapshot, const StepsReport& report, TextStyle style) {
  Page page(snapshot, style);
  std::vector<FamilySection> sections;
  if (!report.relatives.empty()) sections = sections_of_family(report);
  const bool shows_first = std::ranges::count(sections, nullptr, &FamilySection::relative) != 0;
  const bool has_more_to_say = report.shows_all || report.proofs || report.moment || report.peak;
  if (sections.empty() || (!shows_first && has_more_to_say)) sections.emplace_back();

  Roles shown;
  for (const FamilySection& section : sections) {
    const RelativeReport* relative = section.relative;
    const StepsReport& own = relative == nullptr ? report : relative->report;
    if (&section != sections.data()) page.line();
    if (!report.relatives.empty() && (sections.size() > 1 || !section.processes.empty()))
      page.line(page.paint(kBold, heading_of(section, *own.role)));
    page.append(to_text_alone(relative == nullptr ? snapshot : *relative->snapshot, own, style));
    if (relative != nullptr && !own.role->folder.empty())
      page.line(fmt::format("Its snapshots are in {}.", printable(own.role->folder)));
    if (own.role) shown.push_back(&*own.role);
    std::ranges::copy(section.processes, std::back_inserter(shown));
  }
  if (!report.relatives.empty()) write_other_processes(page, report, shown);
  if (std::ranges::count(sections, nullptr, &FamilySection::relative) == 0)
    page.warnings(report.warnings);
  if (report.chosen_step && !report.only_last_step)
    page.line(page.paint(kDim, fmt::format("A step is {}.", report.chosen_step->description)));
  return page.take();
}

}  // namespace unpin
