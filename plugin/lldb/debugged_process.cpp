#include "debugged_process.h"

#include <fmt/format.h>
#include <lldb/API/SBAddress.h>
#include <lldb/API/SBError.h>
#include <lldb/API/SBFrame.h>
#include <lldb/API/SBMemoryRegionInfo.h>
#include <lldb/API/SBMemoryRegionInfoList.h>
#include <lldb/API/SBModule.h>
#include <lldb/API/SBTarget.h>
#include <lldb/API/SBThread.h>
#include <lldb/API/SBValue.h>
#include <lldb/API/SBValueList.h>

#include <array>

#include "base/file.h"
#include "capture/target/local_process.h"
#include "capture/target/proc_files.h"
#include "loaded_core.h"

namespace unpin {
namespace {

bool is_stopped(lldb::SBProcess& process) {
  const lldb::StateType state = process.GetState();
  return state == lldb::eStateStopped || state == lldb::eStateCrashed ||
         state == lldb::eStateSuspended;
}

/// From the ELF header of the first module, which is the program, as it is in memory.
Architecture architecture_of_debugged(lldb::SBProcess& process) {
  lldb::SBTarget target = process.GetTarget();
  const lldb::addr_t start =
      target.GetModuleAtIndex(0).GetObjectFileHeaderAddress().GetLoadAddress(target);
  Elf64_Ehdr header{};
  lldb::SBError error;
  process.ReadMemory(start, &header, sizeof header, error);
  return architecture_of(header).value_or(kFallbackArchitecture);
}

class ThroughDebugger final : public Target {
 public:
  explicit ThroughDebugger(const lldb::SBProcess& process)
      : process_(process),
        pid_(process_.GetProcessID()),
        architecture_(architecture_of_debugged(process_)) {}

  uint64_t pid() const override { return pid_; }
  Architecture architecture() const override { return architecture_; }

  Result<std::vector<Mapping>> mappings() override {
    std::vector<Mapping> mappings;
    lldb::SBMemoryRegionInfoList regions = process_.GetMemoryRegions();
    for (uint32_t index = 0; index < regions.GetSize(); ++index) {
      lldb::SBMemoryRegionInfo region;
      regions.GetMemoryRegionAtIndex(index, region);
      const std::string name = region.GetName() == nullptr ? "" : region.GetName();
      if (!region.IsReadable() || !is_plain_memory(name)) continue;
      mappings.push_back({{Address{region.GetRegionBase()}, Address{region.GetRegionEnd()}},
                          region.IsWritable(),
                          name.starts_with('[') ? "" : name});
    }
    if (!mappings.empty()) return mappings;
    return fail(fmt::format("LLDB cannot list the memory of process {}.", pid_),
                "Debug it through lldb-server, on Linux.");
  }

  Result<size_t> read(Address address, std::span<std::byte> into) override {
    lldb::SBError error;
    const size_t got = process_.ReadMemory(raw(address), into.data(), into.size(), error);
    if (got == 0 && !is_stopped(process_))
      return fail(exited_during_capture(static_cast<pid_t>(pid_)));
    return got;
  }

  std::vector<Registers> registers() override {
    std::vector<Registers> all;
    for (uint32_t index = 0; index < process_.GetNumThreads(); ++index) {
      lldb::SBThread thread = process_.GetThreadAtIndex(index);
      lldb::SBFrame frame = thread.GetFrameAtIndex(0);
      lldb::SBValue general = frame.GetRegisters().GetValueAtIndex(0);
      if (!general.IsValid()) return {};
      all.push_back({thread.GetThreadID(), Address{frame.GetSP()}});
      for (uint32_t child = 0; child < general.GetNumChildren(); ++child)
        all.back().values.push_back(Address{general.GetChildAtIndex(child).GetValueAsUnsigned()});
    }
    return all;
  }

 private:
  lldb::SBProcess process_;
  uint64_t pid_;
  Architecture architecture_;
};

/// A remote process may share its id with a local one, but not also its stack.
bool is_same_process(Target& local, Target& debugged, lldb::SBProcess& process) {
  const Address stack{process.GetThreadAtIndex(0).GetFrameAtIndex(0).GetSP()};
  std::array<std::byte, 256> here{};
  std::array<std::byte, 256> there{};
  const std::string status =
      read_or_empty(proc_path(live_thread_of(static_cast<pid_t>(local.pid())), "status"));
  return proc_number(status, "TracerPid") != 0 && local.read(stack, here).value_or(0) != 0 &&
         debugged.read(stack, there).value_or(0) != 0 && here == there;
}

}  // namespace

Result<std::unique_ptr<Target>> open_debugged_process(lldb::SBProcess process) {
  const lldb::StateType state = process.GetState();
  if (state == lldb::eStateExited || state == lldb::eStateDetached) {
    return fail(fmt::format("Process {} has {}.", process.GetProcessID(),
                            state == lldb::eStateExited ? "exited" : "been detached"),
                "Attach to a running one with `process attach --pid PID`, or give a .unpin file.");
  }
  if (!is_stopped(process))
    return fail("The process is running.", "Stop it with `process interrupt`, then try again.");
  const std::string_view plugin = process.GetPluginName() == nullptr ? "" : process.GetPluginName();
  if (plugin == "elf-core" || plugin == "minidump") return open_loaded_core(process);
  std::unique_ptr<Target> debugged = std::make_unique<ThroughDebugger>(process);
  Result<std::unique_ptr<Target>> local =
      LocalProcess::open(debugged->pid(), LocalProcess::StoppedBy::Debugger, debugged->registers());
  if (local && is_same_process(**local, *debugged, process) && (*local)->mappings()) return local;
  return debugged;
}

}  // namespace unpin
