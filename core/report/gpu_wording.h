#pragma once

#include <string>
#include <vector>

#include "analysis/gpu/gpu_survey.h"

// Phrases that the GPU's text report and the viewer's panel share.
namespace unpin {

/// "NVIDIA H100 · 79.6 GiB, of which 7.1 GiB is free".
std::string describe_board(const Board& board);

/// The amount, or "unknown".
std::string amount_of(const BreakdownLine& line);

/// For each line, the strokes that tie it to its parent, such as "│  └ ".
std::vector<std::string> tree_strokes(std::span<const BreakdownLine> lines);

/// The pool's shape, and what empty_cache() and gc.collect() would do, as sentences.
std::vector<std::string> remarks_on(const DeviceAccount& account);

/// What all the pins have in common, as a title for their list.
std::string describe_pins(const Fragmentation& fragmentation);
/// "12 tensors of 24.0 MiB in `losses` pin 12 segments".
std::string describe_pin(const SegmentPin& pin);
/// "made at train.py:12, stored at train.py:14"; empty if no line is known.
std::string lines_of_pin(const SegmentPin& pin);
/// What to do about the pins; empty if there are none.
std::string advice_on_pins(const Fragmentation& fragmentation);

/// The recorded run, then the best prediction of each kind.
std::vector<const PoolReplay*> replays_to_show(const PoolForecast& forecast);
/// "expandable_segments:True", with whether the device would be full.
std::string describe_replay(const PoolForecast& forecast, const PoolReplay& replay);
/// Which setting to use, or why none is predicted.
std::string advice_on_forecast(const PoolForecast& forecast);

/// As `describe_board`, or why NVML could not read it.
std::string describe_listed(const ListedGpu& gpu);
/// The largest holders, the idle contexts and the loans between processes, as sentences.
std::vector<std::string> remarks_on(const SurveyedGpu& gpu);

/// What a holder's share is of: the device's size or, if that is unknown, its tensors.
uint64_t whole_of(const DeviceAccount& account);
std::string share_of(const DeviceAccount& account, const DeviceHolder& holder);

/// "150 entries in `outputs`, 276.5 MiB each, all with a `grad_fn`".
std::string describe_holder(const DeviceHolder& holder);

/// Its type and the start of its message.
std::string describe_error(const OutOfMemory& error);

/// What to say when a report has no device.
std::string why_no_device(const GpuReport& report);

}  // namespace unpin
