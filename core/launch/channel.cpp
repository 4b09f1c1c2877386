#include "launch/channel.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>

#include "base/text.h"

namespace unpin {

Result<Channel> Channel::listen_in(const std::string& folder) {
  Channel channel;
  channel.listener_ = File(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  // A socket's path is limited to 108 bytes, and the folder's is not.
  const File opened = File::open_for_reading(folder);
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format_to(address.sun_path, "/proc/self/fd/{}/socket", opened.descriptor());
  const int listener = channel.listener_.descriptor();
  if (::bind(listener, reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 ||
      ::listen(listener, SOMAXCONN) != 0) {
    return fail(fmt::format("Cannot make a socket in {}: {}.", folder, describe_errno(errno)),
                "Set TMPDIR to a folder on a local disk.");
  }
  return channel;
}

std::optional<std::string> Channel::receive(std::chrono::milliseconds patience) {
  while (received_.find('\n') == std::string::npos) {
    std::array<pollfd, 2> events{
        {{connection_.descriptor(), POLLIN}, {listener_.descriptor(), POLLIN}}};
    if (::poll(events.data(), events.size(), static_cast<int>(patience.count())) <= 0)
      return std::nullopt;
    if (events[0].revents != 0) {
      std::array<char, 4096> bytes{};
      const ssize_t got = ::read(connection_.descriptor(), bytes.data(), bytes.size());
      if (got > 0) {
        received_.append(bytes.data(), got);
        continue;
      }
      connection_ = File();
      peer_ = 0;
      received_.clear();
      return std::nullopt;
    }
    // A shell script may run several interpreters. One at a time is followed; the others run free.
    File next(::accept4(listener_.descriptor(), nullptr, nullptr, SOCK_CLOEXEC));
    ucred peer{};
    socklen_t size = sizeof peer;
    if (!connection_.is_open() &&
        ::getsockopt(next.descriptor(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0) {
      connection_ = std::move(next);
      peer_ = peer.pid;
    }
  }
  const size_t end = received_.find('\n');
  std::string line = received_.substr(0, end);
  received_.erase(0, end + 1);
  return line;
}

void Channel::answer(const std::string& line) const {
  const std::string whole = line + "\n";
  for (std::string_view rest = whole; !rest.empty();) {
    const ssize_t sent = ::send(connection_.descriptor(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return;
    if (sent > 0) rest.remove_prefix(sent);
  }
}

}  // namespace unpin
