#include "commands/cli/status_line.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdlib>

#include "base/text.h"

namespace unpin {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr std::string_view kEraseLine = "\r\x1b[K";

bool is_capable_terminal(int descriptor) {
  const char* term = std::getenv("TERM");
  return ::isatty(descriptor) != 0 && (term == nullptr || std::string_view(term) != "dumb");
}

std::string first_characters(std::string text, size_t most) {
  while (count_characters(text) > most) text.pop_back();
  return text;
}

}  // namespace

bool takes_colour(int descriptor) {
  const char* refused = std::getenv("NO_COLOR");
  return is_capable_terminal(descriptor) && (refused == nullptr || *refused == '\0');
}

StatusLine::StatusLine(int descriptor)
    : descriptor_(descriptor),
      is_terminal_(is_capable_terminal(descriptor)),
      next_update_(Clock::now() + 300ms) {}

// The target may be stopped meanwhile, so a terminal that is not taking output is not waited for.
bool StatusLine::write(const std::string& text) const {
  pollfd ready{descriptor_, POLLOUT, 0};
  return ::poll(&ready, 1, 0) == 1 && ::write(descriptor_, text.data(), text.size()) > 0;
}

void StatusLine::show(std::string_view stage, double fraction) {
  if (!is_terminal_ || Clock::now() < next_update_) return;
  next_update_ = Clock::now() + 100ms;
  is_visible_ |= write(fmt::format("{}unpin: {}…{}", kEraseLine, stage,
                                   fraction > 0 ? fmt::format(" {:.0f}%", 100 * fraction) : ""));
}

void StatusLine::remark(std::string_view line) {
  if (is_terminal_) announce(line);
}

void StatusLine::announce(std::string_view line) {
  clear();
  write(fmt::format("unpin: {}\n", line));
}

bool StatusLine::display(std::span<const std::string> lines) {
  if (!is_terminal_) return false;
  winsize window{};
  ::ioctl(descriptor_, TIOCGWINSZ, &window);
  // A line that wraps or scrolls away could not be erased again.
  const size_t columns = window.ws_col > 1 ? window.ws_col - 1 : 79;
  lines = lines.first(std::min<size_t>(lines.size(), window.ws_row > 2 ? window.ws_row - 2 : 22));
  std::string text;
  for (const std::string& line : lines) text += first_characters(line, columns) + "\n";
  clear();
  if (displayed_ == 0 && write(text)) displayed_ = lines.size();
  return true;
}

void StatusLine::clear() {
  if (displayed_ != 0 && write(fmt::format("\r\x1b[{}A\x1b[J", displayed_))) displayed_ = 0;
  if (is_visible_) is_visible_ = !write(std::string(kEraseLine));
}

}  // namespace unpin
