#pragma once

#include <string>

// A survey is a run in which the agent follows the entries that some statements add to containers.
// Both texts are JSON, which only the agent and the rewriter look into.
namespace unpin {

/// `stores`: each with its `file`, `first_line`, `last_line`, and the `way` to its container.
/// `roots`: the folders of the code to trace, where an empty one stands for the user's own.
struct SurveyOrder {
  std::string json;
};

/// A list of the rewriter's `Sighting`s, each with the path of its file as `source`.
struct Sightings {
  std::string json = "[]";
};

}  // namespace unpin
