#include "commands/command_line.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "base/file.h"
#include "base/text.h"
#include "commands/delivery.h"
#include "commands/options.h"

namespace unpin {
namespace {

constexpr std::string_view kSources =
    "SOURCE is --pid PID, --core FILE or a .unpin file. In LLDB it defaults to the selected "
    "process.";

constexpr size_t kHelpWidth = 100;

std::string overview() {
  std::string text =
      "unpin shows which reference keeps tensors alive, and what to change.\n\nUsage: unpin VERB "
      "SOURCE [OPTIONS]\n\n";
  for (const Verb& verb : verbs()) text += fmt::format("  {:<10}{}\n", verb.name, verb.summary);
  return text +
         fmt::format("  {:<10}{}\n\n{}\nExit status: 0 done, 1 a leak with --check, 2 an error.\n",
                     "help", "Show this, or with a VERB its options", kSources);
}

class Parser {
 public:
  explicit Parser(const Verb& verb)
      : verb_(verb), app_(std::string(verb.summary) + ".", fmt::format("unpin {}", verb.name)) {
    add_options(verb, app_, request_);
    app_.add_option("operands", request_.operands)->group("");
  }

  std::string help() const {
    const std::string options = app_.help();
    const size_t start = options.find("Options:");
    const std::string usage =
        verb_.usage.empty()
            ? fmt::format("SOURCE {}{}[OPTIONS]", verb_.operand, verb_.operand.empty() ? "" : " ")
            : std::string(verb_.usage);
    std::string text =
        fmt::format("{}.\n\nUsage: unpin {} {}\n\n{}\n", verb_.summary, verb_.name, usage,
                    options.substr(start, options.find_last_not_of('\n') + 2 - start));
    if (verb_.usage.empty()) text += fmt::format("{}\n", kSources);
    for (const std::string& line : wrap(std::string(verb_.details), kHelpWidth))
      text += line + "\n";
    return text;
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
    request_.output = expand_home(request_.output);
    if (!verb_.takes.has(Takes::Launch) && verb_.operand.empty())
      std::ranges::transform(request_.operands, request_.operands.begin(), expand_home);
    if (!verb_.usage.empty()) return verb_.run(request_, host);
    return take_source(host).and_then([&] { return verb_.run(request_, host); });
  }

 private:
  tl::unexpected<Error> misuse(std::string cause) const {
    return fail(std::move(cause), fmt::format("See `unpin help {}`.", verb_.name));
  }

  Result<> take_source(const Host& host) {
    const bool has_core = !request_.core.empty();
    if (request_.pid && has_core) return misuse("Both --pid and --core were given as SOURCE.");
    const bool has_process = request_.pid || has_core || host.has_selected_process();
    std::vector<std::string>& operands = request_.operands;
    const bool starts_with_file =
        !operands.empty() &&
        (verb_.operand.empty() || operands.front().ends_with(".unpin") || !has_process);
    if (starts_with_file) {
      request_.file = expand_home(operands.front());
      operands.erase(operands.begin());
      if (request_.pid || has_core) {
        return misuse(fmt::format("Both {} and the file '{}' were given as SOURCE.",
                                  has_core ? "--core" : "--pid", request_.file));
      }
      if (request_.file.empty()) return misuse("The name of the snapshot is empty.");
    } else if (!has_process && !verb_.takes.has(Takes::NoSource)) {
      return fail("There is nothing to read.",
                  "Give --pid PID, --core FILE or a .unpin file; in LLDB, attach to a process.");
    }
    if (!verb_.operand.empty() && operands.empty())
      return misuse(fmt::format("`{}` needs SOURCE and {}", verb_.name, verb_.operand) +
                    (verb_.operand.ends_with('.') ? "" : "."));
    const bool repeats = verb_.operand.ends_with("...") || verb_.takes.has(Takes::Series);
    const size_t most = repeats ? SIZE_MAX : size_t{!verb_.operand.empty()};
    if (operands.size() > most)
      return misuse(fmt::format("'{}' is one argument too many.", operands[most]));

    return check_output_spares(request_, request_.file);
  }

  const Verb& verb_;
  CLI::App app_;
  Request request_;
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
