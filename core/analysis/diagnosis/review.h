#pragma once

#include <cstdint>
#include <string>
#include <vector>

// What people have written down about findings. review/ reads it and matches it.
namespace unpin {

/// A bug in a library, from resources/known_leaks.toml.
struct KnownLeak {
  std::string id;
  std::string library;
  std::string first_version;  // the releases that were seen to have it
  std::string last_version;
  std::string fixed_in;  // empty if no fix is known
  std::string summary;
  std::string workaround;
  std::string url;
};

/// An entry of a suppressions file.
struct Suppression {
  enum class By : uint8_t { Signature, Edge, Known };

  std::string file;
  uint32_t line = 0;
  By by = By::Signature;
  std::string value;
  std::string reason;
  bool matched = false;
};

/// How a report was held against the suppressions.
struct Review {
  std::vector<Suppression> suppressions;
  bool is_check = false;  // so the report gives the signatures to suppress by
  bool unfolds = false;   // suppressed findings are shown in full
};

}  // namespace unpin
