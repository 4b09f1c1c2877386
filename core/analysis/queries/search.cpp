#include "analysis/queries/search.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "analysis/retention/describe.h"
#include "base/text.h"
#include "snapshot/queries.h"

namespace unpin {
namespace {

using MatchedBy = Hit::By;

/// The classes and strings that are looked for.
struct Wanted {
  explicit Wanted(const Snapshot& snapshot)
      : classes(snapshot.classes.size()), strings(snapshot.strings.ends.size()) {}

  std::vector<bool> classes;
  std::vector<bool> strings;
};

bool same_letter(char one, char other) {
  return absl::ascii_tolower(one) == absl::ascii_tolower(other);
}

bool has_part(std::string_view text, std::string_view part) {
  return !std::ranges::search(text, part, same_letter).empty();
}

std::string full_name(const Snapshot& snapshot, ClassId id) {
  const std::string_view module = snapshot.strings[snapshot.classes[id].module];
  const std::string_view name = snapshot.strings[snapshot.classes[id].name];
  return module.empty() || module == "builtins" ? std::string(name)
                                                : fmt::format("{}.{}", module, name);
}

/// A dotted query names a package too: `torch.nn.Linear` is torch.nn.modules.linear.Linear.
bool fits(const Snapshot& snapshot, ClassId id, std::string_view query) {
  const std::string_view name = snapshot.strings[snapshot.classes[id].name];
  const size_t dot = query.rfind('.');
  if (has_part(name, query)) return true;
  return dot != std::string_view::npos &&
         (dot + 1 == query.size() || has_part(name, query.substr(dot + 1))) &&
         has_part(snapshot.strings[snapshot.classes[id].module], query.substr(0, dot));
}

StringId defined_name(const Snapshot& snapshot, NodeId node) {
  if (const ClassId defined = snapshot.defined_class(node); defined != ClassId::None)
    return snapshot.classes[defined].name;
  const ScopeId scope = snapshot.shape(node) == Shape::Code ? ScopeId::None : snapshot.scope(node);
  return scope == ScopeId::None ? StringId::Empty : snapshot.scopes[scope].name;
}

StringId name_of(const Snapshot& snapshot, EdgeId edge) {
  const Label& label = snapshot.label(edge);
  if (label.kind != LabelKind::Value || label.name != StringId::Empty) return label.name;
  const NodeId key = snapshot.key_of(edge);
  return key == NodeId::None || snapshot.text(key).empty() ? StringId::Empty
                                                           : StringId{snapshot.detail[key]};
}

using Matches = absl::flat_hash_map<std::pair<MatchedBy, uint32_t>, std::vector<NodeId>>;

Matches match(const Snapshot& snapshot, const Wanted& wanted, Progress& progress) {
  constexpr uint32_t kBetweenReports = 1U << 16U;
  Matches matches;
  for (const NodeId node : snapshot.nodes()) {
    if (raw(node) % kBetweenReports == 0)
      progress.at("searching", static_cast<double>(raw(node)) / snapshot.node_count());
    if (wanted.classes[raw(snapshot.class_of[node])] && !snapshot.has(node, NodeFlag::Folded))
      matches[{MatchedBy::Type, raw(snapshot.class_of[node])}].push_back(node);
    if (const StringId name = defined_name(snapshot, node); wanted.strings[raw(name)])
      matches[{MatchedBy::Definition, raw(name)}].push_back(node);
    for (const EdgeId edge : snapshot.edges(node)) {
      if (const StringId name = name_of(snapshot, edge); wanted.strings[raw(name)])
        matches[{MatchedBy::Name, raw(name)}].push_back(snapshot.shown(snapshot.target[edge]));
    }
  }
  return matches;
}

std::vector<NodeId> distinct(std::vector<NodeId> nodes) {
  if (!std::ranges::is_sorted(nodes)) std::ranges::sort(nodes);
  nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
  return nodes;
}

Hit summarise(const Snapshot& snapshot, Hit hit, const std::vector<NodeId>& nodes) {
  std::vector<NodeId> buffers;
  hit.sample = nodes.front();
  for (const NodeId node : nodes) {
    const Buffer* buffer = buffer_behind(snapshot, node);
    if (buffer == nullptr) continue;
    if (buffers.empty()) hit.sample = node;
    buffers.push_back(buffer->node);
  }
  hit.objects = nodes.size();
  hit.bytes = buffer_bytes(snapshot, distinct(std::move(buffers)));
  return hit;
}

std::vector<Hit> by_address(const Snapshot& snapshot, Address address) {
  std::vector<Hit> hits;
  const auto add = [&](NodeId node) {
    hits.push_back(
        summarise(snapshot, {MatchedBy::Address, raw(node), format_address(address)}, {node}));
  };
  for (const NodeId node : snapshot.nodes()) {
    if (snapshot.address[node] == address) add(node);
  }
  for (const Buffer& buffer : snapshot.buffers) {
    if (raw(address) - raw(buffer.data) < buffer.bytes && snapshot.address[buffer.node] != address)
      add(buffer.node);
  }
  return hits;
}

}  // namespace

SearchResult search(const Snapshot& snapshot, std::string_view query, size_t limit,
                    Progress& progress) {
  SearchResult result;
  if (const std::optional<uint64_t> number = parse_number(query))
    result.hits = by_address(snapshot, Address{*number});
  if (query.empty() || !result.hits.empty()) return result;

  Wanted wanted(snapshot);
  for (const ClassId id : snapshot.classes.ids())
    wanted.classes[raw(id)] = fits(snapshot, id, query);
  for (const StringId id : snapshot.strings.ends.ids())
    wanted.strings[raw(id)] = has_part(snapshot.strings[id], query);
  for (auto& [key, nodes] : match(snapshot, wanted, progress)) {
    progress.at("searching", 1);
    const auto [by, id] = key;
    std::string text = by == MatchedBy::Type ? full_name(snapshot, ClassId{id})
                                             : std::string(snapshot.strings[StringId{id}]);
    result.hits.push_back(
        summarise(snapshot, {by, id, std::move(text)}, distinct(std::move(nodes))));
  }
  const auto last_word = [](std::string_view text) { return text.substr(text.rfind('.') + 1); };
  std::ranges::sort(result.hits, {}, [&](const Hit& hit) {
    return std::tuple(!std::ranges::equal(last_word(hit.text), last_word(query), same_letter),
                      origin_of(snapshot, hit.sample) != Origin::User, ~hit.bytes, hit.by,
                      ~hit.objects, hit.id);
  });
  result.unlisted = result.hits.size() - std::min(limit, result.hits.size());
  result.hits.resize(result.hits.size() - result.unlisted);
  return result;
}

std::vector<NodeId> nodes_of(const Snapshot& snapshot, const Hit& hit, Progress& progress) {
  if (hit.by == MatchedBy::Address) return {NodeId{hit.id}};
  Wanted wanted(snapshot);
  (hit.by == MatchedBy::Type ? wanted.classes : wanted.strings)[hit.id] = true;
  return distinct(std::move(match(snapshot, wanted, progress)[{hit.by, hit.id}]));
}

}  // namespace unpin
