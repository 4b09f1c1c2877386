#include <absl/strings/str_split.h>
#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>
#include <linux/capability.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <filesystem>

#include "base/child_process.h"
#include "base/file.h"
#include "base/text.h"
#include "capture/gpu/find_cupti.h"
#include "capture/gpu/nvml.h"
#include "commands/doctor/checks.h"
#include "report/diagram/graphviz.h"

namespace unpin::doctor {
namespace {

constexpr int kOldestLldb = 16, kNewestSought = 40;

bool exists(const std::string& path) { return ::access(path.c_str(), F_OK) == 0; }

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

/// Only a display on this machine can be seen without connecting to it.
bool x_server_is_missing(const std::string& display) {
  if (!display.starts_with(':')) return false;
  const std::string socket = "/tmp/.X11-unix/X" + display.substr(1, display.find('.') - 1);
  return !exists(socket) && read_or_empty("/proc/net/unix").find(socket + "\n") == socket.npos;
}

}  // namespace

TracingRights TracingRights::ours() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> capabilities{};
  ::syscall(SYS_capget, &header, capabilities.data());
  // Aimed at ourselves, neither call does anything, but a filter refuses them all the same.
  char byte = 0;
  const iovec own{&byte, 1};
  const bool can_read = ::process_vm_readv(::getpid(), &own, 1, &own, 1, 0) == 1;
  const bool can_trace =
      ::ptrace(PTRACE_INTERRUPT, ::getpid(), nullptr, nullptr) != 0 && errno == ESRCH;
  const std::string scope = read_or_empty("/proc/sys/kernel/yama/ptrace_scope");
  return {.yama_scope = std::strtoull(scope.c_str(), nullptr, 10),
          .has_capability = (capabilities[0].effective & CAP_TO_MASK(CAP_SYS_PTRACE)) != 0,
          .calls_are_filtered = !can_read || !can_trace};
}

Result<std::string> check_tracing(const TracingRights& rights) {
  if (rights.calls_are_filtered) {
    return fail("A seccomp filter or a sandbox refuses ptrace or process_vm_readv.",
                "Start the container with --cap-add=SYS_PTRACE, or read a core with --core.");
  }
  if (rights.yama_scope >= 3) {
    return fail("Yama's ptrace_scope is 3, which forbids all tracing.",
                "Lower kernel.yama.ptrace_scope in /etc/sysctl.d and reboot, or use --core.");
  }
  if (rights.has_capability) return "Any process can be read (CAP_SYS_PTRACE).";
  if (rights.yama_scope == 0) return "Your own processes can be read.";
  return fail(fmt::format("Yama's ptrace_scope is {}, so {} can be read.", rights.yama_scope,
                          rights.yama_scope == 1 ? "only a program that unpin or LLDB starts"
                                                 : "no process"),
              "Run unpin with sudo, or run `sudo sysctl kernel.yama.ptrace_scope=0`.");
}

std::optional<std::string> find_lldb() {
  std::optional<std::string> lldb = find_program("lldb");
  for (int version = kNewestSought; !lldb && version >= kOldestLldb; --version)
    lldb = find_program(fmt::format("lldb-{}", version));
  return lldb;
}

Result<std::string> check_lldb(const std::string& plugin, Progress& progress) {
  const std::string install = fmt::format(
      "Install LLDB {} or later (`sudo apt install lldb-19`); the command works without it.",
      kOldestLldb);
  const std::optional<std::string> lldb = find_lldb();
  if (!lldb) return fail("LLDB is not on the PATH.", install);
  if (!exists(plugin)) {
    return fail(fmt::format("The plugin {} is not built.", plugin),
                "Install liblldb-dev, and run scripts/build.");
  }
  const ChildProcess trial{.command = {*lldb, "--batch", "--no-lldbinit", "-o", "version", "-o",
                                       fmt::format("plugin load {:?}", plugin), "-o", "unpin help"},
                           .stage = "starting LLDB",
                           .time_limit = std::chrono::seconds(60)};
  const Result<ChildProcess::Ending> ending = trial.run(progress);
  if (!ending) return fail(fmt::format("Cannot run {}: {}.", *lldb, ending.error().cause), install);
  if (!ending->succeeded || ending->output.find("Usage: unpin") == std::string::npos) {
    const std::string remedy =
        variable("PYTHONHOME").empty() ? install : "Unset PYTHONHOME, which breaks LLDB's Python.";
    return fail(
        ending->as_error("\n", {fmt::format("{} did not load the plugin.", *lldb), remedy}));
  }
  std::string version = *lldb;
  for (const auto line : absl::StrSplit(ending->output, '\n')) {
    if (std::string(line).starts_with("lldb version")) version += " (" + std::string(line) + ")";
  }
  return fmt::format("{} loads {}.", version, plugin);
}

Result<std::string> check_graphviz(Progress& progress) {
  const GraphvizUse use{.draw_less = "Run `dot -c` as root"};
  return render_with_graphviz("digraph { a -> b }", "svg", progress, use)
      .and_then([&](const std::string&) { return find_graphviz(use); })
      .map([](const std::string& dot) { return dot + " draws."; });
}

Result<std::string> check_display() {
  const std::string remedy =
      "Over SSH, use `ssh -X`, or copy a file from `unpin snapshot` to your desktop; `unpin "
      "export` needs no display.";
  const std::string x11 = variable("DISPLAY");
  const std::string wayland = variable("WAYLAND_DISPLAY");
  if (!wayland.empty() && exists(std::filesystem::path(variable("XDG_RUNTIME_DIR")) / wayland))
    return fmt::format("Wayland, at {}.", wayland);
  if (!x11.empty() && !x_server_is_missing(x11)) return fmt::format("X11, at {}.", x11);
  if (x11.empty() && wayland.empty())
    return fail("Neither DISPLAY nor WAYLAND_DISPLAY is set.", remedy);
  return fail(fmt::format("No server is at the display {}.", x11.empty() ? wayland : x11), remedy);
}

Result<std::string> check_cupti(const std::string& agent) {
  if (!exists(agent)) {
    return fail(fmt::format("The ledger {} is not built.", agent),
                "Run scripts/build, which installs CUDA's headers.");
  }
  ::dlopen("libcuda.so.1", RTLD_LAZY);  // its version limits that of CUPTI
  const int driver = cupti::driver_version();
  if (driver == 0) {
    return fail("NVIDIA's CUDA driver is not on this machine.",
                "Only `unpin gpu` needs it. Install it, or start the container with `--gpus all`.");
  }
  void* library = cupti::open_cupti(driver);
  const link_map* loaded = nullptr;
  if (library == nullptr || ::dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) != 0) {
    return fail("CUPTI is neither on the loader's path nor in a CUDA toolkit.",
                "The ledger also finds the one in a program's own wheels, as torch's; otherwise "
                "set UNPIN_CUPTI_LIBRARY to libcupti.so.");
  }
  return fmt::format("{} is there for the ledger {}.", loaded->l_name, agent);
}

Result<std::string> check_nvml() {
  const Result<std::vector<gpu::NvmlDevice>> devices = gpu::Nvml::open().and_then(
      [](const std::unique_ptr<gpu::Nvml>& nvml) { return nvml->devices(); });
  if (!devices) return fail(devices.error());
  if (devices->empty()) {
    return fail("NVML lists no GPU that you may use.",
                "Check `nvidia-smi`; a container needs `--gpus all`.");
  }
  for (const gpu::NvmlDevice& device : *devices) {
    if (device.gap && device.instances.empty()) return fail(*device.gap);
  }
  return fmt::format("{}, the first of them {}.", counted(devices->size(), "GPU"),
                     devices->front().name);
}

}  // namespace unpin::doctor
