#include "formats/json_report.h"

#include <nlohmann/json.hpp>

#include "base/text.h"

namespace unpin {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kSchema = 1;

template <typename Items, typename Convert>
Json array_of(const Items& items, Convert convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

Json location_json(const Location& location) {
  return {{"file", location.file}, {"line", location.line}};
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

class Writer {
 public:
  explicit Writer(const Snapshot& snapshot) : snapshot_(snapshot) {}

  std::string document(const Json& body, const std::vector<std::string>& warnings) const {
    const ProcessInfo& process = snapshot_.process;
    Json json = {{"schema", kSchema},
                 {"process",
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
    return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
  }

  Json device(const DeviceBytes& total) const {
    return {{"device", snapshot_.strings[total.device]},
            {"bytes", total.bytes},
            {"buffers", total.buffers}};
  }

  Json devices(const std::vector<DeviceBytes>& totals) const {
    return array_of(totals, [&](const DeviceBytes& total) { return device(total); });
  }

  Json node(NodeId id) const {
    Json json = {{"address", format_address(snapshot_.address[id])},
                 {"type", class_name(snapshot_, id)},
                 {"description", describe_node(snapshot_, id)}};
    if (const auto definition = definition_of(snapshot_, id))
      json["site"] = location_json(*definition);
    if (const Buffer* buffer = buffer_behind(snapshot_, id)) {
      json["bytes"] = buffer->bytes;
      json["device"] = snapshot_.strings[buffer->device];
    }
    if (const Tensor* tensor = snapshot_.tensor(id)) {
      json["dtype"] = snapshot_.strings[tensor->dtype];
      if (tensor->rank != kNone)
        json["shape"] = array_of(snapshot_.shape_of(*tensor), std::identity());
    }
    return json;
  }

  Json edge(EdgeId id) const {
    constexpr auto kStrengths =
        std::to_array<std::string_view>({"strong", "weak", "while_key_lives"});
    const Label& label = snapshot_.label(id);
    return {{"edge", describe_edge(snapshot_, id)},
            {"strength", kStrengths[raw(label.strength)]},
            {"inferred", label.flags.has(LabelFlag::Inferred)}};
  }

  Json findings(const std::vector<Finding>& findings) const {
    return array_of(findings, [&](const Finding& each) { return finding(each); });
  }

 private:
  Json hops(const std::vector<Hop>& hops) const {
    return array_of(hops, [&](const Hop& hop) {
      Json json = edge(hop.edge);
      json.update(Json{{"cut", hop.is_cut},
                       {"repeats", hop.repeats},
                       {"skipped", hop.skipped},
                       {"to", node(hop.to)}});
      return json;
    });
  }

  Json trace(const Trace& trace) const {
    constexpr auto kStarts = std::to_array<std::string_view>({"root", "native", "cycle"});
    return {{"from", kStarts[raw(trace.from)]},
            {"start", node(trace.start)},
            {"cycle", hops(trace.cycle)},
            {"path", hops(trace.path)}};
  }

  static Json fix(const Fix& fix) {
    return {
        {"edges", array_of(fix.edges,
                           [](const FixEdge& edge) { return Json{{"label", edge.edges.label}}; })},
        {"frees_bytes", fix.frees_bytes},
        {"needs_collection", fix.needs_collection},
        {"advice", fix.advice},
        {"sites", array_of(fix.sites(), location_json)}};
  }

  Json finding(const Finding& finding) const {
    constexpr auto kRests =
        std::to_array<std::string_view>({"none", "native", "fixed", "untested"});
    return {{"signature", finding.signature},
            {"kind", to_string(finding.kind)},
            {"verdict", to_string(finding.verdict)},
            {"instances", finding.instances},
            {"bytes", finding.bytes},
            {"devices", devices(finding.devices)},
            {"objects", finding.objects},
            {"object_bytes", finding.object_bytes},
            {"lost_references", finding.lost_references},
            {"minor", finding.is_minor},
            {"other_holders", kRests[raw(finding.rest)]},
            {"fixes", array_of(finding.fixes, fix)},
            {"traces", array_of(finding.traces, [&](const Trace& each) { return trace(each); })}};
  }

  const Snapshot& snapshot_;
};

}  // namespace

std::string to_json(const Snapshot& snapshot, const LeakReport& report) {
  const Writer writer(snapshot);
  const auto summary = [&](const DeviceSummary& device) {
    Json json = writer.device(device.total);
    json["leaked_bytes"] = device.leaked_bytes;
    return json;
  };
  return writer.document({{"devices", array_of(report.devices, summary)},
                          {"findings", writer.findings(report.findings)},
                          {"folded",
                           {{"findings", report.folded.findings},
                            {"bytes", report.folded.bytes},
                            {"empty_cycles", report.folded.empty_cycles},
                            {"lost_counts", report.folded.lost_counts}}},
                          {"explained", accounting_json(report.accounting)}},
                         report.warnings);
}

std::string to_json(const Snapshot& snapshot, const BufferList& list) {
  const Writer writer(snapshot);
  const auto row = [&](const BufferRow& each) {
    Json json = writer.node(each.shown);
    json.update(Json{{"data", format_address(each.buffer->data)},
                     {"tensors", each.tensors},
                     {"kind", to_string(each.kind)},
                     {"owner", each.owner}});
    return json;
  };
  return writer.document(
      {{"devices", writer.devices(list.devices)},
       {"buffers", array_of(list.rows, row)},
       {"folded", {{"buffers", list.unlisted.buffers}, {"bytes", list.unlisted.bytes}}},
       {"explained", accounting_json(list.accounting)}},
      snapshot.process.warnings);
}

std::string to_json(const Snapshot& snapshot, const WhyReport& report) {
  const Writer writer(snapshot);
  const auto holder = [&](const DirectHolder& each) {
    Json json = writer.edge(each.edge);
    json.update(Json{{"count", each.count}, {"holder", writer.node(each.holder)}});
    return json;
  };
  return writer.document({{"subject", report.subject},
                          {"objects", report.nodes.size()},
                          {"roots", report.roots},
                          {"unexplained_references", report.unexplained_references},
                          {"holders", array_of(report.holders, holder)},
                          {"findings", writer.findings(report.findings)},
                          {"folded", {{"objects", report.unlisted_nodes}}}},
                         snapshot.process.warnings);
}

std::string to_json(const Snapshot& snapshot, const WhatIfReport& report) {
  const Writer writer(snapshot);
  return writer.document(
      {{"edges",
        array_of(report.labels, [](const std::string& label) { return Json{{"label", label}}; })},
       {"frees_bytes", report.frees_bytes},
       {"frees_buffers", report.frees_buffers},
       {"devices", writer.devices(report.devices)},
       {"needs_collection", report.bytes_after_collection != 0},
       {"bytes_after_collection", report.bytes_after_collection},
       {"still_held_bytes", report.still_held_bytes}},
      snapshot.process.warnings);
}

std::string written_to_json(const Snapshot& snapshot, const std::string& path,
                            uint64_t file_bytes) {
  return Writer(snapshot).document({{"output", path}, {"file_bytes", file_bytes}},
                                   snapshot.process.warnings);
}

}  // namespace unpin
