#include "commands/fix/judgement.h"

#include <fmt/format.h>

#include <cmath>
#include <cstring>

#include "base/text.h"
#include "report/growth_wording.h"

namespace unpin {
namespace {

constexpr double kPassingShare = 0.2;

bool has_edge(const Finding& finding, const FixEdge& cut) {
  const auto is_it = [&](const FixEdge& edge) { return edge.edges.identity == cut.edges.identity; };
  return std::ranges::any_of(finding.fixes,
                             [&](const Fix& fix) { return std::ranges::any_of(fix.edges, is_it); });
}

double per_step(const StepsReport& report, uint64_t before, uint64_t after) {
  return (static_cast<double>(after) - static_cast<double>(before)) /
         static_cast<double>(std::max<uint64_t>(report.judged_steps, 1));
}

/// Of what has been freed, and that the allocator keeps.
double free_growth(const StepsReport& report) {
  const BreakdownChange& change = report.host_change;
  const auto line = std::ranges::find(change.lines, "malloc/free", &BreakdownLine::id);
  if (line == change.lines.end()) return 0;
  return per_step(report, change.before[line - change.lines.begin()].value_or(0),
                  line->bytes.value_or(0));
}

/// Small copies that lie between freed blocks can keep glibc from using those again, which is no
/// fault of the edit.
double growth_in_use(const StepsReport& report) {
  const Step& last = report.steps.back();
  const Step& baseline =
      *std::ranges::find(report.steps, last.number - report.judged_steps, &Step::number);
  return per_step(report, baseline.resident_bytes, last.resident_bytes) - free_growth(report);
}

}  // namespace

std::string ending_of(const ProgramEnd& end) {
  if (end.by_unpin) return "ran through its steps";
  if (end.signal != 0)
    return fmt::format("was ended by signal {} ({})", end.signal, ::strsignal(end.signal));
  return fmt::format("ended with status {}", end.status);
}

std::string bad_ending(const FinishedRun& before, const FinishedRun& after) {
  const ProgramEnd &end = after.end, &earlier = before.end;
  if (end.ran_out_of_time) return "The program had not ended by the time limit.";
  if (end.failed() && (end.status != earlier.status || end.signal != earlier.signal ||
                       after.passes < before.passes))
    return fmt::format("The program {}{}", ending_of(end),
                       after.last_words.empty() ? "." : ": " + after.last_words);
  if (after.error) return after.error->cause;
  // Steps that are taken by the clock vary in number.
  const bool is_short = after.passes * (before.is_timed ? 2 : 1) < before.passes;
  if (is_short) {
    return fmt::format("The program made {}, and {} before.", counted(after.passes, "step"),
                       format_count(before.passes));
  }
  if (after.unused_file.empty()) return "";
  return fmt::format("The program loads {} in a way that an edit cannot be laid over.",
                     printable(file_name(after.unused_file)));
}

bool is_to_be_fixed(const Finding& finding) {
  return finding.fails_check() || (finding.is_growing_suspect() && finding.suppressed_by.empty());
}

Judge::Judge(const FinishedRun& before, const Finding& leak)
    : before_(before), leak_(leak), is_rate_(leak.growth && leak.growth->all_bytes() > 0) {}

double Judge::weight(const Finding& finding) const {
  if (is_rate_) return finding.growth ? std::max(finding.growth->all_bytes(), 0.0) : 0;
  if (finding.verdict == Verdict::Held) return 0;
  const uint64_t size = finding.bytes + finding.object_bytes + finding.native_bytes;
  return static_cast<double>(finding.is_past() ? finding.growth->peak_bytes : size);
}

double Judge::excess(const Finding& finding) const {
  constexpr double kVariation = 1.25;
  double known = 0;
  for (const Finding& other : before_.report.findings) {
    if (&other != &leak_ && other.signature == finding.signature) known += weight(other);
  }
  return weight(finding) > known * kVariation ? weight(finding) - known : 0;
}

double Judge::residue(const FinishedRun& after) const {
  double sum = 0;
  for (const Finding& finding : after.report.findings) sum += excess(finding);
  return sum;
}

std::string Judge::amount(double weight) const {
  const auto bytes = static_cast<uint64_t>(std::llround(weight));
  return (is_rate_ && bytes != 0 ? "+" : "") + format_bytes(bytes);
}

/// What is left of the leak itself, as when copies take the place of views, is not new.
bool Judge::is_new_leak(const Finding& finding) const {
  const FixEdge* edge = finding.first_edge();
  const bool is_rest = edge != nullptr && has_edge(leak_, *edge);
  return finding.fails_check() && !is_rest && finding.signature != leak_.signature &&
         std::ranges::count(before_.report.findings, finding.signature, &Finding::signature) == 0;
}

std::string Judge::doubt_about(const FinishedRun& again) const {
  if (std::string ending = bad_ending(before_, again); !ending.empty())
    return "Run again with no edit and no terminal, it ends otherwise. " + ending;
  if (residue(again) >= weight(leak_) / 2) return "";
  return "Run again with no edit, it does not leak as it did, so a trial would show nothing.";
}

Judge::Ruling Judge::rule(const FinishedRun& after, const FixEdge* cut) const {
  using enum Trial::Result;
  if (std::string ending = bad_ending(before_, after); !ending.empty())
    return {Failed, std::move(ending)};
  const double was = weight(leak_), left = residue(after);
  const std::string figures = fmt::format("{} {} before, {} after", amount(was),
                                          is_rate_ ? "a step" : "leaked", amount(left));
  const std::vector<Finding>& findings = after.report.findings;
  if (left >= kPassingShare * was) {
    const Finding& largest = *std::ranges::max_element(
        findings, {}, [&](const Finding& finding) { return excess(finding); });
    const bool is_gone = cut != nullptr && std::ranges::none_of(findings, [&](const Finding& each) {
                           return excess(each) > was * 2 / 3 && has_edge(each, *cut);
                         });
    if (!is_gone) return {Failed, fmt::format("It still leaks: {}.", figures)};
    return {Partial, fmt::format("{} then keeps it: {}.", holder_of(largest), figures), &largest};
  }
  const auto other =
      std::ranges::find_if(findings, [&](const Finding& each) { return is_new_leak(each); });
  if (other != findings.end())
    return {Partial, fmt::format("{} then starts to leak.", holder_of(*other)), &*other};
  const double resident = growth_in_use(after.report);
  if (!after.report.doubts.empty() &&
      resident >= std::max(was, growth_in_use(before_.report)) * 0.8)
    return {Failed, "The process grows as it did. " + after.report.doubts.front()};
  const bool is_as_before = after.end.failed() == before_.end.failed();
  const bool keeps_freed = !after.report.doubts.empty() && free_growth(after.report) > was / 2;
  return {Passed, fmt::format("{}; the program {}{}.{}", figures, ending_of(after.end),
                              is_as_before ? ", as before" : "",
                              keeps_freed ? " malloc keeps what is now freed, so resident memory "
                                            "still grew; `unpin memory` has the remedy."
                                          : "")};
}

}  // namespace unpin
