#include "report/gpu_wording.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "report/wording.h"

namespace unpin {
namespace {

std::string describe_pool(const PoolSummary& pool) {
  std::string text = fmt::format(
      "PyTorch has {} allocated and {} reserved, in {}", format_bytes(pool.allocated_bytes),
      format_bytes(pool.reserved_bytes), counted(pool.segments, "segment"));
  if (pool.expandable_segments != 0)
    text += fmt::format(" ({} expandable)", format_count(pool.expandable_segments));
  if (pool.private_pools != 0) {
    text += fmt::format(", with {} in {}", format_bytes(pool.private_bytes),
                        counted(pool.private_pools, "graph or private pool"));
  }
  if (pool.cached_bytes == 0) return text + ".";
  return text + fmt::format(". The largest free block is {}, so the cache is {:.0f}% fragmented.",
                            format_bytes(pool.largest_free_bytes), 100 * pool.fragmentation());
}

std::string effect_of_empty_cache(const PoolSummary& pool, bool has_forecast) {
  const uint64_t stuck = pool.cached_bytes - std::min(pool.cached_bytes, pool.empty_cache_frees);
  std::string text = pool.empty_cache_frees == 0
                         ? "torch.cuda.empty_cache() would not help"
                         : fmt::format("torch.cuda.empty_cache() would return {} to the driver",
                                       format_bytes(pool.empty_cache_frees));
  if (pool.cached_bytes == 0) return text + ": nothing is cached.";
  if (stuck == 0) return text + ".";
  text +=
      fmt::format("; {} of the cache is in segments that are still in use.", format_bytes(stuck));
  const bool is_fragmented = stuck > pool.reserved_bytes / 4 && pool.fragmentation() > 0.5 &&
                             pool.expandable_segments == 0 && pool.private_bytes < stuck / 2;
  return is_fragmented && !has_forecast
             ? text + " Try PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True."
             : text;
}

std::string effect_of_collection(const DeviceAccount& account) {
  if (account.collectable_bytes == 0) return "gc.collect() would free no tensor.";
  const std::string text =
      fmt::format("gc.collect() would free {} of tensors", format_bytes(account.collectable_bytes));
  if (!account.pool) return text + ".";
  const uint64_t after = account.pool->empty_cache_frees_after_collection;
  if (after == account.pool->empty_cache_frees) return text + ", for PyTorch to use again.";
  return fmt::format("{}, and empty_cache() would then return {}.", text, format_bytes(after));
}

std::string describe_bfc_pool(const BfcPool& pool) {
  std::string text =
      fmt::format("{}'s pool {} has {} in use and {} free, of which the largest block is {}.",
                  pool.framework, pool.name, format_bytes(pool.used_bytes),
                  format_bytes(pool.free_bytes()), format_bytes(pool.largest_free_bytes));
  if (pool.device == "cpu" || pool.free_bytes() < pool.reserved_bytes / 4 * 3) return text;
  return fmt::format("{} With {}, it takes memory only as it needs it.", text,
                     pool.framework == "JAX" ? "XLA_PYTHON_CLIENT_PREALLOCATE=false"
                                             : "TF_FORCE_GPU_ALLOW_GROWTH=true");
}

constexpr std::string_view kIdleRemedy =
    "Call torch.cuda.set_device() before any other use of CUDA, give torch.load() a map_location, "
    "or set CUDA_VISIBLE_DEVICES.";

std::string describe_ipc_loan(const IpcLoan& loan, const ListedGpu& gpu) {
  if (!loan.lender || !loan.bytes) {
    return fmt::format(
        "Process {} has mapped memory of an unknown process through CUDA IPC. With the ledger in "
        "both, unpin can tell which, and how much.",
        loan.borrower.value_or(0));
  }
  const std::string bytes = format_bytes(*loan.bytes);
  if (!loan.borrower) {
    return fmt::format(
        "Process {} has freed {} that it sent through CUDA IPC, and no process that was read has "
        "it. If the receiver let go of it, torch.cuda.ipc_collect() frees it; if the receiver was "
        "killed or never took it, it stays.",
        *loan.lender, bytes);
  }
  if (std::ranges::count(gpu.processes, *loan.lender, &GpuProcess::pid) == 0) {
    return fmt::format(
        "Process {} has {} through CUDA IPC from process {}, which is not on this GPU.",
        *loan.borrower, bytes, *loan.lender);
  }
  std::string text = fmt::format("Process {} keeps {} for process {} through CUDA IPC.",
                                 *loan.lender, bytes, *loan.borrower);
  if (loan.freed_bytes == 0) return text;
  return fmt::format("{} It has itself freed {}, which goes only when its receivers let go.", text,
                     format_bytes(loan.freed_bytes));
}

}  // namespace

std::string describe_board(const Board& board) {
  return fmt::format("{} · {}, of which {} is free", board.name, format_bytes(board.total_bytes),
                     format_bytes(board.free_bytes()));
}

std::string amount_of(const BreakdownLine& line) {
  return line.bytes ? format_bytes(*line.bytes) : "unknown";
}

std::vector<std::string> tree_strokes(std::span<const BreakdownLine> lines) {
  std::vector<std::string> strokes(lines.size());
  std::vector<bool> goes_on;  // for each depth, whether a later line continues its stroke
  for (size_t index = lines.size(); index-- > 0;) {
    const uint32_t depth = lines[index].depth;
    goes_on.resize(depth + 1);
    for (uint32_t level = 1; level < depth; ++level) strokes[index] += goes_on[level] ? "│ " : "  ";
    if (depth != 0) strokes[index] += goes_on[depth] ? "├ " : "└ ";
    goes_on[depth] = true;
  }
  return strokes;
}

std::vector<std::string> remarks_on(const DeviceAccount& account) {
  std::vector<std::string> remarks;
  if (account.pool) {
    remarks = {describe_pool(*account.pool),
               effect_of_empty_cache(*account.pool, account.fragmentation.forecast.has_value())};
  }
  for (const BfcPool& pool : account.bfc_pools) remarks.push_back(describe_bfc_pool(pool));
  if (account.pinned && account.pinned->cached_bytes != 0) {
    remarks.push_back(
        fmt::format("{} of pinned memory is cached, which torch.cuda.empty_cache() leaves. "
                    "torch._C._host_emptyCache() returns it, in a release that has that.",
                    format_bytes(account.pinned->cached_bytes)));
  }
  if (!account.buffers.empty()) remarks.push_back(effect_of_collection(account));
  for (const IpcMemory& memory : account.ipc) {
    if (memory.lender == 0) continue;
    remarks.push_back(fmt::format("{} of the tensors is memory of process {}, through CUDA IPC.",
                                  format_bytes(memory.bytes), memory.lender));
  }
  if (account.is_idle) {
    remarks.push_back(fmt::format(
        "The process has a context and no tensor here, and works on another GPU. {}", kIdleRemedy));
  }
  return remarks;
}

std::string describe_pins(const Fragmentation& fragmentation) {
  return fmt::format("{} of small blocks pins {} of segments",
                     format_bytes(fragmentation.pinning_bytes),
                     format_bytes(fragmentation.returns_bytes));
}

std::string describe_pin(const SegmentPin& pin) {
  const std::string what =
      pin.has_tensors
          ? fmt::format("{} in `{}`", counted(pin.blocks, "tensor"), pin.label)
          : fmt::format("{} with no tensor ({})", counted(pin.blocks, "block"), pin.label);
  return fmt::format("{}, {} in {}", what, format_bytes(pin.bytes),
                     counted(pin.segments, "segment"));
}

std::string lines_of_pin(const SegmentPin& pin) {
  std::string text = pin.allocated_at ? "made at " + short_location(*pin.allocated_at) : "";
  if (!pin.stored_at || pin.stored_at == pin.allocated_at) return text;
  return fmt::format("{}{}stored at {}", text, text.empty() ? "" : ", ",
                     short_location(*pin.stored_at));
}

std::string advice_on_pins(const Fragmentation& fragmentation) {
  if (fragmentation.pins.empty()) return "";
  const bool are_shared = std::ranges::any_of(fragmentation.pins, [](const SegmentPin& pin) {
    return pin.returns_bytes < pin.pinned_bytes / 2;
  });
  return fmt::format(
      "{}Free them, move them to the host, or allocate them before the large tensors.",
      are_shared ? "Some share their segments, which return only when all in them are freed. "
                 : "");
}

std::vector<const PoolReplay*> replays_to_show(const PoolForecast& forecast) {
  std::vector<const PoolReplay*> shown{&forecast.recorded};
  bool has_split_size = false;
  for (const PoolReplay& replay : forecast.predictions) {
    if (!replay.settings.starts_with("max_split") || !std::exchange(has_split_size, true))
      shown.push_back(&replay);
  }
  return shown;
}

std::string describe_replay(const PoolForecast& forecast, const PoolReplay& replay) {
  const std::string settings = replay.settings.empty() ? "the default settings" : replay.settings;
  std::string text = (&replay == &forecast.recorded ? "as it ran, with " : "with ") + settings;
  if (replay.failures != 0) return text + ": out of memory";
  if (replay.retries == 0) return text;
  return fmt::format("{}: full {}, until the cache is emptied", text,
                     counted(replay.retries, "time"));
}

std::string advice_on_forecast(const PoolForecast& forecast) {
  const PoolReplay& recorded = forecast.recorded;
  if (forecast.predictions.empty()) {
    return fmt::format(
        "Other settings are not predicted, since a replay of this run gives {}. The replay does "
        "not know CUDA graphs, MemPools, other options of the allocator, or options set in code.",
        format_bytes(forecast.replayed_peak_bytes));
  }
  const PoolReplay& best = forecast.predictions.front();
  const std::string setting = best.settings.empty()
                                  ? "Without PYTORCH_CUDA_ALLOC_CONF"
                                  : "With PYTORCH_CUDA_ALLOC_CONF=" + best.settings;
  const uint64_t saving = recorded.reserved_peak_bytes -
                          std::min(recorded.reserved_peak_bytes, best.reserved_peak_bytes);
  std::string text = "No other setting would help much.";
  if (recorded.failures != 0) {
    text = best.failures == 0 ? setting + ", all that the program asked for would have fitted."
                              : "No other setting would have made room.";
  } else if (best.failures == 0 && saving > recorded.reserved_peak_bytes / 20) {
    text = fmt::format("{}, the pool would be {} smaller.", setting, format_bytes(saving));
  } else if (best.failures == 0 && best.retries < recorded.retries / 2) {
    text = setting + ", the cache would be emptied less often.";
  }
  return forecast.is_cut_short ? text + " Only the first part of the run was recorded." : text;
}

std::string describe_listed(const ListedGpu& gpu) {
  return gpu.gap ? gpu.gap->cause + " " + gpu.gap->remedy : describe_board(gpu.board);
}

std::vector<std::string> remarks_on(const SurveyedGpu& gpu) {
  std::vector<std::string> remarks;
  std::vector<uint64_t> idle;
  uint64_t idle_bytes = 0;
  for (const GpuProcess& process : gpu.listed.processes) {
    const auto account = gpu.accounts.find(process.pid);
    if (account == gpu.accounts.end()) continue;
    for (const DeviceHolder& holder : account->second.holders) {
      remarks.push_back(fmt::format("Process {} has {}: {}.", process.pid,
                                    format_bytes(holder.bytes), describe_holder(holder)));
    }
    if (!account->second.is_idle) continue;
    idle.push_back(process.pid);
    idle_bytes += process.bytes.value_or(0);
  }
  if (!idle.empty()) {
    remarks.push_back(fmt::format("{} is in the idle {} {}, whose tensors are on another GPU. {}",
                                  format_bytes(idle_bytes),
                                  idle.size() == 1 ? "context of process" : "contexts of processes",
                                  fmt::join(idle, ", "), kIdleRemedy));
  }
  for (const IpcLoan& loan : gpu.loans) remarks.push_back(describe_ipc_loan(loan, gpu.listed));
  return remarks;
}

uint64_t whole_of(const DeviceAccount& account) {
  return std::max<uint64_t>(account.board ? account.board->total_bytes : account.buffer_bytes, 1);
}

std::string share_of(const DeviceAccount& account, const DeviceHolder& holder) {
  const double percent =
      100 * static_cast<double>(holder.bytes) / static_cast<double>(whole_of(account));
  return percent < 1 ? "<1%" : fmt::format("{:.0f}%", percent);
}

std::string describe_holder(const DeviceHolder& holder) {
  const std::string buffers = counted(holder.buffers.size(), "buffer");
  if (holder.repeats == 0) return fmt::format("{} held by {}", buffers, holder.label);
  std::string text = fmt::format("`{}`", holder.label);
  if (is_dead_cycle(holder.kind)) {
    const char* noun = holder.kind == Kind::Cycle ? "dead cycle" : "uncollectable cycle";
    text = fmt::format("{} with {}", counted(holder.repeats, noun), text);
  } else if (holder.are_entries) {
    text = fmt::format("{} {} in {}", format_count(holder.repeats),
                       holder.repeats == 1 ? "entry" : "entries", text);
  } else if (holder.repeats > 1) {
    text = fmt::format("{} × {}", format_count(holder.repeats), text);
  }
  if (holder.repeats == 1)
    return fmt::format("{}, {}{}", text, buffers,
                       holder.with_grad_fn == 1 ? ", with a `grad_fn`" : "");
  text += fmt::format(", {}{} each", holder.are_alike ? "" : "on average ",
                      format_bytes(holder.bytes / holder.repeats));
  if (holder.with_grad_fn == 0) return text;
  return fmt::format(
      "{}, {} with a `grad_fn`", text,
      holder.with_grad_fn == holder.repeats ? "all" : format_count(holder.with_grad_fn));
}

std::string describe_error(const OutOfMemory& error) {
  // PyTorch goes on for a page, about what the report shows better.
  constexpr size_t kLongest = 200;
  std::string_view message = error.message;
  if (const size_t end = message.find(". GPU "); end != std::string_view::npos)
    message = message.substr(0, end + 1);
  return fmt::format("{}: {}", error.type, shorten(message, kLongest));
}

std::string why_no_device(const GpuReport& report) {
  return report.gaps.empty() ? "The process has no memory on a GPU."
                             : "No tensor is on a GPU. What else may be there is unknown:";
}

}  // namespace unpin
