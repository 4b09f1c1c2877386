#include "base/process_name.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>
#include <sys/utsname.h>

#include <algorithm>
#include <filesystem>
#include <vector>

#include "base/text.h"

namespace unpin {
namespace {

std::optional<uint64_t> number_after(absl::string_view prefix, absl::string_view text) {
  uint32_t number = 0;
  if (absl::ConsumePrefix(&text, prefix) && std::ranges::all_of(text, absl::ascii_isdigit) &&
      absl::SimpleAtoi(text, &number))
    return number;
  return std::nullopt;
}

}  // namespace

std::string ProcessName::describe() const {
  if (!pid) return fmt::format("rank {}", rank.value_or(0));
  return fmt::format("process {}{}", *pid, rank ? fmt::format(" of rank {}", *rank) : "");
}

std::string ProcessName::put_in(const std::string& path) const {
  std::string tag = "." + host;
  if (rank) tag += fmt::format(".rank{}", *rank);
  if (rank && ranks) tag += fmt::format("-of-{}", *ranks);
  if (pid) tag += fmt::format(".pid{}", *pid);
  const size_t ending = std::filesystem::path(path).extension().native().size();
  return std::string(path).insert(path.size() - ending, tag);
}

std::optional<ProcessName> ProcessName::found_in(std::string_view path) {
  std::vector<std::string> parts = absl::StrSplit(std::string(file_name(path)), '.');
  // With no ending, the name is last.
  for (int tries = 0; tries < 2 && !parts.empty(); ++tries, parts.pop_back()) {
    size_t end = parts.size();
    ProcessName name{.pid = number_after("pid", parts[end - 1])};
    if (name.pid) --end;
    if (end != 0) {
      const std::string& part = parts[end - 1];
      const size_t dash = std::min(part.find('-'), part.size());
      name.ranks = number_after("-of-", part.substr(dash));
      if (name.ranks || dash == part.size()) name.rank = number_after("rank", part.substr(0, dash));
    }
    if (name.rank) --end;
    if (end >= 2) name.host = printable(parts[end - 1]);
    if (name.rank || name.pid) return name;
  }
  return std::nullopt;
}

std::string host_name() {
  utsname system{};
  ::uname(&system);
  std::string name = system.nodename;
  name.resize(std::min(name.size(), name.find('.')));
  std::ranges::replace_if(
      name, [](char letter) { return !absl::ascii_isalnum(letter) && letter != '-'; }, '_');
  return name.empty() ? "host" : name;
}

}  // namespace unpin
