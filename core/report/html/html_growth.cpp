#include "report/html/html_growth.h"

#include <array>

#include "base/text.h"
#include "report/growth_chart.h"
#include "report/steps_report.h"

namespace unpin {
namespace {

// In the units of the picture's viewBox.
constexpr size_t kPlotLeft = 80, kPlotWidth = 990, kPlotTop = 16, kPlotHeight = 220;
constexpr size_t kPlotBottom = kPlotTop + kPlotHeight;

class GrowthPlot {
 public:
  GrowthPlot(std::span<const Step> steps, const Chart& chart) : steps_(steps), chart_(chart) {}

  Html axes() const {
    constexpr size_t kRoomForNumber = 70;
    Html marks;
    for (const Tick& tick : chart_.ticks) {
      marks += html(
          R"(<path class="rule" d="M{0} {1}h{2}"/><text class="tick" x="{3}" y="{4}">{5}</text>)",
          kPlotLeft, y_of(tick.value), kPlotWidth, kPlotLeft - 12, y_of(tick.value) + 4,
          tick.label);
    }
    for (size_t step = 0, free_from = 0; step < steps_.size(); ++step) {
      if (x_of(step) < free_from) continue;
      free_from = x_of(step) + kRoomForNumber;
      marks += html(R"(<text x="{}" y="{}">{}{}</text>)", x_of(step), kPlotBottom + 24,
                    step == 0 ? "step " : "", format_count(steps_[step].number));
    }
    return marks;
  }

  Html line(size_t index, std::string_view colour) const {
    const ChartLine& line = chart_.lines[index];
    std::string points;
    for (size_t step = 0; step < line.values.size(); ++step)
      points += fmt::format("{},{} ", x_of(step), y_of(line.values[step]));
    return html(
        R"(<polyline points="{}" style="stroke: {}; stroke-width: {}"><title>{}</title></polyline>)",
        points, colour, size_t{line.width}, line.name);
  }

  /// A mark on the axis for each snapshot, which tells its figures under the pointer.
  Html snapshots() const {
    constexpr size_t kMostMarks = 200;
    Html marks;
    for (size_t step = 0; step < steps_.size(); step += 1 + steps_.size() / kMostMarks) {
      marks += html(R"(<circle cx="{}" cy="{}" r="3"><title>{}</title></circle>)", x_of(step),
                    kPlotBottom + 7, describe_last_step(steps_.first(step + 1)));
    }
    return marks;
  }

 private:
  size_t x_of(size_t step) const {
    return kPlotLeft + static_cast<size_t>(kPlotWidth * place_of(steps_, step));
  }
  size_t y_of(int64_t value) const {
    return kPlotBottom - static_cast<size_t>(kPlotHeight * chart_.height_of(value));
  }

  std::span<const Step> steps_;
  const Chart& chart_;
};

std::string_view colour_of_line(const Chart& chart, size_t index) {
  constexpr std::array kOfTotals{"#60a5fa", "#2dd4bf", "#94a3b8", "#a3e635"};
  constexpr std::array kOfFindings{"var(--leak)", "var(--suspect)", "#a855f7"};
  const auto totals =
      static_cast<size_t>(std::ranges::count(chart.lines, false, &ChartLine::is_finding));
  return index < totals ? kOfTotals[index % kOfTotals.size()]
                        : kOfFindings[(index - totals) % kOfFindings.size()];
}

}  // namespace

Html growth_section(const GrowthReport& report) {
  constexpr size_t kMostFindings = 3;
  constexpr int kTicks = 6;
  const std::span<const Step> steps = from_baseline(report.steps);
  if (steps.size() < 2) return {};
  std::vector<const Finding*> findings;
  for (const Finding& finding : report.findings) {
    if (finding.verdict != Verdict::Held && !finding.is_minor && findings.size() < kMostFindings)
      findings.push_back(&finding);
  }
  const Measure measure = telling_measure(steps);
  const Chart chart = make_chart(steps, measure, findings, kTicks);
  const GrowthPlot plot(steps, chart);
  Html lines, key;
  for (size_t index = 0; index < chart.lines.size(); ++index) {
    lines += plot.line(index, colour_of_line(chart, index));
    key += html(R"(<span style="--verdict: {}">{}</span> )", colour_of_line(chart, index),
                chart.lines[index].name);
  }
  return html(R"(<figure class="growth" id="growth"><h3>{0}</h3><p class="key">{1}</p>)"
              R"(<svg viewBox="0 0 1100 270" role="img" aria-label="{0}, over the steps">{2}{3}{4})"
              "</svg></figure>\n",
              kMeasures[raw(measure)], key, plot.axes(), lines, plot.snapshots());
}

}  // namespace unpin
