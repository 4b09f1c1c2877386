#pragma once

#include <sys/types.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/result.h"
#include "launch/near_names.h"
#include "launch/step_place.h"
#include "launch/store_log.h"

namespace unpin {

/// "NAME=value" for each variable.
using Environment = std::vector<std::string>;

Environment own_environment();
void set_variable(Environment& environment, const std::string& name, const std::string& value);

/// A private folder with the Python package, which the launched interpreter need not have. Python
/// runs its sitecustomize.py before the program. It is removed with this object.
///
/// The agent reads `where`, looks for `on-oom`, and connects to `socket` if there is one. It writes
/// `started`; `error`, with a cause and a remedy, when it refuses WHERE; and `unreached`, with a
/// remedy, at exit. If it finds `watch` after a step, it logs the next step in `stores`.
///
/// With `scout` it finds the step by itself, and without a socket writes its choice to `place`
/// (launch/step_place.h). It writes `marked` instead if the source calls unpin.step(), for which it
/// looks further with `ends-early`. With `family` it loads itself into ranks and workers too.
/// `names` lists what the program has that is like WHERE (launch/near_names.h).
///
/// With `testing` it only lays edits over the program and all its children. With `survey` it makes
/// one for `survey-seconds` after the first step, and writes `surveyed` (patch/survey.h).
///
/// `watch` may hold orders, one to a line, to measure reference counts as well. Numbers are
/// decimal.
/// - `like ADDRESS`: of the objects of this one's class.
/// - `object ADDRESS`: of this object, at every call.
/// - `trap LINE CODE RANK FILE`: log nothing, and signal the debugger before and after each call of
///   CODE on that line, or of any native code if CODE is 0. `count` then has the address to watch.
class Agent {
 public:
  /// `where` is empty for a program that calls unpin.step(), or whose step is to be found.
  static Result<Agent> unpack(const std::string& where);
  /// A folder inside this one, for the files of one more process.
  Agent for_process(pid_t pid) const;
  Agent(Agent&& other) noexcept;
  Agent& operator=(Agent&&) = delete;
  ~Agent();

  const std::string& folder() const { return folder_; }
  const std::string& where() const { return where_; }
  /// Makes Python load the agent, which then undoes this for the program's children.
  void enter(Environment& environment) const;

  /// Has `enter` preload the sampler of allocations too, if that folder has it.
  void preload_sampler(std::string libraries) { libraries_ = std::move(libraries); }

  /// A variable for `enter` to set. The program's children keep it.
  void add_variable(std::string name, std::string value);

  /// Has the program run `text` in place of the file. Call it before the program starts.
  Result<> lay_over(const std::string& path, std::string_view text) const;
  /// A file of `lay_over` whose text the program has not compiled; empty if there is none.
  std::string unused_overlay() const;
  /// Writes a file for the agent to find as it starts.
  Result<> leave(const std::string& name, std::string_view contents) const;

  /// Has the next step watched. Call it while the program stands still at a step.
  void ask_to_watch(const std::string& orders) const;
  /// Where the count is that a trapped call is likely to raise; null if no object is in sight.
  Address trapped_count() const;
  /// The log of the watched step, once; nothing before that step has ended.
  std::optional<StoreLog> take_store_log() const;

  /// The place that the agent has moved to since the last call, if there is no socket.
  std::optional<StepPlace> take_place() const;
  /// Whether a step has been asked for by `ask_to_watch`, and is yet to begin.
  bool is_asked_to_watch() const;
  NearNames near_names() const;

  bool has_started() const;
  /// Whether Python had dropped the agent's trace function by the time that it exited.
  bool has_lost_track() const;
  std::optional<Error> refusal() const;
  /// Why the program made no step.
  Error explain_no_step() const;

 private:
  Agent(std::string folder, std::string where);

  std::string folder_;
  std::string where_;
  std::string libraries_;
  std::vector<std::pair<std::string, std::string>> variables_;
};

bool is_python_command(std::string_view program);

/// Refuses the interpreter options under which Python would not load the agent.
Result<> check_python_options(std::span<const std::string> command);

}  // namespace unpin
