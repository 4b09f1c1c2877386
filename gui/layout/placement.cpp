#include "layout/placement.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <QJsonArray>
#include <QJsonDocument>
#include <QJsonObject>
#include <array>
#include <cmath>

#include "report/diagram/graphviz.h"

namespace unpin::gui {
namespace {

constexpr double kPointsPerInch = 72;

/// A label that takes room and draws nothing.
std::string spacer(QSizeF size) {
  if (size.isEmpty()) return "\"\"";
  return fmt::format(
      R"(<<TABLE BORDER="0" FIXEDSIZE="TRUE" WIDTH="{}" HEIGHT="{}"><TR><TD></TD></TR></TABLE>>)",
      std::ceil(size.width()), std::ceil(size.height()));
}

/// Graphviz expands backslashes and entities even in plain labels.
std::string dot_string(const std::string& text) {
  return fmt::format(
      "\"{}\"",
      absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}, {"&", "&amp;"}, {"\n", "\\n"}}));
}

/// The statements of a graph, given the attributes of each part by its index.
template <typename OfBox, typename OfArrow, typename OfCycle>
std::string statements(const Diagram& diagram, OfBox of_box, OfArrow of_arrow, OfCycle of_cycle) {
  std::string text;
  for (size_t index = 0; index < diagram.boxes.size(); ++index)
    text += fmt::format("  n{} [{}];\n", index, of_box(index));
  for (size_t cycle = 0; cycle < diagram.cycles.size(); ++cycle) {
    text +=
        fmt::format("  subgraph cluster_{} {{ graph [labeljust=l, {}];", cycle, of_cycle(cycle));
    for (size_t index = 0; index < diagram.boxes.size(); ++index) {
      if (diagram.boxes[index].cycle == cycle) text += fmt::format(" n{};", index);
    }
    text += " }\n";
  }
  for (size_t index = 0; index < diagram.arrows.size(); ++index) {
    const Arrow& arrow = diagram.arrows[index];
    text += fmt::format("  n{} -> n{} [{}{}];\n", arrow.goes_up ? arrow.to : arrow.from,
                        arrow.goes_up ? arrow.from : arrow.to, arrow.goes_up ? "dir=back, " : "",
                        of_arrow(index));
  }
  return text;
}

std::string skeleton(const Diagram& diagram, const Sizes& sizes) {
  const auto box = [&](size_t index) {
    return fmt::format("id={}, width={:.3f}, height={:.3f}", index,
                       sizes.boxes[index].width() / kPointsPerInch,
                       sizes.boxes[index].height() / kPointsPerInch);
  };
  const auto arrow = [&](size_t index) {
    // The way to the tensor runs straight; what only leans on it may bend.
    const Arrow& own = diagram.arrows[index];
    return fmt::format("id={}, weight={}, label={}", index,
                       own.goes_up || own.edge == EdgeId::None ? 1 : 8,
                       spacer(sizes.labels[index]));
  };
  const auto cycle = [&](size_t index) {
    return fmt::format("id={}, margin=16, label={}", index, spacer(sizes.captions[index]));
  };
  return "digraph {\n  graph [nodesep=0.45, ranksep=0.36];\n"
         "  node [shape=box, fixedsize=true, label=\"\"];\n  edge [arrowsize=1.1];\n" +
         statements(diagram, box, arrow, cycle) + "}\n";
}

/// Graphviz's y grows upwards.
QPointF point_of(const QString& text) {
  return {text.section(',', -2, -2).toDouble(), -text.section(',', -1).toDouble()};
}

QRectF centred(QSizeF size, const QJsonValue& centre) {
  QRectF rect({}, size);
  rect.moveCenter(point_of(centre.toString()));
  return rect;
}

/// `spline` is the arrow's tip after "e," or "s,", then the control points of Bézier curves.
Route route_of(const QString& spline, bool goes_up) {
  Route route;
  std::vector<QPointF> points;
  for (const QString& word : spline.section(';', 0, 0).split(' ', Qt::SkipEmptyParts)) {
    if (word.front().isLetter()) {
      route.tip = point_of(word);
    } else {
      points.push_back(point_of(word));
    }
  }
  if (goes_up) std::ranges::reverse(points);
  if (!points.empty()) route.line.moveTo(points.front());
  for (size_t at = 1; at + 2 < points.size(); at += 3)
    route.line.cubicTo(points[at], points[at + 1], points[at + 2]);
  return route;
}

/// Graphviz lets a cluster's own edges and labels stick out of it.
void enclose_cycles(const Diagram& diagram, Placement& placement) {
  for (size_t index = 0; index < diagram.arrows.size(); ++index) {
    const uint32_t cycle = diagram.boxes[diagram.arrows[index].from].cycle;
    if (!diagram.arrows[index].in_cycle || cycle == kNone) continue;
    const Route& route = placement.arrows[index];
    placement.cycles[cycle] |= (route.line.boundingRect() | route.label).adjusted(-12, 0, 12, 0);
  }
}

Result<Placement> read_placement(const std::string& json, const Diagram& diagram,
                                 const Sizes& sizes) {
  Placement placement{std::vector<QRectF>(diagram.boxes.size()),
                      std::vector<Route>(diagram.arrows.size()),
                      std::vector<QRectF>(diagram.cycles.size())};
  const QJsonObject graph = QJsonDocument::fromJson(QByteArray::fromStdString(json)).object();
  for (const auto value : graph["objects"].toArray()) {
    const QJsonObject object = value.toObject();
    const size_t index = object["id"].toString().toUInt();
    if (object.contains("bb") && index < placement.cycles.size()) {
      const QString corners = object["bb"].toString();
      placement.cycles[index] =
          QRectF(point_of(corners.section(',', 0, 1)), point_of(corners)).normalized();
    } else if (object.contains("pos") && index < placement.boxes.size()) {
      placement.boxes[index] = centred(sizes.boxes[index], object["pos"]);
    }
  }
  for (const auto value : graph["edges"].toArray()) {
    const QJsonObject edge = value.toObject();
    const size_t index = edge["id"].toString().toUInt();
    if (index >= placement.arrows.size()) continue;
    Route& route = placement.arrows[index];
    route = route_of(edge["pos"].toString(), diagram.arrows[index].goes_up);
    if (edge.contains("lp")) route.label = centred(sizes.labels[index], edge["lp"]);
  }
  enclose_cycles(diagram, placement);
  if (std::ranges::any_of(placement.boxes, &QRectF::isEmpty)) {
    return fail("Graphviz's `dot` gave a layout that cannot be read.",
                "Install Graphviz 2.40 or later (`sudo apt install graphviz`).");
  }
  return placement;
}

}  // namespace

Result<Placement> place(const Diagram& diagram, const Sizes& sizes, std::chrono::seconds time_limit,
                        Progress& progress) {
  const GraphvizUse use{.time_limit = time_limit,
                        .draw_less = "Fold the graph (View ▸ Fold All)",
                        .do_without = "read the references that the window lists"};
  return render_with_graphviz(skeleton(diagram, sizes), "json0", progress, use)
      .and_then([&](const std::string& json) { return read_placement(json, diagram, sizes); });
}

bool is_cut(const Arrow& arrow, std::span<const EdgeName> cuts) {
  return std::ranges::any_of(
      cuts, [&](const EdgeName& name) { return arrow.cuts == name || arrow.twin == name; });
}

std::string to_dot(const Diagram& diagram, const std::string& caption, size_t fix,
                   std::span<const EdgeName> cuts) {
  // In the order of Look.
  constexpr auto kShapes = std::to_array<std::string_view>(
      {"box3d", "ellipse", "hexagon", "cds", "box", "parallelogram", "tab", "octagon",
       "box, style=rounded", "box, style=dashed"});
  const auto box = [&](size_t index) {
    const Box& own = diagram.boxes[index];
    std::string text = own.title;
    if (!own.note.empty()) text += "\n" + own.note;
    if (!own.role.empty()) text += fmt::format("\n({})", own.role);
    return fmt::format("label={}, shape={}", dot_string(text), kShapes[raw(own.look)]);
  };
  const auto arrow = [&](size_t index) {
    const Arrow& own = diagram.arrows[index];
    const bool cut = is_cut(own, cuts);
    const bool marked = cut || own.is_in_fix(fix);
    std::string text = "label=" + dot_string(fmt::format("  {}{}{}", marked ? "✂ " : "", own.label,
                                                         cut ? " (cut)" : ""));
    if (marked) {
      text += R"(, color="#c81e1e", fontcolor="#c81e1e", penwidth=3)";
    } else if (own.in_cycle) {
      text += R"(, color="#c2570c", penwidth=2)";
    }
    if (own.is_inferred) return text + ", style=dotted";
    if (own.strength != Strength::Strong) text += ", style=dashed";
    return text;
  };
  const auto cycle = [&](size_t index) {
    return fmt::format(R"(color="#c2570c", style=rounded, label={})",
                       dot_string(diagram.cycles[index]));
  };
  return fmt::format(
      "digraph unpin {{\n  graph [fontname=Helvetica, labelloc=t, label={}];\n"
      "  node [fontname=Helvetica];\n  edge [fontname=Helvetica];\n{}}}\n",
      dot_string(caption), statements(diagram, box, arrow, cycle));
}

}  // namespace unpin::gui
