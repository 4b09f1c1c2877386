#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "commands/host.h"

namespace unpin {

enum class ExitStatus : uint8_t { Done = 0, LeakFound = 1, Error = 2 };

/// A verb's arguments, parsed.
struct Request {
  std::optional<uint64_t> pid;
  std::string file;
  std::vector<std::string> operands;
  std::string output;
  std::string format;
  std::optional<uint64_t> min_bytes;
  std::optional<uint64_t> limit;
  std::optional<uint64_t> finding;
  bool json = false;
  bool all = false;
  bool check = false;
};

/// The options that only some verbs take.
enum class Takes : uint8_t { Threshold = 1, Check = 2, Limit = 4, Picture = 8, NoSource = 16 };

struct Verb {
  std::string_view name;
  std::string_view summary;
  std::string_view operand;  // what follows SOURCE; ends in "..." if it may repeat
  std::string_view details;
  Flags<Takes> takes;
  Result<ExitStatus> (*run)(const Request&, Host&);
};

std::span<const Verb> verbs();

}  // namespace unpin
