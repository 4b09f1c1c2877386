#include "capture/python/sites.h"

#include <absl/container/flat_hash_set.h>
#include <algorithm>
#include <array>
#include <optional>

#include "capture/python/arguments.h"
#include "capture/python/operands.h"

namespace unpin::python {
namespace {

constexpr auto kAddingMethods =
    std::to_array<std::string_view>({"append", "appendleft", "extend", "insert", "add", "update",
                                     "setdefault", "put", "put_nowait", "set"});
constexpr auto kContainerClasses =
    std::to_array<std::string_view>({"list", "dict", "set", "deque", "defaultdict", "OrderedDict"});

/// Python counts columns from 0. A site counts them from 1, which leaves 0 for an unknown one.
uint32_t column_of(const Instruction& instruction) {
  return instruction.column < 0 ? 0 : static_cast<uint32_t>(instruction.column) + 1;
}

/// The interned form of each name object, which code objects share.
class Names {
 public:
  explicit Names(Walker& walker) : walker_(walker) {
    const Snapshot& draft = walker.draft();
    std::vector<bool> is_stored(draft.scopes.size());
    for (const NodeId node : draft.nodes()) {
      const ScopeId scope =
          draft.shape(node) == Shape::Function ? draft.scope(node) : ScopeId::None;
      if (scope == ScopeId::None || is_stored[raw(scope)]) continue;
      const std::string_view name = draft.strings[draft.scopes[scope].name];
      if (draft.owners[node] <= 1 && name.find("<locals>") == std::string_view::npos) continue;
      is_stored[raw(scope)] = true;
      // Interning may move the table that `name` is in.
      const std::string last_part(name.substr(name.rfind('.') + 1));
      stored_functions_.insert(walker.builder().string(last_part));
    }
  }

  StringId operator()(Address name) {
    const auto [entry, is_new] = ids_.try_emplace(name);
    if (is_new) entry->second = walker_.builder().string(walker_.values().string(name));
    return entry->second;
  }

  /// Whether a function of this name is held by more than its own definition.
  bool is_stored_function(Address name) { return stored_functions_.contains((*this)(name)); }

  template <size_t Size>
  bool is_among(Address name, const std::array<std::string_view, Size>& list) {
    const StringId id = (*this)(name);
    return std::ranges::find(list, walker_.draft().strings[id]) != list.end();
  }

 private:
  Walker& walker_;
  absl::flat_hash_map<Address, StringId> ids_;
  absl::flat_hash_set<StringId> stored_functions_;
};

class SiteFinder {
 public:
  SiteFinder(Walker& walker, Names& intern, const Code& code)
      : walker_(walker),
        intern_(intern),
        code_(code),
        scope_(walker.draft().scopes[code.scope]),
        names_(
            walker.values().tuple(walker.values().field(code.address, walker.layout().code.names))),
        constants_(walker.values().tuple(
            walker.values().field(code.address, walker.layout().code.constants))),
        program_(decode_bytecode(walker.memory(), walker.layout(), code.address)) {}

  void run() {
    for (size_t index = 1; index < program_.size(); ++index) {
      switch (program_[index].op) {
        case Op::StoreFast:
        case Op::StoreCell:
        case Op::StoreGlobal:
        case Op::StoreName:
        case Op::StoreAttribute: record_assignment(index); break;
        case Op::StoreItem:
          note_literal_key(index);
          record_addition(subscripted(index), index);
          break;
        case Op::LoadItem: note_literal_key(index); break;
        case Op::LoadMethod:
        case Op::LoadAttribute:  // a method of an imported name is loaded as an attribute
          if (intern_.is_among(names_[program_[index].argument], kAddingMethods))
            record_addition(index - 1, index);
          break;
        case Op::Call: record_call(index); break;
        default: break;
      }
    }
    for (auto slot = code_.first_captured; slot < code_.slot_names.size(); ++slot)
      record_capture(slot);
  }

 private:
  bool loads_variable(size_t index) const {
    return program_[index].op == Op::LoadFast || program_[index].op == Op::LoadCell;
  }

  bool loads_self(size_t index) {
    if (!loads_variable(index)) return false;
    return intern_.is_among(code_.slot_names[program_[index].argument],
                            std::to_array<std::string_view>({"self", "cls"}));
  }

  /// The variable or attribute that an instruction loads or stores.
  std::optional<Site> named_by(size_t index) {
    const Instruction& instruction = program_[index];
    Site site{.scope = code_.scope, .line = instruction.line, .column = column_of(instruction)};
    Address name = names_[instruction.argument];
    switch (instruction.op) {
      case Op::LoadFast:
      case Op::LoadCell:
      case Op::StoreFast:
      case Op::StoreCell:
        site.space =
            instruction.argument >= code_.first_captured ? Namespace::Captured : Namespace::Local;
        name = code_.slot_names[instruction.argument];
        break;
      case Op::LoadGlobal:
      case Op::LoadName:
      case Op::StoreGlobal: site.space = Namespace::Global; break;
      case Op::StoreName:
        if (walker_.draft().strings[scope_.name] == "<module>") {
          site.space = Namespace::Global;
        } else {
          site.flags.set(SiteFlag::OnSelf);  // in a class body
        }
        break;
      case Op::LoadAttribute:
      case Op::StoreAttribute:
        site.flags.set(SiteFlag::OnSelf, index > 0 && loads_self(index - 1));
        break;
      default: return std::nullopt;
    }
    site.name = intern_(name);
    return site;
  }

  std::optional<size_t> subscripted(size_t index) const {
    return left_operand(program_, index, walker_.layout());
  }

  Address callee_name(size_t call) const {
    const std::optional<size_t> callee = subscripted(call);
    const bool has_name =
        callee && program_[*callee].op >= Op::LoadGlobal && program_[*callee].op <= Op::LoadMethod;
    return has_name ? names_[program_[*callee].argument] : Address::Null;
  }

  /// `a, b = [], {}`, where a value is not next to its store. A comprehension starts empty too,
  /// but it loops.
  bool assigns_empty_containers(size_t last) const {
    bool found = false;
    for (size_t distance = 0; distance <= std::min(last, kLongestExpression); ++distance) {
      const Instruction& instruction = program_[last - distance];
      if (instruction.line != program_[last].line) break;
      const bool builds = instruction.op == Op::BuildContainer;
      if (is_jump(instruction.op) || instruction.op == Op::Call ||
          instruction.op == Op::LoadConstant || (builds && instruction.argument != 0))
        return false;
      found |= builds;
    }
    return found;
  }

  /// Looks at the arguments of a call that are not inside a further call.
  void record_arguments(size_t callee, size_t call, Address function) {
    const bool sets_attribute =
        intern_.is_among(function, std::to_array<std::string_view>({"setattr", "__setattr__"}));
    for (size_t index = call - 1; index > callee; --index) {
      const Instruction& each = program_[index];
      const Op next = program_[index + 1].op;
      if (each.op == Op::Call) {
        index = std::max(subscripted(index).value_or(0), callee + 1);
      } else if (each.op == Op::LoadConstant && sets_attribute) {
        const StringId name = intern_(constants_[each.argument]);
        if (name == StringId::Empty) continue;
        walker_.draft().indirect_sites.push_back(
            {.name = name, .scope = code_.scope, .line = program_[call].line});
      } else if (each.op >= Op::LoadFast && each.op <= Op::LoadAttribute &&
                 next != Op::LoadAttribute && next != Op::LoadMethod &&
                 intern_.is_stored_function(each.op <= Op::LoadClosure
                                                ? code_.slot_names[each.argument]
                                                : names_[each.argument])) {
        if (std::optional<Site> site = named_by(index)) {
          site->action = SiteAction::Call;
          site->line = program_[call].line;
          walker_.draft().indirect_sites.push_back(*site);
        }
      }
    }
  }

  // When a library stores the reference, the line to change is the one that asked it to.
  void record_call(size_t index) {
    const std::optional<size_t> callee = subscripted(index);
    if (!callee) return;
    const Address name = callee_name(index);
    record_arguments(*callee, index, name);
    if (name == Address::Null || scope_.origin != Origin::User) return;
    walker_.draft().sites.push_back({.name = intern_(name),
                                     .scope = code_.scope,
                                     .line = program_[index].line,
                                     .action = SiteAction::Call,
                                     .column = column_of(program_[index])});
  }

  Flags<SiteFlag> provenance(size_t value) {
    const Instruction& instruction = program_[value];
    if (loads_variable(value) && code_.is_argument(instruction.argument))
      return Flags(SiteFlag::FromArgument).set(SiteFlag::FromSelf, loads_self(value));
    if (instruction.op == Op::BuildContainer && instruction.argument == 0)
      return SiteFlag::FromEmpty;
    if (instruction.op == Op::LoadConstant) return SiteFlag::FromConstant;
    if (instruction.op != Op::Call)
      return assigns_empty_containers(value) ? Flags(SiteFlag::FromEmpty) : Flags<SiteFlag>();
    const Address name = callee_name(value);
    // Like a constant, a weak reference makes no edge to anything.
    if (intern_.is_among(name, std::to_array<std::string_view>({"proxy", "WeakMethod"})))
      return SiteFlag::FromConstant;
    const bool is_empty =
        intern_.is_among(name, kContainerClasses) &&
        (instruction.argument == 0 ||
         intern_.is_among(name, std::to_array<std::string_view>({"defaultdict"})));
    return is_empty ? SiteFlag::FromEmpty : SiteFlag::FromCall;
  }

  void record_assignment(size_t index) {
    const Instruction& store = program_[index];
    if (store.op == Op::StoreFast) {
      const Op source = program_[index - 1].op;
      if (source == Op::LoadAttribute || source == Op::LoadGlobal)
        aliases_[store.argument] = index - 1;
      if (!code_.has_frame) return;
    }
    std::optional<Site> site = named_by(index);
    if (!site) return;
    size_t value = index - 1;
    if (store.op == Op::StoreAttribute) {
      // The value comes first, then the object: `a.b` in `a.b.c = value`.
      while (value > 0 && program_[value].op == Op::LoadAttribute) --value;
      if (value > 0) --value;
    }
    const bool on_self = site->flags.has(SiteFlag::OnSelf);
    site->flags = provenance(value).set(SiteFlag::OnSelf, on_self);
    walker_.draft().sites.push_back(*site);
    if (program_[value].op == Op::InPlace) {
      site->action = SiteAction::Add;
      walker_.draft().sites.push_back(*site);
    }
  }

  void record_addition(std::optional<size_t> container, size_t at) {
    uint8_t depth = 0;
    for (; container && program_[*container].op == Op::LoadItem; ++depth)
      container = subscripted(*container);
    if (container && program_[*container].op == Op::Call) {
      // `table.setdefault(key, []).append(value)`
      const std::optional<size_t> method = subscripted(*container);
      if (!method || *method == 0 || program_[*method].op != Op::LoadMethod) return;
      container = *method - 1;
      ++depth;
    }
    if (!container) return;
    if (program_[*container].op == Op::LoadFast) {
      const auto alias = aliases_.find(program_[*container].argument);
      if (alias != aliases_.end()) container = alias->second;
    }
    if (std::optional<Site> site = named_by(*container)) {
      site->action = SiteAction::Add;
      site->line = program_[at].line;
      site->column = column_of(program_[at]);
      site->depth = depth;
      site->flags.set(SiteFlag::AlsoRead,
                      scope_.origin == Origin::User && is_also_read(program_[*container]));
      site->flags.set(SiteFlag::FromArgument, loads_variable(*container) &&
                                                  code_.is_argument(program_[*container].argument));
      walker_.draft().sites.push_back(*site);
    }
  }

  /// Whether the function passes the variable or attribute that `load` loads to a call.
  bool is_also_read(const Instruction& load) {
    const auto [entry, is_new] = read_names_.try_emplace({load.op, load.argument});
    for (size_t index = 0; is_new && !entry->second && index < program_.size(); ++index) {
      entry->second =
          program_[index].op == load.op && program_[index].argument == load.argument &&
          use_as_argument(program_, index, names_, walker_.values(), walker_.layout()) != Use::None;
    }
    return entry->second;
  }

  bool is_operand_of_is(size_t index) const {
    const auto op_at = [&](size_t at) {
      return at < program_.size() ? program_[at].op : Op::Other;
    };
    const Op next = op_at(index + 1);
    const bool simple_load = next == Op::LoadFast || next == Op::LoadCell || next == Op::LoadGlobal;
    return next == Op::Is || (simple_load && op_at(index + 2) == Op::Is);
  }

  void record_capture(uint32_t slot) {
    Site site{.name = intern_(code_.slot_names[slot]),
              .scope = code_.scope,
              .line = scope_.line,
              .space = Namespace::Captured,
              .action = SiteAction::Capture};
    size_t uses = 0;
    size_t identity_uses = 0;
    for (size_t index = 0; index < program_.size(); ++index) {
      const Instruction& use = program_[index];
      // From 3.13 a cell is handed to a closure as a plain local.
      const bool on_cell = use.op == Op::LoadCell || use.op == Op::LoadFast ||
                           use.op == Op::LoadClosure || use.op == Op::StoreCell;
      if (!on_cell || use.argument != slot) continue;
      if (uses++ == 0) {
        site.line = use.line;
        site.column = column_of(use);
      }
      identity_uses += size_t{use.op == Op::LoadCell && is_operand_of_is(index)};
    }
    site.flags.set(SiteFlag::IdentityOnly, uses != 0 && uses == identity_uses);
    walker_.draft().sites.push_back(site);
  }

  void note_literal_key(size_t index) {
    if (scope_.origin != Origin::User || program_[index - 1].op != Op::LoadConstant) return;
    const NodeId key = walker_.known_node_at(constants_[program_[index - 1].argument]);
    if (key != NodeId::None && walker_.draft().shape(key) == Shape::Text) {
      walker_.draft().flags[key].set(NodeFlag::Literal);
    }
  }

  Walker& walker_;
  Names& intern_;
  const Code& code_;
  Scope scope_;
  Pointers names_;
  Pointers constants_;
  std::vector<Instruction> program_;
  absl::flat_hash_map<std::pair<Op, uint32_t>, bool> read_names_;
  absl::flat_hash_map<uint32_t, size_t> aliases_;  // `cache = self._cache`: the slot and the load
};

}  // namespace

void record_sites(Walker& walker, Progress& progress) {
  Names names(walker);
  const std::deque<Code>& codes = walker.codes().all();
  for (size_t index = 0; index < codes.size(); ++index) {
    if (index % 1024 == 0)
      progress.at("reading bytecode",
                  static_cast<double>(index) / static_cast<double>(codes.size()));
    SiteFinder(walker, names, codes[index]).run();
  }
}

}  // namespace unpin::python
