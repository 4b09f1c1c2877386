#include "report/html/html_host.h"

#include "base/text.h"
#include "report/gpu_wording.h"
#include "report/host_wording.h"

namespace unpin {
namespace {

Html breakdown_row(uint64_t whole, uint64_t bytes, const std::string& amount, uint32_t depth,
                   const Html& what, bool is_abnormal) {
  return html(R"(<tr><td class="size">{}<td class="share"><div class="bar {}">)"
              R"(<i style="width: {}%"></i></div><td style="padding-left: {}rem">{})"
              "\n",
              amount, is_abnormal ? "leak" : "held",
              static_cast<size_t>(100.0L * bytes / std::max({whole, bytes, uint64_t{1}})),
              size_t{depth} + 1, what);
}

}  // namespace

Html host_section(const HostReport& report) {
  Html causes;
  for (const HostCause& cause : report.causes)
    causes += html(R"(<p class="warning"><b>{}</b> {}</p>)", cause.summary, cause.remedy);
  if (report.causes.empty()) causes = html("<p>{}</p>", kNothingAbnormal);
  Html rows;
  for (const BreakdownLine& line : lines_worth_showing(report.lines)) {
    const bool is_abnormal = is_under_a_cause(report, line.id);
    rows += breakdown_row(report.resident_bytes, line.bytes.value_or(0), amount_of(line),
                          line.depth, html("{}", line.label), is_abnormal);
    for (const HostHolder& holder : report.holders) {
      if (holder.line != line.id) continue;
      rows += breakdown_row(report.resident_bytes, holder.bytes, format_bytes(holder.bytes),
                            line.depth + 1, html("<code>{}</code>", describe_holder(holder)),
                            is_abnormal);
    }
  }
  Html remarks;
  for (const std::string& remark : remarks_on(report)) remarks += html("{} ", remark);
  return html(R"(<h2>Host memory</h2>{}<div class="table" id="host"><table>
<tr><th class="size">Size<th>Share<th>What, and its largest holders
{}</table></div><p class="legend">{}</p>)",
              causes, rows, remarks);
}

}  // namespace unpin
