#include "report/native_wording.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "report/wording.h"

namespace unpin {

std::vector<std::string> describe_blocks(const Finding& finding) {
  constexpr size_t kMostKinds = 4;
  std::vector<std::string> lines;
  for (const BlockKind& kind :
       std::span(finding.blocks).first(std::min(kMostKinds, finding.blocks.size()))) {
    if (kind.bytes < finding.native_bytes / 100) break;
    lines.push_back(fmt::format(
        "{} of {}{} · {}", counted(kind.count, kind.is_mapped ? "mapping" : "block"),
        kind.size == 0 ? "several sizes" : format_bytes(kind.size),
        kind.cpp_class.empty() ? "" : ", with a " + kind.cpp_class, format_bytes(kind.bytes)));
  }
  return lines;
}

std::string heading_of_origin(const Finding& finding) {
  const NativeOrigin& origin = *finding.origin;
  return fmt::format("{} {}{}{}", finding.is_native() ? "Allocated by" : "The count was taken by",
                     origin.function, origin.function.empty() ? "" : " in ", origin.library);
}

std::vector<std::string> describe_frames(const NativeOrigin& origin) {
  constexpr size_t kMostNative = 6, kMostPython = 4, kLongestName = 70;
  std::vector<std::string> lines;
  size_t native = 0, python = 0;
  for (const NativeOrigin::Frame& frame : origin.frames) {
    const bool is_native = frame.instruction != Address::Null;
    const size_t rank = ++(is_native ? native : python);
    if (const size_t most = is_native ? kMostNative : kMostPython; rank > most) {
      if (rank == most + 1) lines.emplace_back("…");
      continue;
    }
    lines.push_back(fmt::format(
        "{}  ({})",
        frame.function.empty() ? format_address(frame.instruction)
                               : shorten(frame.function, kLongestName),
        is_native ? std::string(file_name(frame.file)) : short_location({frame.file, frame.line})));
  }
  return lines;
}

std::vector<std::string> notes_with_origin(const Finding& finding) {
  std::vector<std::string> notes;
  if (finding.is_native())
    notes.push_back(fmt::format("{}.", fmt::join(describe_blocks(finding), "; ")));
  if (finding.origin) {
    notes.push_back(fmt::format("{}: {}", heading_of_origin(finding),
                                fmt::join(describe_frames(*finding.origin), " ← ")));
  }
  std::ranges::move(notes_on(finding), std::back_inserter(notes));
  return notes;
}

}  // namespace unpin
