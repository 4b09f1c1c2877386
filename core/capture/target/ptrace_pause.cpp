#include "capture/target/ptrace_pause.h"

#include <fmt/format.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <array>
#include <chrono>
#include <csignal>
#include <future>
#include <map>
#include <thread>

#include <pthread.h>
#include "base/file.h"
#include "capture/target/proc_files.h"

namespace unpin {
namespace {

using namespace std::chrono_literals;

constexpr auto kStopTimeout = 10s;
constexpr auto kLongestWaitForTurn = 10min;
// The name of the tracing thread, by which one unpin knows another.
constexpr const char* kTracerName = "unpin-tracer";

/// Who kept a thread from being traced.
enum class Rival : uint8_t {
  None,
  Unpin,
  Unseen,  // it has just let go, or there was none and the kernel forbids tracing
};

Rival rival_for(pid_t thread) {
  const auto tracer =
      static_cast<pid_t>(proc_number(read_or_empty(proc_path(thread, "status")), "TracerPid"));
  const std::string name = read_or_empty(proc_path(tracer, "comm"));
  if (name.empty()) return Rival::Unseen;
  return name == fmt::format("{}\n", kTracerName) ? Rival::Unpin : Rival::None;
}

/// The traced threads. ptrace ties them to the thread that uses this object.
class Tracees {
 public:
  explicit Tracees(pid_t pid) : pid_(pid) {}
  Tracees(const Tracees&) = delete;
  Tracees& operator=(const Tracees&) = delete;

  ~Tracees() {
    for (const auto& [thread, pending_signal] : threads_) {
      ::ptrace(PTRACE_DETACH, thread, nullptr, static_cast<long>(pending_signal));
    }
  }

  // A running thread can start another, so list them again until a pass finds no new one.
  Result<> stop_all(const std::stop_token& give_up) {
    while (true) {
      const Result<std::vector<pid_t>> seized = seize_new_threads();
      if (!seized) return fail(seized.error());
      if (seized->empty()) break;
      for (const pid_t thread : *seized) {
        if (Result<> stopped = await_stop(thread, give_up); !stopped) return stopped;
      }
    }
    if (has_exited(pid_)) return fail(exited_during_capture(pid_));
    return {};
  }

  Rival rival() const { return rival_; }

  std::vector<Registers> registers(const Architecture& architecture) const {
    std::vector<Registers> all;
    for (const auto& [thread, pending_signal] : threads_) {
      Registers own{.thread = static_cast<uint64_t>(thread)};
      // A compiler moves pairs of pointers through vector registers.
      if (append_set(thread, NT_PRSTATUS, own.values) &&
          append_set(thread, NT_PRFPREG, own.values)) {
        own.stack_pointer = own.values.at(architecture.registers.stack_pointer);
        all.push_back(std::move(own));
      } else if (!thread_has_ended(thread)) {
        return {};
      }
    }
    return all;
  }

 private:
  static bool append_set(pid_t thread, long set, std::vector<Address>& values) {
    std::array<Address, 128> words{};
    iovec into{words.data(), sizeof words};
    if (::ptrace(PTRACE_GETREGSET, thread, set, &into) != 0) return false;
    values.insert(values.end(), words.begin(), words.begin() + into.iov_len / sizeof(Address));
    return true;
  }

  Result<std::vector<pid_t>> seize_new_threads() {
    std::vector<pid_t> seized;
    for (const pid_t thread : threads_of(pid_)) {
      if (threads_.contains(thread)) continue;
      if (::ptrace(PTRACE_SEIZE, thread, nullptr, nullptr) != 0) {
        if (errno == ESRCH || thread_has_ended(thread)) continue;
        rival_ = rival_for(thread);
        return fail(explain_refusal(Access::to(pid_)));
      }
      threads_[thread] = 0;
      ::ptrace(PTRACE_INTERRUPT, thread, nullptr, nullptr);
      seized.push_back(thread);
    }
    return seized;
  }

  Result<> await_stop(pid_t thread, const std::stop_token& give_up) {
    for (auto nap = 20us; !give_up.stop_requested() && std::chrono::steady_clock::now() < deadline_;
         nap = std::min<std::chrono::microseconds>(nap * 2, 2ms)) {
      // WNOWAIT leaves an intercepted signal with the kernel, which delivers it if we are killed.
      siginfo_t event{};
      if (::waitid(P_PID, thread, &event, WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL) != 0) {
        return {};
      }
      if (event.si_pid != 0) {
        const bool is_signal = event.si_code == CLD_TRAPPED && event.si_status < NSIG;
        if (is_signal) threads_[thread] = event.si_status;
        return {};
      }
      if (nap > 1ms && thread_has_ended(thread)) return {};
      std::this_thread::sleep_for(nap);
    }
    return fail(fmt::format("Thread {} of process {} did not stop within {} s; it is probably "
                            "waiting in a driver or for a disk.",
                            thread, pid_, kStopTimeout.count()),
                "The process runs on. Try again when that call has returned.");
  }

  pid_t pid_;
  Rival rival_ = Rival::None;
  std::map<pid_t, int> threads_;  // each with the signal that it was about to receive
  std::chrono::steady_clock::time_point deadline_ = std::chrono::steady_clock::now() + kStopTimeout;
};

/// Traces from a thread of its own: when that ends, the kernel also lets go of any tracee that
/// never stopped, which PTRACE_DETACH cannot do.
class PtracePause final : public Pause {
 public:
  PtracePause(pid_t pid, const Architecture& architecture) {
    // Ctrl-Z must wait, or suspending unpin would hold the target too.
    sigset_t suspending;
    sigemptyset(&suspending);
    for (const int signal : {SIGTSTP, SIGTTIN, SIGTTOU}) sigaddset(&suspending, signal);
    ::pthread_sigmask(SIG_BLOCK, &suspending, &previous_mask_);
    tracer_ = std::jthread([this, pid, architecture](const std::stop_token& give_up) {
      ::pthread_setname_np(::pthread_self(), kTracerName);
      Tracees tracees(pid);
      Result<> stopped = tracees.stop_all(give_up);
      const bool hold = stopped.has_value();
      if (hold) registers_ = tracees.registers(architecture);
      rival_ = tracees.rival();
      stopped_.set_value(std::move(stopped));
      if (hold) released_.get_future().wait();
    });
  }

  ~PtracePause() override {
    tracer_.request_stop();
    released_.set_value();
    tracer_.join();
    ::pthread_sigmask(SIG_SETMASK, &previous_mask_, nullptr);
  }

  Result<> wait_until_stopped(Progress& progress) {
    std::future<Result<>> stopped = stopped_.get_future();
    while (stopped.wait_for(50ms) != std::future_status::ready) progress.at("stopping threads");
    return stopped.get();
  }

  const std::vector<Registers>& registers() const { return registers_; }

  Rival rival() const { return rival_; }

 private:
  Rival rival_ = Rival::None;
  std::vector<Registers> registers_;
  sigset_t previous_mask_{};
  std::promise<Result<>> stopped_;
  std::promise<void> released_;
  std::jthread tracer_;
};

}  // namespace

Result<std::unique_ptr<Pause>> pause_with_ptrace(pid_t pid, const Architecture& architecture,
                                                 Progress& progress,
                                                 std::vector<Registers>& registers) {
  constexpr int kMostTriesUnseen = 10;
  const auto deadline = std::chrono::steady_clock::now() + kLongestWaitForTurn;
  for (int tries_unseen = 0;;) {
    auto pause = std::make_unique<PtracePause>(pid, architecture);
    const Result<> stopped = pause->wait_until_stopped(progress);
    if (stopped) {
      registers = pause->registers();
      return std::unique_ptr<Pause>(std::move(pause));
    }
    const Rival rival = pause->rival();
    // The other may be waiting for a thread that was stopped here.
    pause.reset();
    tries_unseen = rival == Rival::Unseen ? tries_unseen + 1 : 0;
    if (rival == Rival::None || tries_unseen > kMostTriesUnseen) return fail(stopped.error());
    if (std::chrono::steady_clock::now() > deadline) {
      return fail(fmt::format("Another unpin has held process {} for {} minutes.", pid,
                              kLongestWaitForTurn.count()),
                  "End that one, or try again when it is done.");
    }
    progress.at("waiting for another unpin");
    std::this_thread::sleep_for(10ms);
  }
}

}  // namespace unpin
