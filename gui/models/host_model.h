#pragma once

#include "analysis/host/host_report.h"
#include "models/breakdown_model.h"
#include "models/session.h"

namespace unpin::gui {

/// The lines of host memory, each with its largest holders.
class HostModel : public BreakdownModel {
  Q_OBJECT

 public:
  explicit HostModel(Session& session, QObject* parent = nullptr);

  /// Works out the breakdown, unless that is done or under way, or the snapshot has none.
  void load();
  bool is_loading() const;
  /// Null until it is loaded.
  const HostReport* report() const { return report_.get(); }
  /// The id of a row's line; for a holder, of the line that it is under.
  const std::string& line_at(int row) const { return lines_[row]; }
  int row_of(const std::string& line) const;

 private:
  void set(std::shared_ptr<const HostReport> report);
  void add_rows(const BreakdownLine& line, const BreakdownChange& change);

  Session& session_;
  std::shared_ptr<const HostReport> report_;
  std::vector<std::string> lines_;  // by row
};

}  // namespace unpin::gui
