#pragma once

#include <QWidget>
#include <memory>

#include "patch/patch.h"

namespace unpin::gui {

/// A fix's diff, with buttons to copy it and to make its edits in the user's files.
class PatchCard : public QWidget {
 public:
  explicit PatchCard(const std::shared_ptr<const Patch>& patch);
};

}  // namespace unpin::gui
