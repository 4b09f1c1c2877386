#include "analysis/queries/what_if.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "analysis/diagnosis/holder_names.h"
#include "base/text.h"

namespace unpin {
namespace {

constexpr size_t kMostListed = 10;

enum class Match : uint8_t { Whole, Ending, Word, Letters, None };

Match match(std::string_view label, std::string_view name) {
  if (label == name) return Match::Whole;
  const auto is_letter = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  Match best = Match::None;
  for (size_t at = label.find(name); at != std::string_view::npos && !name.empty();
       at = label.find(name, at + 1)) {
    const size_t end = at + name.size();
    const bool is_word =
        (at == 0 || !is_letter(label[at - 1])) && (end == label.size() || !is_letter(label[end]));
    const Match word = end == label.size() ? Match::Ending : Match::Word;
    best = std::min(best, is_word ? word : Match::Letters);
  }
  return best;
}

struct LabelMatches {
  Match quality = Match::None;
  Cut classes;
  std::set<std::string> labels;
};

LabelMatches best_matches(const RetentionGraph& retention, std::string_view name) {
  LabelMatches best;
  for (const EdgeClassId id : retention.classes().all().ids()) {
    const EdgeClass& edges = retention.classes()[id];
    if (!edges.cuttable) continue;
    // Reports print a deeply nested label with its subscripts folded.
    const Match quality = edges.depth > 2 && fold_subscripts(edges.label) == name
                              ? Match::Whole
                              : match(edges.label, name);
    // A finer class shares most of its label with another, which a short name has always meant.
    if (edges.finer != Finer::No && quality != Match::Whole) continue;
    if (quality == Match::None || quality > best.quality) continue;
    if (quality < best.quality) best = {quality};
    best.classes.push_back(id);
    best.labels.insert(edges.label);
  }
  return best;
}

tl::unexpected<Error> unresolved(std::string_view name, const LabelMatches& matches) {
  std::vector<std::string> listed(matches.labels.begin(), matches.labels.end());
  listed.resize(std::min(listed.size(), kMostListed));
  const bool ambiguous = matches.quality < Match::Letters;
  return fail(ambiguous ? fmt::format("'{}' fits {}.", name, counted(matches.labels.size(), "edge"))
                        : fmt::format("No edge that can be cut is called '{}'.", name),
              listed.empty() ? "Give a label, in quotes, as `unpin leaks` or `unpin why` prints it."
                             : fmt::format("Give a whole label, in quotes, such as: {}",
                                           fmt::join(listed, "; ")));
}

Result<WhatIfReport> cut_in(RetentionGraph&& retention, std::span<const std::string> names,
                            bool& unknown_name) {
  WhatIfReport report;
  Cut cut;
  for (const std::string& name : names) {
    const LabelMatches matches = best_matches(retention, name);
    unknown_name = matches.quality >= Match::Letters;
    if (unknown_name || matches.labels.size() != 1) return unresolved(name, matches);
    cut.insert(cut.end(), matches.classes.begin(), matches.classes.end());
    report.labels.push_back(*matches.labels.begin());
  }
  const Snapshot& snapshot = retention.snapshot();
  Outcome outcome = retention.outcome_of(cut);
  std::vector<NodeId>& freed = outcome.at_once;
  freed.insert(freed.end(), outcome.after_collection.begin(), outcome.after_collection.end());
  report.devices = bytes_by_device(snapshot, freed);
  report.frees_bytes = buffer_bytes(snapshot, freed);
  report.frees_native_bytes = outcome.native_bytes;
  report.frees_buffers = freed.size();
  report.bytes_after_collection = buffer_bytes(snapshot, outcome.after_collection);
  report.still_held_bytes = buffer_bytes(snapshot, outcome.still_held);
  return report;
}

}  // namespace

Result<WhatIfReport> what_if(const Snapshot& snapshot, std::span<const std::string> names,
                             Progress& progress) {
  bool unknown_name = false;
  Result<WhatIfReport> report = cut_in(RetentionGraph(snapshot, progress), names, unknown_name);
  if (!unknown_name) return report;
  // An edge that leads to no buffer is a fair question too, but naming them all takes longer.
  std::vector<NodeId> everything;
  everything.reserve(snapshot.node_count());
  for (const NodeId node : snapshot.nodes()) everything.push_back(node);
  return cut_in(RetentionGraph(snapshot, progress, everything), names, unknown_name);
}

}  // namespace unpin
