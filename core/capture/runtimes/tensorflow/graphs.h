#pragma once

#include "capture/python/walker.h"

namespace unpin::tensorflow {

/// Teaches the walker the C types of graphs, operations and symbolic tensors.
void learn_graphs(python::Walker& walker);

/// Makes each graph one named node that holds what it captures, and names the entries of
/// TensorFlow's identity containers after the containers.
void fold_graphs(python::Walker& walker);

}  // namespace unpin::tensorflow
