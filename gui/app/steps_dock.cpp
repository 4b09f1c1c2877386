// The part of the window that is there only for a series.
#include <QActionGroup>
#include <QDockWidget>
#include <QMenu>

#include "app/main_window.h"
#include "models/step_series.h"
#include "views/steps_panel.h"

namespace unpin::gui {

void MainWindow::make_steps_dock(QMenu* menu) {
  auto* dock = new QDockWidget("Steps");
  dock->setObjectName("steps");
  dock->setTitleBarWidget(new QWidget);
  dock->setFeatures(QDockWidget::NoDockWidgetFeatures);
  dock->toggleViewAction()->setVisible(false);
  dock->setWidget(new StepsPanel(session_));
  addDockWidget(Qt::BottomDockWidgetArea, dock);
  dock->hide();

  const auto toggle = [dock] {
    dock->setVisible(dock->isHidden());
    if (!dock->isHidden()) dock->widget()->setFocus();
  };
  auto* actions = new QActionGroup(this);
  actions->addAction(add_action(
      menu, "Next St&ep", {{"F7"}}, [this] { session_.go_to_step(session_.step() + 1); }, false));
  actions->addAction(add_action(
      menu, "P&revious Step", {{"Shift+F7"}}, [this] { session_.go_to_step(session_.step() - 1); },
      false));
  actions->addAction(add_action(menu, "Show or Hi&de the Steps", {{"F9"}}, toggle, false));
  actions->setEnabled(false);

  connect(&session_, &Session::opened, this, [this, dock, actions] {
    if (session_.is_changing_step()) return;
    actions->setEnabled(session_.series() != nullptr);
    dock->setVisible(session_.series() != nullptr);
    resizeDocks({dock}, {std::min(dock->sizeHint().height(), height() / 4)}, Qt::Vertical);
  });
}

void MainWindow::open_series(const std::vector<std::string>& paths) {
  sources_.clear();
  errors_->hide();
  welcome_->set("Reading the steps…", "Press Esc to cancel.");
  session_.open_series(paths);
}

}  // namespace unpin::gui
