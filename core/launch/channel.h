#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"

namespace unpin {

/// unpin's end of the socket to the agent in one process. The agent sends a line, and stands still
/// until it is answered.
///
/// It begins with `hello first`, `hello child` or `hello worker`, as it was started by unpin, or by
/// a followed process, and its process id. Then come `place ...` (launch/step_place.h); `step N`
/// for the steps since it last told; `error`; `oom ...`; `end N` as Python exits, with the steps
/// yet untold; and `cut PROBLEM` in answer to `cut PLAN`.
///
/// The other answers are `go`; `folder NAME`, for its files; `rest SECONDS` and `skip STEPS`, in
/// which it tells of no step; `stop`, after which the program runs free; and `finish`, which ends
/// the program where its next step would begin.
class Connection {
 public:
  Connection(File socket, pid_t peer) : socket_(std::move(socket)), peer_(peer) {}

  /// Nothing if no whole line came in time.
  std::optional<std::string> receive(std::chrono::milliseconds patience);
  void answer(const std::string& line) const;

  pid_t peer() const { return peer_; }
  bool is_open() const { return socket_.is_open(); }
  int descriptor() const { return socket_.descriptor(); }

 private:
  File socket_;
  pid_t peer_;
  std::string received_;
};

/// The socket that the agents of a program connect to.
class Channel {
 public:
  struct Message {
    std::shared_ptr<Connection> from;
    std::string line;
  };

  static Result<Channel> listen_in(const std::string& folder);

  /// A line from any agent, each in its turn. Nothing if none came in time.
  std::optional<Message> receive(std::chrono::milliseconds patience);

 private:
  File listener_;
  std::vector<std::shared_ptr<Connection>> connections_;  // the longest unheard first
};

}  // namespace unpin
