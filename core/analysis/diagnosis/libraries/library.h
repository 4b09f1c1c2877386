#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/diagnosis/edge_in_fix.h"

// What is true of one library is in that library's file. General code asks all of them.
namespace unpin {

/// An edit that only its library can word.
struct Remedy {
  EditKind kind;
  std::string sentence;
};

/// Advice that stands for several edges of a fix at once.
struct JointRemedy {
  std::string sentence;
  /// For each edge of the fix, what users call it, such as "Out[3]"; empty if it is not covered.
  std::vector<std::string> nouns;
};

/// Each function may be null, and returns an empty or false value for what is not its library's.
struct Library {
  /// The library's own form of the edit that the general rules chose.
  std::optional<Remedy> (*remedy)(const Edit&, const EdgeInFix&) = nullptr;
  std::optional<JointRemedy> (*joint_remedy)(const Snapshot&, const Finding&, const Fix&) = nullptr;
  /// Why an edge of a reachable finding's first fix is a mistake, which makes the finding a
  /// suspect. It is asked once the finding has its signature.
  std::optional<Evidence> (*suspect_edge)(RetentionGraph&, const Finding&,
                                          const FixEdge&) = nullptr;
  /// Whether the edges, of which one starts at `holder`, are a shell's record of earlier commands.
  bool (*is_history)(const Snapshot&, const EdgeClass&, NodeId holder) = nullptr;
  /// What one edge of a trace says of why the leak happens.
  std::string (*cause)(const Snapshot&, const Hop&, const FixEdge& cut) = nullptr;
  /// The function whose C code stores these edges, when the user calls it.
  std::string_view (*storing_call)(const Snapshot&, const EdgeClass&, const SourceFacts&) = nullptr;
  /// The expression that gives `view` a buffer of its own.
  std::string_view (*copy_expression)(const Snapshot&, NodeId view) = nullptr;
  /// The weak-keyed dict to use for such a key, if the standard one will not do.
  std::string_view (*weak_dict)(const Snapshot&, NodeId key) = nullptr;
  /// Whether the edges are the entries of a table that keeps what callers register, such as hooks.
  bool (*is_registry)(const Snapshot&, const EdgeClass&) = nullptr;
  bool (*is_weak_container)(const Snapshot&, NodeId) = nullptr;
  /// Whether a holder among a compiler's caches is in native code, and may drop an entry when its
  /// key dies.
  bool (*may_follow_its_keys)(const Snapshot&, NodeId holder) = nullptr;
  /// Whether the module's objects belong to what runs the program, and not to the program.
  bool (*is_harness_module)(std::string_view module) = nullptr;
};

namespace libraries {

#define UNPIN_LIBRARY(name) extern const Library name;
#include "analysis/diagnosis/libraries/libraries.inc"
#undef UNPIN_LIBRARY

inline constexpr std::array kAll{
#define UNPIN_LIBRARY(name) &(name),
#include "analysis/diagnosis/libraries/libraries.inc"
#undef UNPIN_LIBRARY
};

/// The answer of the first library that has one.
template <typename Answer, typename... Parameters, typename... Arguments>
Answer ask(Answer (*Library::*question)(Parameters...), Arguments&&... arguments) {
  for (const Library* library : kAll) {
    if (library->*question == nullptr) continue;
    Answer answer = (library->*question)(arguments...);
    if constexpr (requires { answer.empty(); }) {
      if (!answer.empty()) return answer;
    } else if (answer) {
      return answer;
    }
  }
  return {};
}

/// `dict[key]` for a string key; None if it is absent, or if its value is a number or a string.
inline NodeId value_under(const Snapshot& snapshot, NodeId dict, std::string_view key) {
  if (dict == NodeId::None) return NodeId::None;
  for (const EdgeId edge : snapshot.edges(dict)) {
    if (snapshot.label(edge).kind != LabelKind::Value) continue;
    const NodeId own = snapshot.key_of(edge);
    if (snapshot.strings[snapshot.label(edge).name] == key ||
        (own != NodeId::None && snapshot.text(own) == key))
      return snapshot.target[edge];
  }
  return NodeId::None;
}

/// Says that the user cannot change the edge, before `remedy`, which is what they can do.
inline std::string from_outside(const Edit& edit, std::string_view remedy) {
  return edit.container + " is inside a library. " + std::string(remedy);
}

}  // namespace libraries
}  // namespace unpin
