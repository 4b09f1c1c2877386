#pragma once

#include <QBoxLayout>

#include "analysis/diagnosis/finding.h"

namespace unpin::gui {

/// What people have written down about a finding: why it is suppressed, and which known bug of a
/// library it is.
void add_review(const Finding& finding, QVBoxLayout& column);

}  // namespace unpin::gui
