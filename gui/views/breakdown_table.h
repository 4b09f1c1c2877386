#pragma once

#include <QTableView>

#include "models/breakdown_model.h"

namespace unpin::gui {

/// It draws each share as a bar.
QTableView* breakdown_table(const char* name, BreakdownModel* model);

}  // namespace unpin::gui
