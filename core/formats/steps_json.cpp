#include "formats/json_writer.h"
#include "formats/steps_report.h"

namespace unpin {
namespace {

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json change_json(const Change& change) {
  return {{"label", change.label},
          {"signature", or_null(change.signature)},
          {"bytes", change.bytes},
          {"instances", change.entries},
          {"objects", change.objects}};
}

Json step_json(const Step& step) {
  const auto device = [](const Step::Device& each) {
    return Json{{"device", each.name}, {"bytes", each.bytes}, {"buffers", each.buffers}};
  };
  return {{"step", step.number},
          {"warmup", step.is_warmup},
          {"captured_at", step.captured_at},
          {"objects", step.objects},
          {"devices", array_of(step.devices, device)},
          {"changes", array_of(step.changes, change_json)},
          {"file", or_null(step.file)}};
}

Json proof_json(const Proof& proof) {
  return {{"signature", proof.signature},
          {"label", proof.label},
          {"predicted_bytes", proof.predicted_bytes},
          {"freed_bytes", proof.freed_bytes ? Json(*proof.freed_bytes) : Json()},
          {"proved", proof.holds()},
          {"collected", proof.collected},
          {"obstacle", or_null(proof.obstacle)}};
}

}  // namespace

std::string to_json(const Snapshot& snapshot, const StepsReport& report) {
  const Writer writer(snapshot);
  Json body = writer.leaks(report);
  body["judged_steps"] = report.judged_steps;
  body["steps"] = array_of(report.steps, step_json);
  if (report.program) {
    body["program"] = {{"status", report.program->status},
                       {"signal", report.program->signal},
                       {"ended_by_unpin", report.program->by_unpin}};
  }
  if (report.proofs) body["proofs"] = array_of(*report.proofs, proof_json);
  return writer.document(body, report.warnings);
}

}  // namespace unpin
