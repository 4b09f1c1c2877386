#include "launch/near_names.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/text.h"

namespace unpin {
namespace {

std::string last_name_of(const std::string& name) {
  return absl::AsciiStrToLower(name.substr(name.rfind('.') + 1));
}

/// The share of their letters that two names have in the same order, from 0 to 1.
double likeness_of_names(const std::string& one, const std::string& other) {
  std::vector<size_t> common(other.size() + 1);
  for (const char letter : one) {
    size_t diagonal = 0;
    for (size_t index = 1; index <= other.size(); ++index) {
      const size_t best =
          letter == other[index - 1] ? diagonal + 1 : std::max(common[index], common[index - 1]);
      diagonal = std::exchange(common[index], best);
    }
  }
  return 2.0 * static_cast<double>(common.back()) / static_cast<double>(one.size() + other.size());
}

template <typename Names>
std::string first_few_names(const Names& names) {
  constexpr size_t kMostListed = 8;
  std::vector<std::string> few(names.begin(), names.end());
  if (few.size() > kMostListed) {
    few.resize(kMostListed);
    few.emplace_back("...");
  }
  return fmt::format("{}", fmt::join(few, ", "));
}

}  // namespace

NearNames::NearNames(const std::string& wanted, const std::string& log) : wanted_(wanted) {
  for (const absl::string_view line : absl::StrSplit(log, '\n')) {
    const std::pair<std::string, std::string> entry = absl::StrSplit(line, absl::MaxSplits(' ', 1));
    if (entry.first == "defined") defined_.insert(printable(entry.second));
    if (entry.first == "called") called_.insert(printable(entry.second));
    if (entry.first == "rival") rivals_.insert(printable(entry.second));
  }
}

std::vector<std::string> NearNames::matches() const {
  // The program's own functions are few, so a poorer likeness still means something.
  constexpr double kLeastForOwn = 0.5, kLeastForLibrary = 0.8;
  std::set<std::tuple<double, bool, std::string>> ranked;
  const auto consider = [&](const std::string& name) {
    const double likeness = likeness_of_names(last_name_of(wanted_), last_name_of(name));
    const bool is_own = defined_.contains(name);
    if (name != wanted_ && likeness >= (is_own ? kLeastForOwn : kLeastForLibrary))
      ranked.emplace(-likeness, !is_own, name);
  };
  std::ranges::for_each(defined_, consider);
  std::ranges::for_each(called_, consider);
  std::vector<std::string> names(ranked.size());
  std::ranges::transform(ranked, names.begin(),
                         [](const auto& entry) { return std::get<std::string>(entry); });
  return names;
}

std::optional<Error> NearNames::ambiguity() const {
  if (rivals_.empty()) return std::nullopt;
  return Error{fmt::format("'{}' is ambiguous: it matches {}.", wanted_, first_few_names(rivals_)),
               "Give --at one of these."};
}

std::string NearNames::hint() const {
  if (is_defined()) return "It is defined, but has not been called. Name another.";
  if (const std::vector<std::string> near = matches(); !near.empty())
    return fmt::format("Near matches: {}.", first_few_names(near));
  return (defined_.empty() ? ""
                           : fmt::format("The program defines {}. ", first_few_names(defined_))) +
         "Give --at a Python function or FILE:LINE, or leave it out to have the step found.";
}

}  // namespace unpin
