#include <cmath>

#include "base/text.h"
#include "report/json/json_writer.h"
#include "report/ranks/job_formats.h"

namespace unpin {
namespace {

Json or_null(std::optional<uint64_t> number) { return number ? Json(*number) : Json(); }

Json device_json(const Step::Device& device) {
  return {{"device", device.name}, {"bytes", device.bytes}, {"buffers", device.buffers}};
}

Json name_json(const std::optional<ProcessName>& name, uint64_t pid) {
  return {{"host", name && !name->host.empty() ? Json(name->host) : Json()},
          {"rank", or_null(name && name->is_rank() ? name->rank : std::nullopt)},
          {"worker_of", or_null(name && name->pid ? name->rank : std::nullopt)},
          {"pid", pid}};
}

Json member_json(const Member& member) {
  Json json = {{"name", member.describe()}};
  json.update(name_json(member.name, member.pid));
  json.update(Json{{"files", array_of(member.files, printable)},
                   {"judged_steps", member.judged_steps},
                   {"devices", array_of(member.devices, device_json)}});
  return json;
}

Json unreadable_json(const Unreadable& each) {
  return {{"name", printable(each.what)},
          {"cause", printable(each.error.cause)},
          {"remedy", printable(each.error.remedy)}};
}

Json total_devices(const JobReport& report) {
  std::vector<Step::Device> totals;
  for (const Member& member : report.members) {
    for (const Step::Device& device : member.devices) {
      auto total = std::ranges::find(totals, device.name, &Step::Device::name);
      if (total == totals.end()) total = totals.insert(total, {device.name});
      total->bytes += device.bytes;
      total->buffers += device.buffers;
    }
  }
  return array_of(totals, device_json);
}

Json ranks_among(const JobReport& report, std::span<const size_t> members) {
  Json ranks = Json::array();
  for (const size_t member : members) {
    if (report.members[member].is_rank()) ranks.push_back(*report.members[member].name->rank);
  }
  return ranks;
}

Json share_json(const Share& share) {
  Json json = {{"process", share.member},
               {"verdict", to_string(share.verdict)},
               {"minor", share.is_minor},
               {"bytes", share.bytes},
               {"object_bytes", share.object_bytes},
               {"native_bytes", share.native_bytes}};
  if (share.bytes_per_step) json["bytes_per_step"] = std::llround(*share.bytes_per_step);
  return json;
}

Json finding_json(const JobReport& report, const Finding& finding, const Spread& spread) {
  std::vector<size_t> having, leaking;
  uint64_t total = 0;
  for (const Share& share : spread.shares) {
    having.push_back(share.member);
    if (share.is_leak()) leaking.push_back(share.member);
    total += share.bytes;
  }
  Json json = Json::parse(spread.rendering.json);
  json.update(Json{{"suppressed", !finding.suppressed_by.empty()},
                   {"suppressed_by", suppressions_json(finding.suppressed_by)},
                   {"ranks", ranks_among(report, having)},
                   {"leaking_ranks", ranks_among(report, leaking)},
                   {"total_bytes", total},
                   {"shown_for", spread.shown_for},
                   {"shares", array_of(spread.shares, share_json)}});
  return json;
}

}  // namespace

std::string to_json(const JobReport& report) {
  Json findings = Json::array();
  for (size_t index = 0; index < report.findings.size(); ++index)
    findings.push_back(finding_json(report, report.findings[index], report.spreads[index]));
  const auto difference = [&](const Difference& each) {
    constexpr auto kHows = std::to_array<std::string_view>({"leaks", "does_not_leak", "larger"});
    return Json{{"how", kHows[raw(each.how)]},
                {"signature", report.findings[each.finding].signature},
                {"ranks", ranks_among(report, each.members)},
                {"processes", each.members},
                {"usual_bytes", each.usual_bytes}};
  };
  Json body = {{"warnings", report.warnings},
               {"devices", total_devices(report)},
               {"differences", array_of(report.differences, difference)},
               {"missing_ranks", report.missing_ranks},
               {"unreadable", array_of(report.unreadable, unreadable_json)},
               {"findings", std::move(findings)},
               {"folded", {{"findings", report.folded.findings}, {"bytes", report.folded.bytes}}},
               {"suppressions", suppressions_json(report.review.suppressions)},
               {"processes", array_of(report.members, member_json)}};
  if (!report.doubts.empty()) body["doubts"] = report.doubts;
  return document_without_process(body);
}

std::string to_json(const SavedTree& saved) {
  const auto file = [](const SavedTree::File& each) {
    Json json = name_json(each.name, each.pid);
    json.update(Json{{"output", printable(each.path)}, {"file_bytes", each.bytes}});
    return json;
  };
  return document_without_process({{"warnings", saved.warnings},
                                   {"outputs", array_of(saved.files, file)},
                                   {"unreadable", array_of(saved.unreadable, unreadable_json)}});
}

}  // namespace unpin
