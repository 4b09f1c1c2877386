#include "report/json/gpu_json.h"

#include "report/gpu_wording.h"
#include "report/json/json_writer.h"

namespace unpin {
namespace {

template <typename T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json board_json(const Board& board) {
  return {{"name", board.name},
          {"uuid", board.uuid},
          {"total_bytes", board.total_bytes},
          {"used_bytes", board.used_bytes}};
}

Json pool_json(const PoolSummary& pool) {
  return {{"allocated_bytes", pool.allocated_bytes},
          {"reserved_bytes", pool.reserved_bytes},
          {"cached_bytes", pool.cached_bytes},
          {"largest_free_bytes", pool.largest_free_bytes},
          {"fragmentation", pool.fragmentation()},
          {"segments", pool.segments},
          {"expandable_segments", pool.expandable_segments},
          {"private_pools", pool.private_pools},
          {"private_bytes", pool.private_bytes},
          {"empty_cache_frees_bytes", pool.empty_cache_frees},
          {"empty_cache_frees_bytes_after_collection", pool.empty_cache_frees_after_collection}};
}

Json account_json(const DeviceAccount& account) {
  const auto holder_json = [&](const DeviceHolder& holder) {
    return Json{
        {"label", holder.label},
        {"kind", to_string(holder.kind)},
        {"bytes", holder.bytes},
        {"share", static_cast<double>(holder.bytes) / static_cast<double>(whole_of(account))},
        {"buffers", holder.buffers.size()},
        {"repeats", holder.repeats},
        {"with_grad_fn", holder.with_grad_fn},
        {"description", describe_holder(holder)}};
  };
  return {{"device", account.device},
          {"bytes", account.buffer_bytes},
          {"buffers", account.buffers.size()},
          {"collectable_bytes", account.collectable_bytes},
          {"board", account.board ? board_json(*account.board) : Json()},
          {"lines", array_of(account.lines, line_json)},
          {"pool", account.pool ? pool_json(*account.pool) : Json()},
          {"holders", array_of(account.holders, holder_json)},
          {"remarks", remarks_on(account)}};
}

Json gap_json(const GpuGap& gap) {
  return {{"source", gap.source}, {"cause", gap.why.cause}, {"remedy", gap.why.remedy}};
}

Json process_json(const GpuProcess& process) {
  return {{"pid", process.pid},
          {"bytes", or_null(process.bytes)},
          {"command", process.is_visible ? Json(process.command) : Json()},
          {"rank", or_null(process.rank)},
          {"launcher_gone", or_null(process.launcher_is_gone)}};
}

Json report_json(const GpuReport& report) {
  const std::optional<OutOfMemory>& error = report.out_of_memory;
  return {
      {"devices", array_of(report.devices, account_json)},
      {"unknown", array_of(report.gaps, gap_json)},
      {"out_of_memory", error ? Json{{"type", error->type}, {"message", error->message}} : Json()}};
}

}  // namespace

std::string to_json(const Snapshot& snapshot, const GpuReport& report) {
  return Writer(snapshot).document(report_json(report), snapshot.process.warnings);
}

std::string to_json(std::span<const ListedGpu> gpus) {
  const auto listed_json = [](const ListedGpu& gpu) {
    Json json = {{"index", gpu.index}};
    json.update(board_json(gpu.board));
    json["processes"] = array_of(gpu.processes, process_json);
    return json;
  };
  return document_without_process({{"gpus", array_of(gpus, listed_json)}});
}

Json gpu_json(const GpuMoment& moment) {
  Json json = report_json(moment.gpu);
  json["file"] = moment.file.empty() ? Json() : Json(moment.file);
  return json;
}

Json gpu_json(std::span<const GpuChange> changes) {
  return array_of(changes, [](const GpuChange& change) {
    return Json{{"device", change.device}, {"lines", changed_lines_json(change)}};
  });
}

}  // namespace unpin
