#include "report/json/peak_json.h"

#include "base/text.h"
#include "report/json/gpu_json.h"

namespace unpin {
namespace {

Json peak_share_json(const PeakShare& share) {
  return {{"label", share.name},
          {"bytes", share.bytes},
          {"allocated_at", site_json(share.allocated_at)}};
}

Json peak_fix_json(const Writer& writer, const PeakFix& fix) {
  Json json = Writer::fix(fix.fix);
  json.update(Json{{"lowers_peak_bytes", fix.lowers_peak_bytes},
                   {"reasons", array_of(fix.kinds, [](WasteKind kind) { return to_string(kind); })},
                   {"guess", fix.is_guess},
                   {"next_peak", site_json(fix.next_peak)},
                   {"makes_room", fix.makes_room},
                   {"measured_bytes", fix.measured_bytes ? Json(*fix.measured_bytes) : Json()},
                   {"trace", fix.trace ? writer.trace(*fix.trace) : Json()}});
  if (!fix.rejection.empty()) json["why_no_edits"] = fix.rejection;
  return json;
}

}  // namespace

Json peak_json(const Snapshot& snapshot, const PeakReport& report) {
  const Writer writer(snapshot);
  const auto frame_json = [](const NativeOrigin::Frame& frame) {
    return Json{{"function", frame.function}, {"file", frame.file}, {"line", frame.line}};
  };
  const auto holder_json = [&](const PeakHolder& holder) {
    Json json = peak_share_json(holder);
    json["blocks"] = holder.blocks;
    json["trace"] = holder.trace ? writer.trace(*holder.trace) : Json();
    return json;
  };
  const auto fix_json = [&](const PeakFix& fix) { return peak_fix_json(writer, fix); };
  const auto device_json = [](const auto& other) {
    return Json{{"device", other.first}, {"bytes", other.second}};
  };
  return {{"device", report.device},
          {"bytes", report.bytes},
          {"stack", array_of(report.stack, frame_json)},
          {"out_of_memory", report.is_failure},
          {"requested_bytes", report.requested_bytes},
          {"snapshot_bytes", report.snapshot_bytes},
          {"untimed_bytes", report.untimed_bytes},
          {"roles", array_of(report.roles, peak_share_json)},
          {"modules", array_of(report.modules, peak_share_json)},
          {"holders", array_of(report.holders, holder_json)},
          {"fixes", array_of(report.fixes, fix_json)},
          {"no_savings", array_of(report.no_savings, fix_json)},
          {"other_devices", array_of(report.other_devices, device_json)},
          {"fragmentation", report.fragmentation ? gpu_json(*report.fragmentation) : Json()},
          {"warnings", report.warnings},
          {"file", text_or_null(printable(report.file))}};
}

std::string to_json(const Snapshot& snapshot, const PeakReport& report) {
  std::vector<std::string> warnings = snapshot.process.warnings;
  warnings.insert(warnings.end(), report.warnings.begin(), report.warnings.end());
  return Writer(snapshot).document({{"peak", peak_json(snapshot, report)}}, warnings);
}

}  // namespace unpin
