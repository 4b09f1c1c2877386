#pragma once

#include <QComboBox>
#include <QPlainTextEdit>
#include <map>

#include "models/session.h"
#include "views/widgets.h"

namespace unpin::gui {

/// The key, in the settings, of the command that opens an editor.
inline constexpr auto kEditorSetting = "editor";

class CodeView;

/// The source lines around the sites of the chosen fix.
class SourceView : public QWidget {
 public:
  explicit SourceView(Session& session);

  void open_in_editor();

 private:
  void ask_for_file();
  /// Shows `path` in place of the current site's file, and looks for its neighbours beside it.
  void relocate(const QString& path);
  void show_fix();
  void show_site();
  QString path_here(const Location& site) const;

  Session& session_;
  std::vector<Location> sites_;
  std::map<QString, QString> moved_;  // a file or a folder of the target's, and ours for it
  QComboBox* chooser_;
  QPushButton* edit_;
  QPushButton* locate_;
  Text* remark_;
  CodeView* code_;
};

}  // namespace unpin::gui
