#include "analysis/diagnosis/holder_names.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"

namespace unpin {

std::string fold_subscripts(std::string_view text) {
  constexpr std::string_view kLevel = "[*]", kRun = "[*][*][*]";
  std::string folded;
  for (size_t at = text.find(kRun); at != std::string_view::npos; at = text.find(kRun)) {
    folded.append(text.substr(0, at)).append("[…]");
    text.remove_prefix(at);
    while (text.starts_with(kLevel)) text.remove_prefix(kLevel.size());
  }
  return folded.append(text);
}

std::string list_of_holders(std::span<const std::string> labels, size_t most) {
  if (labels.size() < 2) return labels.empty() ? "" : fold_subscripts(labels.front());
  const bool names_all = labels.size() <= most;
  const size_t named = (names_all ? labels.size() : most) - 1;
  return fold_subscripts(
      fmt::format("{} and {}", fmt::join(labels.first(named), ", "),
                  names_all ? labels.back() : counted(labels.size() - named, "other holder")));
}

std::string_view holder_without_edges(Kind kind, HolderGroup::Rest rest) {
  if (kind == Kind::Refcount) return "a leaked reference count";
  if (kind != Kind::Retained) return "a dead cycle";
  return rest == HolderGroup::Rest::Native ? "native code" : "Python's own internals";
}

std::string brief_holder_of(const Finding& finding) {
  if (finding.is_native())
    return finding.origin ? "native blocks from " + finding.origin->stem() : "leaked native blocks";
  if (finding.first_edge() == nullptr)
    return std::string(holder_without_edges(finding.kind, finding.rest));
  return list_of_holders(finding.fixes.front().labels(), 2);
}

}  // namespace unpin
