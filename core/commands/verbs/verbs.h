#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/diagnosis/review.h"
#include "analysis/growth/only.h"
#include "base/process_name.h"
#include "capture/dump/dumped_process.h"
#include "commands/host.h"

namespace unpin {

enum class ExitStatus : uint8_t { Done = 0, LeakFound = 1, Error = 2 };

/// A verb's arguments, parsed.
struct Request {
  std::optional<uint64_t> pid;
  std::string file;
  std::string core;
  BinarySearch binaries;
  std::vector<std::string> operands;
  std::string output;
  std::string format;
  std::optional<uint64_t> min_bytes;
  std::optional<uint64_t> limit;
  std::optional<uint64_t> finding;
  bool json = false;
  bool all = false;
  bool check = false;
  bool children = false;
  std::vector<std::string> suppression_files;

  std::string at;
  std::string save;
  std::string when;
  std::optional<uint64_t> warmup;
  std::optional<uint64_t> steps;
  std::optional<uint64_t> keep;
  std::optional<std::chrono::milliseconds> every;
  Only only = Only::Everything;
  bool screens = false;  // see screened_snapshot.h
  bool prove = false;
  bool no_children = false;
  bool no_watch = false;
  bool no_native_stacks = false;
  bool cupti = false;
  bool on_oom = false;
  bool peak = false;
  std::string device;

  bool write = false;
  std::string test;
  std::optional<uint64_t> trials;
  std::optional<std::chrono::milliseconds> trial_time;
  std::string python;         // the command's first word, if that is an interpreter
  bool wants_patches = true;  // that have had no trial

  // Filled in by commands/environment.h.
  std::vector<Suppression> suppressions;
  std::optional<ProcessName> rank;  // that unpin itself runs as
};

/// The options that only some verbs take.
enum class Takes : uint32_t {
  Threshold = 1,
  Check = 2,
  Limit = 4,
  Picture = 8,
  Pid = 16,  // without taking a SOURCE
  Only = 32,
  Warmup = 64,
  At = 128,
  Save = 256,
  Pace = 512,
  Launch = 1024,
  Watch = 2048,
  Series = 4096,    // more files may follow SOURCE
  NoSource = 8192,  // it may be left out
  Trials = 1U << 14U,
  Screen = 1U << 27U,
  Children = 1U << 20U,
};

struct Verb {
  std::string_view name;
  std::string_view summary;
  std::string_view operand;  // what follows SOURCE; ends in "..." if it may repeat
  std::string_view details;
  Flags<Takes> takes;
  Result<ExitStatus> (*run)(const Request&, Host&);
  std::string_view usage;  // of a verb that takes no SOURCE, and checks its own operands
};

std::span<const Verb> verbs();

}  // namespace unpin
