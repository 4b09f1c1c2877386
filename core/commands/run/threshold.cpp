#include "commands/run/threshold.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/text.h"
#include "capture/gpu/listing.h"
#include "capture/target/proc_files.h"

namespace unpin {

Result<Threshold> Threshold::parse(const std::string& text) {
  const std::map<std::string, Of> names{{"resident", Of::Resident},
                                        {"rss", Of::Resident},
                                        {"cgroup", Of::Cgroup},
                                        {"device", Of::Device},
                                        {"gpu", Of::Device}};
  constexpr std::string_view kSigns = ">=: ";
  const size_t sign = text.find_first_of(kSigns);
  const auto name = names.find(absl::AsciiStrToLower(text.substr(0, sign)));
  const std::string amount =
      text.substr(std::min(text.find_first_not_of(kSigns, sign), text.size()));
  Threshold threshold;
  double percent = 0;
  if (!amount.ends_with('%')) {
    threshold.bytes_ = parse_bytes(amount);
  } else if (absl::SimpleAtod(amount.substr(0, amount.size() - 1), &percent) && percent <= 100) {
    threshold.share_ = percent / 100;
  }
  if (name == names.end() || (!threshold.bytes_ && threshold.share_ <= 0)) {
    return fail(fmt::format("--when takes a kind of memory and an amount, not '{}'.", text),
                "Give resident=8G, cgroup=90% or device=70G. In a shell, > needs quotes.");
  }
  threshold.of_ = name->second;
  return threshold;
}

Result<std::vector<MemoryUse>> Threshold::measure(pid_t pid) const {
  if (of_ == Of::Resident) return std::vector{resident_memory(pid)};
  if (of_ == Of::Device) return gpu::memory_of(pid);
  std::vector<MemoryUse> groups = cgroup_memory(pid);
  if (groups.empty() && !has_exited(pid)) {
    return fail(fmt::format("Process {} is in no cgroup that counts memory.", pid),
                "Give --when resident=SIZE instead.");
  }
  // A size is about the process's own group; any group's limit can kill it.
  if (bytes_) groups.resize(std::min<size_t>(groups.size(), 1));
  return groups;
}

Result<bool> Threshold::is_reached(pid_t pid) const {
  return measure(pid).map([&](const std::vector<MemoryUse>& uses) {
    return std::ranges::any_of(uses, [&](const MemoryUse& use) {
      return use.used >=
             bytes_.value_or(static_cast<uint64_t>(share_ * static_cast<double>(use.limit)));
    });
  });
}

}  // namespace unpin
