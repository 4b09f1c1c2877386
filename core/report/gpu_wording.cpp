#include "report/gpu_wording.h"

#include <fmt/format.h>

#include "base/text.h"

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

std::string effect_of_empty_cache(const PoolSummary& pool) {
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
  return is_fragmented ? text + " Try PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True." : text;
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
  if (account.pool) remarks = {describe_pool(*account.pool), effect_of_empty_cache(*account.pool)};
  if (!account.buffers.empty()) remarks.push_back(effect_of_collection(account));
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
