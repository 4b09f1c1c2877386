#pragma once

#include <functional>
#include <map>
#include <set>

#include "commands/run/onlooker.h"
#include "launch/process_tree.h"

namespace unpin {

/// Where a process other than the first saves its steps; empty if `folder` is.
std::string folder_of_relative(const std::string& folder, const NamedProcess& process);

/// The Python processes under one whose steps are taken. They have no agent to ask, and are read
/// from outside just after it, under its step's number.
class Workers {
 public:
  /// Those for which `makes_own_steps` is true are left out, with all that is under them.
  void look(pid_t leader, uint64_t step, const Recorder& model, Host& host, Progress& progress,
            const std::function<bool(pid_t)>& makes_own_steps = {});
  /// Judges those that have ended, so that their snapshots can go.
  void retire_ended(const Request& request, Progress& progress);

  /// Adds them as relatives, and says what could not be read.
  void add_to(StepsReport& report, const Request& request, Progress& progress) const;
  void remove_files();

  struct Worker {
    ProcessRole role;
    Recorder recorder;
    Onlooker onlooker{};
    uint64_t looks = 0;  // with a snapshot or without
    size_t libraries = 0;
    uint64_t failures = 0;  // in a row
    std::optional<Error> error;
  };
  const std::map<pid_t, Worker>& alive() const { return alive_; }

 private:
  void read(Worker& worker, uint64_t step, Host& host, Progress& progress);

  std::map<pid_t, Worker> alive_;
  std::vector<RelativeReport> ended_;
  std::set<pid_t> left_out_;
  size_t admitted_ = 0;
};

/// Keeps of a relative's findings those that are news in the job, and adds it to `report`.
void add_relative(StepsReport& report, RelativeReport relative);

}  // namespace unpin
