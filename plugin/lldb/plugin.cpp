#include <lldb/API/SBCommandInterpreter.h>
#include <lldb/API/SBCommandReturnObject.h>
#include <lldb/API/SBDebugger.h>
#include <lldb/API/SBTarget.h>

#include <cstdio>
#include <string>
#include <vector>

#include <dlfcn.h>
#include "capture/target/local_process.h"
#include "commands/cli/command_line.h"
#include "commands/cli/status_line.h"
#include "debug_console.h"
#include "debugged_process.h"
#include "stepper.h"

namespace unpin {
namespace {

int descriptor_of(FILE* stream) { return stream == nullptr ? -1 : ::fileno(stream); }

class DebuggerStatus final : public StatusLine {
 public:
  explicit DebuggerStatus(lldb::SBDebugger& debugger)
      : StatusLine(descriptor_of(debugger.GetErrorFileHandle())),
        interpreter_(debugger.GetCommandInterpreter()) {}

 private:
  bool interrupted() override { return interpreter_.WasInterrupted(); }

  lldb::SBCommandInterpreter interpreter_;
};

class Debugger final : public Host {
 public:
  Debugger(lldb::SBDebugger& debugger, lldb::SBCommandReturnObject& result)
      : result_(result),
        debugger_(debugger),
        stepper_(debugger),
        status_(debugger),
        colour_(debugger.GetUseColor() &&
                takes_colour(descriptor_of(debugger.GetOutputFileHandle()))) {
    editor_aids.whole_paths = serves_an_editor();
  }

  void print(std::string_view text) override {
    status_.clear();
    if (serves_an_editor()) link_sites_of(text, debugger_);
    result_.PutCString(text.data(), static_cast<int>(text.size()));
  }

  void print_error(std::string_view message) override {
    status_.clear();
    result_.SetError(std::string(message).c_str());
  }

  void remark(std::string_view line) override { status_.remark(line); }
  void announce(std::string_view line) override { status_.announce(line); }
  bool shows_colour() const override { return colour_; }
  Progress& progress() override { return status_; }
  bool has_selected_process() const override { return process().IsValid(); }
  Debuggee* debuggee() override { return &stepper_; }

  Result<std::unique_ptr<Target>> open_process(std::optional<uint64_t> pid) override {
    lldb::SBProcess selected = process();
    const bool is_selected = selected.IsValid() && selected.GetProcessID() == pid &&
                             selected.GetState() != lldb::eStateDetached;
    if (!pid || is_selected) return open_debugged_process(selected);
    return LocalProcess::open(*pid, LocalProcess::StoppedBy::Us);
  }

 private:
  lldb::SBProcess process() const { return debugger_.GetSelectedTarget().GetProcess(); }

  lldb::SBCommandReturnObject& result_;
  lldb::SBDebugger& debugger_;
  Stepper stepper_;
  DebuggerStatus status_;
  bool colour_;
};

class VerbCommand final : public lldb::SBCommandPluginInterface {
 public:
  /// With no verb, the first word is one.
  explicit VerbCommand(std::string_view verb) : verb_(verb) {}

  bool DoExecute(lldb::SBDebugger debugger, char** words,
                 lldb::SBCommandReturnObject& result) override {
    std::vector<std::string> arguments;
    if (!verb_.empty()) arguments.push_back(verb_);
    for (; words != nullptr && *words != nullptr; ++words) arguments.emplace_back(*words);
    Debugger host(debugger, result);
    const ExitStatus status = run_command(arguments, host);
    if (status == ExitStatus::LeakFound) host.print_error("--check found a leak.");
    if (status == ExitStatus::Done) result.SetStatus(lldb::eReturnStatusSuccessFinishResult);
    return status == ExitStatus::Done;
  }

 private:
  std::string verb_;
};

/// Python's `import lldb` loads liblldb so that no other library sees its symbols, and the first
/// call of one from here would end the process. `caller` is an address in liblldb.
void expose_liblldb(const void* caller) {
  Dl_info library{};
  if (::dladdr(caller, &library) != 0)
    ::dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
}

void add_verb(lldb::SBCommand& group, std::string_view verb, std::string_view summary) {
  const std::string name(verb);
  const std::string syntax = verb == "help"
                                 ? "unpin help [VERB]"
                                 : "unpin " + name + " [ARGUMENTS]; see `unpin help " + name + "`";
  // LLDB takes ownership. Enter takes another step, and repeats no other verb.
  group.AddCommand(name.c_str(), new VerbCommand(verb), std::string(summary).append(".").c_str(),
                   syntax.c_str(), verb == "step" ? "unpin step" : "");
}

}  // namespace
}  // namespace unpin

namespace lldb {

// NOLINTNEXTLINE(misc-use-internal-linkage,readability-identifier-naming): LLDB looks this name up
__attribute__((visibility("default"))) bool PluginInitialize(SBDebugger debugger) {
  unpin::expose_liblldb(__builtin_return_address(0));
  const char* summary = "Show which reference keeps tensors alive, and what to change.";
  SBCommandInterpreter interpreter = debugger.GetCommandInterpreter();
  // A debug console takes a line that starts with a group of commands for a C expression.
  if (unpin::serves_an_editor()) {
    interpreter.AddCommand("unpin", new unpin::VerbCommand(""), summary,
                           "unpin VERB [ARGUMENTS]; see `unpin help`", "");
    return true;
  }
  SBCommand group = interpreter.AddMultiwordCommand("unpin", summary);
  // Loading the plugin a second time finds the command already there.
  if (!group.IsValid()) return true;
  for (const unpin::Verb& verb : unpin::verbs()) unpin::add_verb(group, verb.name, verb.summary);
  unpin::add_verb(group, "help", "Show the verbs, or the options of one");
  return true;
}

}  // namespace lldb
