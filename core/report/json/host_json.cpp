#include "report/json/host_json.h"

#include "report/json/json_writer.h"

namespace unpin {

std::string to_json(const Snapshot& snapshot, const HostReport& report) {
  const auto with_holders = [&](const BreakdownLine& line) {
    Json json = line_json(line);
    json["holders"] = Json::array();
    for (const HostHolder& holder : report.holders) {
      if (holder.line == line.id)
        json["holders"].push_back(
            {{"label", holder.label}, {"bytes", holder.bytes}, {"count", holder.count}});
    }
    return json;
  };
  const auto cause_json = [](const HostCause& cause) {
    return Json{{"line", cause.line},
                {"bytes", cause.bytes},
                {"summary", cause.summary},
                {"remedy", cause.remedy}};
  };
  const auto member_json = [](const HostReport::Member& member) {
    return Json{{"name", member.name},
                {"pid", member.pid},
                {"resident_bytes", member.resident_bytes},
                {"proportional_bytes", member.proportional_bytes}};
  };
  return Writer(snapshot).document({{"resident_bytes", report.resident_bytes},
                                    {"unexplained_bytes", report.unexplained_bytes},
                                    {"trim_frees_bytes", report.trim_frees_bytes},
                                    {"lazy_free_bytes", report.lazy_free_bytes},
                                    {"causes", array_of(report.causes, cause_json)},
                                    {"lines", array_of(report.lines, with_holders)},
                                    {"processes", array_of(report.members, member_json)}},
                                   report.warnings);
}

}  // namespace unpin
