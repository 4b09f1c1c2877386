#pragma once

#include <string>

#include "analysis/buffer_list.h"
#include "analysis/leaks.h"
#include "analysis/what_if.h"
#include "analysis/why.h"
#include "formats/text_page.h"

namespace unpin {

std::string to_text(const Snapshot& snapshot, const LeakReport& report, TextStyle style);
std::string to_text(const Snapshot& snapshot, const BufferList& list, TextStyle style);
std::string to_text(const Snapshot& snapshot, const WhyReport& report, TextStyle style);
std::string to_text(const Snapshot& snapshot, const WhatIfReport& report, TextStyle style);

/// The ways in which a finding is held, as the report draws them.
std::string traces_to_text(const Snapshot& snapshot, const Finding& finding);

}  // namespace unpin
