#include "commands/run/reminder.h"

#include <fmt/format.h>

#include "base/text.h"

namespace unpin {

std::optional<std::string> Reminder::news(bool has_matched_method) {
  using namespace std::chrono_literals;
  const Clock::time_point now = Clock::now();
  if (now < next_look_) return std::nullopt;
  next_look_ = now + (said_.empty() ? 500ms : 10s);

  // Imports alone take seconds, so the less there is to suggest, the longer unpin keeps quiet.
  std::chrono::seconds patience = 30s;
  std::string text = "No step yet. If the program is at work, give --at WHERE or --every SECONDS.";
  if (const std::string& where = agent_.where(); !where.empty()) {
    const NearNames names = agent_.near_names();
    const bool is_line = parse_number(where.substr(where.rfind(':') + 1)).has_value();
    text = fmt::format("No step yet: '{}' has not been reached.", printable(where));
    if (const std::optional<Error> ambiguity = names.ambiguity()) {
      text = fmt::format("No step yet: {} {}", ambiguity->cause, ambiguity->remedy);
      patience = 2s;
    } else if (has_matched_method) {
      return std::nullopt;
    } else if (!is_line && !names.is_defined()) {
      text += " " + names.hint();
      patience = names.matches().empty() ? 10s : 3s;
    }
  }
  if (now < started_at_ + patience || text == said_) return std::nullopt;
  return said_ = text;
}

}  // namespace unpin
