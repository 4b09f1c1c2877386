#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace unpin {

/// Where a program's steps end.
struct StepPlace {
  /// A scale, from the most telling down. The user names the first two: a Method by its last name.
  enum class Kind : uint8_t { Named, Method, Optimizer, Training, Evaluation, Request, Loop };

  /// Reads "KIND<tab>DESCRIPTION<tab>AT", as plugin/python/unpin/_marker.py writes it.
  static std::optional<StepPlace> parse(std::string_view text);

  bool is_chosen() const { return kind > Kind::Method; }

  Kind kind = Kind::Named;
  bool is_inner = false;    // a loop inside another, or a callback: chosen only after a while
  std::string description;  // "each step of the optimizer"
  std::string at;           // as --at would name it
};

}  // namespace unpin
