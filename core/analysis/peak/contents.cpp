#include "analysis/peak/contents.h"

#include <map>

#include "analysis/peak/model_parts.h"

namespace unpin {
namespace {

constexpr size_t kMostBands = 7, kMostHoldersWithTraces = 50;

/// Blocks that share a name.
class Tallies {
 public:
  struct Tally {
    std::vector<uint32_t> blocks;
    uint64_t bytes = 0;
  };
  using Entry = std::pair<std::string, Tally>;

  explicit Tallies(const PeakMoment& peak) : peak_(peak) {}

  void add(std::string_view name, uint32_t block) {
    Tally& tally = tallies_[std::string(name)];
    tally.blocks.push_back(block);
    tally.bytes += peak_.timeline.blocks[block].bytes;
  }

  std::vector<Entry> largest_first() const {
    std::vector<Entry> all(tallies_.begin(), tallies_.end());
    std::ranges::stable_sort(all, std::greater(),
                             [](const Entry& each) { return each.second.bytes; });
    return all;
  }

  PeakShare share_of(const Entry& entry) const {
    std::map<StackId, uint64_t> by_stack;
    for (const uint32_t block : entry.second.blocks)
      by_stack[peak_.timeline.blocks[block].allocated_on] += peak_.timeline.blocks[block].bytes;
    std::map<std::pair<std::string, uint32_t>, uint64_t> by_line;
    for (const auto& [stack, bytes] : by_stack) {
      if (const auto line = line_on(peak_.snapshot, stack))
        by_line[{line->file, line->line}] += bytes;
    }
    PeakShare share{entry.first, entry.second.bytes, {}};
    const auto most = std::ranges::max_element(by_line, {}, [](auto& each) { return each.second; });
    if (most != by_line.end()) share.allocated_at = {most->first.first, most->first.second};
    return share;
  }

  std::vector<PeakShare> shares() const {
    std::vector<PeakShare> all;
    for (const Entry& entry : largest_first()) all.push_back(share_of(entry));
    return all;
  }

 private:
  const PeakMoment& peak_;
  std::map<std::string, Tally> tallies_;
};

std::string holder_of_block(const PeakMoment& peak, uint32_t block) {
  const Timeline& timeline = peak.timeline;
  if (timeline.blocks[block].buffer != NodeId::None)
    return peak.holder_of(timeline.blocks[block].buffer);
  if (block == timeline.now()) {
    return timeline.moment().flags.has(MomentFlag::Failure) ? "the block that was asked for"
                                                            : "the block being allocated";
  }
  return timeline.blocks[block].allocated_on == timeline.blocks[timeline.now()].allocated_on
             ? "the running operation"
             : "memory that is no buffer";
}

void add_holders(const PeakMoment& peak, const Tallies& holders, PeakReport& report) {
  const Timeline& timeline = peak.timeline;
  const std::vector<Tallies::Entry> entries = holders.largest_first();
  const auto rest = static_cast<uint8_t>(std::min(entries.size(), kMostBands));
  report.bands = rest + 1;
  // A kind of block goes by the holder of its oldest, which has had the time to be stored.
  std::map<uint32_t, std::pair<uint32_t, uint8_t>> band_of_kind;
  report.band_of.assign(timeline.size(), rest);
  for (const Tallies::Entry& entry : entries) {
    const auto band = static_cast<uint8_t>(std::min<size_t>(report.holders.size(), rest));
    PeakHolder holder{holders.share_of(entry), entry.second.blocks.size(), {}};
    const uint32_t largest = *std::ranges::max_element(
        entry.second.blocks, {}, [&](uint32_t block) { return timeline.blocks[block].bytes; });
    const NodeId buffer = timeline.blocks[largest].buffer;
    if (buffer != NodeId::None && report.holders.size() < kMostHoldersWithTraces) {
      holder.trace =
          trace_to(peak.retention, peak.retention.as_captured(), peak.region.index_of(buffer), {});
    }
    report.holders.push_back(std::move(holder));
    for (const uint32_t block : entry.second.blocks) {
      report.band_of[block] = band;
      auto& oldest =
          band_of_kind.try_emplace(peak.rounds.kind_of(block), block, band).first->second;
      oldest = std::min(oldest, std::pair(block, band));
    }
  }
  for (uint32_t block = 0; block < timeline.size(); ++block) {
    const auto known = band_of_kind.find(peak.rounds.kind_of(block));
    if (known != band_of_kind.end() && !timeline.is_live_now(block))
      report.band_of[block] = known->second.second;
  }
}

}  // namespace

void list_contents(const PeakMoment& peak, PeakReport& report) {
  const Timeline& timeline = peak.timeline;
  const ModelParts parts(peak);
  const std::vector<double> progress = progress_of(timeline);
  Tallies roles(peak), modules(peak), holders(peak);
  for (uint32_t index = 0; index <= timeline.now(); ++index) {
    const TimedBlock& block = timeline.blocks[index];
    if (!timeline.is_live_now(index) || block.bytes == 0) continue;
    report.snapshot_bytes += block.bytes;
    const double life = progress[std::min(block.freed_before, timeline.size())] - progress[index];
    const bool lasts =
        life > 0.5 && peak.rounds.like(index).front() == index && block.buffer != NodeId::None;
    const std::string_view role = parts.role_of(block.buffer);
    roles.add(!role.empty() ? role : lasts ? "other data" : "temporaries", index);
    if (const std::string_view module = parts.module_of(block); !module.empty())
      modules.add(module, index);
    holders.add(holder_of_block(peak, index), index);
  }
  report.roles = roles.shares();
  report.modules = modules.shares();
  add_holders(peak, holders, report);
}

}  // namespace unpin
