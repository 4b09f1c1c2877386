#include "capture/python/idle_variables.h"

#include <absl/container/flat_hash_set.h>

#include <map>

#include "capture/python/control_flow.h"
#include "capture/python/frames.h"
#include "capture/python/origins.h"

namespace unpin::python {
namespace {

/// Variables times instructions. Generated code can be far larger, and is nobody's to change.
constexpr uint64_t kLargestFlowProblem = 20'000'000;

/// A local's slot, or a global's place among the code's names.
struct VariableIndex {
  LabelKind kind;
  uint32_t index;

  bool is_read_by(const Instruction& each) const {
    const bool loads = kind == LabelKind::Local
                           ? each.op >= Op::LoadFast && each.op <= Op::LoadClosure
                           : each.op == Op::LoadGlobal || each.op == Op::LoadName;
    return loads && each.argument == index;
  }

  bool is_set_by(const Instruction& each) const {
    const bool stores = kind == LabelKind::Local
                            ? each.op == Op::StoreFast || each.op == Op::DeleteFast
                            : each.op == Op::StoreGlobal || each.op == Op::StoreName;
    return stores && each.argument == index;
  }
};

bool ends_statement(Op op) {
  return (op >= Op::StoreFast && op <= Op::DeleteFast) || op >= Op::Exit;
}

/// The code of a running frame, at the statement that it is in.
class RunningCode {
 public:
  RunningCode(Walker& walker, const Code& code, uint32_t offset)
      : flow_(walker.memory(), walker.layout(), code.address),
        program_(flow_.instructions()),
        predecessors_(program_.size()),
        first_line_(walker.draft().scopes[code.scope].line),
        line_(line_at(walker.heap(), code.address, offset)),
        starts_(flow_.starts_at(offset)) {
    for (size_t index = 0; index < program_.size(); ++index)
      flow_.for_each_successor(index, [&](size_t next) { predecessors_[next].push_back(index); });
    // What the statement has loaded so far is still in use, and cannot be deleted before it.
    const size_t end = flow_.index_of(offset + 1);
    size_t first = end - size_t{end != 0};
    while (first > 0 && program_[first - 1].line >= line_ &&
           !ends_statement(program_[first - 1].op))
      --first;
    // A loop's test is compiled again after its body.
    while (first + 1 < end && program_[first].line > line_) ++first;
    for (; first < end; ++first) starts_.push_back(first);
  }

  uint32_t line() const { return line_; }

  bool can_be_solved_for(uint64_t variables) const {
    return !starts_.empty() && variables * program_.size() <= kLargestFlowProblem;
  }

  /// The line after which its value is not needed; nothing if it still is.
  std::optional<uint32_t> last_use_of(VariableIndex variable) const {
    const std::vector<bool> live = liveness_of(variable);
    if (std::ranges::any_of(starts_, [&](size_t start) { return live[start]; }))
      return std::nullopt;
    std::vector<bool> seen(program_.size());
    std::vector<size_t> pending{starts_.front()};
    // A use below the frame's line was in the last round of a loop, and so is the later one.
    uint32_t last = 0;
    while (!pending.empty()) {
      const size_t index = pending.back();
      pending.pop_back();
      for (const size_t before : predecessors_[index]) {
        if (seen[before]) continue;
        seen[before] = true;
        if (live[before] || variable.is_set_by(program_[before])) {
          last = std::max(last, program_[before].line);
        } else {
          pending.push_back(before);
        }
      }
    }
    return last == 0 ? first_line_ : last;
  }

 private:
  /// For each instruction, whether the value before it can still be read.
  std::vector<bool> liveness_of(VariableIndex variable) const {
    std::vector<bool> live(program_.size());
    std::vector<size_t> pending;
    for (size_t index = 0; index < program_.size(); ++index) {
      live[index] = variable.is_read_by(program_[index]);
      if (live[index]) pending.push_back(index);
    }
    while (!pending.empty()) {
      const size_t index = pending.back();
      pending.pop_back();
      for (const size_t before : predecessors_[index]) {
        if (live[before] || variable.is_set_by(program_[before])) continue;
        live[before] = true;
        pending.push_back(before);
      }
    }
    return live;
  }

  ControlFlow flow_;
  const std::vector<Instruction>& program_;
  std::vector<std::vector<size_t>> predecessors_;
  uint32_t first_line_;
  uint32_t line_;
  std::vector<size_t> starts_;
};

class IdleFinder {
 public:
  explicit IdleFinder(Walker& walker) : walker_(walker), draft_(walker.draft()) {
    if (const NodeId main = find_module(draft_, "__main__"); main != NodeId::None)
      main_file_ = draft_.scopes[draft_.scope(main)].file;
  }

  void run() {
    for (const Code& code : walker_.codes().all()) {
      if (draft_.scopes[code.scope].origin == Origin::User) note_uses(code);
    }
    for (const RunningFrame& frame : draft_.running_frames) {
      const ScopeId scope = draft_.scope(frame.node);
      if (scope != ScopeId::None && draft_.scopes[scope].origin != Origin::Standard)
        add_frame(frame.node, draft_.address[frame.node]);
    }
    add_generators();
    for (const auto& [name, variable] : attributes_) {
      if (!read_attributes_.contains(name)) draft_.idle_variables.push_back(variable);
    }
  }

 private:
  void add_frame(NodeId node, Address frame) {
    const Code* code = walker_.codes().of(draft_.scope(node));
    if (code == nullptr) return;
    const uint32_t offset = current_offset(walker_.heap(), frame);
    const auto [entry, is_new] = known_.try_emplace({code->scope, offset});
    if (is_new) entry->second = idle_in(*code, offset);
    for (IdleVariable variable : entry->second) {
      variable.frame = node;
      draft_.idle_variables.push_back(variable);
    }
  }

  void add_generators() {
    constexpr size_t kMostGenerators = 10'000;
    const Layout& layout = walker_.layout();
    size_t count = 0;
    for (const NodeId node : draft_.nodes()) {
      const bool goes_on =
          draft_.has(node, NodeFlag::Suspended) || draft_.has(node, NodeFlag::Root);
      if (!goes_on || draft_.shape(node) != Shape::Generator ||
          draft_.scope(node) == ScopeId::None ||
          draft_.scopes[draft_.scope(node)].origin != Origin::User)
        continue;
      if (++count > kMostGenerators) return;
      const Address field = walker_.values().body(draft_.address[node]) + layout.generator.frame;
      add_frame(node, layout.has_heap_frames ? walker_.memory().pointer(field) : field);
    }
  }

  Pointers tuple_in(const Code& code, uint64_t field) const {
    return walker_.values().tuple(walker_.values().field(code.address, field));
  }
  StringId text_of(Address name) { return walker_.builder().string(walker_.values().string(name)); }
  bool is_top_of_main(const Scope& scope) const {
    return draft_.strings[scope.name] == "<module>" &&
           (scope.file == main_file_ || main_file_ == StringId::Empty);
  }

  void note_uses(const Code& code) {
    const Scope scope = draft_.scopes[code.scope];
    const std::string_view name = draft_.strings[scope.name];
    const bool is_past_constructor =
        name.substr(name.rfind('.') + 1) == "__init__" && !code.has_frame;
    const bool is_top = is_top_of_main(scope);
    const Pointers names = tuple_in(code, walker_.layout().code.names);
    if (!is_top) note_import_of_main(names);
    const Pointers constants = tuple_in(code, walker_.layout().code.constants);
    for (const Instruction& each :
         decode_bytecode(walker_.memory(), walker_.layout(), code.address)) {
      const bool reads = each.op == Op::LoadAttribute || each.op == Op::LoadMethod;
      if (each.op == Op::StoreAttribute || (reads && is_past_constructor)) {
        const StringId attribute = text_of(names[each.argument]);
        attributes_[attribute] = {NodeId::None, code.scope, attribute,
                                  each.line,    0,          LabelKind::Attribute};
      } else if (reads) {
        read_attributes_.insert(text_of(names[each.argument]));
      } else if (each.op == Op::LoadConstant) {
        note_constant(constants[each.argument]);
      } else if ((each.op == Op::LoadGlobal || each.op == Op::LoadName) && !is_top) {
        read_globals_.insert(text_of(names[each.argument]));
      }
    }
  }

  /// It may be a name for `getattr`.
  void note_constant(Address constant) {
    constexpr size_t kLongestName = 64;
    const NodeId node = walker_.known_node_at(constant);
    if (node == NodeId::None || draft_.shape(node) != Shape::Text) return;
    const std::string text = walker_.values().string(constant);
    if (text.size() <= kLongestName && text.find(' ') == std::string::npos)
      read_attributes_.insert(walker_.builder().string(text));
  }

  std::vector<IdleVariable> idle_in(const Code& code, uint32_t offset) {
    const RunningCode running(walker_, code, offset);
    const bool is_top = is_top_of_main(draft_.scopes[code.scope]);
    const Pointers globals = tuple_in(code, walker_.layout().code.names);
    const uint64_t count = is_top ? globals.size() : code.slot_names.size();
    std::vector<IdleVariable> found;
    for (uint32_t index = 0; index < count && running.can_be_solved_for(count); ++index) {
      const LabelKind kind = is_top ? LabelKind::Global : LabelKind::Local;
      const StringId name = text_of(is_top ? globals[index] : code.slot_names[index]);
      // Another module reads a global as an attribute, and another function may read a cell.
      const bool is_shared = is_top ? read_globals_.contains(name) || is_imported(name)
                                    : walker_.codes().is_cell(code, index);
      if (is_shared) continue;
      if (const std::optional<uint32_t> last_use = running.last_use_of({kind, index}))
        found.push_back({NodeId::None, code.scope, name, *last_use, running.line(), kind});
    }
    return found;
  }

  bool is_imported(StringId global) const {
    return imported_.contains(global) || (imports_main_ && read_attributes_.contains(global));
  }

  /// Code that imports `__main__` may read any global that it names.
  void note_import_of_main(const Pointers& names) {
    bool imports = false;
    for (uint64_t index = 0; index < names.size() && !imports; ++index)
      imports = walker_.values().string(names[index]) == "__main__";
    imports_main_ |= imports;
    for (uint64_t index = 0; index < names.size() && imports; ++index)
      imported_.insert(text_of(names[index]));
  }

  Walker& walker_;
  Snapshot& draft_;
  StringId main_file_{};
  bool imports_main_ = false;
  absl::flat_hash_set<StringId> imported_;
  std::map<std::pair<ScopeId, uint32_t>, std::vector<IdleVariable>> known_;  // by offset
  absl::flat_hash_set<StringId> read_globals_;     // by the user's functions
  absl::flat_hash_set<StringId> read_attributes_;  // by code that may yet run
  std::map<StringId, IdleVariable> attributes_;    // each with its last use
};

}  // namespace

void record_idle_variables(Walker& walker) { IdleFinder(walker).run(); }

}  // namespace unpin::python
