#include "analysis/gpu/pool_forecast.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <deque>

#include "analysis/gpu/pool_model.h"
#include "base/parallel.h"
#include "base/text.h"

namespace unpin {
namespace {

using AllocatorEvents = std::span<const AllocatorEvent>;

PoolSettings parse_pool_settings(const std::string& text) {
  PoolSettings settings;
  for (const auto& option : absl::StrSplit(absl::StrReplaceAll(text, {{" ", ""}}), ',')) {
    const std::pair<std::string, std::string> words = absl::StrSplit(option, ':');
    if (words.first == "expandable_segments") settings.expandable_segments = words.second == "True";
    if (const auto size = parse_number(words.second); size && words.first == "max_split_size_mb")
      settings.max_split_bytes = std::min(*size, kLargestEvent) << 20U;
  }
  return settings;
}

std::string name_of_settings(PoolSettings settings) {
  std::string name = settings.expandable_segments ? "expandable_segments:True" : "";
  if (settings.max_split_bytes == PoolSettings::kNoLimit) return name;
  return fmt::format("{}{}max_split_size_mb:{}", name, name.empty() ? "" : ",",
                     settings.max_split_bytes >> 20U);
}

/// Which of two free blocks of one size is taken. It depends on the release of PyTorch.
enum class SegmentOrder : bool { ByAge, ByAddress };

class TraceReplay {
 public:
  TraceReplay(AllocatorEvents events, PoolSettings settings, uint64_t limit, SegmentOrder order)
      : model_(settings, limit), order_(order), result_{name_of_settings(settings)} {
    for (const AllocatorEvent& event : events) {
      // Both wait for the other streams first.
      const bool has_waited = event.flags.has(EventFlag::AfterEmptyCache);
      if (has_waited) end_waits(0);
      if (has_waited) model_.empty_cache();
      if (event.kind == EventKind::Free) {
        free(event);
      } else {
        end_waits(event.awaiting_bytes);
        allocate(event);
      }
      disagreements_ += uint64_t{model_.reserved_bytes() != event.reserved_bytes};
      before_ = event;
    }
    result_.reserved_peak_bytes = model_.peak_bytes();
    result_.retries = model_.retries();
  }

  const PoolReplay& result() const { return result_; }
  /// The events after which the pool was not as large as the recorded one.
  uint64_t disagreements() const { return disagreements_; }

 private:
  /// Where the real pool grew, the driver's address is known. Other segments continue its trend.
  uint64_t rank_for(const AllocatorEvent& event) {
    if (order_ == SegmentOrder::ByAge) return ++rank_;
    if (event.kind == EventKind::Fail || event.reserved_bytes <= before_.reserved_bytes)
      return is_descending_ ? --rank_ : ++rank_;
    is_descending_ = raw(event.address) < rank_;
    return rank_ = raw(event.address);
  }

  void allocate(const AllocatorEvent& event) {
    const std::optional<PoolModel::Place> place =
        model_.allocate(event.bytes, event.stream, rank_for(event));
    result_.failures += uint64_t{!place};
    if (!place) return;
    // The program went on without what it was refused.
    if (event.kind == EventKind::Fail || !live_.try_emplace(event.address, *place).second)
      model_.free(*place);
  }

  void free(const AllocatorEvent& event) {
    const auto block = live_.extract(event.address);
    if (block.empty()) return;
    if (event.awaiting_bytes > awaiting_bytes_) {
      waiting_.emplace_back(block.mapped(), event.bytes);
      awaiting_bytes_ += event.bytes;
    } else {
      model_.free(block.mapped());
    }
  }

  /// The trace has only the bytes that still wait, so the oldest blocks are taken to be free.
  void end_waits(uint64_t still_awaiting) {
    for (; awaiting_bytes_ > still_awaiting; waiting_.pop_front()) {
      model_.free(waiting_.front().first);
      awaiting_bytes_ -= waiting_.front().second;
    }
  }

  PoolModel model_;
  SegmentOrder order_;
  PoolReplay result_;
  absl::flat_hash_map<Address, PoolModel::Place> live_;
  std::deque<std::pair<PoolModel::Place, uint64_t>> waiting_;
  uint64_t awaiting_bytes_ = 0;
  AllocatorEvent before_;
  uint64_t rank_ = 0;
  bool is_descending_ = false;
  uint64_t disagreements_ = 0;
};

void add_recorded(AllocatorEvents events, PoolForecast& forecast) {
  absl::flat_hash_map<Address, uint64_t> live;
  uint64_t requested = 0;
  PoolReplay& recorded = forecast.recorded;
  for (const AllocatorEvent& event : events) {
    if (event.kind == EventKind::Allocate) requested += live[event.address] = event.bytes;
    if (const auto block = live.find(event.address);
        event.kind == EventKind::Free && block != live.end()) {
      requested -= block->second;
      live.erase(block);
    }
    forecast.requested_peak_bytes = std::max(forecast.requested_peak_bytes, requested);
    recorded.reserved_peak_bytes = std::max(recorded.reserved_peak_bytes, event.reserved_bytes);
    recorded.retries += uint64_t{event.flags.has(EventFlag::AfterRetry)};
    recorded.failures += uint64_t{event.kind == EventKind::Fail};
  }
}

/// The pool and the device's free memory, unless the driver refused less than that, as under
/// set_per_process_memory_fraction. Then only what the pool has had is sure.
std::optional<uint64_t> limit_of_pool(const GpuState& gpu, std::string_view device,
                                      AllocatorEvents events, uint64_t peak) {
  uint64_t refused = UINT64_MAX;
  uint64_t reserved = 0;
  for (const AllocatorEvent& event : events) {
    if (event.flags.has(EventFlag::AfterRetry) || event.kind == EventKind::Fail)
      refused = std::min(refused, reserved + PoolModel::segment_bytes_for(event.bytes));
    reserved = event.reserved_bytes;
  }
  const auto board = std::ranges::find(gpu.boards, device, &Board::device);
  if (board != gpu.boards.end() && !gpu.pool_gap) {
    uint64_t room = board->free_bytes();
    for (const PoolSegment& segment : gpu.segments)
      room += cuda_device(segment.device) == device ? segment.bytes : 0;
    if (room < refused) return std::max(room, peak);
  }
  return refused == UINT64_MAX ? std::nullopt : std::optional(peak);
}

std::vector<PoolSettings> settings_to_try(AllocatorEvents events, PoolSettings own) {
  constexpr uint64_t kLeastSplit = 32U << 20U, kMostSplit = 1024U << 20U;
  const uint64_t largest =
      PoolModel::segment_bytes_for(std::ranges::max(events, {}, &AllocatorEvent::bytes).bytes);
  std::vector<PoolSettings> all{{}, {.expandable_segments = true}};
  for (uint64_t size = kLeastSplit; size <= std::min(largest, kMostSplit); size *= 2)
    all.push_back({.max_split_bytes = size});
  std::erase(all, own);
  return all;
}

}  // namespace

std::optional<PoolForecast> forecast_pool(const GpuState& gpu, std::string_view device) {
  std::vector<AllocatorEvent> events;
  for (unsigned ordinal = 0; ordinal <= UINT8_MAX && !gpu.trace.empty(); ++ordinal) {
    if (cuda_device(ordinal) != device) continue;
    std::ranges::copy_if(gpu.trace, std::back_inserter(events),
                         [&](const AllocatorEvent& event) { return event.device == ordinal; });
  }
  if (events.empty()) return std::nullopt;
  const PoolSettings own = parse_pool_settings(gpu.allocator_settings);
  PoolForecast forecast{.recorded = {name_of_settings(own)},
                        .is_cut_short = gpu.is_trace_cut_short};
  add_recorded(events, forecast);
  const uint64_t peak = forecast.recorded.reserved_peak_bytes;
  forecast.limit_bytes = limit_of_pool(gpu, device, events, peak);
  const uint64_t limit = forecast.limit_bytes.value_or(UINT64_MAX);

  SegmentOrder order = SegmentOrder::ByAge;
  const TraceReplay by_age(events, own, limit, order);
  forecast.replayed_peak_bytes = by_age.result().reserved_peak_bytes;
  if (by_age.disagreements() != 0) {
    const TraceReplay by_address(events, own, limit, SegmentOrder::ByAddress);
    if (by_address.disagreements() < by_age.disagreements()) {
      order = SegmentOrder::ByAddress;
      forecast.replayed_peak_bytes = by_address.result().reserved_peak_bytes;
    }
  }
  const auto [low, high] = std::minmax(peak, forecast.replayed_peak_bytes);
  if (high - low > peak / 50) return forecast;

  const std::vector<PoolSettings> others = settings_to_try(events, own);
  forecast.predictions.resize(others.size());
  in_parallel(others.size(), [&](size_t index) {
    forecast.predictions[index] = TraceReplay(events, others[index], limit, order).result();
  });
  // Once the device has been full, the peak is only its size.
  std::ranges::stable_sort(forecast.predictions, {}, [](const PoolReplay& replay) {
    return std::tuple(replay.failures, replay.retries, replay.reserved_peak_bytes);
  });
  return forecast;
}

}  // namespace unpin
