#include "commands/run/rank_barrier.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>
#include <thread>

#include "launch/rank.h"

namespace unpin {
namespace {

off_t byte_for(const Request& request) {
  std::error_code ignored;
  const std::string job = fmt::format("{} {} {} {} {}", ::getuid(), request.rank->ranks.value_or(0),
                                      job_in(own_environment()),
                                      std::filesystem::current_path(ignored).native(), request.at);
  return static_cast<off_t>(std::hash<std::string>()(job) >> 2U);
}

}  // namespace

RankBarrier::RankBarrier(const Request& request)
    : place_(File::open_for_reading("/tmp")), byte_(byte_for(request)) {
  lock(F_OFD_SETLK, F_RDLCK);
}

int RankBarrier::lock(int command, short type) const {
  struct flock range{.l_type = type, .l_whence = SEEK_SET, .l_start = byte_, .l_len = 1};
  return ::fcntl(place_.descriptor(), command, &range) == 0 ? range.l_type : F_UNLCK;
}

void RankBarrier::leave() { lock(F_OFD_SETLK, F_UNLCK); }

bool RankBarrier::have_all_left() {
  // Whoever takes the lock after that has begun the job's next command.
  have_all_left_ = have_all_left_ || lock(F_OFD_GETLK, F_WRLCK) == F_UNLCK;
  return have_all_left_;
}

void RankBarrier::wait(Progress& progress) {
  using namespace std::chrono_literals;
  for (leave(); !have_all_left(); std::this_thread::sleep_for(20ms))
    progress.at("waiting for the other ranks");
}

}  // namespace unpin
