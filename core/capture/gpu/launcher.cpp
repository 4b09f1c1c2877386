#include "capture/gpu/launcher.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>

#include "base/file.h"
#include "base/text.h"
#include "capture/target/proc_files.h"

namespace unpin::gpu {
namespace {

/// A launcher that sets `variable` for each worker, and the programs that it can be.
struct JobDaemon {
  std::string_view variable;
  std::array<std::string_view, 6> programs;
};

// A job of MPI may run under Slurm, so the inner launchers come first.
constexpr auto kJobDaemons = std::to_array<JobDaemon>({
    {"OMPI_COMM_WORLD_RANK", {"mpirun", "mpiexec", "orterun", "orted", "prterun", "prted"}},
    {"PMI_RANK", {"hydra_pmi_proxy", "pmi_proxy", "slurmstepd", "palsd", "flux-shell"}},
    {"SLURM_LOCALID", {"slurmstepd"}},
});

/// Those past the standard streams, which are shared far more widely. Nothing if we may not look.
std::optional<std::set<std::string>> pipes_of(const ProcEntry& process) {
  namespace fs = std::filesystem;
  std::set<std::string> pipes;
  std::error_code error;
  std::error_code closed;
  for (fs::directory_iterator entry(process.folder + "fd", error);
       entry != fs::directory_iterator(); entry.increment(error)) {
    const std::string target = fs::read_symlink(entry->path(), closed);
    if (target.starts_with("pipe:") && parse_number(entry->path().filename().string()) > 2U)
      pipes.insert(target);
  }
  return error ? std::nullopt : std::optional(pipes);
}

/// multiprocessing keeps a pipe open between a child and its parent, for each to see the other end.
std::optional<bool> has_lost_its_spawner(const ProcEntry& worker, const ProcEntry& parent) {
  const auto own = pipes_of(worker);
  const auto parents = pipes_of(parent);
  if (!own || own->empty()) return std::nullopt;
  // The spawner was of the same user, so a parent that is closed to us is another process.
  return !parents ||
         std::ranges::none_of(*own, [&](const std::string& it) { return parents->contains(it); });
}

/// The topmost process with the worker's value of `variable`: a shell may stand between the two.
ProcEntry first_with(std::string_view variable, ProcEntry worker, const std::string& root) {
  constexpr int kDeepest = 32;
  const std::optional<uint64_t> slot = worker.first_of({&variable, 1});
  for (int depth = 0; depth < kDeepest; ++depth) {
    ProcEntry above(root, worker.parent);
    if (above.first_of({&variable, 1}) != slot) break;
    worker = std::move(above);
  }
  return worker;
}

/// torchrun, DeepSpeed, Accelerate and Lightning set LOCAL_RANK, and so may any script.
std::optional<bool> has_lost_its_setter(const ProcEntry& worker, const ProcEntry& parent) {
  // A child has its parent's session, unless it has begun its own.
  if (worker.session != parent.session && worker.session != worker.pid) return true;
  if (parent.file("maps").find("/libc10.so") != std::string::npos) return false;
  if (worker.environment.find(fmt::format("{}TORCHELASTIC_RUN_ID=", '\0')) != std::string::npos)
    return true;
  return std::nullopt;
}

}  // namespace

ProcEntry::ProcEntry(const std::string& root, uint64_t id)
    : pid(id),
      folder(fmt::format("{}/proc/{}/", root, id)),
      name(absl::StripTrailingAsciiWhitespace(file("comm"))),
      command(file("cmdline")),
      environment('\0' + file("environ")) {
  const std::string status = file("status");
  parent = proc_number(status, "PPid");
  session = proc_number(status, "NSsid");
}

std::string ProcEntry::file(std::string_view name) const {
  return read_or_empty(folder + std::string(name));
}

std::optional<uint64_t> ProcEntry::first_of(std::span<const std::string_view> variables) const {
  for (const std::string_view variable : variables) {
    const std::string key = fmt::format("{}{}=", '\0', variable);
    if (const size_t start = environment.find(key); start != std::string::npos)
      return parse_number(environment.c_str() + start + key.size());
  }
  return std::nullopt;
}

std::optional<bool> is_launcher_gone(const ProcEntry& worker, const std::string& root) {
  if (worker.command.find("--multiprocessing-fork") != std::string::npos) {
    const ProcEntry parent(root, worker.parent);
    return parent.name.empty() ? std::nullopt : has_lost_its_spawner(worker, parent);
  }
  const auto judge = [&](std::string_view variable, auto is_gone) -> std::optional<bool> {
    const ProcEntry top = first_with(variable, worker, root);
    const ProcEntry parent(root, top.parent);
    // The variable may be a whole container's, whose launcher is out of sight.
    return parent.name.empty() ? std::nullopt : is_gone(top, parent);
  };
  if (constexpr std::string_view kLocalRank = "LOCAL_RANK"; worker.first_of({{kLocalRank}}))
    return judge(kLocalRank, has_lost_its_setter);
  for (const JobDaemon& daemon : kJobDaemons) {
    if (!worker.first_of({&daemon.variable, 1})) continue;
    return judge(daemon.variable, [&](const ProcEntry&, const ProcEntry& parent) {
      return std::optional(std::ranges::count(daemon.programs, parent.name) == 0);
    });
  }
  return std::nullopt;
}

}  // namespace unpin::gpu
