#include "report/family.h"
#include "report/json/gpu_json.h"
#include "report/json/json_writer.h"
#include "report/json/patch_json.h"
#include "report/json/peak_json.h"
#include "report/steps_report.h"

namespace unpin {
namespace {

Json change_json(const Change& change) {
  return {{"label", change.label},     {"signature", text_or_null(change.signature)},
          {"bytes", change.bytes},     {"instances", change.entries},
          {"objects", change.objects}, {"native_bytes", change.native_bytes}};
}

Json step_json(const Step& step) {
  const auto device = [](const Step::Device& each) {
    return Json{{"device", each.name}, {"bytes", each.bytes}, {"buffers", each.buffers}};
  };
  Json json = {{"step", step.number},
               {"warmup", step.is_warmup},
               {"captured_at", step.captured_at},
               {"objects", step.objects},
               {"devices", array_of(step.devices, device)},
               {"changes", array_of(step.changes, change_json)},
               {"file", text_or_null(step.file)}};
  if (step.resident_bytes != 0) json["resident_bytes"] = step.resident_bytes;
  if (step.is_repeat) json["unchanged"] = true;
  return json;
}

Json proof_json(const Proof& proof) {
  return {{"signature", proof.signature},
          {"label", proof.label},
          {"predicted_bytes", proof.predicted_bytes},
          {"freed_bytes", proof.freed_bytes ? Json(*proof.freed_bytes) : Json()},
          {"proved", proof.holds()},
          {"collected", proof.collected},
          {"obstacle", text_or_null(proof.obstacle)}};
}

Json program_json(const ProgramEnd& end) {
  return {{"status", end.status}, {"signal", end.signal}, {"ended_by_unpin", end.by_unpin}};
}

/// The moment at which memory ran out is the one to explain, if there is one.
void add_peak(Json& body, const std::optional<GpuMoment>& moment,
              const std::optional<PeakMomentReport>& peak) {
  if (moment && moment->peak) {
    body["peak"] = peak_json(*moment->snapshot, *moment->peak);
  } else if (peak) {
    body["peak"] = peak_json(*peak->snapshot, peak->report);
  }
}

Json process_json(const StepsReport& report) {
  constexpr auto kRoles = std::to_array<std::string_view>({"main", "rank", "worker"});
  const ProcessRole& role = *report.role;
  return {{"pid", role.pid},
          {"role", kRoles[raw(role.kind)]},
          {"rank", role.name.rank ? Json(*role.name.rank) : Json()},
          {"judged_steps", report.judged_steps},
          {"devices", step_json(report.steps.back())["devices"]},
          {"folder", text_or_null(role.folder)}};
}

void add_family(Json& body, const StepsReport& report) {
  body["processes"] = Json::array({process_json(report)});
  for (const RelativeReport& relative : report.relatives)
    body["processes"].push_back(process_json(relative.report));

  const Json own = std::exchange(body["findings"], Json::array());
  for (const FamilyFinding& each : findings_of_family(report)) {
    Json json = each.relative == nullptr ? own[each.finding - report.findings.data()]
                                         : Writer(*each.relative->snapshot).finding(*each.finding);
    json["pids"] = array_of(each.processes, [](const ProcessRole* role) { return role->pid; });
    body["findings"].push_back(std::move(json));
  }
}

}  // namespace

std::string to_json(const Snapshot& snapshot, const StepsReport& report) {
  const Writer writer(snapshot);
  Json body = writer.leaks(report);
  body["judged_steps"] = report.judged_steps;
  body["steps"] = array_of(report.steps, step_json);
  body["gpu_changes"] = gpu_json(report.gpu_changes);
  body["host_changes"] = changed_lines_json(report.host_change);
  if (report.rank) body.update(Json{{"rank", *report.rank->rank}, {"host", report.rank->host}});
  if (report.moment) body["gpu"] = gpu_json(*report.moment);
  add_peak(body, report.moment, report.peak);
  if (report.program) body["program"] = program_json(*report.program);
  if (report.proofs) body["proofs"] = array_of(*report.proofs, proof_json);
  if (report.repairs) body.update(repairs_json(snapshot, report));
  if (report.chosen_step) {
    body["chosen_step"] = {{"description", report.chosen_step->description},
                           {"at", report.chosen_step->at}};
  }
  if (report.role) add_family(body, report);
  return writer.document(body, report.warnings);
}

std::string to_json(const SteplessReport& report) {
  const Json program = program_json(report.program);
  if (!report.moment) {
    const Json none = Json::array();
    Json body = {{"warnings", none}, {"devices", none}, {"findings", none}, {"program", program}};
    if (!report.peak) return document_without_process(body);
    add_peak(body, std::nullopt, report.peak);
    if (report.repairs) body["patch"] = whole_patch_json(*report.repairs, {});
    body.erase("warnings");
    std::vector<std::string> warnings = report.peak->snapshot->process.warnings;
    std::ranges::copy(report.peak->report.warnings, std::back_inserter(warnings));
    return Writer(*report.peak->snapshot).document(body, warnings);
  }
  const Writer writer(*report.moment->snapshot);
  Json body = writer.leaks(report.moment->leaks);
  body["gpu"] = gpu_json(*report.moment);
  add_peak(body, report.moment, report.peak);
  body["program"] = program;
  return writer.document(body, report.moment->leaks.warnings);
}

}  // namespace unpin
