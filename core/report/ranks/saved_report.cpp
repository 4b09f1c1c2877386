#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/file.h"
#include "base/text.h"
#include "report/growth_wording.h"
#include "report/json/json_writer.h"
#include "report/ranks/member_summary.h"
#include "report/steps_report.h"
#include "report/wording.h"

namespace unpin {
namespace {

constexpr size_t kLargestReport = size_t{256} << 20U;

struct NotAReport : std::exception {};

std::string text_at(const Json& json, const char* key) {
  return printable(json.at(key).get<std::string>());
}

template <typename Enum>
Enum named(const Json& name, Enum last) {
  for (int value = 0; value <= raw(last); ++value) {
    if (name == to_string(static_cast<Enum>(value))) return static_cast<Enum>(value);
  }
  throw NotAReport();
}

Fix read_fix(const Json& json) {
  Fix fix{.frees_bytes = json.at("frees_bytes"), .advice = text_at(json, "advice")};
  for (const Json& edge : json.at("edges"))
    fix.edges.push_back({.edges = {.label = text_at(edge, "label")}});
  for (const Json& site : json.at("sites"))
    fix.calls.push_back({text_at(site, "file"), site.at("line")});
  fix.frees_native_bytes = json.value("frees_native_bytes", uint64_t{0});
  return fix;
}

Growth read_growth(const Json& json) {
  const auto rate = [&](const char* key) {
    const double value = json.at(key);
    if (std::abs(value) > 1e18) throw NotAReport();
    return value;
  };
  return {
      .trend = named(json.at("trend"), Trend::EveryStep),
      .bytes = rate("bytes_per_step"),
      .objects = rate("objects_per_step"),
      .object_bytes = rate("object_bytes_per_step"),
      .references = rate("references_per_step"),
      .adds_buffers = true,
      .steps_without_release = json.at("steps_without_release"),
      .peak_bytes = json.at("peak_bytes"),
      .peak_step = json.at("peak_step"),
      .native_bytes = json.contains("native_bytes_per_step") ? rate("native_bytes_per_step") : 0};
}

KnownLeak read_known_leak(const Json& json) {
  return {text_at(json, "id"),
          text_at(json, "library"),
          text_at(json, "first_version"),
          text_at(json, "last_version"),
          json.at("fixed_in").is_null() ? "" : text_at(json, "fixed_in"),
          text_at(json, "summary"),
          text_at(json, "workaround"),
          text_at(json, "url")};
}

/// Reports of earlier releases have none of these fields.
void read_native_parts(const Json& json, Finding& finding) {
  const auto text_or_empty = [](const Json& object, const char* key) {
    return object.at(key).is_null() ? "" : text_at(object, key);
  };
  finding.native_bytes = json.value("native_bytes", uint64_t{0});
  for (const Json& kind : json.value("blocks", Json::array())) {
    finding.blocks.push_back({kind.at("count"), kind.at("bytes"),
                              kind.at("size").is_null() ? 0 : kind["size"].get<uint64_t>(),
                              text_or_empty(kind, "cpp_class"), kind.at("mapped")});
  }
  if (const Json origin = json.value("origin", Json()); !origin.is_null())
    finding.origin = {text_at(origin, "library"), text_or_empty(origin, "function")};
}

Finding read_finding(const Json& json) {
  Finding finding{.signature = text_at(json, "signature"),
                  .kind = named(json.at("kind"), Kind::Refcount),
                  .verdict = named(json.at("verdict"), Verdict::Held),
                  .instances = json.at("instances"),
                  .bytes = json.at("bytes"),
                  .objects = json.at("objects"),
                  .object_bytes = json.at("object_bytes"),
                  .is_minor = json.at("minor")};
  if (json.at("other_holders") == "native") finding.rest = HolderGroup::Rest::Native;
  for (const Json& fix : json.at("fixes")) finding.fixes.push_back(read_fix(fix));
  read_native_parts(json, finding);
  if (json.contains("evidence")) {
    finding.confidence = named(json.at("confidence"), Confidence::Guess);
    for (const Json& sentence : json["evidence"])
      finding.evidence.push_back(printable(sentence.get<std::string>()));
  }
  if (const Json library = json.value("library", Json()); !library.is_null()) {
    finding.library = {text_at(library, "name"),
                       library.at("version").is_null() ? "" : text_at(library, "version"),
                       text_at(library, "workaround")};
  }
  if (json.contains("trend")) finding.growth = read_growth(json);
  if (json.contains("known_leak") && !json["known_leak"].is_null())
    finding.known_leak = read_known_leak(json["known_leak"]);
  return finding;
}

std::vector<Step::Device> read_devices(const Json& json) {
  std::vector<Step::Device> devices;
  for (const Json& device : json.at("devices"))
    devices.push_back({text_at(device, "device"), device.at("bytes"), device.at("buffers")});
  return devices;
}

ProgramEnd read_end(const Json& json) {
  return {json.at("status"), json.at("signal"), json.at("ended_by_unpin")};
}

/// The traces need the snapshot, so the text has only the fixes.
Rendering render(const Snapshot& process, const Finding& finding, const Json& json,
                 TextStyle style) {
  std::vector<std::string> amounts;
  const std::vector<Step::Device> devices = read_devices(json);
  amounts.reserve(devices.size());
  for (const Step::Device& device : devices)
    amounts.push_back(fmt::format("{} on {}", format_bytes(device.bytes), device.name));
  if (amounts.empty())
    amounts.push_back(finding.objects + finding.native_bytes == 0 ? "no buffer"
                                                                  : amount_of(process, finding));
  Page page(process, style);
  page.details(finding, kMostTraces);
  return {fmt::format("{}", fmt::join(amounts, " + ")), nature_of(process, finding), page.take(),
          json.dump(), !devices.empty() && devices.front().name != "cpu"};
}

MemberReport read_report(const Json& json, const MergeOptions& options) {
  MemberReport report{.member = {.pid = json.at("process").at("pid"),
                                 .judged_steps = json.value("judged_steps", uint64_t{0}),
                                 .devices = read_devices(json)}};
  if (json.contains("rank"))
    report.member.name = {.rank = json["rank"].get<uint32_t>(), .host = text_at(json, "host")};
  report.member.lacks_steps = json.contains("judged_steps") && report.member.judged_steps == 0;
  if (json.contains("program")) report.member.has_failed = read_end(json["program"]).failed();
  Snapshot process;
  process.process.collector_enabled = json.at("process").at("collector_enabled");
  for (const Json& each : json.at("findings")) {
    report.findings.push_back(read_finding(each));
    report.renderings.emplace_back(render(process, report.findings.back(), each, options.style));
  }
  for (const Json& warning : json.at("warnings")) {
    const auto is_about = [&](const Json& entry) {
      const std::string place =
          fmt::format("{}:{} ", text_at(entry, "file"), entry.at("line").dump());
      return warning.get<std::string>().find(place) != std::string::npos;
    };
    // The merge has its own suppressions, or none.
    if (std::ranges::none_of(json.value("suppressions", Json::array()), is_about))
      report.warnings.push_back(printable(warning.get<std::string>()));
  }
  for (const Json& doubt : json.value("doubts", Json::array()))
    report.doubts.push_back(printable(doubt.get<std::string>()));
  const bool was_suppressing = std::ranges::any_of(
      json.at("findings"), [](const Json& each) { return each.value("suppressed", false); });
  if (was_suppressing && options.review.suppressions.empty())
    report.warnings.emplace_back(
        "Its report had suppressions. Give --suppressions to `merge` too.");
  if (options.is_rejudged)
    report.warnings.emplace_back("--min-bytes and --warmup do not change a finished JSON report.");
  return report;
}

}  // namespace

Result<MemberReport> read_member_report(const std::string& path, const MergeOptions& options) {
  const File file = File::open_for_reading(path);
  std::string text;
  if (!file.is_open() || !file.read_into(text, kLargestReport)) {
    return fail(fmt::format("Cannot read {}: {}.", path, describe_errno(errno)),
                "Give the files that the ranks wrote, or their folder.");
  }
  const auto refuse = [&] {
    return fail(fmt::format("{} is neither a snapshot nor a whole JSON report of one.", path),
                "Have each rank write with --save DIR, or with --json --output FILE.");
  };
  try {
    return read_report(Json::parse(text), options);
  } catch (const Json::exception&) {
    return refuse();
  } catch (const NotAReport&) {
    return refuse();
  }
}

}  // namespace unpin
