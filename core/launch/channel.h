#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "base/file.h"

namespace unpin {

/// unpin's end of the socket to the agent. The agent sends a line and stands still until it is
/// answered: `step N` for the steps since it last told, `error`, `oom ...`, `end` as Python exits,
/// and `cut PROBLEM` in answer to `cut PLAN`. The other answers are `go`; `rest SECONDS`, in which
/// it tells of no step; and `finish`, which ends the program where its next step would begin.
class Channel {
 public:
  static Result<Channel> listen_in(const std::string& folder);

  /// Nothing if no whole line came in time.
  std::optional<std::string> receive(std::chrono::milliseconds patience);
  void answer(const std::string& line) const;

  /// The Python process that is connected, which a wrapper script may have started; or 0.
  pid_t peer() const { return peer_; }

 private:
  File listener_;
  File connection_;
  pid_t peer_ = 0;
  std::string received_;
};

}  // namespace unpin
