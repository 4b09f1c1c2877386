#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/result.h"

namespace unpin {

/// What a program has that is like a name which --at has not reached. --at accepts each as it is.
class NearNames {
 public:
  /// Each line of `log` is `defined NAME` for a function of the main script, `called NAME` for one
  /// that has run, or `rival NAME` for one of several methods with the wanted last name.
  NearNames(const std::string& wanted, const std::string& log);

  bool is_defined() const { return defined_.contains(wanted_); }
  /// The likeliest first.
  std::vector<std::string> matches() const;
  std::optional<Error> ambiguity() const;
  /// What to give --at instead.
  std::string hint() const;

 private:
  std::string wanted_;
  std::set<std::string> defined_, called_, rivals_;
};

}  // namespace unpin
