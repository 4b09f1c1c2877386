#pragma once

#include <optional>
#include <string>

#include "snapshot/snapshot.h"

// Nodes and edges in the words of the program's author.
namespace unpin {

struct Location {
  std::string file;
  uint32_t line = 0;
  bool operator==(const Location&) const = default;
};

/// "helper" for "tree_flatten.<locals>.helper"; a method keeps its class.
std::string_view without_locals(std::string_view qualified_name);

std::string_view class_name(const Snapshot& snapshot, NodeId node);
/// With its module: "torch.nn.parameter.Parameter".
std::string qualified_name(const Snapshot& snapshot, ClassId type);
std::string_view scope_name(const Snapshot& snapshot, ScopeId scope);

/// "function retry", "list[2]", "Tensor float32[1024, 1024]".
std::string describe_node(const Snapshot& snapshot, NodeId node);

/// "captures batch", ".weight", "['layer3']".
std::string describe_edge(const Snapshot& snapshot, EdgeId edge);

/// "'eager'", "3", or "<Graph>" for a key that has no text.
std::string describe_key(const Snapshot& snapshot, NodeId key);

/// "float32[1024, 1024]".
std::string describe_elements(const Snapshot& snapshot, const Tensor& tensor);

/// Where a function, frame or generator is defined.
std::optional<Location> definition_of(const Snapshot& snapshot, NodeId node);

/// The user's innermost line on a stack, or else the innermost line of Python.
std::optional<Location> line_on(const Snapshot& snapshot, StackId stack);

/// The line that allocated the buffer which a node is, or is a tensor over.
std::optional<Location> allocation_site(const Snapshot& snapshot, NodeId node);

/// The buffer that a node is, or that it is a tensor over.
const Buffer* buffer_behind(const Snapshot& snapshot, NodeId node);

/// Whether a node's attributes can be named after its own class or code. A list, an exception or a
/// SimpleNamespace says nothing by itself, and goes by the name of what holds it.
bool is_self_named(const Snapshot& snapshot, NodeId node);

/// Whether the edge leads from a tensor into its autograd graph.
bool is_grad_fn(const Snapshot& snapshot, EdgeId edge);

/// Whether the edge is part of how a tensor reaches its memory, such as a view's base.
bool is_within_tensor(const Snapshot& snapshot, NodeId holder, EdgeId edge);

/// Whether a class, or one of its bases, is called `name` and is from this top-level package.
bool is_subclass(const Snapshot& snapshot, ClassId type, std::string_view package,
                 std::string_view name);

/// "torch" for torch.nn.modules.linear.Linear.
std::string_view package_of(const Snapshot& snapshot, ClassId type);

/// "torch" for a file under site-packages/torch; empty for a file that is in no installed package.
std::string_view package_of_file(std::string_view file);

/// Whose code a node is, or is an instance of.
Origin origin_of(const Snapshot& snapshot, NodeId node);

}  // namespace unpin
