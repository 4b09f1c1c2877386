#include "launch/process_tree.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "base/file.h"
#include "base/text.h"
#include "launch/rank.h"

namespace unpin {
namespace {

struct Relative {
  pid_t pid = 0;
  size_t parent = 0;  // an index; the root is its own
  std::optional<ProcessName> rank;
  bool is_launcher = false;
};

std::multimap<pid_t, pid_t> children_by_parent() {
  std::multimap<pid_t, pid_t> children;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc", error), end; !error && entry != end;
       entry.increment(error)) {
    const std::optional<uint64_t> pid = parse_number(entry->path().filename().native());
    // "PID (NAME) STATE PARENT ...", where the name may hold anything.
    const std::string stat = pid ? read_or_empty(entry->path() / "stat") : "";
    const std::vector<std::string> fields =
        absl::StrSplit(stat.substr(stat.rfind(')') + 1), absl::MaxSplits(' ', 3));
    if (fields.size() > 2)
      children.emplace(parse_number(fields[2]).value_or(0), static_cast<pid_t>(*pid));
  }
  return children;
}

std::optional<ProcessName> rank_of(pid_t pid) {
  return rank_in(absl::StrSplit(read_or_empty(fmt::format("/proc/{}/environ", pid)), '\0'));
}

/// Each after its parent.
std::vector<Relative> tree_of(pid_t root) {
  std::multimap<pid_t, pid_t> children = children_by_parent();
  std::vector<Relative> tree{{root, 0, rank_of(root)}};
  for (size_t index = 0; index < tree.size(); ++index) {
    const auto [first, last] = children.equal_range(tree[index].pid);
    for (auto child = first; child != last; ++child) {
      if (child->second != ::getpid())
        tree.push_back({child->second, index, rank_of(child->second)});
    }
    children.erase(first, last);
  }
  // torchrun may itself be a task of srun. Its rank is then none of those that it hands out.
  for (size_t index = tree.size() - 1; index != 0; --index) {
    const Relative& child = tree[index];
    Relative& parent = tree[child.parent];
    parent.is_launcher |= child.is_launcher || (child.rank && child.rank != parent.rank);
  }
  return tree;
}

}  // namespace

std::vector<NamedProcess> name_tree(pid_t root, const std::function<bool(pid_t)>& is_wanted) {
  std::vector<NamedProcess> named;
  std::set<ProcessName> taken;
  for (const Relative& process : tree_of(root)) {
    if (!is_wanted(process.pid)) continue;
    ProcessName name =
        process.rank && !process.is_launcher ? *process.rank : ProcessName{.host = host_name()};
    // A rank's data loaders inherit its variables.
    if (!name.rank || !taken.insert(name).second) name.pid = process.pid;
    named.push_back({process.pid, name});
  }
  std::ranges::sort(named, {}, [](const NamedProcess& process) {
    return std::pair(!process.name.is_rank(), process.name);
  });
  return named;
}

}  // namespace unpin
