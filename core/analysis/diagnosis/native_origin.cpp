#include "analysis/diagnosis/native_origin.h"

#include "base/text.h"

namespace unpin {

std::optional<NativeOrigin> origin_of_stack(const Snapshot& snapshot, StackId stack) {
  NativeOrigin origin;
  const Scope* blamed = nullptr;
  for (; stack != StackId::None; stack = snapshot.stacks[stack].caller) {
    const StackFrame& frame = snapshot.stacks[stack];
    if (frame.scope == ScopeId::None) continue;
    const Scope& scope = snapshot.scopes[frame.scope];
    origin.frames.push_back({std::string(snapshot.strings[scope.name]),
                             std::string(snapshot.strings[scope.file]), frame.line,
                             frame.instruction});
    if (frame.instruction == Address::Null) continue;
    if (blamed == nullptr || (blamed->origin == Origin::Standard && scope.origin != blamed->origin))
      blamed = &scope;
  }
  if (blamed == nullptr) return std::nullopt;
  origin.library = file_name(snapshot.strings[blamed->file]);
  origin.function = snapshot.strings[blamed->name];
  return origin;
}

std::vector<Location> calls_on_stack(const Snapshot& snapshot, StackId stack) {
  std::vector<Location> calls;
  for (; stack != StackId::None; stack = snapshot.stacks[stack].caller) {
    const StackFrame& frame = snapshot.stacks[stack];
    if (frame.instruction != Address::Null || frame.scope == ScopeId::None || frame.line == 0)
      continue;
    const Scope& scope = snapshot.scopes[frame.scope];
    if (calls.empty() || scope.origin == Origin::User)
      calls.push_back({std::string(snapshot.strings[scope.file]), frame.line});
    if (scope.origin == Origin::User) break;
  }
  return calls;
}

}  // namespace unpin
