#include "commands/cli/options.h"

#include <absl/time/time.h>
#include <fmt/format.h>

#include "base/file.h"
#include "base/text.h"
#include "commands/verbs/export.h"

namespace unpin {
namespace {

/// `parse` gives nothing for a text that is not what `wanted` says.
template <typename Value, typename Parse>
void add_value(CLI::App& app, const std::string& flag, const std::string& placeholder,
               std::string_view wanted, Value& value, Parse parse, const std::string& help) {
  const auto store = [&value, parse, flag, wanted](const std::string& text) {
    const auto parsed = parse(text);
    if (!parsed)
      throw CLI::ValidationError(fmt::format("{} takes {}, not '{}'", flag, wanted, text));
    if constexpr (std::is_assignable_v<Value&, decltype(parsed)>) {
      value = parsed;
    } else {
      value = *parsed;
    }
  };
  app.add_option_function<std::string>(flag, store, help)->type_name(placeholder);
}

void add_number(CLI::App& app, const std::string& flag, const std::string& placeholder,
                std::optional<uint64_t>& value, const std::string& help) {
  add_value(app, flag, placeholder, "a number", value, parse_number, help);
}

void add_count(CLI::App& app, const std::string& flag, std::optional<uint64_t>& value,
               const std::string& help) {
  const auto parse = [](const std::string& text) {
    const std::optional<uint64_t> count = parse_number(text);
    return count == 0 ? std::nullopt : count;
  };
  add_value(app, flag, "N", "a number from 1", value, parse, help);
}

void add_text(CLI::App& app, const std::string& flag, const std::string& placeholder,
              std::string& value, const std::string& help) {
  const auto parse = [](const std::string& text) {
    return text.empty() ? std::nullopt : std::optional(expand_home(text));
  };
  add_value(app, flag, placeholder, "a value", value, parse, help);
}

std::optional<std::chrono::milliseconds> parse_interval(const std::string& text) {
  absl::Duration interval;
  if (!absl::ParseDuration(text, &interval) && !absl::ParseDuration(text + "s", &interval))
    return std::nullopt;
  if (interval < absl::Milliseconds(1) || interval > absl::Hours(24 * 365)) return std::nullopt;
  return absl::ToChronoMilliseconds(interval);
}

std::optional<Only> parse_only(const std::string& text) {
  if (text == "objects") return Only::Objects;
  if (text == "tensors") return Only::Tensors;
  return text == "cycles" ? std::optional(Only::Cycles) : std::nullopt;
}

void add_step_options(Flags<Takes> takes, CLI::App& app, Request& request) {
  if (takes.has(Takes::At))
    add_text(app, "--at", "WHERE", request.at, "The end of a step (found by itself)");
  if (takes.has(Takes::Warmup))
    add_number(app, "--warmup", "N", request.warmup, "Steps whose growth does not count (1)");
  if (takes.has(Takes::Pace)) {
    add_count(app, "--steps", request.steps, "Stop after this many snapshots past the warm-up");
    add_value(app, "--every", "SECONDS", "a time such as 0.5, 30 or 5m", request.every,
              parse_interval,
              takes.has(Takes::At) ? "Let this much time pass between snapshots"
                                   : "Let this much time pass between snapshots (5)");
  }
  if (takes.has(Takes::Save)) {
    add_text(app, "--save", "DIR", request.save, "Save each snapshot in this folder");
    app.add_flag("--no-children", request.no_children, "Do not read workers and ranks");
  }
  if (takes.has(Takes::Watch)) {
    add_text(app, "--when", "LIMIT", request.when,
             "Look only above resident=8G, cgroup=90% or device=70G, and save");
    add_count(app, "--keep", request.keep, "Keep only the last few files (3 with --when)");
  }
  if (takes.has(Takes::At)) {
    app.add_flag("--no-watch", request.no_watch, "Do not trace a step to see which line stores");
    app.add_flag("--no-native-stacks", request.no_native_stacks,
                 "Do not preload the sampler that says who called malloc");
    app.add_flag("--peak", request.peak, "Explain the moment at which buffers are most");
    add_text(app, "--device", "NAME", request.device,
             "Whose peak: cpu, or one such as cuda:0 (that with the highest)");
  }
  if (takes.has(Takes::Launch)) {
    app.add_flag("--prove", request.prove, "After the last step, cut the edges and measure");
    app.add_flag("--cupti", request.cupti, "Keep a ledger of what is allocated from CUDA's driver");
    app.add_flag("--on-oom", request.on_oom, "Save the first and the last out-of-memory error");
    app.positionals_at_end();
  }
  if (takes.has(Takes::Only) || takes.has(Takes::Screen)) {
    add_value(app, "--only", "WHAT", "objects, tensors or cycles", request.only, parse_only,
              "Report only growth of objects, tensors or cycles");
  }
  // These are for the checks of the Python package. An option with no group is not shown.
  if (takes.has(Takes::Screen)) {
    app.add_flag("--screen", request.screens)->group("")->needs("--only");
    app.get_option("--only")->group("")->needs("--screen");
  }
}

void add_trial_options(CLI::App& app, Request& request) {
  app.add_flag("--write", request.write, "Make the edits that passed, in your own files");
  add_text(app, "--test", "COMMAND", request.test,
           "A shell command that must pass with an edit too");
  add_count(app, "--trials", request.trials, "Try at most this many edits for each leak (16)");
  add_value(app, "--trial-time", "SECONDS", "a time such as 0.5, 30 or 5m", request.trial_time,
            parse_interval, "End a trial after this long (3 times the first run, and 30)");
}

void add_core_options(CLI::App& app, Request& request) {
  add_text(app, "--core", "FILE", request.core, "The core file or minidump to read");
  const auto store = [&request](const std::string& path) {
    request.binaries.files.push_back(expand_home(path));
  };
  app.add_option_function<std::string>("--exe", store,
                                       "A copy of the core's program or of a library")
      ->type_name("FILE")
      ->trigger_on_parse()
      ->needs("--core");
  add_text(app, "--sysroot", "DIR", request.binaries.sysroot, "The root of the core's machine");
  app.get_option("--sysroot")->needs("--core");
}

}  // namespace

void add_options(const Verb& verb, CLI::App& app, Request& request) {
  add_step_options(verb.takes, app, request);
  if (verb.takes.has(Takes::Trials)) add_trial_options(app, request);
  if (verb.usage.empty() || verb.takes.has(Takes::Pid))
    add_number(app, "-p,--pid", "PID", request.pid, "The Python process to read");
  if (verb.usage.empty()) add_core_options(app, request);
  app.add_option("-o,--output", request.output, "Write to this file")->type_name("FILE");
  app.add_flag("--json", request.json, "Report in JSON");
  if (verb.takes.has(Takes::Threshold)) {
    add_value(app, "--min-bytes", "SIZE", "a size such as 4096, 64K or 1.5GiB", request.min_bytes,
              parse_bytes, "Fold away what is smaller (findings: 1M unless given)");
    app.add_flag("--all", request.all, "Fold nothing away");
  }
  if (verb.takes.has(Takes::Check))
    app.add_flag("--check", request.check, "Exit with status 1 if there is a leak");
  if (verb.takes.has(Takes::Check) || verb.takes.has(Takes::Series)) {
    const auto store = [&request](const std::string& path) {
      request.suppression_files.push_back(expand_home(path));
    };
    app.add_option_function<std::string>("--suppressions", store,
                                         "Accept the leaks that this TOML file lists")
        ->type_name("FILE")
        ->trigger_on_parse();
  }
  if (verb.takes.has(Takes::Children))
    app.add_flag("--children", request.children, "Read every Python process under it too");
  if (verb.takes.has(Takes::NoSource))
    app.add_flag("--all", request.all, "Pause and explain each Python process on a GPU");
  if (verb.takes.has(Takes::Limit))
    add_number(app, "--limit", "N", request.limit, "Show at most this many");
  if (verb.takes.has(Takes::Picture)) {
    app.add_option("--format", request.format, export_formats() + "; else by the output's name")
        ->type_name("FORMAT");
    add_number(app, "--finding", "N", request.finding, "Export only this finding");
  }
}

}  // namespace unpin
