#include "report/html/html_peak.h"

#include "base/text.h"
#include "report/html/html_finding.h"
#include "report/peak_wording.h"
#include "report/wording.h"

namespace unpin {
namespace {

constexpr size_t kChartHeight = 1000;

std::string css_colour(const PeakReport& report, size_t band) {
  return fmt::format("#{:06x}", colour_of_band(report, band));
}

size_t height_of(uint64_t bytes, uint64_t top) {
  return static_cast<size_t>(static_cast<long double>(kChartHeight) * bytes /
                             std::max({top, bytes, uint64_t{1}}));
}

/// Each band is drawn down to the axis, from the highest, so the next covers the rest of it.
Html bands_of(const PeakReport& report, const Curve& curve, uint64_t top) {
  std::vector<uint64_t> sums(Curve::kColumns);
  Html shapes;
  for (size_t band = 0; band < curve.bands.size(); ++band) {
    std::string path = fmt::format("M0 {}", kChartHeight);
    for (size_t column = 0, last = SIZE_MAX; column < sums.size(); ++column) {
      const size_t y = kChartHeight - height_of(sums[column] += curve.bands[band][column], top);
      if (std::exchange(last, y) != y) path += fmt::format("H{}V{}", column, y);
    }
    path += fmt::format("H{}V{}Z", sums.size(), kChartHeight);
    shapes = html(R"(<a href="#holder-{}"><path d="{}" fill="{}"><title>{}</title></path></a>{})",
                  band, path, css_colour(report, band), name_of_band(report, band), shapes);
  }
  return shapes;
}

Html chart_of(const PeakReport& report, const Curve& curve, uint64_t top) {
  const size_t left = size_t{100} * curve.column_of_high / Curve::kColumns;
  return html(
      R"(<div class="chart"><div class="plot"><svg viewBox="0 0 {0} {1}" preserveAspectRatio="none" )"
      R"(role="img" aria-label="Memory over the run">{2}<path class="mark" d="M{3}.5 {1}V{4}H0H{0}"/></svg>)"
      R"(<b class="{5}" style="left: {6}%; bottom: {7}%">peak {8}</b></div><p class="legend">→ {9}</p></div>)",
      size_t{Curve::kColumns}, kChartHeight, bands_of(report, curve, top),
      size_t{curve.column_of_high}, kChartHeight - height_of(curve.high, top),
      left > 50 ? "late" : "", left, height_of(curve.high, top) / 10, format_bytes(curve.high),
      kPeakAxis);
}

Html charts_of(const Snapshot& snapshot, const PeakReport& report) {
  const Curve whole = curve_of(snapshot, report);
  Html choices = html(R"(<input type="radio" name="cut" id="cut-0" checked>)"
                      R"(<label for="cut-0">As it ran</label>{})",
                      chart_of(report, whole, whole.high));
  for (size_t index = 0; index < report.fixes.size(); ++index) {
    choices +=
        html(R"(<input type="radio" name="cut" id="cut-{0}">)"
             R"(<label for="cut-{0}">✂ With fix {0}</label>{1})",
             index + 1, chart_of(report, curve_of(snapshot, report, {&index, 1}), whole.high));
  }
  Html key;
  for (size_t band = 0; band < report.bands; ++band) {
    key += html(R"(<a href="#holder-{}" style="--verdict: {}"><span>{}</span></a> )", band,
                css_colour(report, band), name_of_band(report, band));
  }
  return html(R"(<div class="timeline" id="timeline">{}<p class="key">{}</p></div>)", choices, key);
}

Html fix_card(const Snapshot& snapshot, const PeakReport& report, size_t index) {
  const PeakFix& fix = report.fixes[index];
  Html source = fix.fix.patch ? diff_of(*fix.fix.patch) : Html();
  for (const Location& site : fix.fix.sites()) source += site_of(snapshot, site);
  return html(
      R"(<details class="finding suspect"{}><summary><h3>Fix {} {}</h3> <code>{}</code></summary>)"
      R"(<div class="body"><div class="traces">{}</div><div><p>{} {}</p>{}</div></div></details>)",
      index == 0 ? " open" : "", index + 1, effect_of(report, fix), labels_of(fix),
      fix.trace ? trace_of(snapshot, *fix.trace) : Html(), fix.fix.advice, why_less(report, fix),
      source);
}

/// A band's link opens its card, since the target is inside it.
Html holder_card(const Snapshot& snapshot, const PeakReport& report, size_t index) {
  const PeakHolder& holder = report.holders[index];
  return html(
      R"(<details class="finding" style="--verdict: {}"><summary><h3>{}</h3> <code>{}</code>)"
      R"(</summary><div class="body" id="holder-{}"><div class="traces">{}</div><div>{}</div></div>)"
      "</details>\n",
      css_colour(report, index), format_bytes(holder.bytes), holder.name, index,
      holder.trace ? trace_of(snapshot, *holder.trace) : html("<p>No object has it.</p>"),
      holder.allocated_at ? html("<p>Made at</p>{}", site_of(snapshot, *holder.allocated_at))
                          : Html());
}

Html shares_of(std::string_view title, std::span<const PeakShare> shares, uint64_t whole) {
  constexpr size_t kMostShares = 8;
  Html rows;
  for (const PeakShare& share : shares.first(std::min(shares.size(), kMostShares))) {
    rows += html("<p><b>{}</b> {} <small>{}{}</small></p>", format_bytes(share.bytes), share.name,
                 percentage(share.bytes, whole),
                 share.allocated_at ? " · made at " + short_location(*share.allocated_at) : "");
  }
  return shares.empty() ? Html() : html(R"(<div class="device"><h3>{}</h3>{}</div>)", title, rows);
}

}  // namespace

Html peak_section(const Snapshot& snapshot, const PeakReport& report) {
  constexpr size_t kMostHolderCards = 20;
  Html notes, fixes, holders;
  for (const std::string& warning : report.warnings)
    notes += html(R"(<p class="warning">{}</p>)", warning);
  for (size_t index = 0; index < report.fixes.size(); ++index)
    fixes += fix_card(snapshot, report, index);
  if (report.fixes.empty()) fixes = html("<p>{}</p>", nothing_needless(report));
  for (size_t index = 0; index < std::min(report.holders.size(), kMostHolderCards); ++index)
    holders += holder_card(snapshot, report, index);
  return html(
      R"(<h2>{}: {}{}</h2>{}{}<div class="devices">{}{}</div>{}<h2>Holders at that moment</h2>{})",
      report.is_failure ? "Out of memory" : "Peak", headline_of(report),
      report.line ? ", at " + short_location(*report.line) : "", notes,
      report.has_history ? charts_of(snapshot, report) : Html(),
      shares_of("By role", report.roles, report.snapshot_bytes),
      shares_of("By module", report.modules, report.snapshot_bytes), fixes, holders);
}

}  // namespace unpin
