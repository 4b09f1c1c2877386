#pragma once
#include "formats/text_report.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

#include "base/text.h"
#include "formats/wording.h"

namespace unpin {
namespace {





// ANSI attributes.
constexpr std::string_view kBold = "1", kDim = "2", kRed = "1;31", kGreen = "1;32",
                           kYellow = "1;33";

std::string padded(std::string text, size_t width) {
  return text.append(width - std::min(width, count_characters(text)), ' ');
}

class Page {
 public:
  Page(const Snapshot& snapshot, Colour colour) : snapshot_(snapshot), colour_(colour) {}

  std::string take() { return std::move(text_); }

  std::string paint(std::string_view attributes, std::string_view text) const {
    return colour_ == Colour::On ? fmt::format("\x1b[{}m{}\x1b[0m", attributes, text)
                                 : std::string(text);
  }

  void line(std::string_view text = {}) { text_.append(text).append("\n"); }

  void heading() {
    const ProcessInfo& process = snapshot_.process;
    std::string text = "Python " + process.python;
    for (const std::string& runtime : process.runtimes) text += ", " + runtime;
    text += fmt::format(" · {}", counted(snapshot_.node_count(), "object"));
    if (process.paused_microseconds != 0)
      text += fmt::format(" · paused {} ms", (process.paused_microseconds + 999) / 1000);
    line(paint(kDim, text));
  }

  void device(const DeviceBytes& total, std::string_view remark) {
    line(fmt::format("{}  {} in {}{}", paint(kBold, snapshot_.strings[total.device]),
                     format_bytes(total.bytes), counted(total.buffers, "buffer"), remark));
  }

  void warnings(std::span<const std::string> warnings) {
    if (!warnings.empty()) line();
    for (const std::string& warning : warnings)
      line(fmt::format("{} {}", paint(kYellow, "Warning:"), warning));
  }

const Snapshot& snapshot_; Colour colour_; std::string text_;};}}
