#pragma once

#include "capture/python/walker.h"

namespace unpin::tensorflow {

/// Adds the rules for the C types of graphs, operations and symbolic tensors.
void add_graph_rules(python::Types& types);

/// Makes each graph one named node that holds what it captures, and names the entries of
/// TensorFlow's identity containers after the containers.
void fold_graphs(python::Walker& walker);

}  // namespace unpin::tensorflow
