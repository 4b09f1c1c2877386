#pragma once

#include "analysis/gpu/gpu_report.h"
#include "models/breakdown_model.h"
#include "models/session.h"

namespace unpin::gui {

/// For each device: its name, the lines of its breakdown, its fragmentation and its largest
/// holders.
class GpuModel : public BreakdownModel {
  Q_OBJECT

 public:
  explicit GpuModel(Session& session, QObject* parent = nullptr);

  /// Works out the breakdown, unless that is done or under way.
  void load();
  bool is_loading() const;
  /// Null until it is loaded.
  const GpuReport* report() const { return report_.get(); }
  /// Does nothing unless the row is a holder's or a pin's.
  void ask_why(int row);

 private:
  void set(std::shared_ptr<const GpuReport> report);
  void add_rows(const DeviceAccount& account);
  void add_fragmentation(const Fragmentation& fragmentation, double scale);

  /// What a row's question is about.
  struct Subject {
    std::string label;
    std::vector<NodeId> buffers;
  };

  Session& session_;
  std::shared_ptr<const GpuReport> report_;
  std::map<size_t, Subject> subjects_;  // by row
};

}  // namespace unpin::gui
