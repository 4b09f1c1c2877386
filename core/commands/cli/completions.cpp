#include "commands/cli/completions.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

namespace unpin {
namespace {

/// How each shell offers a kind of value.
struct Offer {
  std::string_view value;
  std::string bash, zsh, fish;
};

Offer offer_for(std::string_view value, const std::vector<std::string>& choices) {
  static const std::array kOffers{
      Offer{"FILE", "-f", "_files", "-r -F"}, Offer{"WHERE", "-f", "_files", "-r -F"},
      Offer{"DIR", "-d", "_files -/", "-x -a '(__fish_complete_directories)'"},
      Offer{"PID", R"sh(-W "$(cd /proc && echo [0-9]*)")sh", "_pids",
            "-x -a '(__fish_complete_pids)'"}};
  if (!choices.empty()) {
    const std::string words = fmt::to_string(fmt::join(choices, " "));
    return {value, "-W '" + words + "'", "(" + words + ")", "-x -a '" + words + "'"};
  }
  const auto* known = std::ranges::find(kOffers, value, &Offer::value);
  return known != kOffers.end() ? *known : Offer{value, "-W ''", " ", "-x"};
}

bool takes_command(const VerbSyntax& verb) {
  return verb.operands == VerbSyntax::Operands::Command;
}

constexpr std::string_view kBash = R"sh(# Written by `unpin completion bash`.
_unpin_offer() {{
  [[ $1 == -[fd] ]] && compopt -o filenames 2>/dev/null
  mapfile -t COMPREPLY < <(compgen "$@" -- "$word")
}}

_unpin() {{
  local word=$2 before=$3 flags operand=(-f)
  # Bash splits --flag=value at the sign.
  [[ $before == = ]] && before=${{COMP_WORDS[COMP_CWORD - 2]}}
  if ((COMP_CWORD == 1)); then
    _unpin_offer -W '{verbs} --help --version'
    return
  elif [[ " ${{COMP_WORDS[*]:0:COMP_CWORD}} " == *' -- '* ]]; then
    if [[ $before == -- ]]; then _unpin_offer -c; else _unpin_offer -f; fi
    return
  fi
  case ${{COMP_WORDS[1]}} in
{cases}  esac
  if [[ $word == -* ]]; then _unpin_offer -W "$flags --help"; else _unpin_offer "${{operand[@]}}"; fi
}}

complete -F _unpin unpin
)sh";

std::string bash_case(const VerbSyntax& verb) {
  std::string values;
  std::vector<std::string> flags;
  for (const OptionSyntax& option : verb.options) {
    flags.push_back(option.flags.back());
    if (option.value.empty()) continue;
    values += fmt::format("        {}) _unpin_offer {}; return ;;\n", fmt::join(option.flags, "|"),
                          offer_for(option.value, option.choices).bash);
  }
  return fmt::format("    {})\n      flags='{}' operand=({})\n{}      ;;\n", verb.name,
                     fmt::join(flags, " "), offer_for("FILE", verb.choices).bash,
                     values.empty() ? "" : "      case $before in\n" + values + "      esac\n");
}

constexpr std::string_view kZsh = R"sh(#compdef unpin
# Written by `unpin completion zsh`.
_unpin() {{
  local -a verbs=(
{verbs}  )
  if ((CURRENT == 2)); then
    _describe verb verbs
    return
  fi
  shift words
  ((CURRENT--))
  case $words[1] in
{cases}  esac
}}

if [[ $funcstack[1] == _unpin ]]; then _unpin "$@"; else compdef _unpin unpin; fi
)sh";

constexpr std::string_view kZshCommand = R"sh(      local -i dashes=$words[(i)--]
      if ((dashes < CURRENT)); then
        shift dashes words
        ((CURRENT -= dashes))
        _normal
        return
      fi
)sh";

std::string zsh_text(const std::string& text) {
  return absl::StrReplaceAll(
      text, {{"'", R"('\'')"}, {"\\", "\\\\"}, {"[", "\\["}, {"]", "\\]"}, {":", "\\:"}});
}

std::string zsh_case(const VerbSyntax& verb) {
  std::string text = fmt::format("    {})\n{}      _arguments \\\n", verb.name,
                                 takes_command(verb) ? kZshCommand : "");
  for (const OptionSyntax& option : verb.options) {
    const bool is_switch = option.value.empty();
    const std::string value =
        is_switch ? "" : ":" + option.value + ":" + offer_for(option.value, option.choices).zsh;
    for (const std::string& flag : option.flags) {
      text += fmt::format("        '{}{}[{}]{}' \\\n", flag,
                          !is_switch && flag.starts_with("--") ? "=" : "", zsh_text(option.help),
                          value);
    }
  }
  return text + fmt::format("        '--help[Show the options]' '*: :{}'\n      ;;\n",
                            offer_for("FILE", verb.choices).zsh);
}

std::string fish_text(const std::string& text) {
  return absl::StrReplaceAll(text, {{"'", "\\'"}, {"\\", "\\\\"}});
}

constexpr std::string_view kFish = R"sh(# Written by `unpin completion fish`.
function __unpin_verb_is
    set -l words (commandline -opc)
    test "$words[2]" = $argv[1]; and not contains -- -- $words
end

complete -c unpin -n 'test (commandline -opc)[-1] = --' -f -a '(__fish_complete_command)'
)sh";

std::string fish_lines(const VerbSyntax& verb) {
  std::string text = fmt::format("complete -c unpin -n __fish_use_subcommand -f -a {} -d '{}'\n",
                                 verb.name, fish_text(verb.summary));
  const std::string start = fmt::format("complete -c unpin -n '__unpin_verb_is {}'", verb.name);
  if (!verb.choices.empty())
    text += fmt::format("{} {}\n", start, offer_for("", verb.choices).fish);
  for (const OptionSyntax& option : verb.options) {
    text += start;
    for (const std::string& flag : option.flags)
      text += flag.starts_with("--") ? " -l " + flag.substr(2) : " -s " + flag.substr(1);
    if (!option.value.empty()) text += " " + offer_for(option.value, option.choices).fish;
    text += fmt::format(" -d '{}'\n", fish_text(option.help));
  }
  return text + start + " -l help -d 'Show the options'\n";
}

}  // namespace

std::string bash_completion(std::span<const VerbSyntax> verbs) {
  std::vector<std::string_view> names;
  std::string cases;
  for (const VerbSyntax& verb : verbs) {
    names.emplace_back(verb.name);
    cases += bash_case(verb);
  }
  return fmt::format(kBash, fmt::arg("verbs", fmt::join(names, " ")), fmt::arg("cases", cases));
}

std::string zsh_completion(std::span<const VerbSyntax> verbs) {
  std::string summaries;
  std::string cases;
  for (const VerbSyntax& verb : verbs) {
    summaries += fmt::format("    '{}:{}'\n", verb.name, zsh_text(verb.summary));
    cases += zsh_case(verb);
  }
  return fmt::format(kZsh, fmt::arg("verbs", summaries), fmt::arg("cases", cases));
}

std::string fish_completion(std::span<const VerbSyntax> verbs) {
  std::string text(kFish);
  for (const VerbSyntax& verb : verbs) text += fish_lines(verb);
  return text;
}

}  // namespace unpin
