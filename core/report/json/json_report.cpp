#include "report/json/json_report.h"

#include "base/text.h"
#include "report/json/json_writer.h"

namespace unpin {

std::string to_json(const Snapshot& snapshot, const LeakReport& report) {
  const Writer writer(snapshot);
  return writer.document(writer.leaks(report), report.warnings);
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
       {"frees_native_bytes", report.frees_native_bytes},
       {"frees_buffers", report.frees_buffers},
       {"devices", writer.devices(report.devices)},
       {"needs_collection", report.bytes_after_collection != 0},
       {"bytes_after_collection", report.bytes_after_collection},
       {"still_held_bytes", report.still_held_bytes}},
      snapshot.process.warnings);
}

std::string written_to_json(const Snapshot& snapshot, const std::string& path,
                            uint64_t file_bytes) {
  return Writer(snapshot).document({{"output", printable(path)}, {"file_bytes", file_bytes}},
                                   snapshot.process.warnings);
}

}  // namespace unpin
