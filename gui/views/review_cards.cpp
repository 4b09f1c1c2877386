#include "views/review_cards.h"

#include <fmt/format.h>

#include <QDesktopServices>
#include <QUrl>

#include "models/strings.h"
#include "report/wording.h"
#include "views/widgets.h"

namespace unpin::gui {

void add_review(const Finding& finding, QVBoxLayout& column) {
  if (!finding.suppressed_by.empty()) {
    QStringList reasons;
    for (const Suppression& entry : finding.suppressed_by)
      reasons << to_qt(fmt::format("{} ({}:{})", entry.reason, entry.file, entry.line));
    auto* text = new Text("suppressed");
    text->setText(reasons.join('\n'));
    column.addWidget(heading("Suppressed"));
    column.addWidget(text);
  }
  if (!finding.known_leak) return;
  const KnownLeak& leak = *finding.known_leak;
  auto* text = new Text("known leak");
  text->setText(to_qt(fmt::format("{}: {}.\n{}\nWorkaround: {}", leak.id, affected_by(leak),
                                  leak.summary, leak.workaround)));
  // The address is from the list that is compiled in, and never from a snapshot.
  QPushButton* upstream = button("upstream", "Open the Bug Report",
                                 [url = QUrl(to_qt(leak.url))] { QDesktopServices::openUrl(url); });
  upstream->setToolTip(plain_tooltip(to_qt(leak.url)));
  column.addWidget(heading("A known leak"));
  column.addWidget(text);
  column.addWidget(upstream, 0, Qt::AlignLeft);
}

}  // namespace unpin::gui
