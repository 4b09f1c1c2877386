#pragma once

#include <QComboBox>
#include <QMainWindow>
#include <QProgressBar>
#include <QSplitter>
#include <QTabWidget>
#include <QTimer>

#include "views/gpu_page.h"
#include "views/graph_page.h"
#include "views/source_view.h"
#include "views/table_pages.h"

namespace unpin::gui {

struct WindowOptions {
  bool remembers = true;  // the recent files and the window's place
  ThemeChoice theme = ThemeChoice::System;
  QString process_folder = "/proc";
};

/// The theme of a name in the settings or on the command line.
std::optional<ThemeChoice> theme_called(const QString& name);

/// Findings and what-if on the left, a tab for each view in the middle, the fix on the right.
class MainWindow : public QMainWindow {
 public:
  static constexpr QSize kUsualSize{1400, 860};

  explicit MainWindow(Session& session, WindowOptions options = {});

  /// Opens the first, and offers the others in the toolbar, unless their names make a series.
  void open(std::vector<Source> sources);
  void open_series(const std::vector<std::string>& paths);
  /// False if no tab has that name.
  bool show_tab(const QString& name);
  GraphPage& graph() const { return *graph_; }

 protected:
  void dragEnterEvent(QDragEnterEvent* event) override;
  void dropEvent(QDropEvent* event) override;
  void closeEvent(QCloseEvent* event) override;

 private:
  QWidget* make_workspace();
  void make_status_bar();
  void open_one(const Source& source);
  void show_snapshot();
  void show_failure(const Error& error);
  void show_welcome();
  void show_activity();
  void list_sources();

  // steps_dock.cpp
  void make_steps_dock(QMenu* menu);

  // menus.cpp
  QAction* add_action(QMenu* menu, const QString& caption, const QList<QKeySequence>& keys,
                      const std::function<void()>& action, bool needs_snapshot = true);
  void make_file_menu();
  void make_edit_menu();
  void make_view_menu();
  void make_help_menu();
  void make_toolbar();
  void fill_recent_menu(QMenu& menu);
  void remember(const Source& source) const;
  void choose_files();
  void choose_process();
  void choose_suppressions();
  void copy_suppression();
  void choose_editor();
  void choose_export();
  void choose_save();
  void copy_finding();
  void ask_why_of_selection();

  Session& session_;
  WindowOptions options_;
  std::vector<Source> sources_;
  std::vector<QAction*> snapshot_actions_;
  Banner* errors_;
  Banner* warnings_;
  QStackedWidget* pages_;
  Notice* welcome_;
  QSplitter* columns_;
  QTabWidget* tabs_;
  GraphPage* graph_;
  TensorsPage* tensors_;
  SearchPage* search_;
  GpuPage* gpu_;
  SourceView* source_;
  QWidget* peak_ = nullptr;
  bool opens_at_peak_ = false;
  QWidget* findings_ = nullptr;
  QWidget* fix_column_ = nullptr;
  QComboBox* source_chooser_;
  QAction* source_chooser_slot_ = nullptr;
  QLineEdit* search_box_;
  QLabel* about_snapshot_;
  QWidget* activity_;
  QLabel* stage_;
  QProgressBar* progress_;
  QTimer activity_timer_;
};

}  // namespace unpin::gui
