#include "analysis/growth/growth_report.h"

#include <fmt/format.h>

#include "analysis/fixes/advice.h"
#include "analysis/growth/growing_objects.h"
#include "analysis/growth/verdict.h"
#include "base/text.h"

namespace unpin {
namespace {

bool grows(const Finding& finding) { return is_leak(finding.growth->trend); }

bool share_an_edge(const Fix& one, const Fix& other) {
  const auto key = [](const FixEdge& edge) { return key_of(edge); };
  return std::ranges::any_of(one.edges, [&](const FixEdge& edge) {
    return std::ranges::count(other.edges, key(edge), key) != 0;
  });
}

bool share_a_cut(const Finding& one, const Finding& other) {
  if (one.fixes.empty() || other.fixes.empty()) return one.signature == other.signature;
  return share_an_edge(one.fixes.front(), other.fixes.front());
}

/// The newest of a leak's buffers, which a variable holds too, is no news of its own.
bool is_tail_of(const Finding& leak, const Finding& other) {
  return grows(leak) && leak.bytes != 0 && !grows(other) && !other.fixes.empty() &&
         std::ranges::any_of(
             leak.fixes, [&](const Fix& fix) { return share_an_edge(fix, other.fixes.front()); });
}

std::vector<NodeId> nodes_of(const std::vector<GrowingPlace>& places) {
  std::vector<NodeId> nodes;
  for (const GrowingPlace& place : places) {
    nodes.insert(nodes.end(), place.samples.begin(), place.samples.end());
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
        places_(find_growing_places(series)),
        retention_(snapshot_, progress, nodes_of(places_)),
        report_{find_leaks(retention_, {.min_bytes = options.leaks.min_bytes, .all = true}),
                series.steps(),
                series.steps().back().number - series.judged_steps().front().number} {}

  GrowthReport run() && {
    for (Finding& finding : report_.findings) finding.growth = growth_of(series_, finding);
    for (const GrowingPlace& place : places_) add(place);
    for (Finding& finding : report_.findings) {
      if (std::ranges::any_of(report_.findings,
                              [&](const Finding& leak) { return is_tail_of(leak, finding); }))
        finding.growth->trend = Trend::Flat;
      give_verdict(snapshot_, options_, report_.judged_steps, finding);
      foresee(finding);
    }
    advise(snapshot_, report_.findings);
    add_past_sawteeth();
    warn();
    fold();
    rank();
    return std::move(report_);
  }

 private:
  /// The growing finding whose buffers these objects hold.
  Finding* finding_behind(const GrowingPlace& place) {
    for (Finding& finding : report_.findings) {
      if (finding.bytes == 0 || !grows(finding)) continue;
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

  void add(const GrowingPlace& place) {
    std::optional<Finding> diagnosed = diagnose(retention_, place);
    if (!diagnosed) return;
    Finding& plain = *diagnosed;
    const auto same = std::ranges::find_if(report_.findings, [&](const Finding& known) {
      return grows(known) && known.kind == plain.kind && share_a_cut(known, plain);
    });
    Finding* known = same != report_.findings.end() ? &*same : finding_behind(place);
    if (known == nullptr) {
      take_buffers(place, plain);
      plain.instances = series_.census().places()[place.head].tally.*
                        (place.container == NodeId::None ? &Tally::items : &Tally::entries);
      report_.findings.push_back(std::move(plain));
      return;
    }
    known->objects += plain.objects;
    known->object_bytes += plain.object_bytes;
    known->growth->objects += place.growth.objects;
    known->growth->object_bytes += place.growth.object_bytes;
  }

  /// Under names that are made at each step, each buffer has a holder and a finding of its own.
  void take_buffers(const GrowingPlace& place, Finding& plain) {
    std::vector<NodeId> buffers;
    const size_t taken = std::erase_if(report_.findings, [&](const Finding& other) {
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

  void foresee(Finding& finding) const {
    Growth& growth = *finding.growth;
    if (!grows(finding)) return;
    const auto consider = [&](std::string_view device, std::optional<uint64_t> room, double rate) {
      if (!room || rate <= 0) return;
      const auto steps = static_cast<uint64_t>(static_cast<double>(*room) / rate);
      if (growth.steps_until_full && *growth.steps_until_full <= steps) return;
      growth.fills = device;
      growth.steps_until_full = steps;
    };
    double on_host = growth.object_bytes;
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

  /// The last snapshot may have caught a sawtooth at zero.
  void add_past_sawteeth() {
    for (const auto& [key, peak] : series_.peaks()) {
      if (series_.by_signature().latest().contains(key)) continue;
      Finding finding = peak;
      finding.bytes = 0;
      finding.growth = growth_of(series_, finding);
      const bool is_listed = std::ranges::any_of(report_.findings, [&](const Finding& known) {
        return known.growth->trend >= Trend::Sawtooth && share_a_cut(known, finding);
      });
      if (finding.growth->trend != Trend::Sawtooth || is_listed) continue;
      finding.verdict = finding.kind == Kind::Retained ? Verdict::Held : Verdict::Suspect;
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
      report_.warnings.push_back(
          fmt::format("Buffers grow by {} a step in all, but no one holder does. The steps list "
                      "what each added.",
                      format_bytes(static_cast<uint64_t>(judge(total).per_step))));
    }
  }

  bool is_wanted(const Finding& finding) const {
    switch (options_.only) {
      case Only::Objects: return grows(finding);
      case Only::Tensors: return grows(finding) && finding.growth->bytes > 0;
      case Only::Cycles: return grows(finding) && finding.kind < Kind::Retained;
      case Only::Everything: break;
    }
    return true;
  }

  void fold() {
    std::erase_if(report_.findings, [&](const Finding& finding) {
      if (!is_wanted(finding)) {
        std::erase_if(report_.warnings, [&](const std::string& warning) {
          return warning.starts_with("Finding " + finding.signature);
        });
        return true;
      }
      const bool waits = awaits_collector(snapshot_, finding);
      if (!finding.is_minor || options_.leaks.all || (grows(finding) && !waits)) return false;
      LeakReport::Folded& folded = report_.folded;
      folded.bytes += finding.bytes;
      if (finding.bytes != 0) {
        ++folded.findings;
      } else if (!finding.targets.empty()) {
        (finding.kind == Kind::Refcount ? folded.lost_counts : folded.empty_cycles) +=
            finding.instances;
      }
      return true;
    });
  }

  // find_leaks has ranked by size; what grows goes before what does not.
  void rank() {
    std::ranges::stable_sort(report_.findings, {}, [&](const Finding& finding) {
      const Growth& growth = *finding.growth;
      const bool on_device =
          !finding.devices.empty() && !is_host(snapshot_, finding.devices[0].device);
      const bool only_objects = growth.bytes < growth.object_bytes || growth.peak_bytes == 0;
      const double rate = grows(finding) ? growth.bytes + growth.object_bytes + growth.entries : 0;
      return std::tuple(finding.is_minor, finding.verdict, only_objects,
                        growth.trend < Trend::Sawtooth, rate > 0 && !on_device, -rate);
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
