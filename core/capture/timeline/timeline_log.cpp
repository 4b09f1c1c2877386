#include "capture/timeline/timeline_log.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <map>

#include "base/text.h"
#include "capture/runtimes/torch/layout.h"

namespace unpin {

using sampler::Log;

void TimelineLog::Unmap::operator()(Log* log) const { ::munmap(log, sizeof(Log)); }

Result<TimelineLog> TimelineLog::make(Settings settings) {
  // A file on a full disk would end the program with SIGBUS.
  File file(::memfd_create(sampler::kLogName, MFD_CLOEXEC));
  void* start =
      ::ftruncate(file.descriptor(), sizeof(Log)) != 0
          ? MAP_FAILED
          : ::mmap(nullptr, sizeof(Log), PROT_READ | PROT_WRITE, MAP_SHARED, file.descriptor(), 0);
  if (start == MAP_FAILED) {
    return fail(fmt::format("Cannot make the memory for the timeline: {}.", describe_errno(errno)),
                fmt::format("It needs {} of addresses; see `ulimit -v` and `ulimit -f`.",
                            format_bytes(sizeof(Log))));
  }
  auto* log = static_cast<Log*>(start);
  log->header = {.magic = sampler::kLogMagic,
                 .stops_at_highs = settings.stops_at_highs,
                 .stops_at_failures = settings.stops_at_failures,
                 .device = settings.device};
  return TimelineLog(std::move(file), log);
}

std::string TimelineLog::path() const {
  return fmt::format("/proc/{}/fd/{}", ::getpid(), file_.descriptor());
}

std::optional<TimelineLog::Stop> TimelineLog::pending_stop() const {
  sampler::LogHeader& header = log_->header;
  Stop stop{std::atomic_ref(header.stop).load()};
  if (stop.cause == sampler::StopCause::None) return std::nullopt;
  stop.block = header.stop_block;
  stop.failed_bytes = header.failed_bytes;
  if (stop.cause != sampler::StopCause::Failure && stop.block < blocks().size())
    stop.device = blocks()[stop.block].device;
  return stop;
}

void TimelineLog::answer() const { std::atomic_ref(log_->header.stop) = sampler::StopCause::None; }

std::span<const sampler::LoggedBlock> TimelineLog::blocks() const {
  const uint32_t used = std::atomic_ref(log_->header.blocks_used).load();
  return std::span(log_->blocks).first(std::min(used, sampler::kMostLoggedBlocks));
}

std::span<const sampler::LoggedEvent> TimelineLog::events() const {
  const uint32_t used = std::atomic_ref(log_->header.events_used).load();
  return std::span(log_->events).first(std::min(used, sampler::kMostLoggedEvents));
}

std::span<const sampler::LoggedFrame> TimelineLog::frames_of(uint16_t stack) const {
  if (stack == 0) return {};
  const sampler::LoggedStack logged = log_->stacks[stack - 1];
  if (logged.depth > sampler::kLoggedDepth ||
      logged.first_frame > sampler::kMostLoggedFrames - logged.depth)
    return {};
  return std::span(log_->frames).subspan(logged.first_frame, logged.depth);
}

std::vector<TimelineLog::High> TimelineLog::highs() const {
  const std::span<const sampler::LoggedBlock> all = blocks();
  std::vector<std::pair<uint32_t, uint32_t>> frees;
  for (uint32_t index = 0; index < all.size(); ++index) {
    if (const uint32_t end = all[index].freed_before; end > index) frees.emplace_back(end, index);
  }
  std::ranges::sort(frees);
  struct Level {
    uint64_t now = 0;
    uint64_t high = 0;
  };
  std::map<sampler::Device, Level> levels;
  auto next = frees.begin();
  for (uint32_t index = 0; index < all.size(); ++index) {
    for (; next != frees.end() && next->first <= index; ++next)
      levels[all[next->second].device].now -= all[next->second].bytes.value();
    Level& level = levels[all[index].device];
    level.now += all[index].bytes.value();
    level.high = std::max(level.high, level.now);
  }
  std::vector<High> found;
  found.reserve(levels.size());
  for (const auto& [device, level] : levels) found.push_back({device, level.high});
  std::ranges::stable_sort(found, std::greater(), &High::bytes);
  return found;
}

std::vector<std::string> TimelineLog::warnings() const {
  std::vector<std::string> found;
  if (is_full()) {
    found.push_back(fmt::format(
        "The timeline ends after {} blocks, and the program ran on, so a later peak is missed. "
        "Make the run shorter, or give --at and --steps.",
        format_count(sampler::kMostLoggedBlocks)));
  }
  if (log_->header.lacks_stacks) {
    found.emplace_back(
        "The timeline's table of stacks is full, so later blocks have no line, and savings may be "
        "understated.");
  }
  if (log_->header.interpreters > 1) {
    found.emplace_back(
        "The command started several Pythons, and the timeline is of the first. Give unpin the "
        "command of the one that matters.");
  }
  return found;
}

std::string name_of_device(sampler::Device device) {
  return torch::device_name(raw(device) >> 8U, static_cast<int8_t>(raw(device)));
}

std::optional<sampler::Device> device_called(std::string_view name) {
  constexpr uint32_t kTypes = 32, kIndexes = 128;
  for (uint32_t number = 0; number < kTypes * kIndexes && !name.empty(); ++number) {
    const sampler::Device device{
        static_cast<uint16_t>(number / kIndexes << 8U | number % kIndexes)};
    const std::string own = name_of_device(device);
    if (own == name || own == fmt::format("{}:0", name)) return device;
  }
  return std::nullopt;
}

}  // namespace unpin
