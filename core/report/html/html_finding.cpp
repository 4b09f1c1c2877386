#include "report/html/html_finding.h"

#include <absl/strings/escaping.h>

#include <array>

#include "analysis/diagnosis/holder_names.h"
#include "patch/diff.h"
#include "report/diagram/picture.h"
#include "report/growth_wording.h"
#include "report/native_wording.h"
#include "report/selection.h"
#include "report/source_excerpt.h"
#include "report/wording.h"

namespace unpin {
namespace {

class Traces {
 public:
  Traces(const Snapshot& snapshot, const Finding& finding)
      : snapshot_(snapshot), picture_(picture_of(snapshot, finding)) {}

  Html of(const Trace& trace) const {
    Html path;
    for (const Hop& hop : trace.path) path += html("{}{}", edge(hop, false), node(hop.to));
    if (trace.cycle.empty())
      return html(R"(<div class="trace">{}{}</div>)", node(trace.start), path);
    // The loop is drawn so that it ends at the node from which the path leaves.
    Html loop;
    for (const Hop& hop : trace.cycle) loop += html("{}{}", edge(hop, true), node(hop.to));
    return html(R"(<div class="trace"><div class="loop{}">{}</div>{}</div>)",
                trace.cycle.front().is_cut ? " cut" : "", loop, path);
  }

 private:
  Html node(NodeId id) const {
    constexpr std::array kLooks{"plain", "start", "cycle", "buffer"};
    const Picture::Node& node = picture_.nodes[picture_.index_of(id)];
    Html notes;
    for (const std::string& note : {node.note, node.role}) {
      if (!note.empty()) notes += html(" <small>{}</small>", note);
    }
    return html(R"(<div class="node {}"><span>{}</span>{}</div>)", kLooks[raw(node.look)],
                node.title, notes);
  }

  Html edge(const Hop& hop, bool in_cycle) const {
    constexpr std::array kLooks{"plain", "uncertain", "cycle", "cut"};
    return html(R"(<div class="edge {}">{}{}</div>)",
                kLooks[raw(look_of(snapshot_, hop, in_cycle))], hop.is_cut ? "✂ " : "",
                describe_hop(snapshot_, hop));
  }

  const Snapshot& snapshot_;
  Picture picture_;
};

Html fix_of(const Snapshot& snapshot, const Finding& finding, size_t number) {
  const Fix& fix = finding.fixes[number - 1];
  Html sites = fix.patch ? diff_of(*fix.patch) : Html();
  for (const Location& site : fix.sites()) sites += site_of(snapshot, site);
  return html(R"(<details class="fix"{}><summary><b>{}</b> {}</summary><p>{}</p>{}</details>)",
              number == 1 ? " open" : "", heading_of(number, fix), labels_of(finding, fix),
              fold_subscripts(fix.advice), sites);
}

Html owners_of(const Snapshot& snapshot, const Finding& finding) {
  constexpr size_t kMostSites = 3;
  const Fix& holders = finding.fixes.front();
  Html owners;
  for (const FixEdge& edge : holders.edges) owners += html("<li><code>{}</code>", edge.edges.label);
  Html sites;
  const std::vector<Location> all = holders.sites();
  for (const Location& site : std::span(all).first(std::min(kMostSites, all.size())))
    sites += site_of(snapshot, site);
  return html("<p>This looks like ordinary ownership, by:</p><ul>{}</ul><p>{}</p>{}", owners,
              worth_of_owner(finding), sites);
}

/// From the program's outermost frame down to the memory, as a trace goes.
Html stack_of(const Finding& finding) {
  Html nodes;
  if (finding.origin) {
    const std::vector<std::string> frames = describe_frames(*finding.origin);
    for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
      nodes +=
          html(R"(<div class="node plain"><span>{}</span></div><div class="edge plain">{}</div>)",
               *frame, frame + 1 == frames.rend() ? heading_of_origin(finding) : "calls");
    }
  }
  for (const std::string& kind : describe_blocks(finding))
    nodes += html(R"(<div class="node buffer"><span>{}</span></div>)", kind);
  return nodes.markup.empty() ? Html() : html(R"(<div class="trace">{}</div>)", nodes);
}

/// As an image, in which nothing can run.
Html graph_of(const std::string& svg) {
  if (svg.empty()) return {};
  return html(R"(<details class="graph"><summary>As one graph</summary>)"
              R"(<img alt="The same traces as a graph" src="data:image/svg+xml;base64,{}">)"
              "</details>",
              absl::Base64Escape(svg));
}

}  // namespace

Html site_of(const Snapshot& snapshot, const Location& site) {
  const Result<std::vector<SourceLine>> excerpt = source_around(site, snapshot.process.captured_at);
  Html lines;
  for (const auto& [number, text] : excerpt.value_or(std::vector<SourceLine>())) {
    lines += html(R"(<{0} data-line="{1}">{2}</{0}>)", number == site.line ? "mark" : "span",
                  number, text);
  }
  return html(R"(<figure><figcaption>{}:{}</figcaption>{}</figure>)", site.file, site.line,
              excerpt ? html("<pre>{}</pre>", lines) : html("<p>{}</p>", excerpt.error().cause));
}

Html diff_of(const Patch& patch) {
  Html lines;
  for (const std::string& line : readable_diff(patch)) {
    const bool is_header = line.starts_with("--- ") || line.starts_with("+++ ") || line[0] == '@';
    const std::string_view tag = is_header        ? "i"
                                 : line[0] == '+' ? "ins"
                                 : line[0] == '-' ? "del"
                                                  : "b";
    lines += html("<{0}>{1}\n</{0}>", tag, line);
  }
  return html(R"(<pre class="diff">{}</pre><p>{}</p>)", lines, remarks_on(patch));
}

Html trace_of(const Snapshot& snapshot, const Trace& trace) {
  return Traces(snapshot, {.traces = {trace}}).of(trace);
}

Html verdict_badge(const Finding& finding) {
  return html(R"(<span class="badge {}">{}</span>)", to_string(finding.verdict),
              verdict_of(finding));
}

Html labels_of(const Finding& finding, const Fix& fix) {
  if (fix.edges.empty()) return html("{}", fix_without_edges(finding));
  return html("<code>{}</code>", edges_of(finding, fix));
}

Html finding_card(const Snapshot& snapshot, const Finding& finding, size_t number,
                  const std::string& svg) {
  const Traces painter(snapshot, finding);
  Html traces = stack_of(finding);
  for (const Trace& trace : shown_traces(finding)) traces += painter.of(trace);
  Html growth;
  for (const std::string& line :
       finding.growth ? describe_growth(finding) : std::vector<std::string>())
    growth += html(R"(<p class="rate">{}</p>)", line);
  Html fixes = is_owner(finding) ? owners_of(snapshot, finding) : Html();
  for (size_t index = 0; index < (is_owner(finding) ? 0 : finding.fixes.size()); ++index)
    fixes += fix_of(snapshot, finding, index + 1);
  if (finding.fixes.empty() && finding.verdict != Verdict::Held)
    fixes = html("<p>unpin has no fix to offer for this one.</p>");
  for (const std::string& note : notes_on(finding)) fixes += html("<p>{}</p>", note);
  // An ordinary owner needs no proof, so it starts closed.
  return html(R"(<details class="finding {0}"{2}>
<summary><span class="number">#{1}</span> {3} <h3>{4}</h3> <span class="nature">{5}</span></summary>
<div class="body" id="finding-{1}"><div class="traces">{6}</div>
<div class="fixes">{10}{7}</div></div>
{8}<p class="signature">Signature <code>{9}</code></p></details>
)",
              to_string(finding.verdict), number, finding.verdict == Verdict::Held ? "" : " open",
              verdict_badge(finding), amount_of(snapshot, finding), nature_of(snapshot, finding),
              traces, fixes, graph_of(svg), finding.signature, growth);
}

}  // namespace unpin
