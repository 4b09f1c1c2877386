#include "analysis/growth/growth_report.h"

#include <fmt/format.h>

#include "analysis/diagnose.h"
#include "analysis/diagnosis/finding_order.h"
#include "analysis/diagnosis/holder_names.h"
#include "analysis/diagnosis/verdict.h"
#include "analysis/growth/doubts.h"
#include "analysis/growth/finding_growth.h"
#include "analysis/growth/growing_objects.h"
#include "analysis/growth/native_growth.h"
#include "analysis/growth/turnover.h"
#include "base/text.h"

namespace unpin {
namespace {

bool grows(const Finding& finding) { return is_leak(finding.growth->trend); }

bool share_an_edge(const Fix& one, const Fix& other) {
  const auto key = [](const FixEdge& edge) { return key_of(edge.edges); };
  return std::ranges::any_of(one.edges, [&](const FixEdge& edge) {
    return std::ranges::count(other.edges, key(edge), key) != 0;
  });
}

bool share_a_cut(const Finding& one, const Finding& other) {
  if (one.fixes.empty() || other.fixes.empty()) return one.signature == other.signature;
  return share_an_edge(one.fixes.front(), other.fixes.front());
}

/// Whether `other` is only the newest of a leak's buffers, which a variable holds as well.
bool is_tail_of(const Finding& leak, const Finding& other) {
  return grows(leak) && leak.bytes != 0 && !grows(other) && !other.fixes.empty() &&
         std::ranges::any_of(
             leak.fixes, [&](const Fix& fix) { return share_an_edge(fix, other.fixes.front()); });
}

std::vector<NodeId> nodes_of(const std::vector<GrowingPlace>& places) {
  std::vector<NodeId> nodes;
  for (const GrowingPlace& place : places) {
    nodes.insert(nodes.end(), place.samples.begin(), place.samples.end());
    nodes.insert(nodes.end(), place.named_samples.begin(), place.named_samples.end());
    if (place.container != NodeId::None) nodes.push_back(place.container);
  }
  return nodes;
}

class GrowthJudge {
 public:
  GrowthJudge(const Series& series, const GrowthOptions& options, Progress& progress)
      : series_(series),
        snapshot_(series.last()),
        options_(options),
        places_(find_growing_places(series, options.leaks.min_bytes)),
        retention_(snapshot_, progress, nodes_of(places_)),
        report_{{},
                series.steps(),
                series.steps().back().number - series.judged_steps().front().number} {}

  GrowthReport run() && {
    static_cast<LeakReport&>(report_) = diagnose(
        retention_,
        {.min_bytes = options_.leaks.min_bytes, .all = true, .hindsight = &series_.hindsight()},
        [&](std::vector<Finding>& findings) { add_growth(findings); });
    for (Finding& finding : report_.findings) forecast(finding);
    rename_changes();
    add_past_sawteeth();
    report_.unit = options_.unit;
    for (Finding& finding : report_.findings) finding.growth->unit = options_.unit;
    warn();
    fold();
    rank_by_growth(snapshot_, report_.findings);
    if (options_.only == Only::Everything)
      std::ranges::move(doubts_about(series_, report_, options_.leaks.min_bytes),
                        std::back_inserter(report_.doubts));
    return std::move(report_);
  }

 private:
  void add_growth(std::vector<Finding>& findings) {
    for (Finding& finding : findings) finding.growth = growth_of(series_, finding);
    for (const GrowingPlace& place : places_) add(place, findings);
    std::vector<const Finding*> leaks;
    for (const Finding& finding : findings) {
      if (grows(finding)) leaks.push_back(&finding);
    }
    for (Finding& finding : findings) {
      if (std::ranges::any_of(leaks,
                              [&](const Finding* leak) { return is_tail_of(*leak, finding); }))
        finding.growth->trend = Trend::Flat;
      finding.is_working_memory = turns_over_in_calls(series_, finding);
      judge_by_growth(snapshot_, options_, report_.judged_steps, finding);
    }
    for (Finding& finding : findings) {
      if (!grows(finding) || !may_follow_another_leak(finding, findings)) continue;
      finding.is_minor = true;
      finding.verdict = verdict_on(snapshot_, finding);
    }
  }

  /// The growing finding whose buffers these objects hold.
  Finding* finding_behind(const GrowingPlace& place, std::vector<Finding>& findings) {
    for (Finding& finding : findings) {
      if (finding.bytes + finding.native_bytes == 0 || finding.targets.empty() || !grows(finding))
        continue;
      const auto is_at_place = [&](NodeId node) {
        return std::ranges::binary_search(place.buffers, node);
      };
      if (std::ranges::any_of(finding.targets, is_at_place)) return &finding;
      const auto [entry, is_new] = holders_.try_emplace(finding.signature);
      if (is_new) entry->second = retention_.region_of(finding.targets).nodes;
      const auto holds = [&, &nodes = entry->second](NodeId node) {
        return std::ranges::binary_search(nodes, node);
      };
      if (std::ranges::any_of(place.samples, holds)) return &finding;
    }
    return nullptr;
  }

  void add(const GrowingPlace& place, std::vector<Finding>& findings) {
    std::optional<Finding> explained = explain(retention_, place);
    if (!explained) return;
    Finding& plain = *explained;
    const auto same = std::ranges::find_if(findings, [&](const Finding& known) {
      return grows(known) && known.kind == plain.kind && share_a_cut(known, plain);
    });
    Finding* known = same != findings.end() ? &*same : finding_behind(place, findings);
    if (known == nullptr) {
      take_buffers(place, plain, findings);
      const PlaceId counted = plain.first_edge() != nullptr && plain.first_edge()->edges.numbered
                                  ? place.under_new_names
                                  : place.head;
      plain.instances = series_.census().places()[counted].tally.*
                        (place.container == NodeId::None ? &Tally::items : &Tally::entries);
      findings.push_back(std::move(plain));
      return;
    }
    // Objects were once found only by their number, and had that finding's name.
    if (known->bytes == 0 && known->native_bytes != 0) {
      known->former_signatures.push_back(plain.signature);
      std::ranges::move(plain.former_signatures, std::back_inserter(known->former_signatures));
      if (!plain.fixes.empty()) known->former_fixes.push_back(plain.fixes.front().labels());
    }
    known->objects += plain.objects;
    known->object_bytes += plain.object_bytes;
    known->growth->objects += place.growth.objects;
    known->growth->object_bytes += place.growth.object_bytes;
  }

  /// Moves the buffers at a place into its finding. Where a program makes a new name at each step,
  /// each of them would otherwise be a finding of its own.
  void take_buffers(const GrowingPlace& place, Finding& plain, std::vector<Finding>& findings) {
    std::vector<NodeId> buffers;
    const size_t taken = std::erase_if(findings, [&](const Finding& other) {
      if (place.growth.bytes <= 0 || other.bytes == 0 ||
          !std::ranges::includes(place.buffers, other.targets))
        return false;
      buffers.insert(buffers.end(), other.targets.begin(), other.targets.end());
      return true;
    });
    plain.bytes = buffer_bytes(snapshot_, buffers);
    plain.devices = bytes_by_device(snapshot_, buffers);
    plain.growth->adds_buffers = taken != 0;
    plain.growth->peak_bytes = plain.bytes;
    if (taken == 0) plain.growth->bytes = 0;
  }

  /// Estimates how many more steps it takes to fill a device or the host.
  void forecast(Finding& finding) const {
    Growth& growth = *finding.growth;
    if (!grows(finding)) return;
    const auto consider = [&](std::string_view device, std::optional<uint64_t> room, double rate) {
      if (!room || rate <= 0) return;
      const auto steps = static_cast<uint64_t>(static_cast<double>(*room) / rate);
      if (growth.steps_until_full && *growth.steps_until_full <= steps) return;
      growth.fills = device;
      growth.steps_until_full = steps;
    };
    double on_host = growth.object_bytes + growth.native_bytes;
    for (const DeviceBytes& part : finding.devices) {
      const std::string_view device = snapshot_.strings[part.device];
      const double rate = growth.bytes * static_cast<double>(part.bytes) /
                          static_cast<double>(std::max<uint64_t>(finding.bytes, 1));
      if (is_host(snapshot_, part.device)) {
        on_host += rate;
      } else if (const std::optional<uint64_t> size = device_capacity(snapshot_, device)) {
        const uint64_t tensors = std::min(*size, series_.steps().back().bytes_on(device));
        consider(device, snapshot_.gpu->room_on(device).value_or(*size - tensors), rate);
      }
    }
    consider("cpu", options_.host_room, on_host);
  }

  /// Each step named its changes before the later ones showed which edge to cut.
  void rename_changes() {
    for (Step& step : report_.steps) {
      for (Change& change : step.changes) {
        const auto own = std::ranges::find(report_.findings, change.signature, &Finding::signature);
        if (own == report_.findings.end()) continue;
        change.label = holder_of(*own);
        change.brief_label = brief_holder_of(*own);
      }
    }
  }

  /// The last snapshot may have caught a sawtooth at zero.
  void add_past_sawteeth() {
    for (const auto& [key, peak] : series_.peaks()) {
      if (series_.by_signature().latest().contains(key) || peak.is_native()) continue;
      Finding finding = peak;
      finding.bytes = 0;
      finding.growth = growth_of(series_, finding);
      const bool is_listed = std::ranges::any_of(report_.findings, [&](const Finding& known) {
        return rises_repeatedly(known.growth->trend) && share_a_cut(known, finding);
      });
      if (finding.growth->trend != Trend::Sawtooth || is_listed) continue;
      finding.is_working_memory = turns_over_in_calls(series_, finding);
      finding.verdict = verdict_on(snapshot_, finding);
      finding.is_minor = finding.growth->peak_bytes < options_.leaks.min_bytes;
      report_.findings.push_back(std::move(finding));
    }
  }

  void warn() {
    report_.warnings.insert(report_.warnings.end(), series_.warnings().begin(),
                            series_.warnings().end());
    const size_t snapshots = series_.judged_steps().size();
    if (snapshots == 1) {
      report_.warnings.emplace_back("No step followed the warm-up, so growth could not be judged.");
    } else if (snapshots == 2 && options_.only != Only::Cycles) {
      report_.warnings.emplace_back(
          "Growth was judged from two snapshots, and a cache that fills looks the same. Take "
          "more.");
    }
    std::vector<Point> total;
    for (const Step& step : series_.judged_steps()) {
      total.push_back({step.number});
      for (const Step::Device& device : step.devices) total.back().value += device.bytes;
    }
    double rate = judge(total).per_step;
    for (const Finding& finding : report_.findings) rate -= 2 * finding.growth->bytes;
    if (rate > 0 && rate * static_cast<double>(report_.judged_steps) >=
                        static_cast<double>(options_.leaks.min_bytes)) {
      report_.warnings.push_back(fmt::format(
          "Buffers grow by {} {} in all, but no one holder does. The steps list "
          "what each added.",
          format_bytes(static_cast<uint64_t>(report_.unit.from_steps(judge(total).per_step))),
          report_.unit.words()));
    }
  }

  bool is_wanted(const Finding& finding) const {
    switch (options_.only) {
      case Only::Objects: return grows(finding) && !finding.is_native();
      case Only::Tensors: return grows(finding) && finding.growth->bytes > 0;
      case Only::Cycles: return grows(finding) && is_dead_cycle(finding.kind);
      case Only::Everything: break;
    }
    return true;
  }

  void fold() {
    std::erase_if(report_.findings, [&](const Finding& finding) {
      if (!is_wanted(finding)) {
        std::erase(report_.warnings, finding.warning);
        return true;
      }
      const bool waits = awaits_collector(snapshot_, finding);
      if (!finding.is_minor || options_.leaks.all || (grows(finding) && !waits)) return false;
      report_.folded.add(finding);
      return true;
    });
  }

  const Series& series_;
  const Snapshot& snapshot_;
  const GrowthOptions& options_;
  std::vector<GrowingPlace> places_;
  RetentionGraph retention_;
  GrowthReport report_;
  std::map<std::string, std::vector<NodeId>> holders_;  // by signature
};

}  // namespace

GrowthReport judge_growth(const Series& series, const GrowthOptions& options, Progress& progress) {
  return GrowthJudge(series, options, progress).run();
}

}  // namespace unpin
