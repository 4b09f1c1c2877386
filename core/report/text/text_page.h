#pragma once

#include <string>

#include "analysis/diagnosis/leaks.h"
#include "report/editor_aids.h"
#include "report/summary.h"

namespace unpin {

enum class Colour : bool { Off, On };

struct TextStyle {
  TextStyle(Colour colour, EditorAids aids = {}) : colour(colour), aids(aids) {}

  Colour colour;
  EditorAids aids;
};

// ANSI attributes.
inline constexpr std::string_view kBold = "1", kDim = "2", kRed = "1;31", kGreen = "1;32",
                                  kYellow = "1;33";

inline constexpr size_t kMostTraces = 4;

std::string padded(std::string text, size_t width);

/// The parts that text reports are made of.
class Page {
 public:
  Page(const Snapshot& snapshot, TextStyle style) : snapshot_(snapshot), style_(style) {}

  /// From now on, findings are cut down to what it takes to act on them.
  void be_brief() { is_brief_ = true; }
  size_t lines() const { return static_cast<size_t>(std::ranges::count(text_, '\n')); }
  std::string take();
  std::string paint(std::string_view attributes, std::string_view text) const;
  std::string location(const Location& location) const;
  /// "#1 LEAK", in its colour.
  std::string verdict(const std::string& number, const Finding& finding) const;

  void line(std::string_view text = {}) { text_.append(text).append("\n"); }
  void append(std::string_view lines) { text_.append(lines); }
  void paragraph(const std::string& text);
  /// The lines that it changes, and what to know of it.
  void patch(const Patch& patch);
  void heading();
  void device(const DeviceBytes& total, std::string_view remark);
  /// The last line of a report that has doubts.
  void doubts(const LeakReport& report);
  void warnings(std::span<const std::string> warnings);
  void finding(const std::string& number, const Finding& finding);
  /// What follows a finding's first line.
  void details(const Finding& finding, size_t most_traces);
  void traces(const Finding& finding);
  /// A suppressed finding in one line, with `summary`, and the reasons.
  void folded(const std::string& number, const Finding& finding, std::string_view summary);
  void reasons(const Finding& finding);
  /// With --problems, adds its sites to the lines that close the page.
  void list_as_problem(const std::string& number, const Finding& finding, std::string_view amount);
  /// After --check, the signatures that a suppressions file would name.
  void signatures(std::span<const Finding> findings);

 private:
  void node(std::string_view margin, NodeId id, std::string_view remark = {});
  void hop(std::string_view margin, std::string_view stroke, const Hop& hop);
  void trace(const Trace& way);
  void origin(const Finding& finding);
  void ways(const Finding& finding, size_t most);
  void owner(const Finding& finding);
  void fix(const Finding& finding, size_t index);
  void exact_labels(const Finding& finding, const Fix& fix);
  void sites(const Fix& fix, size_t most, bool quotes_first);
  void evidence(const Finding& finding);
  void known_leak(const KnownLeak& leak);

  const Snapshot& snapshot_;
  TextStyle style_;
  bool is_brief_ = false;
  std::string text_;
  std::string problems_;
};

}  // namespace unpin
