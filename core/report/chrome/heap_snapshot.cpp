#include "report/chrome/heap_snapshot.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "report/chrome/heap_names.h"
#include "report/chrome/heap_roots.h"
#include "report/text/markdown_report.h"
#include "report/wording.h"

namespace unpin {
namespace {

using chrome::EdgeType;
using chrome::NodeType;

// Readers find the sections by their order: snapshot, nodes, edges, strings.
constexpr std::string_view kMeta = R"({
"node_fields":["type","name","id","self_size","edge_count","trace_node_id","detachedness"],
"node_types":[["hidden","array","string","object","code","closure","regexp","number","native","synthetic","concatenated string","sliced string","symbol","bigint","object shape"],"string","number","number","number","number","number"],
"edge_fields":["type","name_or_index","to_node"],
"edge_types":[["context","element","property","internal","hidden","shortcut","weak"],"string_or_number","node"],
"trace_function_info_fields":["function_id","name","script_name","script_id","line","column"],
"trace_node_fields":["id","function_info_index","count","size","children"],
"sample_fields":["timestamp_us","last_assigned_id"],
"location_fields":["object_index","script_id","line","column"]})";
constexpr uint64_t kNodeFields = 7;

constexpr uint64_t kLargestPiece = uint64_t{1} << 31U;  // a size has 32 bits
constexpr uint64_t kMostPieces = 1024;                  // only a damaged size needs more
constexpr size_t kBookmarksOfFinding = 100;
constexpr size_t kBlock = size_t{1} << 20U;

uint64_t pieces_of(const Buffer& buffer) {
  return std::min(kMostPieces,
                  buffer.bytes / kLargestPiece + uint64_t{buffer.bytes % kLargestPiece != 0});
}

std::string json_string(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
}

/// A node that is not in the heap: the root, or a heading below it.
struct Heading {
  std::string name;
  std::vector<uint32_t> headings;
  std::vector<NodeId> members;
  bool holds = true;  // a bookmark must not change any retained size
  bool is_warning = false;
};

std::vector<Heading> headings_of(const Selection& selection) {
  std::vector<Heading> headings(1);
  const auto add = [&](uint32_t parent, Heading heading) {
    const auto index = static_cast<uint32_t>(headings.size());
    headings[parent].headings.push_back(index);
    headings.push_back(std::move(heading));
    return index;
  };
  HeapRoots roots = roots_of(selection.snapshot);
  add(0, {.name = "(Python roots)", .members = std::move(roots.anchors)});
  add(0, {.name = "(Held by native code)", .members = std::move(roots.native)});
  add(0, {.name = "(Leaked reference counts)", .members = std::move(roots.lost)});
  add(0, {.name = "(Dead cycles)", .members = std::move(roots.dead)});
  const uint32_t findings = add(0, {.name = "(Findings)"});
  for (const size_t number : selection.numbers) {
    const Finding& finding = selection.finding(number);
    std::string name = fmt::format("#{} {} {}", number, verdict_of(finding),
                                   amount_of(selection.snapshot, finding));
    if (!finding.fixes.empty()) {
      for (const FixEdge& edge : finding.fixes.front().edges)
        name += (is_owner(finding) ? " · " : " ✂ ") + edge.edges.label;
    }
    const auto first = finding.targets.begin();
    add(findings,
        {.name = name,
         .members = {first, first + std::min(kBookmarksOfFinding, finding.targets.size())},
         .holds = false});
  }
  const uint32_t warnings = add(0, {.name = "(Warnings)"});
  for (const std::string& warning : selection.report.warnings)
    add(warnings, {.name = "Warning: " + warning, .is_warning = true});
  return headings;
}

/// The file's nodes are the headings, then the heap's own, then the pieces of its buffers.
class Stream {
 public:
  struct Refused : std::exception {};

  Stream(const Selection& selection, const Sink& sink, Progress& progress)
      : snapshot_(selection.snapshot),
        sink_(sink),
        progress_(progress),
        headings_(headings_of(selection)),
        names_(snapshot_) {
    for (const Buffer& buffer : snapshot_.buffers) pieces_ += pieces_of(buffer);
    nodes_ = headings_.size() + snapshot_.node_count() + pieces_;
    edges_ = snapshot_.target.size() + pieces_;
    for (const Heading& heading : headings_)
      edges_ += heading.headings.size() + heading.members.size();
  }

  void write() {
    text_ = fmt::format(
        R"({{"snapshot":{{"title":{},"meta":{},"node_count":{},"edge_count":{},"trace_function_count":0}})",
        json_string(versions_of(snapshot_.process)), kMeta, nodes_, edges_);
    section("nodes", &Stream::write_nodes);
    section("edges", &Stream::write_edges);
    text_ += R"(,"trace_function_infos":[],"trace_tree":[],"samples":[],"locations":[])";
    section("strings", &Stream::write_strings);
    text_ += "}\n";
    flush();
  }

 private:
  void section(std::string_view name, void (Stream::*write_rows)()) {
    text_ += fmt::format(",\n\"{}\":[", name);
    separator_ = "";
    (this->*write_rows)();
    text_ += ']';
  }

  void flush() {
    if (!sink_(text_)) throw Refused();
    text_.clear();
    progress_.at("writing",
                 std::min(1.0, static_cast<double>(rows_) / static_cast<double>(nodes_ + edges_)));
  }

  void start_row() {
    if (text_.size() >= kBlock) flush();
    text_ += std::exchange(separator_, "\n,");
    ++rows_;
  }

  void row(std::initializer_list<uint64_t> numbers) {
    start_row();
    for (const uint64_t number : numbers) {
      const fmt::format_int digits(number);
      text_.append(digits.data(), digits.size()) += ',';
    }
    text_.pop_back();
  }

  void node(chrome::NodeName name, uint32_t id, uint64_t size, uint64_t edges) {
    row({raw(name.type), name.text, id, size, edges, 0, 0});
  }

  void edge(chrome::EdgeName name, uint64_t to) {
    row({raw(name.type), name.text, to * kNodeFields});
  }

  uint64_t place_of(NodeId node) const { return headings_.size() + raw(node); }

  uint64_t pieces_at(NodeId node) const {
    const Buffer* buffer = snapshot_.buffer(node);
    return buffer == nullptr ? 0 : pieces_of(*buffer);
  }

  void write_nodes() {
    chrome::Ids ids;
    // DevTools' summary names only objects that have a size, and a warning must be seen there.
    for (const Heading& heading : headings_) {
      const NodeType type = heading.is_warning ? NodeType::Object : NodeType::Synthetic;
      node({type, names_.intern(heading.name)}, ids.fresh(), uint64_t{heading.is_warning},
           heading.headings.size() + heading.members.size());
    }
    for (const NodeId each : snapshot_.nodes()) {
      node(names_.of(each), ids.at(snapshot_.address[each]), snapshot_.size[each],
           snapshot_.edges(each).size() + pieces_at(each));
    }
    for (const Buffer& buffer : snapshot_.buffers) {
      const uint32_t name =
          names_.intern(fmt::format("(buffers on {})", snapshot_.strings[buffer.device]));
      for (uint64_t piece = 0; piece < pieces_of(buffer); ++piece) {
        const uint64_t start = piece * kLargestPiece;
        node({NodeType::Native, name}, ids.at(buffer.data + start),
             std::min(kLargestPiece, buffer.bytes - start), 0);
      }
    }
  }

  void write_edges() {
    const chrome::EdgeName bookmark{EdgeType::Weak, names_.intern("instance")};
    for (const Heading& heading : headings_) {
      uint32_t index = 0;
      for (const uint32_t below : heading.headings) edge({EdgeType::Element, ++index}, below);
      for (const NodeId member : heading.members) {
        edge(heading.holds ? chrome::EdgeName{EdgeType::Element, ++index} : bookmark,
             place_of(member));
      }
    }
    const chrome::EdgeName data{EdgeType::Internal, names_.intern("data")};
    uint64_t next_piece = nodes_ - pieces_;
    for (const NodeId holder : snapshot_.nodes()) {
      for (const EdgeId each : snapshot_.edges(holder))
        edge(names_.of(holder, each), place_of(snapshot_.target[each]));
      for (uint64_t left = pieces_at(holder); left > 0; --left) edge(data, next_piece++);
    }
  }

  void write_strings() {
    for (const std::string_view text : names_.strings()) {
      start_row();
      text_ += json_string(text);
    }
  }

  const Snapshot& snapshot_;
  const Sink& sink_;
  Progress& progress_;
  std::vector<Heading> headings_;
  chrome::Names names_;
  uint64_t pieces_ = 0;
  uint64_t nodes_ = 0;
  uint64_t edges_ = 0;
  uint64_t rows_ = 0;
  std::string text_;
  std::string_view separator_;
};

}  // namespace

void write_heap_snapshot(const Selection& selection, const Sink& sink, Progress& progress) {
  try {
    Stream(selection, sink, progress).write();
  } catch (const Stream::Refused&) {
    return;  // the sink knows why
  }
}

}  // namespace unpin
