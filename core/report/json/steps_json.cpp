#include "report/json/gpu_json.h"
#include "report/json/json_writer.h"
#include "report/json/patch_json.h"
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
  if (report.program) body["program"] = program_json(*report.program);
  if (report.proofs) body["proofs"] = array_of(*report.proofs, proof_json);
  if (report.repairs) body.update(repairs_json(snapshot, report));
  return writer.document(body, report.warnings);
}

std::string to_json(const SteplessReport& report) {
  const Json program = program_json(report.program);
  if (!report.moment) {
    const Json none = Json::array();
    return document_without_process(
        {{"warnings", none}, {"devices", none}, {"findings", none}, {"program", program}});
  }
  const Writer writer(*report.moment->snapshot);
  Json body = writer.leaks(report.moment->leaks);
  body["gpu"] = gpu_json(*report.moment);
  body["program"] = program;
  return writer.document(body, report.moment->leaks.warnings);
}

}  // namespace unpin
