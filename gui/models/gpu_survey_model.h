#pragma once

#include "models/breakdown_model.h"
#include "models/session.h"

namespace unpin::gui {

/// Every process on each of this machine's GPUs, from `unpin gpu --all`.
class GpuSurveyModel : public BreakdownModel {
  Q_OBJECT

 public:
  explicit GpuSurveyModel(Session& session, QObject* parent = nullptr)
      : BreakdownModel(parent), session_(session) {}

  /// Reads the processes again, and so pauses each.
  void load();
  bool is_loading() const;
  const QStringList& remarks() const { return remarks_; }
  /// What was not read, or why nothing was.
  const QStringList& warnings() const { return warnings_; }

 private:
  void set(const Result<std::string>& report);

  Session& session_;
  QStringList remarks_;
  QStringList warnings_;
};

}  // namespace unpin::gui
