#pragma once

#include <cstdint>
#include <string>

namespace unpin {

/// The kinds of change to a program that remove a class of edges.
enum class EditKind : uint8_t {
  // Containers.
  WeakenKeys,
  WeakenPathToKey,
  CachePlainValues,
  LimitCache,
  CacheOnInstance,
  LowerMaxlen,
  RemoveEntries,
  RemoveLibraryEntries,
  RemoveNativeEntries,
  DefaultToNone,
  BreakContainerCycle,

  // Closures.
  CaptureLess,
  CaptureId,
  ClearOwnClosure,

  // Attributes and variables.
  WeakenReference,
  WeakenCallable,
  UseProperty,
  DefineAccessors,
  DropException,
  DropTraceback,
  DeleteLocal,
  DeleteNames,
  BreakChain,
  ClearWhenDone,
  CloseGenerator,
  ResetContextVar,
  DropOwner,
  ClearData,
  WeakenField,

  // Tensors.
  CopyView,
  Detach,
  WriteWithoutGraph,
  SaveForBackward,
  ClearGrad,
  PassAsArguments,
  ClearCompilerCaches,

  // A library's own way to let go, such as removing a hook through its handle.
  CallLibrary,
};

/// Whether the edit takes entries out of a Python container that has no size limit.
constexpr bool removes_entries(EditKind kind) {
  return kind == EditKind::RemoveEntries || kind == EditKind::RemoveLibraryEntries ||
         kind == EditKind::DefaultToNone;
}

/// One change to the program, as a value. Advice is worded from it.
struct Edit {
  EditKind kind = EditKind::ClearData;
  std::string reference;  // as a noun: "visit's captured batch", "Logger.history[*]"
  std::string container;  // whose entries the reference is; otherwise the reference again
  std::string variable;   // the name of the attribute, global, local or capture
  std::string function;   // that has the local or the capture
};

}  // namespace unpin
