#include "commands/cli/command_line.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "base/file.h"
#include "base/text.h"
#include "commands/cli/options.h"
#include "commands/cli/shell_verbs.h"
#include "commands/delivery.h"
#include "launch/agent.h"

namespace unpin {
namespace {

constexpr std::string_view kSources =
    "SOURCE is --pid PID, --core FILE or a .unpin file. In LLDB it defaults to the selected "
    "process.";

constexpr size_t kHelpWidth = 100;

constexpr std::string_view kHelpSummary = "Show the verbs, or the options of one";

std::string overview(bool in_shell) {
  const auto row = [](std::string_view name, std::string_view summary) {
    return fmt::format("  {:<12}{}\n", name, summary);
  };
  std::string text =
      "unpin shows which reference keeps tensors alive, and what to change.\n\nUsage: unpin VERB "
      "SOURCE [OPTIONS]\n\n";
  for (const Verb& verb : verbs()) text += row(verb.name, verb.summary);
  text += row("help", kHelpSummary);
  if (in_shell) {
    text += "\nSetting up:\n";
    for (const ShellVerb& verb : shell_verbs()) text += row(verb.syntax.name, verb.syntax.summary);
  }
  return text +
         fmt::format("\n{}\nExit status: 0 done, 1 a leak with --check, 2 an error.\n", kSources);
}

/// `options` is their table and what follows it, if the verb has any.
std::string help_page(const VerbSyntax& verb, std::string_view options) {
  std::string text = fmt::format("{}.\n\nUsage: unpin {}{}{}\n\n{}", verb.summary, verb.name,
                                 verb.usage.empty() ? "" : " ", verb.usage, options);
  for (const std::string& line : wrap(verb.details, kHelpWidth)) text += line + "\n";
  return text;
}

std::string help_page(const ShellVerb& verb) {
  std::string rows;
  for (const OptionSyntax& option : verb.syntax.options)
    rows += fmt::format("  {:<28}{}\n", option.flags.back() + " " + option.value, option.help);
  return help_page(verb.syntax, rows.empty() ? "" : "Options:\n" + rows + "\n");
}

/// An option that takes one of a few words lists them in its help, as "a, b or c".
std::vector<std::string> choices_in(const std::string& help) {
  const std::vector<std::string> words =
      absl::StrSplit(help.substr(0, help.find(';')), ' ', absl::SkipEmpty());
  if (words.size() < 4 || words[words.size() - 2] != "or") return {};
  std::vector<std::string> choices{words[words.size() - 3], words.back()};
  for (auto word = words.rbegin() + 3; word != words.rend() && word->ends_with(','); ++word)
    choices.insert(choices.begin(), word->substr(0, word->size() - 1));
  return choices.size() > 2 ? choices : std::vector<std::string>();
}

OptionSyntax syntax_of(const CLI::Option& option) {
  OptionSyntax syntax{.help = option.get_description()};
  for (const std::string& name : option.get_snames()) syntax.flags.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) syntax.flags.push_back("--" + name);
  if (option.get_expected_min() != 0) syntax.value = option.get_type_name();
  if (syntax.value == "FORMAT" || syntax.value == "WHAT") syntax.choices = choices_in(syntax.help);
  return syntax;
}

class Parser {
 public:
  explicit Parser(const Verb& verb)
      : verb_(verb), app_(std::string(verb.summary) + ".", fmt::format("unpin {}", verb.name)) {
    add_options(verb, app_, request_);
    if (verb.takes.has(Takes::Check))
      app_.add_flag("--problems", problems_, "For editors: end with each leak as FILE:LINE: error");
    app_.add_option("operands", request_.operands)->group("");
  }

  VerbSyntax syntax() const {
    VerbSyntax syntax{.name = std::string(verb_.name),
                      .summary = std::string(verb_.summary),
                      .usage = std::string(verb_.usage),
                      .details = std::string(verb_.details)};
    if (verb_.usage.empty()) {
      syntax.usage =
          fmt::format("SOURCE {}{}[OPTIONS]", verb_.operand, verb_.operand.empty() ? "" : " ");
    }
    if (verb_.takes.has(Takes::Launch)) syntax.operands = VerbSyntax::Operands::Command;
    for (const CLI::Option* option : app_.get_options()) {
      if (option->nonpositional() && option != app_.get_help_ptr() && !option->get_group().empty())
        syntax.options.push_back(syntax_of(*option));
    }
    return syntax;
  }

  std::string help() const {
    const std::string all = app_.help();
    const size_t start = all.find("Options:");
    std::string options = all.substr(start, all.find_last_not_of('\n') + 2 - start) + "\n";
    if (verb_.usage.empty()) options += fmt::format("{}\n", kSources);
    return help_page(syntax(), options);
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
    if (problems_ && request_.json) return misuse("--problems is for text; JSON has each site.");
    if (problems_) host.editor_aids = {.whole_paths = true, .problems = true};
    request_.output = expand_home(request_.output);
    if (!verb_.takes.has(Takes::Launch) && verb_.operand.empty())
      std::ranges::transform(request_.operands, request_.operands.begin(), expand_home);
    if (verb_.takes.has(Takes::Launch) && !request_.operands.empty() &&
        is_python_command(request_.operands.front()))
      request_.python = request_.operands.front();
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
  bool problems_ = false;
};

bool asks_for_help(const std::string& word) { return word == "--help" || word == "-h"; }

Result<ExitStatus> dispatch(std::span<const std::string> arguments, Host& host) {
  const bool wants_help =
      arguments.empty() || arguments[0] == "help" || asks_for_help(arguments[0]);
  if (wants_help && (arguments.size() < 2 || arguments[1] == "help")) {
    host.print(overview(host.debuggee() == nullptr));
    return ExitStatus::Done;
  }
  if (arguments[0] == "--version") {
    host.print("unpin " UNPIN_VERSION "\n");
    return ExitStatus::Done;
  }
  const std::string& name = arguments[wants_help ? 1 : 0];
  for (const ShellVerb& verb : shell_verbs()) {
    if (verb.syntax.name != name) continue;
    if (host.debuggee() != nullptr)
      return fail(fmt::format("`{}` is not a verb in LLDB.", name), "Use it in a shell.");
    if (!wants_help && (arguments.size() < 2 || !asks_for_help(arguments[1])))
      return verb.run(arguments.subspan(1), host);
    host.print(help_page(verb));
    return ExitStatus::Done;
  }
  const auto verb = std::ranges::find(verbs(), name, &Verb::name);
  if (verb == verbs().end())
    return fail(fmt::format("'{}' is not a verb.", name), "`unpin help` lists them.");
  Parser parser(*verb);
  if (!wants_help) return parser.run(arguments.subspan(1), host);
  host.print(parser.help());
  return ExitStatus::Done;
}

}  // namespace

std::vector<VerbSyntax> syntax_of_verbs() {
  std::vector<VerbSyntax> all;
  for (const Verb& verb : verbs()) all.push_back(Parser(verb).syntax());
  for (const ShellVerb& verb : shell_verbs()) all.push_back(verb.syntax);
  VerbSyntax help{.name = "help", .summary = std::string(kHelpSummary), .usage = "[VERB]"};
  for (const VerbSyntax& verb : all) help.choices.push_back(verb.name);
  all.push_back(std::move(help));
  return all;
}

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
