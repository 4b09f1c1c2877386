#include "commands/command_line.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <filesystem>

#include "base/file.h"
#include "base/text.h"

namespace unpin {
namespace {

constexpr std::string_view kSources =
    "SOURCE is --pid PID or a .unpin file. In LLDB it defaults to the selected process.";

std::string overview() {
  std::string text =
      "unpin shows which reference keeps tensors alive, and what to change.\n\nUsage: unpin VERB "
      "SOURCE [OPTIONS]\n\n";
  for (const Verb& verb : verbs()) text += fmt::format("  {:<10}{}\n", verb.name, verb.summary);
  return text +
         fmt::format("  {:<10}{}\n\n{}\nExit status: 0 done, 1 a leak with --check, 2 an error.\n",
                     "help", "Show this, or with a VERB its options", kSources);
}

template <typename Parse>
void add_number(CLI::App& app, const std::string& flag, const std::string& placeholder,
                std::optional<uint64_t>& value, Parse parse, const std::string& help) {
  const auto store = [&value, parse, flag, placeholder](const std::string& text) {
    value = parse(text);
    if (value) return;
    throw CLI::ValidationError(fmt::format(
        "{} takes {}, not '{}'", flag,
        placeholder == "SIZE" ? "a size such as 4096, 64K or 1.5GiB" : "a number", text));
  };
  app.add_option_function<std::string>(flag, store, help)->type_name(placeholder);
}

class Parser {
 public:
  explicit Parser(const Verb& verb)
      : verb_(verb), app_(std::string(verb.summary) + ".", fmt::format("unpin {}", verb.name)) {
    add_number(app_, "-p,--pid", "PID", request_.pid, parse_number, "The Python process to read");
    app_.add_option("--core", core_)->group("");
    app_.add_option("-o,--output", request_.output, "Write to this file")->type_name("FILE");
    app_.add_flag("--json", request_.json, "Report in JSON");
    if (verb.takes.has(Takes::Threshold)) {
      add_number(app_, "--min-bytes", "SIZE", request_.min_bytes, parse_bytes,
                 "Fold away what is smaller (findings: 1M unless given)");
      app_.add_flag("--all", request_.all, "Fold nothing away");
    }
    if (verb.takes.has(Takes::Check))
      app_.add_flag("--check", request_.check, "Exit with status 1 if there is a leak");
    if (verb.takes.has(Takes::Limit))
      add_number(app_, "--limit", "N", request_.limit, parse_number, "Show at most this many");
    if (verb.takes.has(Takes::Picture)) {
      app_.add_option("--format", request_.format,
                      "dot, svg, png or pdf; else by the output's name")
          ->type_name("FORMAT");
      add_number(app_, "--finding", "N", request_.finding, parse_number, "Draw only this finding");
    }
    app_.add_option("operands", request_.operands)->group("");
  }

  std::string help() const {
    const std::string options = app_.help();
    const size_t start = options.find("Options:");
    return fmt::format("{}.\n\nUsage: unpin {} SOURCE {}{}[OPTIONS]\n\n{}\n{}\n{}{}", verb_.summary,
                       verb_.name, verb_.operand, verb_.operand.empty() ? "" : " ",
                       options.substr(start, options.find_last_not_of('\n') + 2 - start), kSources,
                       verb_.details, verb_.details.empty() ? "" : "\n");
  }

  Result<ExitStatus> run(std::span<const std::string> arguments, Host& host) {
    try {
      app_.parse(std::vector(arguments.rbegin(), arguments.rend()));
    } catch (const CLI::CallForHelp&) {
      host.print(help());
      return ExitStatus::Done;
    } catch (const CLI::ParseError& error) {
      return misuse(fmt::format("{}.", error.what()));
    }
    return take_source(host).and_then([&] { return verb_.run(request_, host); });
  }

 private:
  tl::unexpected<Error> misuse(std::string cause) const {
    return fail(std::move(cause), fmt::format("See `unpin help {}`.", verb_.name));
  }

  Result<> take_source(const Host& host) {
    if (!core_.empty()) {
      return fail("This version of unpin does not read core files.",
                  "Use --pid on the running process, or a .unpin file.");
    }
    std::vector<std::string>& operands = request_.operands;
    const bool starts_with_file =
        !operands.empty() && (verb_.operand.empty() || operands.front().ends_with(".unpin") ||
                              !(request_.pid || host.has_selected_process()));
    if (starts_with_file) {
      request_.file = expand_home(operands.front());
      operands.erase(operands.begin());
      if (request_.pid)
        return misuse(
            fmt::format("Both --pid and the file '{}' were given as SOURCE.", request_.file));
      if (request_.file.empty()) return misuse("The name of the snapshot is empty.");
    } else if (!request_.pid && !host.has_selected_process() && !verb_.takes.has(Takes::NoSource)) {
      return fail("There is nothing to read.",
                  "Give --pid PID or a .unpin file; in LLDB, attach to a process.");
    }
    if (!verb_.operand.empty() && operands.empty())
      return misuse(fmt::format("`{}` needs SOURCE and {}", verb_.name, verb_.operand) +
                    (verb_.operand.ends_with('.') ? "" : "."));
    const size_t most = verb_.operand.ends_with("...") ? SIZE_MAX : size_t{!verb_.operand.empty()};
    if (operands.size() > most)
      return misuse(fmt::format("'{}' is one argument too many.", operands[most]));

    request_.output = expand_home(request_.output);
    std::error_code missing;
    if (std::filesystem::equivalent(request_.file, request_.output, missing)) {
      return fail(fmt::format("The output would replace the snapshot {}.", request_.file),
                  "Give --output another name.");
    }
    return {};
  }

  const Verb& verb_;
  CLI::App app_;
  Request request_;
  std::string core_;
};

Result<ExitStatus> dispatch(std::span<const std::string> arguments, Host& host) {
  const bool wants_help = arguments.empty() || arguments[0] == "help" || arguments[0] == "--help" ||
                          arguments[0] == "-h";
  if (wants_help && (arguments.size() < 2 || arguments[1] == "help")) {
    host.print(overview());
    return ExitStatus::Done;
  }
  if (arguments[0] == "--version") {
    host.print("unpin " UNPIN_VERSION "\n");
    return ExitStatus::Done;
  }
  const std::string& name = arguments[wants_help ? 1 : 0];
  const auto verb = std::ranges::find(verbs(), name, &Verb::name);
  if (verb == verbs().end())
    return fail(fmt::format("'{}' is not a verb.", name), "`unpin help` lists them.");
  Parser parser(*verb);
  if (!wants_help) return parser.run(arguments.subspan(1), host);
  host.print(parser.help());
  return ExitStatus::Done;
}

}  // namespace

ExitStatus run_command(std::span<const std::string> arguments, Host& host) {
  Error error;
  try {
    const Result<ExitStatus> status = dispatch(arguments, host);
    if (status) return *status;
    error = status.error();
  } catch (const Interrupted&) {
    error = {"Interrupted.", "Nothing was changed."};
  } catch (const std::bad_alloc&) {
    error = {"unpin ran out of memory.",
             "Free some, or take a snapshot and analyse it on a larger machine."};
  } catch (const std::exception& unexpected) {
    error = {fmt::format("unpin could not go on: {}.", unexpected.what()),
             "Nothing was changed. Please report this."};
  }
  host.print_error(fmt::format("{}\n{}", printable(error.cause), printable(error.remedy)));
  return ExitStatus::Error;
}

}  // namespace unpin
