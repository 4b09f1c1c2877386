#include "viewer.h"

#include <QAbstractItemModelTester>
#include <QApplication>
#include <QFileDialog>
#include <QSettings>

#include "snapshot/file/snapshot_file.h"

namespace unpin::gui {
namespace {

WindowOptions fresh_options(const QTemporaryDir& folder) {
  QSettings().clear();
  return {.theme = ThemeChoice::Light, .process_folder = folder.filePath("proc")};
}

void double_click(QWidget* widget, QPoint position) {
  QTest::mouseClick(widget, Qt::LeftButton, {}, position);
  QTest::mouseDClick(widget, Qt::LeftButton, {}, position);
  QTest::mouseRelease(widget, Qt::LeftButton, {}, position);
}

}  // namespace

Heap two_leaks() {
  Heap heap;
  for (int instance = 0; instance < 2; ++instance) {
    const NodeId retry = heap.function("retrying.<locals>.retry");
    heap.capture(retry, "retry", retry);
    heap.capture(retry, "batch", heap.tensor(4 * kMiB, "cuda:0"));
  }
  heap.site("retrying.<locals>.retry",
            {.line = 12, .space = Namespace::Captured, .action = SiteAction::Capture}, "retry");
  const NodeId open = heap.registry("OPEN", heap.list());
  const NodeId by_name = heap.registry("BY_NAME", heap.dict());
  for (int number = 0; number < 10; ++number) {
    const NodeId session = heap.append(open, heap.object("Session"));
    heap.insert(by_name, heap.text("user" + std::to_string(number)), session);
    heap.set(session, "payload", heap.tensor(kMiB));
    if (number == 0)
      heap.weak_reference(heap.global("WATCHER", heap.object("Watcher")), "seen", session);
  }
  heap.set(heap.global("CONFIG", heap.object("Config")), "logger", heap.object("Logger"));
  return heap;
}

Variable::Variable(const char* name, const QString& value) : name_(name), old_(qgetenv(name)) {
  qputenv(name, value.toUtf8());
}

Variable::~Variable() { qputenv(name_, old_); }

Viewer::Viewer() : window(session, fresh_options(folder)) {
  for (const auto* view : window.findChildren<QAbstractItemView*>()) {
    new QAbstractItemModelTester(
        view->model(), QAbstractItemModelTester::FailureReportingMode::Fatal, view->model());
  }
  window.show();
  EXPECT_TRUE(QTest::qWaitForWindowExposed(&window, 60'000));
  settle();
}

QString Viewer::write(const QString& name, const QByteArray& contents, bool executable) const {
  QFile file(folder.filePath(name));
  QFileInfo(file).dir().mkpath(".");
  EXPECT_TRUE(file.open(QIODevice::WriteOnly));
  file.write(contents);
  if (executable) file.setPermissions(file.permissions() | QFile::ExeOwner);
  return file.fileName();
}

QByteArray Viewer::read(const QString& name) const {
  QFile file(folder.filePath(name));
  return file.open(QIODevice::ReadOnly) ? file.readAll() : QByteArray();
}

QString Viewer::save(const Heap& heap, const QString& name) const {
  Progress progress;
  return write(name, QByteArray::fromStdString(encode_snapshot(heap.finish(), progress)));
}

void Viewer::open(const QString& path) {
  window.open({{path.toStdString()}});
  settle();
}

void Viewer::wait_until(const std::function<bool()>& condition) {
  if (!QTest::qWaitFor(condition, 120'000)) throw std::runtime_error("the wait never ended");
}

void Viewer::settle() {
  wait_until([&] { return session.jobs().is_idle(); });
  for (int pass = 0; pass < 4; ++pass) QApplication::processEvents();
  QApplication::sendPostedEvents(nullptr, QEvent::DeferredDelete);
  // No window manager is there to hand the focus back.
  if (QApplication::activeModalWidget() != nullptr || window.isActiveWindow()) return;
  window.activateWindow();
  wait_until([&] { return window.isActiveWindow(); });
}

std::string Viewer::text(const QString& name) const {
  QStringList lines;
  QWidget* top = find(name);
  for (const QLabel* label : top->findChildren<QLabel*>() + QList{qobject_cast<QLabel*>(top)}) {
    if (label != nullptr && label->isVisible()) lines << label->text();
  }
  return lines.join('\n').toStdString();
}

Strings Viewer::column(const QString& view, int index) const {
  const QAbstractItemModel* model = find<QAbstractItemView>(view)->model();
  Strings cells(model->rowCount());
  for (int row = 0; row < model->rowCount(); ++row)
    cells[row] = model->index(row, index).data().toString().toStdString();
  return cells;
}

void Viewer::click(const QString& name, const QString& child) {
  QWidget* widget = child.isEmpty() ? find(name) : find(name)->findChild<QWidget*>(child);
  ASSERT_TRUE(widget != nullptr && widget->isVisible()) << name.toStdString();
  QTest::mouseClick(widget, Qt::LeftButton);
  settle();
}

void Viewer::click_row(const QString& view, int row, bool twice) {
  const auto* items = find<QAbstractItemView>(view);
  const QPoint position = items->visualRect(items->model()->index(row, 0)).center();
  ASSERT_TRUE(items->isVisible());
  twice ? double_click(items->viewport(), position)
        : QTest::mouseClick(items->viewport(), Qt::LeftButton, {}, position);
  settle();
}

void Viewer::press(Qt::Key key, Qt::KeyboardModifiers modifiers) {
  QWidget* focus = QApplication::focusWidget();
  QTest::keyClick(focus == nullptr ? &window : focus, key, modifiers);
  settle();
}

void Viewer::type(const QString& text) {
  QTest::keyClicks(QApplication::focusWidget(), text);
  settle();
}

void Viewer::answer_dialog(const QString& name) {
  auto* dialog = find<QFileDialog>();
  dialog->findChild<QLineEdit*>("fileNameEdit")->setText(folder.filePath(name));
  QMetaObject::invokeMethod(dialog, "accept");
  settle();
}

Strings Viewer::boxes() const {
  Strings titles;
  for (const Piece* piece : graph().pieces()) {
    if (piece->box() != nullptr) titles.push_back(piece->box()->title);
  }
  return titles;
}

Strings Viewer::arrows() const {
  Strings labels;
  for (const Piece* piece : graph().pieces()) {
    if (piece->arrow() != nullptr) labels.push_back(piece->arrow()->label);
  }
  return labels;
}

const Piece& Viewer::piece(const std::string& name) const {
  for (const Piece* piece : graph().pieces()) {
    if ((piece->box() != nullptr ? piece->box()->title : piece->arrow()->label) == name)
      return *piece;
  }
  throw std::runtime_error("no " + name + " in " + ::testing::PrintToString(boxes()) +
                           ::testing::PrintToString(arrows()));
}

std::string Viewer::liveness(const std::string& box) const {
  return graph().state_of(*piece(box).box()).liveness.toStdString();
}

void Viewer::click_on(const std::string& name) {
  graph().fit();
  QTest::mouseClick(graph().viewport(), Qt::LeftButton, {},
                    graph().mapFromScene(piece(name).anchor()));
  settle();
}

void Viewer::double_click_on(const std::string& name) {
  graph().fit();
  double_click(graph().viewport(), graph().mapFromScene(piece(name).anchor()));
  settle();
}

}  // namespace unpin::gui

int main(int argc, char** argv) {
  ::testing::InitGoogleMock(&argc, argv);
  const QTemporaryDir home;
  for (const char* name : {"XDG_CONFIG_HOME", "XDG_RUNTIME_DIR"})
    qputenv(name, home.path().toUtf8());
  qputenv("QT_QPA_PLATFORM", "xcb");
  QApplication::setAttribute(Qt::AA_DontUseNativeDialogs);
  const QApplication application(argc, argv);
  QApplication::setOrganizationName("unpin");
  return RUN_ALL_TESTS();
}
