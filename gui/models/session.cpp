#include "models/session.h"

#include <fmt/format.h>

#include "analysis/retention/describe.h"
#include "analysis/review/suppressions.h"
#include "base/text.h"
#include "models/strings.h"
#include "snapshot/file/snapshot_file.h"

namespace unpin::gui {
namespace {

using Lane = Jobs::Lane;

constexpr auto kOpen = "open", kList = "list", kWhy = "why", kPredict = "predict", kSave = "save";

bool has(const std::vector<EdgeName>& names, const EdgeName& name) {
  return std::ranges::find(names, name) != names.end();
}

Session::Listed share(Listing listing) { return std::make_shared<Listing>(std::move(listing)); }

}  // namespace

class Session::CutCommand final : public QUndoCommand {
 public:
  CutCommand(Session& session, std::vector<EdgeName> after, const QString& text)
      : QUndoCommand(text), session_(session), before_(session.cuts_), after_(std::move(after)) {}

  void undo() override { session_.set_cuts(before_); }
  void redo() override { session_.set_cuts(after_); }

 private:
  Session& session_;
  std::vector<EdgeName> before_;
  std::vector<EdgeName> after_;
};

Session::Session() {
  connect(&jobs_, &Jobs::failed, this, &Session::failed);
  connect(&jobs_, &Jobs::abandoned, this, &Session::return_to_shown_step);
  connect(this, &Session::failed, this, &Session::return_to_shown_step);
}

Session::~Session() = default;

bool Session::is_opening() const { return jobs_.is_running(kOpen); }

void Session::open(const Source& source) {
  const auto work = [source] {
    return read_source(source, Jobs::progress()).map([](Snapshot&& snapshot) {
      const auto shared = std::make_shared<const Snapshot>(std::move(snapshot));
      return list_findings(
          std::make_shared<Analysis>(shared, std::span<const NodeId>(), Jobs::progress()), {});
    });
  };
  load(work, [this, source](const Listed& findings) { start_on(source, findings); });
}

void Session::load(std::function<Result<Listing>()> work, std::function<void(const Listed&)> done,
                   bool all) {
  // Not on the RetentionGraph's lane: the new RetentionGraph is no one else's yet, and need not
  // wait for the old.
  jobs_.start(
      kOpen, Lane::Free,
      [work = std::move(work), suppressions = suppressions_, all] {
        return work().map([&](Listing&& findings) {
          return share(as_listed(std::move(findings), suppressions, all));
        });
      },
      [this, done = std::move(done)](const Result<Listed>& findings) {
        if (!findings) return Q_EMIT failed(findings.error());
        jobs_.drop_all();
        done(*findings);
      });
}

void Session::start_on(const Source& source, const Listed& findings) {
  source_ = source;
  options_ = {};
  findings_ = listing_ = findings;
  selection_ = chosen_fix_ = 0;
  watched_.clear();
  history_.clear();
  set_cuts({});
  Q_EMIT opened();
  show(findings_, 0);
}

void Session::save_as(const std::string& path) {
  jobs_.start(
      kSave, Lane::Free,
      [path, snapshot = findings_->analysis->snapshot] {
        // It may be the only copy, so it is finished even if the window closes.
        Progress unstoppable;
        return save_snapshot(*snapshot, path, unstoppable);
      },
      [this, path](const Result<uint64_t>& bytes) {
        if (!bytes) return Q_EMIT failed({bytes.error().cause, "Choose another folder."});
        Q_EMIT reported(to_qt(fmt::format("Saved {}, {}.", path, format_bytes(*bytes))));
      });
}

void Session::list_minor_findings(bool all) {
  const LeakOptions options{.all = all};
  jobs_.start(
      kList, Lane::RetentionGraph,
      [options, findings = findings_, suppressions = suppressions_] {
        return share(as_listed(list_again(*findings, options), suppressions, options.all));
      },
      [this, options](Listed findings) {
        const size_t selection = listing_ == findings_ ? selection_ : selection_in_findings_;
        options_ = options;
        findings_ = std::move(findings);
        show(findings_, selection);
        if (std::exchange(has_new_suppressions_, false)) Q_EMIT reviewed();
      });
}

Result<> Session::use_suppressions(const std::vector<std::string>& paths) {
  std::vector<Suppression> all;
  for (const std::string& path : paths) {
    Result<std::vector<Suppression>> entries = read_suppressions(path);
    if (!entries) return fail(entries.error());
    std::ranges::move(*entries, std::back_inserter(all));
  }
  suppressions_ = std::move(all);
  has_new_suppressions_ = is_open();
  if (is_open()) list_minor_findings(options_.all);
  return {};
}

void Session::ask_why(std::string subject, FindNodes find) {
  jobs_.start(
      kWhy, Lane::RetentionGraph,
      [subject = std::move(subject), find = std::move(find), analysis = listing_->analysis] {
        return share(list_holders(analysis, subject, find(*analysis->snapshot)));
      },
      [this](Listed answer) {
        if (listing_ == findings_) selection_in_findings_ = selection_;
        show(std::move(answer), 0);
      });
}

void Session::ask_why(NodeId node) {
  const Buffer* buffer = buffer_behind(snapshot(), node);
  // Of a tensor, it is the bytes that matter, whichever view keeps them.
  ask_why(fmt::format("{} at {}", describe_node(snapshot(), node),
                      format_address(snapshot().address[node])),
          [node = buffer == nullptr ? node : buffer->node](const Snapshot&) {
            return std::vector{node};
          });
}

void Session::return_to_findings() {
  jobs_.drop(kWhy);
  if (listing_ != findings_) show(findings_, selection_in_findings_);
}

void Session::show(Listed listing, size_t selection) {
  listing_ = std::move(listing);
  selection_ = selection < listing_->report.findings.size() ? selection : 0;
  chosen_fix_ = 0;
  Q_EMIT listed();
  Q_EMIT selected();
}

const Finding* Session::finding() const {
  if (listing_ == nullptr || selection_ >= listing_->report.findings.size()) return nullptr;
  return &listing_->report.findings[selection_];
}

void Session::select(size_t index) {
  if (index == selection_ || index >= listing_->report.findings.size()) return;
  selection_ = index;
  chosen_fix_ = 0;
  Q_EMIT selected();
}

void Session::choose_fix(size_t index) {
  if (index == chosen_fix_ || finding() == nullptr || index >= finding()->fixes.size()) return;
  chosen_fix_ = index;
  Q_EMIT fix_chosen();
}

void Session::change_cuts(const std::vector<EdgeName>& cut, const std::vector<EdgeName>& restore) {
  std::vector<EdgeName> after = cuts_;
  std::erase_if(after, [&](const EdgeName& name) { return has(restore, name); });
  for (const EdgeName& name : cut) {
    if (!has(after, name)) after.push_back(name);
  }
  if (after != cuts_)
    history_.push(new CutCommand(*this, std::move(after), cut.empty() ? "Restore" : "Cut"));
}

std::vector<EdgeName> Session::edges_of(const Fix& fix) const {
  std::vector<EdgeName> names;
  names.reserve(fix.edges.size());
  for (const FixEdge& edge : fix.all_edges()) names.emplace_back(snapshot(), edge.edges);
  return names;
}

bool Session::is_applied(const Fix& fix) const {
  return !fix.edges.empty() &&
         std::ranges::all_of(edges_of(fix), [&](const EdgeName& name) { return has(cuts_, name); });
}

void Session::toggle_fix(size_t index) {
  if (finding() == nullptr || index >= finding()->fixes.size()) return;
  choose_fix(index);
  const Fix& fix = finding()->fixes[index];
  if (is_applied(fix)) return change_cuts({}, edges_of(fix));
  std::vector<EdgeName> others;
  for (const Fix& other : finding()->fixes)
    std::ranges::move(edges_of(other), std::back_inserter(others));
  change_cuts(edges_of(fix), others);
}

void Session::set_cuts(std::vector<EdgeName> cuts) {
  cuts_ = std::move(cuts);
  prediction_.reset();
  update_prediction();
  Q_EMIT cuts_changed();
}

void Session::watch(std::vector<NodeId> nodes) {
  watched_ = std::move(nodes);
  update_prediction();
}

void Session::update_prediction() {
  if (cuts_.empty()) return jobs_.drop(kPredict);
  jobs_.start(
      kPredict, Lane::RetentionGraph,
      [analysis = listing_->analysis, cuts = cuts_, watched = watched_] {
        return predict(analysis->retention, cuts, watched);
      },
      [this](Prediction prediction) {
        prediction_ = std::move(prediction);
        Q_EMIT predicted();
      });
}

}  // namespace unpin::gui
