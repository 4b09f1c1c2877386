#include "patch/rewriter.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include <filesystem>

#include "analysis/retention/site_path.h"
#include "base/child_process.h"
#include "base/text.h"

namespace unpin {
namespace {

using namespace std::chrono_literals;
using nlohmann::json;

// Written by cmake/Embed.cmake.
constexpr std::pair<std::string_view, std::string_view> kRewriterModules[] = {
#include "rewriter_package.inc"
};

std::string dumped(const json& value) {
  return value.dump(-1, ' ', true, json::error_handler_t::replace);
}

json facts_for(const Snapshot& snapshot, const Rewriter::Question& question, const Placer& place) {
  json facts =
      facts_of(edge_in_fix(snapshot, *question.finding, *question.fix, *question.edge), place);
  facts["sightings"] = json::array();
  for (json sighting : json::parse(question.sightings.json)) {
    const auto placed = place({printable(sighting["source"].get<std::string>()), 1});
    if (!placed) continue;
    sighting["source"] = placed->first;
    facts["sightings"].push_back(std::move(sighting));
  }
  return facts;
}

/// The files of one request, and the questions about them.
class Inquiry {
 public:
  Inquiry(const Snapshot& snapshot, SourceFiles& files, const Patch& laid_over)
      : snapshot_(snapshot), shelf_(files), laid_over_(laid_over) {}

  void add(const Rewriter::Facts& question) {
    Asked& asked = asked_.emplace_back();
    edges_.push_back(question([&](const Location& location) { return place(location, asked); }));
  }

  bool has_files() const { return !files_.empty(); }

  std::string request(Rewriter::Wanted wanted) const {
    constexpr std::array kWanted{"safe", "all", "workarounds"};
    json modules;
    for (const auto& [name, text] : kRewriterModules) modules[std::string(name)] = text;
    return dumped({{"modules", modules},
                   {"wanted", kWanted[raw(wanted)]},
                   {"files", facts_},
                   {"edges", edges_}});
  }

  /// With no answer, the questions get `failure` as their obstacle, unless they have a better one.
  std::vector<Candidates> conclude(const json& answer, const std::string& failure) const {
    std::vector<Candidates> all;
    for (size_t index = 0; index < asked_.size(); ++index) {
      Candidates& found = all.emplace_back();
      found.obstacle = asked_[index].obstacle.empty() ? failure : asked_[index].obstacle;
      if (answer.is_null()) continue;
      const json& own = answer.at("edges").at(index);
      for (const json& candidate : own.at("candidates"))
        found.patches.push_back(patch_of(candidate));
      own.at("before_survey").get_to(found.before_survey);
      if (!own.at("stores").empty()) found.survey = order_for(own.at("stores"));
      for (const size_t file : asked_[index].files) {
        const std::string refusal = answer.at("refusals").at(file);
        if (found.obstacle.empty() && !refusal.empty())
          found.obstacle = printable(fmt::format("{} {}.", file_name(files_[file]->path), refusal));
      }
    }
    return all;
  }

 private:
  struct Asked {
    std::vector<size_t> files;
    std::string obstacle;  // that its first place has
  };

  std::optional<std::pair<size_t, uint32_t>> place(const Location& location, Asked& asked) {
    const std::string path = path_of(location);
    auto known = std::ranges::find(files_, path, &SourceFile::path);
    if (known == files_.end()) {
      if (is_standard(location.file)) return std::nullopt;
      const auto& file = shelf_.open(path);
      if (!file && asked.files.empty() && asked.obstacle.empty())
        asked.obstacle = file.error().cause;
      if (!file) return std::nullopt;
      facts_.push_back(file_facts(**file, location.file));
      known = files_.insert(files_.end(), *file);
    }
    asked.files.push_back(known - files_.begin());
    return std::pair(asked.files.back(), laid_over_.line_before(path, location.line));
  }

  bool is_standard(std::string_view file) const {
    return std::ranges::any_of(snapshot_.scopes.values(), [&](const Scope& scope) {
      return scope.origin == Origin::Standard && snapshot_.strings[scope.file] == file;
    });
  }

  /// Where its functions start is a second check that it is the running code.
  json file_facts(const SourceFile& file, std::string_view spelling) const {
    const bool is_laid_over =
        std::ranges::count(laid_over_.files(), file.path, &SourceFile::path) != 0;
    json functions = json::array();
    std::string_view module;
    for (const Scope& scope : snapshot_.scopes.values()) {
      if (snapshot_.strings[scope.file] != spelling) continue;
      const std::string_view name = snapshot_.strings[scope.name];
      if (scope.is_module != 0 && module != "__main__") module = name;
      if (scope.is_module == 0 && !is_laid_over)
        functions.push_back({name.substr(name.rfind('.') + 1), scope.line});
    }
    return {{"bytes", absl::Base64Escape(file.bytes)},
            {"package", file.package},
            {"module", module},
            {"functions", functions}};
  }

  Patch patch_of(const json& candidate) const {
    Patch patch{.summary = printable(candidate.at("summary").get<std::string>()),
                .caveat = printable(candidate.at("caveat").get<std::string>())};
    for (const json& each : candidate.at("edits")) {
      LineEdit edit{files_.at(candidate.at("file")), each.at("first_line"), each.at("last_line"),
                    each.at("text")};
      absl::Base64Unescape(each.at("bytes").get<std::string>(), &edit.bytes);
      patch.edits.push_back(std::move(edit));
    }
    return patch;
  }

  SurveyOrder order_for(json stores) const {
    json roots = json::array();
    for (json& store : stores) {
      const SourceFile& file = *files_.at(store.at("file"));
      store["file"] = file.path;
      const std::string folder = "-packages/" + file.package;
      const size_t at = file.package.empty() ? std::string::npos : file.path.rfind(folder);
      roots.push_back(at == std::string::npos ? "" : file.path.substr(0, at + folder.size()));
    }
    return {dumped({{"stores", stores}, {"roots", roots}})};
  }

  const Snapshot& snapshot_;
  SourceFiles& shelf_;
  const Patch& laid_over_;
  std::vector<std::shared_ptr<const SourceFile>> files_;
  json facts_ = json::array();  // of those files
  json edges_ = json::array();
  std::vector<Asked> asked_;
};

}  // namespace

// A snapshot never names the interpreter: it may be from someone else, who must get nothing run.
Rewriter::Rewriter(const ProcessInfo& process, const std::string& python, Progress& progress)
    : files_(process), progress_(progress) {
  std::error_code ignored;
  const std::string beside = std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
  const std::vector<std::string> version = absl::StrSplit(process.python, '.');
  const uint64_t minor = version.size() > 1 ? parse_number(version[1]).value_or(0) : 0;
  if (python.find('/') != std::string::npos) pythons_.push_back(python);
  for (const std::string& name :
       {python, fmt::format("python3.{}", minor), std::string("python3")}) {
    if (name.empty() || name.find('/') != std::string::npos) continue;
    if (const auto path = find_program(name, {beside})) pythons_.push_back(*path);
  }
}

Result<std::string> Rewriter::run(const std::string& request) {
  const auto start =
      std::ranges::find(kRewriterModules, "_start.py", [](auto& m) { return m.first; });
  Error error{"No python3 is on the PATH to parse the source with.", ""};
  for (const std::string& python : pythons_) {
    Result<ChildProcess::Ending> ending =
        ChildProcess{.command = {python, "-I", "-S", "-c", std::string(start->second)},
                     .input = request,
                     .stage = "working out edits",
                     .time_limit = 2min}
            .run(progress_);
    if (ending && ending->succeeded) return std::move(ending->output);
    const std::vector<std::string> lines =
        absl::StrSplit(ending ? ending->errors : ending.error().cause, '\n', absl::SkipEmpty());
    if (&python == &pythons_.front()) {
      error.cause = printable(fmt::format("{} could not work out an edit: {}.", python,
                                          lines.empty() ? "it gave no answer" : lines.back()));
    }
  }
  return fail(error);
}

std::vector<Candidates> Rewriter::ask(const Snapshot& snapshot, std::span<const Question> questions,
                                      Wanted wanted, const Patch& laid_over) {
  std::vector<Facts> all;
  for (const Question& question : questions)
    all.emplace_back([&](const Placer& place) { return facts_for(snapshot, question, place); });
  return ask(snapshot, all, wanted, laid_over);
}

std::vector<Candidates> Rewriter::ask(const Snapshot& snapshot, std::span<const Facts> questions,
                                      Wanted wanted, const Patch& laid_over) {
  Inquiry inquiry(snapshot, files_, laid_over);
  for (const Facts& question : questions) inquiry.add(question);
  if (!inquiry.has_files())
    return inquiry.conclude(json(), "No line of the program or its libraries is known to make it.");
  const Result<std::string> answer = run(inquiry.request(wanted));
  return answer ? inquiry.conclude(json::parse(*answer), "")
                : inquiry.conclude(json(), answer.error().cause);
}

}  // namespace unpin
