#include "commands/cli/manual_page.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

namespace unpin {
namespace {

constexpr std::string_view kOpening = R"(.TH UNPIN 1 "" "unpin )" UNPIN_VERSION R"(" "User Commands"
.nh
.ad l
.SH NAME
unpin \- show which reference keeps tensors alive, and what to change
.SH SYNOPSIS
.B unpin
.I VERB SOURCE
.RI [ OPTIONS ]
.SH DESCRIPTION
.B unpin
reads a Python process from outside, and names the reference to cut,
with its source line and the bytes that cutting it frees.
It needs no debug info and no restart, and runs no code in the target.
.PP
.I SOURCE
is \fB\-\-pid\fR \fIPID\fR, \fB\-\-core\fR \fIFILE\fR or a .unpin file.
The verbs that report are the same in LLDB,
where it defaults to the selected process.
.SH VERBS
)";

constexpr std::string_view kClosing = R"(.SH EXIT STATUS
.TP
.B 0
Done.
.TP
.B 1
.B \-\-check
found a leak.
.TP
.B 2
An error; standard error has the cause and the remedy.
.SH ENVIRONMENT
.TP
.B NO_COLOR
Turns colour off.
.TP
.B UNPIN_CUPTI_LIBRARY
The libcupti.so that
.B \-\-cupti
uses.
.TP
.B UNPIN_PROGRAM
The unpin command that the Python package runs.
.SH EXAMPLES
.nf
unpin leaks \-\-pid 1234
unpin lldb \-p 1234 \-o \(aqunpin leaks\(aq
unpin run \-\-at train_step \-\-steps 3 \-\-prove \-\- python train.py
.fi
.SH SEE ALSO
.BR lldb (1),
.BR dot (1)
)";

/// Plain text as roff, with what is in backticks in bold.
std::string escaped(const std::string& text) {
  std::string roff = text.starts_with('.') ? "\\&" : "";
  bool is_bold = false;
  for (const char each :
       absl::StrReplaceAll(text, {{"\\", "\\e"}, {"-", "\\-"}, {"'", "\\(aq"}, {"~", "\\(ti"}})) {
    if (each != '`') {
      roff += each;
      continue;
    }
    is_bold = !is_bold;
    roff += is_bold ? "\\fB" : "\\fR";
  }
  return roff;
}

std::string section_of(const VerbSyntax& verb) {
  std::string roff =
      fmt::format(".SS unpin {}{}{}\n{}.\n", escaped(verb.name), verb.usage.empty() ? "" : " ",
                  escaped(verb.usage), escaped(verb.summary));
  if (!verb.details.empty()) roff += escaped(verb.details) + "\n";
  for (const OptionSyntax& option : verb.options) {
    roff += fmt::format(
        ".TP\n\\fB{}\\fR{}\n{}.\n", escaped(fmt::to_string(fmt::join(option.flags, ", "))),
        option.value.empty() ? "" : " \\fI" + escaped(option.value) + "\\fR", escaped(option.help));
  }
  return roff;
}

}  // namespace

std::string manual_page(std::span<const VerbSyntax> verbs) {
  std::string roff(kOpening);
  for (const VerbSyntax& verb : verbs) roff += section_of(verb);
  return roff.append(kClosing);
}

}  // namespace unpin
