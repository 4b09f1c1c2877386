#pragma once

#include <string>

#include "analysis/diagnosis/leaks.h"
#include "analysis/queries/buffer_list.h"
#include "analysis/queries/what_if.h"
#include "analysis/queries/why.h"
#include "report/text/text_page.h"

namespace unpin {

std::string to_text(const Snapshot& snapshot, const LeakReport& report, TextStyle style);
std::string to_text(const Snapshot& snapshot, const BufferList& list, TextStyle style);
std::string to_text(const Snapshot& snapshot, const WhyReport& report, TextStyle style);
std::string to_text(const Snapshot& snapshot, const WhatIfReport& report, TextStyle style);

/// The ways in which a finding is held, as the report draws them.
std::string traces_to_text(const Snapshot& snapshot, const Finding& finding);

}  // namespace unpin
