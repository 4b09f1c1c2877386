#pragma once

#include <string>
#include <string_view>

#include "analysis/diagnosis/holder_groups.h"

// A signature is a short hash of names that are the same in every run. Users' suppression files
// hold signatures, so what goes into one must not change.
namespace unpin {

std::string signature_of(std::string_view names);

/// `simulation` is of the group's region, with no cut.
std::string signature_of(const RetentionGraph& retention, const HolderGroup& group,
                         const Simulation& simulation);

/// As earlier releases gave them, which hashed an `id()` in a name too.
std::string signature_with_addresses(std::string_view names);
std::string signature_with_addresses(const RetentionGraph& retention, const HolderGroup& group,
                                     const Simulation& simulation);

bool looks_like_signature(std::string_view text);

}  // namespace unpin
