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
          {"used_bytes", board.used_bytes},
          {"reserved_bytes", board.reserved_bytes}};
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
          {"unmapped_bytes", pool.unmapped_bytes},
          {"empty_cache_frees_bytes", pool.empty_cache_frees},
          {"empty_cache_frees_bytes_after_collection", pool.empty_cache_frees_after_collection}};
}

Json pin_json(const SegmentPin& pin) {
  return {{"label", pin.label},
          {"has_tensors", pin.has_tensors},
          {"blocks", pin.blocks},
          {"bytes", pin.bytes},
          {"segments", pin.segments},
          {"pinned_bytes", pin.pinned_bytes},
          {"returns_bytes", pin.returns_bytes},
          {"allocated_at", site_json(pin.allocated_at)},
          {"stored_at", site_json(pin.stored_at)}};
}

Json replay_json(const PoolReplay& replay) {
  return {{"settings", replay.settings},
          {"reserved_peak_bytes", replay.reserved_peak_bytes},
          {"retries", replay.retries},
          {"failures", replay.failures}};
}

Json forecast_json(const PoolForecast& forecast) {
  return {{"recorded", replay_json(forecast.recorded)},
          {"requested_peak_bytes", forecast.requested_peak_bytes},
          {"replayed_peak_bytes", forecast.replayed_peak_bytes},
          {"limit_bytes", or_null(forecast.limit_bytes)},
          {"predictions", array_of(forecast.predictions, replay_json)},
          {"cut_short", forecast.is_cut_short},
          {"advice", advice_on_forecast(forecast)}};
}

Json bfc_pool_json(const BfcPool& pool) {
  return {{"framework", pool.framework},
          {"name", pool.name},
          {"reserved_bytes", pool.reserved_bytes},
          {"used_bytes", pool.used_bytes},
          {"largest_free_bytes", pool.largest_free_bytes}};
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
          {"fragmentation", gpu_json(account.fragmentation)},
          {"bfc_pools", array_of(account.bfc_pools, bfc_pool_json)},
          {"idle_context", account.is_idle},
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

Json listed_json(const ListedGpu& gpu) {
  Json json = {{"index", gpu.index}};
  json.update(board_json(gpu.board));
  json["processes"] = array_of(gpu.processes, process_json);
  json["unknown"] = gpu.gap ? Json::array({gap_json({"NVML", *gpu.gap})}) : Json::array();
  return json;
}

Json surveyed_json(const SurveyedGpu& gpu) {
  Json json = listed_json(gpu.listed);
  for (Json& process : json["processes"]) {
    const auto account = gpu.accounts.find(process["pid"].get<uint64_t>());
    process["account"] = account == gpu.accounts.end() ? Json() : account_json(account->second);
  }
  json["description"] = describe_listed(gpu.listed);
  json["lines"] = array_of(gpu.lines, line_json);
  json["ipc"] = array_of(gpu.loans, [](const IpcLoan& loan) {
    return Json{{"lender", or_null(loan.lender)},
                {"borrower", or_null(loan.borrower)},
                {"bytes", or_null(loan.bytes)},
                {"freed_bytes", loan.freed_bytes}};
  });
  json["remarks"] = remarks_on(gpu);
  return json;
}

Json out_of_memory_json(const OutOfMemory& error) {
  return {{"type", error.type}, {"message", error.message}};
}

Json report_json(const GpuReport& report) {
  const std::optional<OutOfMemory>& error = report.out_of_memory;
  return {{"devices", array_of(report.devices, account_json)},
          {"unknown", array_of(report.gaps, gap_json)},
          {"out_of_memory", error ? out_of_memory_json(*error) : Json()}};
}

}  // namespace

std::string to_json(const Snapshot& snapshot, const GpuReport& report) {
  return Writer(snapshot).document(report_json(report), snapshot.process.warnings);
}

std::string to_json(std::span<const ListedGpu> gpus) {
  return document_without_process({{"gpus", array_of(gpus, listed_json)}});
}

std::string to_json(const GpuSurvey& survey) {
  return document_without_process(
      {{"gpus", array_of(survey.gpus, surveyed_json)}, {"warnings", survey.warnings}});
}

Json gpu_json(const Fragmentation& fragmentation) {
  return {{"pins", array_of(fragmentation.pins, pin_json)},
          {"pinning_bytes", fragmentation.pinning_bytes},
          {"returns_bytes", fragmentation.returns_bytes},
          {"forecast", fragmentation.forecast ? forecast_json(*fragmentation.forecast) : Json()}};
}

Json gpu_json(const GpuMoment& moment) {
  Json json = report_json(moment.gpu);
  json["file"] = moment.file.empty() ? Json() : Json(moment.file);
  if (moment.first) {
    json["first"] = {{"out_of_memory", out_of_memory_json(moment.first->error)},
                     {"file", text_or_null(moment.first->file)}};
  }
  return json;
}

Json gpu_json(std::span<const GpuChange> changes) {
  return array_of(changes, [](const GpuChange& change) {
    return Json{{"device", change.device}, {"lines", changed_lines_json(change)}};
  });
}

}  // namespace unpin
