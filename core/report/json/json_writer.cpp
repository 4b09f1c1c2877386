#include "report/json/json_writer.h"

#include <cmath>

#include "analysis/review/suppressions.h"
#include "base/text.h"
#include "report/growth_wording.h"
#include "report/json/patch_json.h"

namespace unpin {
namespace {

constexpr int kSchema = 1;

Json location_json(const Location& location) {
  return {{"file", location.file}, {"line", location.line}};
}

Json fix_edge_json(const FixEdge& edge) {
  Json json = {{"label", edge.edges.label}};
  if (edge.edit.kind == EditKind::CallLibrary && edge.edit.reference != edge.edges.noun)
    json["kept_as"] = edge.edit.reference;
  return json;
}

Json growth_json(const Growth& growth) {
  // A leak at every tenth step leaves a tenth of an object at each.
  const auto rate = [](double value) {
    return value == std::floor(value) ? Json(std::llround(value))
                                      : Json(std::round(value * 1000) / 1000);
  };
  Json json = {{"trend", to_string(growth.trend)},
               {"bytes_per_step", std::llround(growth.bytes)},
               {"instances_per_step", rate(growth.entries)},
               {"objects_per_step", rate(growth.objects)},
               {"object_bytes_per_step", std::llround(growth.object_bytes)},
               {"native_bytes_per_step", std::llround(growth.native_bytes)},
               {"references_per_step", rate(growth.references)},
               {"steps_without_release", growth.steps_without_release},
               {"peak_bytes", growth.peak_bytes},
               {"peak_step", growth.peak_step}};
  if (growth.unit.is_minute()) {
    json["bytes_per_minute"] = std::llround(growth.unit.from_steps(growth.all_bytes()));
    if (growth.steps_until_full) {
      json["minutes_until_full"] =
          rate(static_cast<double>(*growth.steps_until_full) * growth.unit.seconds_per_step / 60);
    }
  }
  if (growth.size_limit)
    json.update(
        Json{{"size_limit", *growth.size_limit}, {"bytes_when_full", growth.bytes_when_full}});
  if (growth.steps_until_full)
    json.update(Json{{"steps_until_full", *growth.steps_until_full}, {"fills", growth.fills}});
  return json;
}

Json blocks_json(const BlockKind& blocks) {
  return {{"count", blocks.count},
          {"bytes", blocks.bytes},
          {"size", blocks.size == 0 ? Json() : Json(blocks.size)},
          {"cpp_class", text_or_null(blocks.cpp_class)},
          {"mapped", blocks.is_mapped}};
}

Json origin_json(const NativeOrigin& origin) {
  const auto frame_json = [](const NativeOrigin::Frame& frame) {
    const bool is_native = frame.instruction != Address::Null;
    return Json{{"function", text_or_null(frame.function)},
                {"file", frame.file},
                {"line", frame.line == 0 ? Json() : Json(frame.line)},
                {"address", is_native ? Json(format_address(frame.instruction)) : Json()}};
  };
  return {{"library", origin.library},
          {"function", text_or_null(origin.function)},
          {"frames", array_of(origin.frames, frame_json)}};
}

Json known_leak_json(const KnownLeak& leak) {
  return {{"id", leak.id},
          {"library", leak.library},
          {"first_version", leak.first_version},
          {"last_version", leak.last_version},
          {"fixed_in", leak.fixed_in.empty() ? Json() : Json(leak.fixed_in)},
          {"summary", leak.summary},
          {"workaround", leak.workaround},
          {"url", leak.url}};
}

}  // namespace

Json library_json(const LibraryFault& library) {
  return {{"name", library.name},
          {"version", library.version.empty() ? Json() : Json(library.version)},
          {"workaround", library.workaround}};
}

Json suppressions_json(std::span<const Suppression> entries) {
  return array_of(entries, [](const Suppression& entry) {
    return Json{{"file", entry.file},   {"line", entry.line},     {"by", to_string(entry.by)},
                {"value", entry.value}, {"reason", entry.reason}, {"matched", entry.matched}};
  });
}

Json site_json(const std::optional<Location>& site) { return site ? location_json(*site) : Json(); }

Json line_json(const BreakdownLine& line) {
  return {{"id", line.id},
          {"label", line.label},
          {"depth", line.depth},
          {"bytes", line.bytes ? Json(*line.bytes) : Json()},
          {"source", line.source}};
}

Json changed_lines_json(const BreakdownChange& change) {
  Json lines = array_of(change.lines, line_json);
  for (size_t index = 0; index < lines.size(); ++index)
    lines[index]["bytes_before"] = change.before[index] ? Json(*change.before[index]) : Json();
  return lines;
}

Json accounting_json(const Accounting& sum) {
  const auto share = [](uint64_t part, uint64_t whole) {
    return whole == 0 ? 1.0 : static_cast<double>(part) / static_cast<double>(whole);
  };
  return {{"references", share(sum.explained_references, sum.references)},
          {"bytes", share(sum.explained_bytes, sum.bytes)},
          {"inferred_references", sum.inferred_references},
          {"unexplained_references", sum.references - sum.explained_references},
          {"lost_references", sum.lost_references}};
}

std::string document_without_process(const Json& body) {
  Json json = {{"schema", kSchema}};
  json.update(body);
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string Writer::document(const Json& body, const std::vector<std::string>& warnings) const {
  const ProcessInfo& process = snapshot_.process;
  Json json = {{"process",
                {{"pid", process.pid},
                 {"python", process.python},
                 {"runtimes", process.runtimes},
                 {"objects", snapshot_.node_count()},
                 {"references", snapshot_.target.size()},
                 {"collector_enabled", process.collector_enabled},
                 {"captured_at", process.captured_at},
                 {"paused_ms", static_cast<double>(process.paused_microseconds) / 1000}}},
               {"warnings", warnings}};
  json.update(body);
  return document_without_process(json);
}

Json Writer::device(const DeviceBytes& total) const {
  return {{"device", snapshot_.strings[total.device]},
          {"bytes", total.bytes},
          {"buffers", total.buffers}};
}

Json Writer::devices(const std::vector<DeviceBytes>& totals) const {
  return array_of(totals, [&](const DeviceBytes& total) { return device(total); });
}

Json Writer::node(NodeId id) const {
  Json json = {{"address", format_address(snapshot_.address[id])},
               {"type", class_name(snapshot_, id)},
               {"description", describe_node(snapshot_, id)}};
  if (const auto definition = definition_of(snapshot_, id))
    json["site"] = location_json(*definition);
  if (const Buffer* buffer = buffer_behind(snapshot_, id)) {
    json["bytes"] = buffer->bytes;
    json["device"] = snapshot_.strings[buffer->device];
  }
  if (const auto made = allocation_site(snapshot_, id)) json["allocated_at"] = location_json(*made);
  if (const Tensor* tensor = snapshot_.tensor(id)) {
    json["dtype"] = snapshot_.strings[tensor->dtype];
    if (tensor->rank != kNone)
      json["shape"] = array_of(snapshot_.shape_of(*tensor), std::identity());
  }
  return json;
}

Json Writer::edge(EdgeId id) const {
  constexpr auto kStrengths =
      std::to_array<std::string_view>({"strong", "weak", "while_key_lives"});
  const Label& label = snapshot_.label(id);
  return {{"edge", describe_edge(snapshot_, id)},
          {"strength", kStrengths[raw(label.strength)]},
          {"inferred", label.is_guess()}};
}

Json Writer::findings(const std::vector<Finding>& findings) const {
  return array_of(findings, [&](const Finding& each) { return finding(each); });
}

Json Writer::hops(const std::vector<Hop>& hops) const {
  return array_of(hops, [&](const Hop& hop) {
    Json json = edge(hop.edge);
    json.update(Json{{"cut", hop.is_cut},
                     {"repeats", hop.repeats},
                     {"skipped", hop.skipped},
                     {"to", node(hop.to)}});
    return json;
  });
}

Json Writer::trace(const Trace& trace) const {
  constexpr auto kStarts = std::to_array<std::string_view>({"root", "native", "cycle"});
  return {{"from", kStarts[raw(trace.from)]},
          {"start", node(trace.start)},
          {"cycle", hops(trace.cycle)},
          {"path", hops(trace.path)}};
}

Json Writer::fix(const Fix& fix) {
  Json json = {{"edges", array_of(fix.edges, fix_edge_json)},
               {"frees_bytes", fix.frees_bytes},
               {"frees_native_bytes", fix.frees_native_bytes},
               {"needs_collection", fix.needs_collection},
               {"advice", fix.advice},
               {"sites", array_of(fix.sites(), location_json)}};
  json.update(patch_json(fix));
  return json;
}

Json Writer::finding(const Finding& finding) const {
  constexpr auto kRests = std::to_array<std::string_view>({"none", "native", "fixed", "untested"});
  Json json = {
      {"signature", finding.signature},
      {"kind", to_string(finding.kind)},
      {"verdict", to_string(finding.verdict)},
      {"confidence", to_string(finding.confidence)},
      {"evidence", finding.evidence},
      {"instances", finding.instances},
      {"bytes", finding.bytes},
      {"devices", devices(finding.devices)},
      {"objects", finding.objects},
      {"object_bytes", finding.object_bytes},
      {"lost_references", finding.lost_references},
      {"native", finding.is_native()},
      {"native_bytes", finding.native_bytes},
      {"blocks", array_of(finding.blocks, blocks_json)},
      {"origin", finding.origin ? origin_json(*finding.origin) : Json()},
      {"minor", finding.is_minor},
      {"suppressed", !finding.suppressed_by.empty()},
      {"suppressed_by", suppressions_json(finding.suppressed_by)},
      {"known_leak", finding.known_leak ? known_leak_json(*finding.known_leak) : Json()},
      {"library", finding.library ? library_json(*finding.library) : Json()},
      {"other_holders", kRests[raw(finding.rest)]},
      {"fixes", array_of(finding.fixes, fix)},
      {"traces", array_of(finding.traces, [&](const Trace& each) { return trace(each); })}};
  if (finding.growth) json.update(growth_json(*finding.growth));
  return json;
}

Json Writer::leaks(const LeakReport& report) const {
  const auto summary = [&](const DeviceSummary& each) {
    Json json = device(each.total);
    json["leaked_bytes"] = each.leaked_bytes;
    return json;
  };
  Json json = {{"devices", array_of(report.devices, summary)},
               {"findings", findings(report.findings)},
               {"folded",
                {{"findings", report.folded.findings},
                 {"bytes", report.folded.bytes},
                 {"empty_cycles", report.folded.empty_cycles},
                 {"lost_counts", report.folded.lost_counts}}},
               {"explained", accounting_json(report.accounting)},
               {"suppressions", suppressions_json(report.review.suppressions)}};
  if (!report.doubts.empty()) json["doubts"] = report.doubts;
  return json;
}

}  // namespace unpin
