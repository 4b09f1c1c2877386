#include "analysis/queries/why.h"

#include <fmt/format.h>

#include <map>

#include "analysis/diagnose.h"
#include "analysis/queries/finding_names.h"
#include "base/text.h"

namespace unpin {
namespace {

// Nothing is mapped this low, so a smaller number is a finding's.
constexpr uint64_t kLowestAddress = 65536;

std::vector<NodeId> at_address(const Snapshot& snapshot, Address address) {
  for (const NodeId node : snapshot.nodes()) {
    if (snapshot.address[node] == address) return {node};
  }
  std::vector<NodeId> found;
  for (const Buffer& buffer : snapshot.buffers) {
    if (raw(address) - raw(buffer.data) < buffer.bytes) found.push_back(buffer.node);
  }
  return found;
}

std::vector<NodeId> of_type(const Snapshot& snapshot, std::string_view name) {
  const auto is_called = [&](ClassId id) {
    const std::string_view own = snapshot.strings[snapshot.classes[id].name];
    const std::string_view module = snapshot.strings[snapshot.classes[id].module];
    if (name == own || name == without_locals(own)) return true;
    // `torch.nn.Linear` is torch.nn.modules.linear.Linear.
    if (name.size() <= own.size() || !name.ends_with(own) ||
        name[name.size() - own.size() - 1] != '.')
      return false;
    return fmt::format("{}.", module).starts_with(name.substr(0, name.size() - own.size()));
  };
  std::vector<bool> wanted;
  for (const ClassId id : snapshot.classes.ids()) {
    wanted.push_back(is_called(id) || std::ranges::any_of(snapshot.ancestors_of(id), is_called));
  }
  std::vector<NodeId> found;
  for (const NodeId node : snapshot.nodes()) {
    if (wanted[raw(snapshot.class_of[node])]) found.push_back(node);
  }
  return found;
}

Result<> find_subjects(const Snapshot& snapshot, std::string_view what, const LeakOptions& options,
                       Progress& progress, WhyReport& report) {
  const std::optional<uint64_t> number = number_in(what);
  const bool is_address = number && *number >= kLowestAddress;
  if ((number && !is_address) || looks_like_signature(what)) {
    report.subject = fmt::format("finding {}", what);
    Result<Finding> finding = finding_called(snapshot, what, options, progress);
    if (finding || (number && !is_address))
      return finding.map([&](Finding& found) { report.nodes = std::move(found.targets); });
  }
  if (is_address) {
    report.nodes = at_address(snapshot, Address{*number});
    if (report.nodes.empty()) {
      return fail(
          fmt::format("No object or buffer is at {}.", format_address(Address{*number})),
          "Give `id(x)`, `x.data_ptr()` or an address from `unpin tensors`, of the same process.");
    }
    report.subject = fmt::format("{} at {}", describe_node(snapshot, report.nodes.front()),
                                 format_address(snapshot.address[report.nodes.front()]));
    return {};
  }
  report.nodes = of_type(snapshot, what);
  report.subject = fmt::format("{} of {}", counted(report.nodes.size(), "instance"), what);
  if (!report.nodes.empty()) return {};
  return fail(
      fmt::format("No object is of a type called '{}', and no finding has that signature.", what),
      "Give a class's name, an address, or a finding's number from `unpin leaks`.");
}

void find_direct_holders(const Snapshot& snapshot, WhyReport& report) {
  std::vector<bool> is_subject(snapshot.node_count());
  for (const NodeId node : report.nodes) is_subject[raw(node)] = true;
  // A tensor stands for its buffer, and a cell for its content.
  for (const Tensor& tensor : snapshot.tensors) {
    if (tensor.storage != NodeId::None && is_subject[raw(tensor.storage)])
      is_subject[raw(tensor.node)] = true;
  }
  std::map<std::tuple<ClassId, ScopeId, LabelId>, DirectHolder> holders;
  for (const NodeId node : snapshot.nodes()) {
    for (const EdgeId edge : snapshot.edges(node)) {
      const NodeId target = snapshot.target[edge];
      const bool through_cell =
          snapshot.shape(target) == Shape::Cell && is_subject[raw(snapshot.shown(target))];
      if (!(is_subject[raw(target)] || through_cell) || snapshot.shape(node) == Shape::Cell)
        continue;
      // A scanned word that holds nothing is as likely stale as borrowed.
      if (!snapshot.holds(edge) && snapshot.label(edge).flags.has(LabelFlag::Inferred)) continue;
      const Tensor* tensor = snapshot.tensor(node);
      if (tensor != nullptr && tensor->storage == target) continue;
      const NodeId holder = snapshot.unfolded(node);
      ++holders
            .try_emplace(
                {snapshot.class_of[holder], snapshot.scope(holder), snapshot.label_of[edge]},
                DirectHolder{holder, edge})
            .first->second.count;
    }
  }
  for (const auto& [key, holder] : holders) report.holders.push_back(holder);
  std::ranges::stable_sort(report.holders, {}, [&](const DirectHolder& holder) {
    return std::pair(!snapshot.holds(holder.edge), ~holder.count);
  });
}

}  // namespace

Result<WhyReport> why(const Snapshot& snapshot, std::string_view what, const LeakOptions& options,
                      uint64_t limit, Progress& progress) {
  WhyReport report;
  if (const Result<> found = find_subjects(snapshot, what, options, progress, report); !found)
    return fail(found.error());
  if (report.nodes.empty()) {
    return fail(fmt::format("No object leads to the blocks of {}.", report.subject),
                "`unpin leaks` says what they look like, and where they were allocated.");
  }
  find_direct_holders(snapshot, report);

  RetentionGraph retention(snapshot, progress, report.nodes);
  std::vector<NodeId> held;
  for (const NodeId node : report.nodes) {
    if (snapshot.has(node, NodeFlag::Root)) {
      ++report.roots;
      continue;
    }
    report.unexplained_references += retention.ownership().unexplained_owners(node);
    held.push_back(node);
  }
  std::vector<HolderGroup> groups = group_by_holders(retention, held);
  std::ranges::stable_sort(groups, std::greater(),
                           [](const HolderGroup& group) { return group.targets.size(); });
  for (const HolderGroup& group : groups) {
    if (report.findings.size() == limit) {
      report.unlisted_nodes += group.targets.size();
      continue;
    }
    report.findings.push_back(diagnose_group(retention, group));
  }
  return report;
}

}  // namespace unpin
