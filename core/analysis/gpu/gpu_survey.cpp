#include "analysis/gpu/gpu_survey.h"

#include <fmt/format.h>

#include "base/text.h"

namespace unpin {
namespace {

/// The sum of those lines that the account has and knows.
uint64_t sum_of_lines(const DeviceAccount& account, std::initializer_list<std::string> ids) {
  uint64_t sum = 0;
  for (const BreakdownLine& line : account.lines)
    sum += std::ranges::count(ids, line.id) != 0 ? line.bytes.value_or(0) : 0;
  return sum;
}

uint64_t bytes_awaiting_ipc(const DeviceAccount& account) {
  return sum_of_lines(account, {fmt::format("torch/no_tensor/{}", kAwaitsIpc)});
}

/// A process's own breakdown, in the few parts that are known without a ledger.
void add_process_parts(const std::string& id, std::optional<uint64_t> total,
                       const DeviceAccount& account, std::vector<BreakdownLine>& lines) {
  uint64_t known = 0;
  const auto add = [&](std::string_view name, std::string label, uint64_t bytes,
                       const char* source) {
    if (bytes != 0)
      lines.push_back({fmt::format("{}/{}", id, name), std::move(label), 2, bytes, source});
    known += bytes;
  };
  // Tensors that are in no pool may be another process's.
  const bool borrows = std::ranges::count(account.ipc, false, &IpcMemory::is_lent) != 0;
  const std::string loose = borrows ? "" : "tensors";
  const uint64_t lent = bytes_awaiting_ipc(account);
  add("leaked", "leaked tensors",
      sum_of_lines(account, {"torch/leaked", "pool/leaked", loose + "/leaked"}), "heap");
  add("in_use", "tensors in use",
      sum_of_lines(account, {"torch/in_use", "pool/in_use", loose + "/in_use"}), "heap");
  add("ipc", "freed, but kept for another process", lent, "allocator");
  add("no_tensor", "blocks with no tensor",
      sum_of_lines(account, {"torch/no_tensor", "pool/rest/no_tensor"}) - lent, "allocator, heap");
  add("cached", "cached free blocks", sum_of_lines(account, {"torch/cached", "pool/rest/cached"}),
      "allocator");
  add("libraries", "other libraries", sum_of_lines(account, {"libraries"}), "CUPTI");
  lines.push_back({id + "/remainder", account.is_idle ? "idle context" : "context and remainder", 2,
                   total && *total >= known ? std::optional(*total - known) : std::nullopt,
                   "NVML − the others"});
}

std::string label_of_process(const GpuProcess& process) {
  constexpr size_t kLongestCommand = 36;
  std::string label = fmt::format("process {}", process.pid);
  if (process.rank) label += fmt::format(", rank {}", *process.rank);
  if (process.launcher_is_gone.value_or(false)) label += ", launcher gone";
  return process.command.empty() ? label : label + ": " + shorten(process.command, kLongestCommand);
}

void add_survey_lines(SurveyedGpu& gpu) {
  const std::optional<uint64_t> used =
      gpu.listed.gap ? std::nullopt : std::optional(gpu.listed.board.used_bytes);
  gpu.lines.push_back({"used", "in use", 0, used, "NVML"});
  std::optional<uint64_t> rest = used;
  for (const GpuProcess& process : gpu.listed.processes) {
    const std::string id = fmt::format("process/{}", process.pid);
    gpu.lines.push_back({id, label_of_process(process), 1, process.bytes, "NVML"});
    if (const auto account = gpu.accounts.find(process.pid); account != gpu.accounts.end())
      add_process_parts(id, process.bytes, account->second, gpu.lines);
    const bool fits = rest && process.bytes && *process.bytes <= *rest;
    rest = fits ? std::optional(*rest - *process.bytes) : std::nullopt;
  }
  if (rest != 0) gpu.lines.push_back({"unlisted", "no listed process's", 1, rest, "NVML"});
}

/// What each lender has freed, but must keep for its borrowers.
void add_freed_bytes(SurveyedGpu& gpu) {
  for (const auto& [pid, account] : gpu.accounts) {
    const uint64_t freed = bytes_awaiting_ipc(account);
    if (const auto loan = std::ranges::find(gpu.loans, pid, &IpcLoan::lender);
        loan != gpu.loans.end()) {
      loan->freed_bytes = freed;
    } else if (freed != 0) {
      gpu.loans.push_back({pid, std::nullopt, freed, freed});
    }
  }
}

void add_ipc_loans(SurveyedGpu& gpu) {
  std::map<uint32_t, std::pair<uint64_t, uint64_t>> lent;  // the process and the bytes of a handle
  for (const auto& [pid, account] : gpu.accounts) {
    for (const IpcMemory& memory : account.ipc) {
      if (memory.is_lent) lent[memory.handle_hash] = {pid, memory.bytes};
    }
  }
  for (const auto& [pid, account] : gpu.accounts) {
    std::map<uint64_t, uint64_t> by_lender;
    std::map<uint64_t, uint64_t> in_tensors;
    bool has_unknown_lender = false;
    for (const IpcMemory& memory : account.ipc) {
      if (memory.is_lent) continue;
      if (memory.lender != 0) {
        in_tensors[memory.lender] += memory.bytes;
      } else if (const auto handle = lent.find(memory.handle_hash); handle != lent.end()) {
        by_lender[handle->second.first] += handle->second.second;
      } else {
        has_unknown_lender = true;
      }
    }
    if (has_unknown_lender && in_tensors.empty()) gpu.loans.push_back({.borrower = pid});
    // A handle is of a whole segment, of which PyTorch keeps only the tensors' blocks.
    in_tensors.merge(by_lender);
    for (const auto& [lender, bytes] : in_tensors) gpu.loans.push_back({lender, pid, bytes});
  }
  add_freed_bytes(gpu);
}

}  // namespace

GpuSurvey survey_gpus(std::vector<ListedGpu> gpus, const std::map<uint64_t, GpuReport>& reports) {
  GpuSurvey survey;
  for (ListedGpu& listed : gpus) {
    SurveyedGpu& gpu = survey.gpus.emplace_back(SurveyedGpu{.listed = std::move(listed)});
    for (const GpuProcess& process : gpu.listed.processes) {
      const auto report = reports.find(process.pid);
      if (report == reports.end()) continue;
      const std::vector<DeviceAccount>& devices = report->second.devices;
      const auto account = std::ranges::find_if(devices, [&](const DeviceAccount& it) {
        return it.board && it.board->uuid == gpu.listed.board.uuid;
      });
      if (account != devices.end()) {
        gpu.accounts[process.pid] = *account;
        continue;
      }
      const auto gap = std::ranges::find(report->second.gaps, "NVML", &GpuGap::source);
      survey.warnings.push_back(fmt::format(
          "Process {} was read, but none of its devices is known to be GPU {}.{}", process.pid,
          gpu.listed.index,
          gap == report->second.gaps.end() ? "" : " " + gap->why.cause + " " + gap->why.remedy));
    }
    add_survey_lines(gpu);
    add_ipc_loans(gpu);
  }
  return survey;
}

}  // namespace unpin
