#pragma once

#include <string_view>

#include "analysis/diagnosis/edit.h"

namespace unpin {

/// What sort of reference an edge is. The ranker says how these compare.
enum class Role : uint8_t {
  KnownShape,  // a pattern that is known to leak
  Entries,     // of a long-lived container
  CycleEdge,   // an ordinary reference that closes a cycle
  Owner,       // an ordinary reference above the leaked object
  OwnData,     // the leaked object's reference to its own data
};

/// When one snapshot is enough to suspect that a reachable edge leaks.
enum class Suspicion : uint8_t { Never, Always, IfManyBuffers, IfItFills, IfGraphIsStray };

/// Why an edge is worth cutting. Each is a constant, and is known by its address. An inspector can
/// define its own; those below are the ones that other code asks about.
struct Reason {
  std::string_view name;
  Role role;
  EditKind edit;
  Suspicion suspicion;
  /// The edge is a mapping's hold on its keys, so what leaks is the keys and not the mapping.
  bool is_about_keys = false;

  bool is_known_shape() const { return role == Role::KnownShape; }
  bool is_ordinary() const { return role != Role::KnownShape && role != Role::Entries; }
};

constexpr Reason known_shape(std::string_view name, EditKind edit,
                             Suspicion suspicion = Suspicion::Always) {
  return {name, Role::KnownShape, edit, suspicion};
}

namespace reasons {

inline constexpr Reason kCacheKey{"cache key", Role::KnownShape, EditKind::CachePlainValues,
                                  Suspicion::Always, true};
inline constexpr Reason kValueHoldsKey{"value holds key", Role::KnownShape,
                                       EditKind::WeakenPathToKey, Suspicion::Always, true};
inline constexpr Reason kCapture = known_shape("capture", EditKind::CaptureLess);
inline constexpr Reason kBackPointer = known_shape("back-pointer", EditKind::WeakenReference);
inline constexpr Reason kStoredGraph =
    known_shape("stored graph", EditKind::Detach, Suspicion::IfGraphIsStray);
inline constexpr Reason kCompilerCache =
    known_shape("compiler cache", EditKind::ClearCompilerCaches, Suspicion::IfManyBuffers);

inline constexpr Reason kEntries{"entries", Role::Entries, EditKind::RemoveEntries,
                                 Suspicion::IfItFills};
inline constexpr Reason kCycleEdge{"cycle edge", Role::CycleEdge, EditKind::ClearWhenDone,
                                   Suspicion::Never};
inline constexpr Reason kOwner{"owner", Role::Owner, EditKind::DropOwner, Suspicion::Never};
inline constexpr Reason kOwnData{"own data", Role::OwnData, EditKind::ClearData, Suspicion::Never};

}  // namespace reasons
}  // namespace unpin
