#pragma once

#include <map>

#include "analysis/gpu/gpu_report.h"
#include "snapshot/gpu_listing.h"

namespace unpin {

/// Device memory that one process holds and another has mapped through CUDA IPC.
struct IpcLoan {
  std::optional<uint64_t> lender;    // nothing if no process that was read has the handle
  std::optional<uint64_t> borrower;  // likewise
  std::optional<uint64_t> bytes;
  uint64_t freed_bytes = 0;  // that the lender has itself let go of, of all that it lends
};

struct SurveyedGpu {
  ListedGpu listed;
  std::vector<BreakdownLine> lines;            // the memory in use, by process
  std::map<uint64_t, DeviceAccount> accounts;  // of the processes that were read
  std::vector<IpcLoan> loans;
};

/// Every process on each GPU of a machine.
struct GpuSurvey {
  std::vector<SurveyedGpu> gpus;
  std::vector<std::string> warnings;
};

/// `reports` has those of the processes that could be read, by their ids.
GpuSurvey survey_gpus(std::vector<ListedGpu> gpus, const std::map<uint64_t, GpuReport>& reports);

}  // namespace unpin
