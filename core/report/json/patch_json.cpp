#include "report/json/patch_json.h"

#include "patch/diff.h"
#include "report/text/repair_text.h"

namespace unpin {
namespace {

Json edits_json(const Patch& patch) {
  return array_of(patch.distinct_edits(), [](const LineEdit& edit) {
    return Json{{"file", edit.file->path},
                {"first_line", edit.first_line},
                {"last_line", edit.last_line},
                {"text", edit.text}};
  });
}

Json change_of(const Patch& patch) {
  return {{"summary", patch.summary},
          {"caveat", text_or_null(patch.caveat)},
          {"trial", text_or_null(patch.trial)},
          {"diff", unified_diff(patch)}};
}

/// An edit that failed is not offered, so a trial has only words for it.
Json trial_json(const Trial& trial) {
  constexpr auto kResults = std::to_array<std::string_view>({"passed", "partial", "failed"});
  return {{"summary", trial.patch.summary},
          {"result", kResults[raw(trial.result)]},
          {"outcome", trial.outcome},
          {"workaround", trial.is_workaround}};
}

}  // namespace

Json patch_json(const Fix& fix) {
  return {{"edits", fix.patch ? edits_json(*fix.patch) : Json::array()},
          {"change", fix.patch ? change_of(*fix.patch) : Json()},
          {"why_no_edits", fix.patch ? Json() : text_or_null(fix.why_no_patch)}};
}

Json whole_patch_json(const Repairs& repairs,
                      const std::function<std::string(const std::string&)>& report_for) {
  const auto upstream_json = [&](const std::string& package) {
    const std::string diff = unified_diff(repairs.upstream.part_in(package));
    return Json{
        {"library", package}, {"diff", diff}, {"report", report_for ? report_for(package) : diff}};
  };
  return {{"diff", unified_diff(repairs.own)},
          {"folder", folder_of(repairs.own)},
          {"written", repairs.is_written},
          {"upstream", array_of(repairs.packages(), upstream_json)}};
}

Json repairs_json(const Snapshot& snapshot, const StepsReport& report) {
  const Repairs& repairs = *report.repairs;
  const auto repair_json = [&](const Repair& repair) {
    Json workaround;
    if (repair.workaround)
      workaround = {{"edits", edits_json(*repair.workaround)},
                    {"change", change_of(*repair.workaround)}};
    return Json{{"signature", report.findings[repair.finding].signature},
                {"trials", array_of(repair.trials, trial_json)},
                {"obstacle", text_or_null(repair.obstacle)},
                {"workaround", workaround}};
  };
  return {{"repairs", array_of(repairs.leaks, repair_json)},
          {"patch", whole_patch_json(repairs, [&](const std::string& package) {
             return upstream_report(snapshot, report, package);
           })}};
}

}  // namespace unpin
