#include "report/sarif/sarif.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

#include "analysis/retention/site_path.h"
#include "base/text.h"
#include "patch/patch.h"
#include "report/diagram/picture.h"
#include "report/json/json_writer.h"
#include "report/native_wording.h"
#include "report/text/markdown_report.h"
#include "report/text/markdown_text.h"
#include "report/text/text_report.h"
#include "report/wording.h"
#include "snapshot/cells.h"

namespace unpin {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kSchemaUri =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
constexpr std::string_view kRootId = "SRCROOT";

struct Rule {
  Kind kind;
  std::string_view name;
  std::string_view summary;
  std::string_view description;
  std::string_view help;
};

constexpr auto kRules = std::to_array<Rule>({
    {Kind::Cycle, "DeadCycle", "A dead cycle keeps memory alive",
     "Nothing can reach these objects, but they hold each other until the collector next runs.",
     "Cut one edge of the cycle, or the edge that leads from it to the tensors."},
    {Kind::Uncollectable, "UncollectableCycle", "A cycle that the collector cannot free",
     "Nothing can reach these objects, but their cycle is frozen, or passes an edge that the "
     "collector cannot see.",
     "Cut one edge of the cycle. gc.collect() does not help."},
    {Kind::Retained, "RetainedMemory", "A long-lived object keeps memory alive",
     "A module, a thread, a running frame or native code still reaches this memory.",
     "Drop or weaken the edge that the result names. `unpin run` shows whether it grows."},
    {Kind::Refcount, "LeakedReferenceCount", "A reference count has leaked",
     "Nothing points at these objects: native code took a reference and never released it.",
     "Look for a missing Py_DECREF in the extension that was handed them."},
});

// In SARIF's messages, braces mark placeholders and "[text](target)" is a link.
std::string without_placeholders(const std::string& text) {
  return absl::StrReplaceAll(text, {{"{", "{{"}, {"}", "}}"}});
}

std::string plain(const std::string& text) {
  return without_placeholders(
      text.find("](") == std::string::npos
          ? text
          : absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"[", "\\["}, {"]", "\\]"}}));
}

Json message(std::string_view text) { return {{"text", plain(std::string(text))}}; }

std::string percent_encoded(std::string_view path) {
  std::string uri;
  for (const char letter : path) {
    const bool is_safe = absl::ascii_isalnum(letter) ||
                         std::string_view("/-._~").find(letter) != std::string_view::npos;
    uri += is_safe ? std::string(1, letter) : fmt::format("%{:02X}", static_cast<uint8_t>(letter));
  }
  return uri;
}

Json rule_json(const Rule& rule) {
  return {{"id", to_string(rule.kind)},
          {"name", rule.name},
          {"shortDescription", message(rule.summary)},
          {"fullDescription", message(rule.description)},
          {"help", message(rule.help)},
          {"defaultConfiguration", {{"level", rule.kind == Kind::Retained ? "warning" : "error"}}},
          {"properties", {{"tags", {"memory", "reliability"}}}}};
}

/// An error is what fails --check, unless it is suppressed.
std::string_view level_of(const Finding& finding) {
  if (finding.is_minor || finding.verdict == Verdict::Held) return "note";
  return finding.verdict == Verdict::Leak ? "error" : "warning";
}

Json graph_json(const Picture& picture) {
  Json graph = {{"nodes", Json::array()}, {"edges", Json::array()}};
  for (const Picture::Node& node : picture.nodes) {
    graph["nodes"].push_back({{"id", fmt::format("n{}", graph["nodes"].size())},
                              {"label", message(fmt::to_string(fmt::join(node.lines(), " · ")))}});
  }
  for (const Picture::Edge& edge : picture.edges) {
    graph["edges"].push_back({{"id", fmt::format("e{}", graph["edges"].size())},
                              {"label", message(edge.name)},
                              {"sourceNodeId", fmt::format("n{}", edge.from)},
                              {"targetNodeId", fmt::format("n{}", edge.to)}});
  }
  return graph;
}

class Results {
 public:
  Results(const Snapshot& snapshot, const fs::path& root) : snapshot_(snapshot), root_(root) {}

  Json of(const Finding& finding, size_t number) const {
    const Json fingerprints = {{"unpinSignature/v1", finding.signature}};
    // GitHub matches alerts between runs by this key alone.
    Json partial = fingerprints;
    partial["primaryLocationLineHash"] = finding.signature + ":1";
    Json result = {
        {"ruleId", to_string(finding.kind)},
        {"ruleIndex", std::ranges::find(kRules, finding.kind, &Rule::kind) - kRules.begin()},
        {"level", level_of(finding)},
        {"message", {{"text", text_of(finding)}, {"markdown", markdown_of(finding)}}},
        {"locations", Json::array({location_json(place_of(finding).value_or(Location{"."}))})},
        {"relatedLocations", sites_of(finding)},
        {"fingerprints", fingerprints},
        {"partialFingerprints", partial},
        {"occurrenceCount", std::max<uint64_t>(finding.instances, 1)},
        {"graphs", Json::array({graph_json(picture_of(snapshot_, finding))})},
        {"properties",
         {{"number", number},
          {"verdict", to_string(finding.verdict)},
          {"bytes", finding.bytes},
          {"devices", Writer(snapshot_).devices(finding.devices)}}}};
    for (const Suppression& entry : finding.suppressed_by)
      result["suppressions"].push_back({{"kind", "external"}, {"justification", entry.reason}});
    for (const Fix& fix : finding.fixes) {
      if (fix.patch) result["fixes"].push_back(fix_json(*fix.patch));
    }
    return result;
  }

 private:
  Json fix_json(const Patch& patch) const {
    Json changes = Json::array();
    for (const auto& file : patch.files()) {
      Json replacements = Json::array();
      for (const LineEdit& edit : patch.distinct_edits()) {
        if (edit.file != file) continue;
        const Json region = {{"startLine", edit.first_line},
                             {"startColumn", 1},
                             {"endLine", edit.last_line + 1},
                             {"endColumn", 1}};
        replacements.push_back(
            {{"deletedRegion", region}, {"insertedContent", {{"text", edit.text}}}});
      }
      const Json place = location_json({printable(file->path)}).at("physicalLocation");
      changes.push_back(
          {{"artifactLocation", place.at("artifactLocation")}, {"replacements", replacements}});
    }
    return {{"description", message(patch.summary + " " + remarks_on(patch))},
            {"artifactChanges", changes}};
  }

  /// Code that was compiled from a string has a name such as "<stdin>" or "In[4]".
  static bool is_file(const Location& place) {
    return !place.file.empty() && !cell_number(place.file) &&
           !(place.file.starts_with('<') && place.file.ends_with('>'));
  }

  /// The target may have reached the root through a symbolic link.
  std::optional<fs::path> within_root(const fs::path& file) const {
    if (file.is_relative()) return file.lexically_normal();
    std::error_code ignored;
    for (const fs::path& spelling :
         {file.lexically_normal(), fs::weakly_canonical(file, ignored)}) {
      fs::path relative = spelling.lexically_relative(root_);
      if (!relative.empty() && *relative.begin() != "..") return relative;
    }
    return std::nullopt;
  }

  bool is_in_project(const Location& place) const {
    const std::optional<fs::path> relative = within_root(path_of(place));
    return relative && relative->native().find("-packages/") == std::string::npos;
  }

  Json location_json(const Location& place) const {
    const std::optional<fs::path> relative = within_root(path_of(place));
    Json physical = {
        {"artifactLocation",
         relative ? Json{{"uri", percent_encoded(relative->native())}, {"uriBaseId", kRootId}}
                  : Json{{"uri", "file://" + percent_encoded(path_of(place))}}}};
    // GitHub requires a line.
    physical["region"] = {{"startLine", std::max<uint32_t>(place.line, 1)}};
    return {{"physicalLocation", physical}};
  }

  /// A fix's line, in the project if one is; else a function on the way; else the program's file,
  /// because code hosts refuse a result that has no place.
  std::optional<Location> place_of(const Finding& finding) const {
    std::vector<Location> places;
    for (const Fix& fix : finding.fixes)
      std::ranges::copy_if(fix.sites(), std::back_inserter(places), is_file);
    if (places.empty()) {
      for (const Picture::Node& node : picture_of(snapshot_, finding).nodes) {
        const std::optional<Location> definition = definition_of(snapshot_, node.id);
        if (definition && is_file(*definition)) places.push_back(*definition);
      }
    }
    if (places.empty()) return main_file();
    const auto own =
        std::ranges::find_if(places, [&](const Location& each) { return is_in_project(each); });
    return own == places.end() ? places.front() : *own;
  }

  std::optional<Location> main_file() const {
    for (const Scope& scope : snapshot_.scopes.values()) {
      if (scope.is_module == 0 || snapshot_.strings[scope.name] != "__main__") continue;
      if (Location place{std::string(snapshot_.strings[scope.file])}; is_file(place)) return place;
    }
    return std::nullopt;
  }

  Json sites_of(const Finding& finding) const {
    Json related = Json::array();
    for (size_t index = 0; index < finding.fixes.size(); ++index) {
      for (const Location& site : finding.fixes[index].sites()) {
        if (!is_file(site)) continue;
        Json location = location_json(site);
        location["id"] = related.size();
        location["message"] = message(title_of(index + 1, finding.fixes[index]));
        related.push_back(std::move(location));
      }
    }
    return related;
  }

  static std::string title_of(size_t number, const Fix& fix) {
    std::string title = heading_of(number, fix);
    for (const FixEdge& edge : fix.edges)
      title += (&edge == &fix.edges.front() ? ": " : " and ") + edge.edges.label;
    return title;
  }

  std::string summary_of(const Finding& finding) const {
    return fmt::format("{} {} · {}.", verdict_of(finding), amount_of(snapshot_, finding),
                       nature_of(snapshot_, finding));
  }

  std::string text_of(const Finding& finding) const {
    std::string text = summary_of(finding);
    for (size_t index = 0; index < finding.fixes.size(); ++index) {
      const Fix& fix = finding.fixes[index];
      text += fmt::format("\n{}. {}", title_of(index + 1, fix), fix.advice);
      for (const Location& site : fix.sites()) text += fmt::format(" At {}.", short_location(site));
    }
    for (const std::string& note : notes_with_origin(finding)) text += "\n" + note;
    return plain(text);
  }

  std::string markdown_of(const Finding& finding) const {
    std::string text =
        fmt::format("{}\n\n{}", markdown::escaped(summary_of(finding)),
                    markdown::code_block("text", traces_to_text(snapshot_, finding)));
    for (size_t index = 0; index < finding.fixes.size(); ++index) {
      const Fix& fix = finding.fixes[index];
      text += fmt::format("\n{}\n\n{}", markdown_heading_of(index + 1, fix),
                          markdown::escaped(fix.advice));
      for (const Location& site : fix.sites())
        text += fmt::format(" At {}.", markdown::code(short_location(site)));
      text += "\n";
    }
    for (const std::string& note : notes_with_origin(finding))
      text += fmt::format("\n{}\n", markdown::escaped(note));
    return without_placeholders(text);
  }

  const Snapshot& snapshot_;
  const fs::path& root_;
};

Json notifications_of(const Selection& selection) {
  Json notifications = Json::array();
  for (const std::string& warning : selection.report.warnings)
    notifications.push_back({{"level", "warning"}, {"message", message(warning)}});
  for (const std::string& remark : closing_remarks(selection))
    notifications.push_back({{"level", "note"}, {"message", message(remark)}});
  return notifications;
}

}  // namespace

std::string to_sarif(const Selection& selection, const fs::path& root, std::string_view version) {
  const Results results(selection.snapshot, root);
  const ProcessInfo& process = selection.snapshot.process;
  const Json driver = {
      {"name", "unpin"}, {"semanticVersion", version}, {"rules", array_of(kRules, rule_json)}};
  const Json invocation = {{"executionSuccessful", true},
                           {"toolExecutionNotifications", notifications_of(selection)}};
  const Json run = {{"tool", {{"driver", driver}}},
                    {"invocations", Json::array({invocation})},
                    {"originalUriBaseIds",
                     {{kRootId, {{"uri", "file://" + percent_encoded((root / "").native())}}}}},
                    {"results", array_of(selection.numbers,
                                         [&](size_t number) {
                                           return results.of(selection.finding(number), number);
                                         })},
                    {"properties", {{"python", process.python}, {"runtimes", process.runtimes}}}};
  const Json log = {{"$schema", kSchemaUri}, {"version", "2.1.0"}, {"runs", Json::array({run})}};
  return log.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace unpin
