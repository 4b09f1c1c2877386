#include "launch/channel.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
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

std::optional<Channel::Message> Channel::receive(std::chrono::milliseconds patience) {
  std::erase_if(connections_, [](const auto& connection) { return !connection->is_open(); });
  for (auto each = connections_.begin(); each != connections_.end(); ++each) {
    if (std::optional<std::string> line = (*each)->receive({})) {
      std::rotate(each, each + 1, connections_.end());
      return Message{connections_.back(), std::move(*line)};
    }
  }
  std::vector<pollfd> events{{listener_.descriptor(), POLLIN}};
  for (const auto& connection : connections_) events.push_back({connection->descriptor(), POLLIN});
  if (::poll(events.data(), events.size(), static_cast<int>(patience.count())) <= 0)
    return std::nullopt;
  if (events.front().revents != 0) {
    File next(::accept4(listener_.descriptor(), nullptr, nullptr, SOCK_CLOEXEC));
    ucred peer{};
    socklen_t size = sizeof peer;
    if (::getsockopt(next.descriptor(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0)
      connections_.push_back(std::make_shared<Connection>(std::move(next), peer.pid));
  }
  return std::nullopt;
}

std::optional<std::string> Connection::receive(std::chrono::milliseconds patience) {
  while (received_.find('\n') == std::string::npos) {
    pollfd event{socket_.descriptor(), POLLIN};
    if (::poll(&event, 1, static_cast<int>(patience.count())) <= 0) return std::nullopt;
    std::array<char, 4096> bytes{};
    const ssize_t got = ::read(socket_.descriptor(), bytes.data(), bytes.size());
    if (got <= 0) {
      socket_ = File();
      return std::nullopt;
    }
    received_.append(bytes.data(), got);
  }
  const size_t end = received_.find('\n');
  std::string line = received_.substr(0, end);
  received_.erase(0, end + 1);
  if (line.starts_with("hello ")) {
    // The kernel's word is better, as it holds across namespaces, but gVisor names the asker.
    const size_t id = line.rfind(' ');
    if (peer_ == ::getpid())
      peer_ = static_cast<pid_t>(parse_number(line.substr(id + 1)).value_or(0));
    line.erase(id);
  }
  return line;
}

void Connection::answer(const std::string& line) const {
  const std::string whole = line + "\n";
  for (std::string_view rest = whole; !rest.empty();) {
    const ssize_t sent = ::send(socket_.descriptor(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return;
    if (sent > 0) rest.remove_prefix(sent);
  }
}

}  // namespace unpin
