#pragma once

#include <QDialog>
#include <QLineEdit>
#include <QTreeWidget>
#include <optional>

namespace unpin::gui {

/// Lists the Python processes, the largest first, and takes any other by its id.
class AttachDialog : public QDialog {
 public:
  /// `process_folder` is where procfs is mounted.
  AttachDialog(const QString& process_folder, QWidget* parent);

  std::optional<uint64_t> pid() const;

 private:
  void filter();

  QLineEdit* filter_;
  QTreeWidget* processes_;
  QPushButton* attach_ = nullptr;
};

}  // namespace unpin::gui
