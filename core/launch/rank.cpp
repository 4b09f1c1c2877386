#include "launch/rank.h"

#include <absl/strings/numbers.h>

#include <algorithm>
#include <array>

#include "base/text.h"

namespace unpin {
namespace {

struct Launcher {
  std::string_view rank;
  std::string_view size;
  std::string_view sign;  // must be set too
};

// The innermost first, since srun may start mpirun or torchrun. RANK without LOCAL_RANK may be a
// whole container's.
constexpr auto kLaunchers = std::to_array<Launcher>({
    {"RANK", "WORLD_SIZE", "LOCAL_RANK"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"},
    {"PMI_RANK", "PMI_SIZE"},
    {"RANK", "WORLD_SIZE"},
});

constexpr auto kJobVariables = std::to_array<std::string_view>(
    {"TORCHELASTIC_RUN_ID", "MASTER_ADDR", "MASTER_PORT", "SLURM_JOB_ID", "SLURM_STEP_ID",
     "PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "PMI_JOBID"});

class Variables {
 public:
  explicit Variables(const Environment& environment) : environment_(environment) {}

  /// Empty if it is not set.
  std::string text(std::string_view name) const {
    const std::string prefix = std::string(name) + "=";
    const auto entry = std::ranges::find_if(
        environment_, [&](const std::string& each) { return each.starts_with(prefix); });
    return entry == environment_.end() ? "" : entry->substr(prefix.size());
  }

  bool has(std::string_view name) const { return !text(name).empty(); }

  std::optional<uint64_t> number(std::string_view name) const {
    uint32_t value = 0;
    return absl::SimpleAtoi(text(name), &value) ? std::optional<uint64_t>(value) : std::nullopt;
  }

 private:
  const Environment& environment_;
};

std::optional<ProcessName> name_for(std::optional<uint64_t> rank, std::optional<uint64_t> size) {
  if (!rank || (rank == 0 && size == 1)) return std::nullopt;
  return ProcessName{.rank = rank, .host = host_name(), .ranks = size > rank ? size : std::nullopt};
}

/// A batch script and an interactive shell are task 0 of the whole allocation, but run once.
std::optional<ProcessName> slurm_rank(const Variables& variables) {
  const std::optional<uint64_t> rank = variables.number("SLURM_PROCID");
  std::optional<uint64_t> size = variables.number("SLURM_STEP_NUM_TASKS");
  const bool is_batch_script = variables.has("SLURM_JOB_ID") && !size;
  if (!size) size = variables.number("SLURM_NTASKS");
  if (rank == 0 && (is_batch_script || !size || variables.has("SLURM_PTY_PORT")))
    return std::nullopt;
  return name_for(rank, size);
}

}  // namespace

std::optional<ProcessName> rank_in(const Environment& environment) {
  const Variables variables(environment);
  if (variables.has("UNPIN_RANK")) return name_for(variables.number("UNPIN_RANK"), std::nullopt);
  bool has_launcher = false;
  for (const auto& [rank, size, sign] : kLaunchers) {
    if (!sign.empty() && !variables.has(sign)) continue;
    has_launcher |= variables.has(rank);
    if (auto name = name_for(variables.number(rank), variables.number(size))) return name;
  }
  if (variables.has("SLURM_PROCID")) return slurm_rank(variables);
  // PMIx does not say how many there are, so it is heard only when no other launcher is.
  return has_launcher ? std::nullopt : name_for(variables.number("PMIX_RANK"), std::nullopt);
}

Result<> check_own_rank(const Environment& environment) {
  const Variables variables(environment);
  const std::string given = variables.text("UNPIN_RANK");
  if (given.empty() || given == "none" || variables.number("UNPIN_RANK")) return {};
  return fail("UNPIN_RANK is '" + printable(given) + "'.",
              "Set it to this process's rank, from 0 up, or to none.");
}

std::string job_in(const Environment& environment) {
  std::string job;
  for (const std::string_view name : kJobVariables) job += Variables(environment).text(name) + "\n";
  return job;
}

}  // namespace unpin
