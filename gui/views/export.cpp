#include "views/export.h"

#include <absl/strings/str_join.h>

#include <QBuffer>
#include <QFileInfo>
#include <QPdfWriter>
#include <QSvgGenerator>
#include <cmath>

#include "base/file.h"
#include "base/text.h"
#include "views/theme.h"

namespace unpin::gui {
namespace {

constexpr qreal kSheetMargin = 20, kLeastWidth = 560;
constexpr qreal kMostPixels = 64e6, kLongestSide = 30000;
constexpr int kDotsPerInch = 96;

class Sheet {
 public:
  Sheet(const GraphView& view, QString title, QString advice)
      : view_(view), title_(std::move(title)), advice_(std::move(advice)) {
    const qreal width = std::max(kLeastWidth, view.drawn_area().width());
    qreal top = kSheetMargin;
    const auto next = [&](qreal height) {
      return QRectF(kSheetMargin, std::exchange(top, top + height + 8), width, height);
    };
    const auto height_of = [&](const QFont& font, const QString& text) {
      return QFontMetricsF(font).boundingRect({0, 0, width, 0}, kFlags, text).height();
    };
    title_area_ = next(height_of(view.fonts().loud, title_));
    advice_area_ = next(height_of(view.fonts().label, advice_));
    graph_area_ = next(view.drawn_area().height());
    graph_area_.setWidth(view.drawn_area().width());
    graph_area_.translate((width - graph_area_.width()) / 2, 0);
    legend_area_ = next(paint_legend(nullptr, view.fonts(), view.drawing()->diagram, width));
    size_ = QSizeF(width + 2 * kSheetMargin, legend_area_.bottom() + kSheetMargin).toSize();
  }

  QSize size() const { return size_; }

  void paint_on(QPaintDevice& device, qreal scale = 1) const {
    QPainter painter(&device);
    painter.setRenderHints(view_.renderHints());
    painter.scale(scale, scale);
    painter.fillRect(QRect({}, size_ + QSize(1, 1)), theme().canvas);
    painter.setPen(theme().text);
    painter.setFont(view_.fonts().loud);
    painter.drawText(title_area_, kFlags, title_);
    painter.setFont(view_.fonts().label);
    painter.drawText(advice_area_, kFlags, advice_);
    view_.scene()->render(&painter, graph_area_, view_.drawn_area());
    painter.translate(legend_area_.topLeft());
    paint_legend(&painter, view_.fonts(), view_.drawing()->diagram, legend_area_.width());
  }

 private:
  static constexpr int kFlags = Qt::TextWordWrap | Qt::TextDontClip;

  const GraphView& view_;
  QString title_, advice_;
  QRectF title_area_, advice_area_, graph_area_, legend_area_;
  QSize size_;
};

void write_svg(const Sheet& sheet, QIODevice& file) {
  QSvgGenerator svg;
  svg.setOutputDevice(&file);
  svg.setResolution(kDotsPerInch);
  svg.setSize(sheet.size());
  svg.setViewBox(QRect({}, sheet.size()));
  svg.setTitle("unpin");
  svg.setDescription("The references that keep tensors alive");
  sheet.paint_on(svg);
}

void write_png(const Sheet& sheet, QIODevice& file) {
  const QSizeF size = sheet.size();
  const qreal scale = std::min({2.0, std::sqrt(kMostPixels / (size.width() * size.height())),
                                kLongestSide / std::max(size.width(), size.height())});
  QImage image((size * scale).toSize(), QImage::Format_ARGB32_Premultiplied);
  image.fill(theme().canvas);
  sheet.paint_on(image, scale);
  image.save(&file, "PNG");
}

void write_pdf(const Sheet& sheet, QIODevice& file) {
  QPdfWriter pdf(&file);
  pdf.setCreator("unpin");
  pdf.setResolution(kDotsPerInch);
  pdf.setPageSize(
      QPageSize(QSizeF(sheet.size()) / kDotsPerInch, QPageSize::Inch, {}, QPageSize::ExactMatch));
  pdf.setPageMargins({});
  sheet.paint_on(pdf);
}

}  // namespace

Result<> write_file(const QString& path, const QByteArray& contents) {
  return write_atomically(path.toStdString(),
                          {contents.data(), static_cast<size_t>(contents.size())})
      .map_error([](const Error& error) {
        return Error{error.cause,
                     "Choose a folder that exists, has room, and that you may write to."};
      });
}

Result<> export_view(const GraphView& view, const QString& title, const QString& advice,
                     const QString& path) {
  if (view.drawing() == nullptr)
    return fail("There is no graph to export.", "Select a finding, and wait for it to be drawn.");
  const QString format = QFileInfo(path).suffix().toLower();
  const Sheet sheet(view, title, advice);
  QBuffer file;
  file.open(QIODevice::WriteOnly);
  if (format == "svg") {
    write_svg(sheet, file);
  } else if (format == "png") {
    write_png(sheet, file);
  } else if (format == "pdf") {
    write_pdf(sheet, file);
  } else if (format == "dot" || format == "gv") {
    const std::string caption =
        title.toStdString() + "\n" + absl::StrJoin(wrap(advice.toStdString(), 80), "\n");
    file.write(QByteArray::fromStdString(
        to_dot(view.drawing()->diagram, caption, view.marks().fix, view.marks().cuts)));
  } else {
    return fail("The name " + path.toStdString() + " does not tell a format that can be exported.",
                "End it in .svg, .png, .pdf or .dot.");
  }
  if (file.data().isEmpty())
    return fail("The picture could not be made.", "Fold the graph, or export it as SVG.");
  return write_file(path, file.data());
}

}  // namespace unpin::gui
