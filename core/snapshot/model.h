#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "base/ids.h"

// The records of a Snapshot. They are stored in .unpin files as they are here, so values and
// fields are only ever appended (docs/file-format.md).
namespace unpin {

enum class NodeId : uint32_t { None = kNone };
enum class EdgeId : uint32_t { None = kNone };
enum class StringId : uint32_t { Empty = 0 };
enum class ClassId : uint32_t { None = kNone };
enum class LabelId : uint32_t { None = kNone };
enum class ScopeId : uint32_t { None = kNone };
enum class StackId : uint32_t { None = kNone };

/// What sort of thing the instances of a class are.
enum class Shape : uint8_t {
  Object,
  Scalar,
  Text,
  Integer,
  Bytes,
  List,
  Tuple,
  Dict,
  Set,
  Cache,
  Module,
  Class,
  Function,
  Method,
  Partial,
  Cell,
  Code,
  Frame,
  Generator,
  Exception,
  Traceback,
  WeakRef,
  ThreadLocal,
  Thread,
  Tensor,
  Storage,
  Native,    // a C++ object, or the place where a search for native holders started
  Backward,  // a node of an autograd graph, or the `ctx` of one
  Graph,     // a traced program, such as a FuncGraph
  Last = Graph,
};

/// The class of the root that stands for the list which `atexit.register` adds to.
inline constexpr std::string_view kExitHandlers = "atexit handlers";

/// The name of the edges from a graph to the values that it captured while it was traced.
inline constexpr std::string_view kCapturedInputs = "_captured_inputs";

/// The names of the edges that stand for a compiler's caches.
inline constexpr std::string_view kJaxCaches = "jit caches";
inline constexpr std::string_view kTorchCompileCaches =
    "torch.compile caches (co_extra, __compiled_fn)";

/// The class of a native holder that has no other name.
inline constexpr std::string_view kNativeMemory = "native memory";

/// The class that stands for a native holder when several are equally likely.
inline constexpr std::string_view kUnknownHolder = "unknown native holder";

/// The class of a node that stands for native blocks which several objects point at.
inline constexpr std::string_view kSharedPayload = "shared native memory";

/// Whose code something is.
enum class Origin : uint8_t { User, Library, Standard, Last = Standard };

enum class ClassFlag : uint8_t { WeakReferenceable = 1, HasSlots = 2 };

struct Class {
  StringId name{};  // qualified, without the module
  StringId module{};
  uint32_t first_ancestor = 0;  // into Snapshot::ancestors: the MRO without the class itself
  uint32_t ancestor_count = 0;
  Shape shape = Shape::Object;
  Origin origin = Origin::Standard;
  Flags<ClassFlag> flags;
  uint8_t reserved = 0;
};

enum class NodeFlag : uint8_t {
  Root = 1,        // alive whatever points at it: a module, a thread, a running frame, an immortal
  Tracked = 2,     // on one of the collector's lists
  Frozen = 4,      // by gc.freeze()
  Folded = 8,      // a part of the node that `detail` names, such as an instance's dict
  Bounded = 16,    // a container with a size limit
  Suspended = 32,  // a generator or coroutine that waits to be resumed
  Literal = 64,    // a string that the user's code writes as a subscript: `state["history"]`
  Lost = 128,      // nothing in the process points at it for some of its count
};

/// How an edge's author would write it.
enum class LabelKind : uint8_t {
  Attribute,
  Global,
  Local,
  Capture,
  Default,       // of a function's parameter
  ContextValue,  // of a ContextVar
  Item,          // of a sequence; the index is the position among the holder's Item edges
  Element,       // of a set
  Key,
  Value,    // of a mapping; it has a name, or else directly follows the Key edge of its entry
  Fixed,    // cannot be changed from Python: `__class__`, `__self__`, a C field
  Through,  // to a folded part or out of a cell; never shown
  Native,   // from somewhere in the memory that native code keeps for the holder; those with
            // one name are one cache, whoever holds them
  Last = Native,
};

enum class Strength : uint8_t { Strong, Weak, WhileKeyLives, Last = WhileKeyLives };

enum class LabelFlag : uint8_t {
  Inferred = 1,  // found by scanning an unknown type, not by decoding it
  Hidden = 2,    // the collector does not follow it
  Part = 4,      // the holder's own make-up, such as a model's weights
  Spent = 8,     // a local that its suspended frame will not read again
  Input = 16,    // a local that the loop its frame is in passes to a call, to compute from
};

struct Label {
  StringId name{};
  LabelKind kind = LabelKind::Fixed;
  Strength strength = Strength::Strong;
  Flags<LabelFlag> flags;
  uint8_t field_word =
      0;  // of a C field that a scan finds and that has a name: its offset, in words

  /// Whether nothing but a scan says that the edge is a reference.
  bool is_guess() const { return flags.has(LabelFlag::Inferred) && field_word == 0; }
};

/// The key of a WhileKeyLives edge.
struct Ephemeron {
  EdgeId edge{};
  NodeId key{};
};

/// A block of payload bytes. It lives as long as its node.
struct Buffer {
  NodeId node{};
  StringId device{};
  uint64_t bytes = 0;
  Address data{};
};

struct Tensor {
  NodeId node{};
  NodeId storage = NodeId::None;  // the node of its buffer
  StringId dtype{};
  uint32_t first_dimension = 0;  // into Snapshot::dimensions
  uint32_t rank = kNone;         // kNone when the shape is unknown
  uint32_t element_bytes = 0;
};

/// Native memory that is no buffer, and that lives as long as its node: an image's pixels.
struct NativePayload {
  NodeId node{};
  uint32_t blocks = 0;
  uint64_t bytes = 0;
};

/// An object with a leaked count, and the call during which a watched step saw that count taken.
struct LostCount {
  NodeId node{};
  StackId stack{};
};

/// A buffer's node, and the stack on which its memory was allocated.
struct Allocation {
  NodeId node{};
  StackId stack{};
};

/// A variable whose present value the bytecode cannot read again.
struct IdleVariable {
  NodeId frame = NodeId::None;  // the running frame or generator; None for an attribute
  ScopeId scope{};              // the code that uses it last
  StringId name{};
  uint32_t last_use = 0;              // a line; in a loop, it may be after the frame's own
  uint32_t line = 0;                  // that the frame is at
  LabelKind kind = LabelKind::Local;  // or Global, or Attribute
  std::array<uint8_t, 3> reserved{};
};

/// A code object or a module.
struct Scope {
  StringId name{};  // qualified
  StringId file{};
  uint32_t line = 0;
  Origin origin = Origin::User;
  uint8_t is_module = 0;
  uint16_t reserved = 0;
};

/// The innermost frame of a call stack, and the rest of that stack. Stacks are interned, as in
/// heaptrack: those with the same outer frames share their records, and equal stacks have one id.
/// The scope of a native frame names its function, and has its library as the file.
struct StackFrame {
  StackId caller = StackId::None;  // always an earlier record, so no stack can loop
  ScopeId scope = ScopeId::None;   // None when the frame's code could not be read
  uint32_t line = 0;               // 0 when it is unknown
  uint32_t reserved = 0;
  Address instruction{};  // where a native frame is executing; null for a Python frame
};

/// The node of a function call that a thread is in, and the stack that ends in that call. Running
/// generators and coroutines are nodes of their own, and are on none of these stacks.
struct RunningFrame {
  NodeId node{};
  StackId stack{};
};

/// How surely a statement that was watched made an edge.
enum class StoreKind : uint8_t {
  Stored,  // it put this target in this holder
  Filled,  // it changed the holder, as `extend` or an in-place operation does
  Handed,  // it was the last to pass the target to native code
  Last = Handed,
};

/// An edge, and the statement that made it during a watched step.
struct Store {
  EdgeId edge{};
  StackId stack{};
  uint32_t order = 0;  // a later store has a larger one
  StoreKind kind = StoreKind::Stored;
  std::array<uint8_t, 3> reserved{};
};

/// Where a stored-to name is looked up.
enum class Namespace : uint8_t { Attribute, Global, Local, Captured, Last = Captured };

enum class SiteAction : uint8_t {
  Assign,
  Add,      // an entry, to the container of that name
  Capture,  // the first use of a captured variable
  Call,     // in the user's code, of a function or method of that name
  Last = Call,
};

enum class SiteFlag : uint8_t {
  OnSelf = 1,         // `self.name`
  FromArgument = 2,   // the value or container was passed in, so it is probably someone else's
  FromCall = 4,       // the value was made here
  FromEmpty = 8,      // the value is an empty container
  FromConstant = 16,  // the value is None or another constant
  IdentityOnly = 32,  // the captured variable is only ever compared with `is`
  AlsoRead = 64,      // the function that adds to the container also computes from all of it
  FromSelf = 128,     // the value is `self`
};

/// A line of source that makes a reference.
struct Site {
  StringId name{};
  ScopeId scope{};
  uint32_t line = 0;
  Namespace space = Namespace::Attribute;
  SiteAction action = SiteAction::Assign;
  Flags<SiteFlag> flags;
  uint8_t depth = 0;    // subscripts between the name and the container that is added to
  uint32_t column = 0;  // in bytes of UTF-8, counted from 1; 0 when unknown, as before Python 3.11
};

}  // namespace unpin
