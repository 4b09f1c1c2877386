#include "launch/agent.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "base/file.h"
#include "base/text.h"
#include "launch/preload.h"

namespace unpin {
namespace {

namespace fs = std::filesystem;

struct Source {
  std::string_view name;
  std::string_view text;
};

// Written by cmake/EmbedPython.cmake.
constexpr Source kSources[] = {
#include "python_package.inc"
};

auto find_variable(Environment& environment, const std::string& name) {
  return std::ranges::find_if(
      environment, [&](const std::string& entry) { return entry.starts_with(name + "="); });
}

/// The agent takes what is named in UNPIN_PRELOAD out of LD_PRELOAD again.
void add_sampler(Environment& environment, const fs::path& libraries, const fs::path& scratch) {
  const auto entry = find_variable(environment, "LD_PRELOAD");
  const bool has_own = entry != environment.end();
  const std::string own = has_own ? entry->substr(entry->find('=') + 1) : "";
  const std::string added = sampler_preload(libraries, scratch, own);
  if (added.empty()) return;
  set_variable(environment, "LD_PRELOAD", has_own ? added + ":" + own : added);
  set_variable(environment, "UNPIN_PRELOAD", added);
}

}  // namespace

Environment own_environment() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) environment.emplace_back(*entry);
  return environment;
}

void set_variable(Environment& environment, const std::string& name, const std::string& value) {
  const auto entry = find_variable(environment, name);
  (entry == environment.end() ? environment.emplace_back() : *entry) = name + "=" + value;
}

Agent::Agent(std::string folder, std::string where)
    : folder_(std::move(folder)), where_(std::move(where)) {}

Agent::Agent(Agent&& other) noexcept
    : folder_(std::exchange(other.folder_, "")),
      where_(std::move(other.where_)),
      libraries_(std::move(other.libraries_)),
      variables_(std::move(other.variables_)) {}

Agent::~Agent() {
  std::error_code ignored;
  if (!folder_.empty()) fs::remove_all(folder_, ignored);
}

Result<Agent> Agent::unpack(const std::string& where) {
  std::error_code error;
  std::string parent = fs::absolute(fs::temp_directory_path(error), error).lexically_normal();
  // PYTHONPATH cannot hold a colon.
  if (parent.empty() || parent.find(':') != std::string::npos) parent = "/tmp";
  std::string folder = fs::path(parent) / "unpin-XXXXXX";
  if (::mkdtemp(folder.data()) == nullptr) {
    return fail(fmt::format("Cannot make a folder in {}: {}.", parent, describe_errno(errno)),
                "Set TMPDIR to a folder that you can write to.");
  }
  Agent agent(folder, where);
  fs::create_directories(folder + "/site-packages/unpin", error);
  for (const Source& source : kSources) {
    const std::string path = source.name == "_sitecustomize.py"
                                 ? folder + "/sitecustomize.py"
                                 : fmt::format("{}/site-packages/unpin/{}", folder, source.name);
    const Result<> written = write_atomically(path, source.text);
    if (!written)
      return fail(written.error().cause, "Free some space there, or set TMPDIR to another folder.");
  }
  // So that unpin.leaks() works in the program too. Under LLDB this process is not unpin.
  if (const fs::path self = fs::read_symlink("/proc/self/exe", error); self.filename() == "unpin")
    fs::create_symlink(self, folder + "/site-packages/unpin/program", error);
  return write_atomically(folder + "/where", where).map([&] { return std::move(agent); });
}

Agent Agent::for_process(pid_t pid) const {
  Agent own(fmt::format("{}/{}", folder_, pid), where_);
  std::error_code ignored;  // without the folder, no step of that process is watched
  fs::create_directory(own.folder_, ignored);
  return own;
}

void Agent::enter(Environment& environment) const {
  const auto entry = find_variable(environment, "PYTHONPATH");
  std::string path = folder_;
  if (entry != environment.end()) {
    const std::string own = entry->substr(entry->find('=') + 1);
    if (!own.empty()) path += ":" + own;
    set_variable(environment, "UNPIN_PYTHONPATH", own);
  }
  set_variable(environment, "PYTHONPATH", path);
  if (!libraries_.empty()) add_sampler(environment, libraries_, folder_);
  for (const auto& [name, value] : variables_) set_variable(environment, name, value);
}

void Agent::add_variable(std::string name, std::string value) {
  variables_.emplace_back(std::move(name), std::move(value));
}

Result<> Agent::leave(const std::string& name, std::string_view contents) const {
  return write_atomically(folder_ + "/" + name, contents).map_error([](const Error& error) {
    return Error{error.cause, "Free some space there, or set TMPDIR to another folder."};
  });
}

Result<> Agent::lay_over(const std::string& path, std::string_view text) const {
  std::error_code ignored;
  fs::create_directory(folder_ + "/overlay", ignored);
  const std::string name = fmt::format("overlay/{:x}", std::hash<std::string>()(path));
  return leave(name, text).and_then([&] { return leave(name + ".path", path); });
}

std::string Agent::unused_overlay() const {
  std::error_code error;
  for (fs::directory_iterator entry(folder_ + "/overlay", error), end; !error && entry != end;
       entry.increment(error)) {
    fs::path loaded = entry->path();
    if (loaded.extension() == ".path" &&
        ::access(loaded.replace_extension(".loaded").c_str(), F_OK) != 0)
      return read_or_empty(entry->path());
  }
  return "";
}

void Agent::ask_to_watch(const std::string& orders) const {
  // Without the file, sites come from the bytecode.
  (void)write_atomically(folder_ + "/watch", orders);
}

Address Agent::trapped_count() const {
  return Address{parse_number(read_or_empty(folder_ + "/count")).value_or(0)};
}

std::optional<StoreLog> Agent::take_store_log() const {
  const std::string path = folder_ + "/stores";
  const File file = File::open_for_reading(path);
  std::string contents;
  if (!file.is_open() || !file.read_into(contents)) return std::nullopt;
  ::unlink(path.c_str());
  return StoreLog::parse(contents);
}

std::optional<StepPlace> Agent::take_place() const {
  const std::string path = folder_ + "/place";
  const std::optional<StepPlace> place = StepPlace::parse(read_or_empty(path));
  ::unlink(path.c_str());
  return place;
}

bool Agent::is_asked_to_watch() const { return ::access((folder_ + "/watch").c_str(), F_OK) == 0; }

NearNames Agent::near_names() const { return {where_, read_or_empty(folder_ + "/names")}; }

bool Agent::has_lost_track() const { return ::access((folder_ + "/lost").c_str(), F_OK) == 0; }

bool Agent::has_started() const { return ::access((folder_ + "/started").c_str(), F_OK) == 0; }

std::optional<Error> Agent::refusal() const {
  const std::string text = read_or_empty(folder_ + "/error");
  const size_t end = text.find('\n');
  if (end == std::string::npos) return std::nullopt;
  return Error{text.substr(0, end), text.substr(end + 1)};
}

Error Agent::explain_no_step() const {
  if (const std::optional<Error> error = refusal()) return *error;
  if (!has_started()) {
    return {"The command started no Python that unpin could follow.",
            "Give `-- python repro.py`, with Python 3.9 or later and without -I, -E or -S."};
  }
  const std::string hint = read_or_empty(folder_ + "/unreached");
  if (where_.empty()) {
    return {"The program made no step that unpin could find.",
            hint.empty() ? "Give --at WHERE or --every SECONDS, or call unpin.step() in its loop."
                         : hint};
  }
  const NearNames names = near_names();
  if (const std::optional<Error> ambiguity = names.ambiguity()) return *ambiguity;
  return {fmt::format("The program never passed '{}'.", where_),
          hint.empty() ? names.hint() : hint};
}

bool is_python_command(std::string_view program) {
  const std::string_view name = file_name(program);
  return name.starts_with("python") && !name.ends_with(".py") && !name.ends_with(".sh");
}

Result<> check_python_options(std::span<const std::string> command) {
  if (!is_python_command(command.front())) return {};
  for (size_t index = 1; index < command.size() && command[index].starts_with('-'); ++index) {
    const std::string& word = command[index];
    if (word.starts_with("--")) continue;
    const size_t takes_value = word.find_first_of("cmWX");
    if (const size_t at = word.find_first_of("IES"); at < takes_value) {
      return fail(fmt::format("With -{}, Python does not load unpin's step marker.", word[at]),
                  "Leave that option out, or start the program and use `unpin watch --pid PID`.");
    }
    if (takes_value == std::string::npos) continue;
    if (word[takes_value] == 'c' || word[takes_value] == 'm') break;
    if (takes_value + 1 == word.size()) ++index;
  }
  return {};
}

}  // namespace unpin
