#pragma once

#include <QObject>
#include <QUndoStack>

#include "analysis/growth/series.h"
#include "analysis/queries/prediction.h"
#include "models/jobs.h"
#include "models/listing.h"

namespace unpin::gui {

/// One open snapshot, and what the user has selected and cut in it. Every panel watches this and
/// none knows another.
class Session : public QObject {
  Q_OBJECT

 public:
  using Listed = std::shared_ptr<const Listing>;
  using FindNodes = std::function<std::vector<NodeId>(const Snapshot&)>;

  Session();
  ~Session() override;

  Jobs& jobs() { return jobs_; }
  QUndoStack& history() { return history_; }

  /// What was open stays so until this has succeeded.
  void open(const Source& source);
  bool is_open() const { return findings_ != nullptr; }
  bool is_opening() const;
  const Source& source() const { return source_; }
  const Snapshot& snapshot() const { return *findings_->analysis->snapshot; }
  void save_as(const std::string& path);

  /// Opens every file before it returns, and shows the last step once all have been read.
  void open_series(const std::vector<std::string>& paths);
  /// Null unless the snapshot is a step.
  const StepSeries* series() const { return is_open() ? findings_->series.get() : nullptr; }
  /// The index of the chosen step, whose snapshot may still be on its way.
  size_t step() const { return step_; }
  /// The selected finding and the cuts carry over.
  void go_to_step(size_t index);
  /// Whether the signals now being sent are for another step of the same series.
  bool is_changing_step() const { return is_changing_step_; }
  bool is_before_last_step() const;
  /// Selects the finding of one of the chosen step's changes, or else asks why its holder is alive.
  void show_holder(const Change& change);

  const Listed& findings() const { return findings_; }
  /// What the list shows: the findings, or an answer.
  const Listed& listing() const { return listing_; }
  bool lists_minor_findings() const { return options_.all; }
  void list_minor_findings(bool all);
  /// These take the place of any earlier files, for every snapshot from now on. Nothing changes if
  /// one cannot be read.
  Result<> use_suppressions(const std::vector<std::string>& paths);
  /// `find` runs off the UI thread.
  void ask_why(std::string subject, FindNodes find);
  void ask_why(NodeId node);
  void return_to_findings();

  size_t selection() const { return selection_; }
  /// Null when the list is empty.
  const Finding* finding() const;
  void select(size_t index);
  size_t chosen_fix() const { return chosen_fix_; }
  void choose_fix(size_t index);

  const std::vector<EdgeName>& cuts() const { return cuts_; }
  /// One step that can be undone.
  void change_cuts(const std::vector<EdgeName>& cut, const std::vector<EdgeName>& restore);
  std::vector<EdgeName> edges_of(const Fix& fix) const;
  bool is_applied(const Fix& fix) const;
  /// Cuts the fix's edges in place of those of the finding's other fixes, or else restores them.
  void toggle_fix(size_t index);

  /// Null while nothing is cut, or until the answer is in.
  const Prediction* prediction() const { return prediction_ ? &*prediction_ : nullptr; }
  /// The nodes whose own liveness predictions are to tell.
  void watch(std::vector<NodeId> nodes);

 Q_SIGNALS:
  void opened();
  void reviewed();
  void step_chosen();
  void listed();
  void selected();
  void fix_chosen();
  void cuts_changed();
  void predicted();
  void failed(const unpin::Error& error);
  void reported(const QString& news);

 private:
  class CutCommand;

  void load(std::function<Result<Listing>()> work, std::function<void(const Listed&)> done,
            bool all = false);
  void start_on(const Source& source, const Listed& findings);
  void show(Listed listing, size_t selection);
  void set_cuts(std::vector<EdgeName> cuts);
  void update_prediction();

  // session_steps.cpp
  void show_step(const Listed& findings);
  void return_to_shown_step();
  std::optional<size_t> index_of_followed() const;

  Source source_;
  LeakOptions options_;
  std::vector<Suppression> suppressions_;
  bool has_new_suppressions_ = false;  // which the listed findings do not show yet
  Listed findings_;
  Listed listing_;
  size_t selection_ = 0;
  size_t selection_in_findings_ = 0;
  size_t chosen_fix_ = 0;
  std::vector<EdgeName> cuts_;
  std::vector<NodeId> watched_;
  std::optional<Prediction> prediction_;
  size_t step_ = 0;
  bool is_changing_step_ = false;
  std::optional<Finding> followed_;      // as an earlier step had it
  std::optional<Change> wanted_change_;  // to show once its step is in
  QUndoStack history_;
  Jobs jobs_;
};

}  // namespace unpin::gui
