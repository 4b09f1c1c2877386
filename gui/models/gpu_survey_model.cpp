#include "models/gpu_survey_model.h"

#include <QJsonArray>
#include <QJsonDocument>
#include <QJsonObject>

#include "base/child_process.h"
#include "base/text.h"
#include "models/strings.h"

namespace unpin::gui {
namespace {

constexpr auto kSurveyGpus = "all gpus";

Result<std::string> survey_by_command() {
  const Result<std::string> command = find_unpin_command();
  if (!command) return fail(command.error());
  const Result<ChildProcess::Ending> ending =
      ChildProcess{.command = {*command, "gpu", "--all", "--json"},
                   .stage = "reading the processes",
                   .stop_signal = SIGINT}
          .run(Jobs::progress());
  const Error unknown{"The processes could not be read.", "Run `unpin gpu --all` to see why."};
  if (!ending) return fail(unknown);
  if (!ending->succeeded) return fail(ending->as_error("unpin: ", unknown));
  return ending->output;
}

}  // namespace

bool GpuSurveyModel::is_loading() const { return session_.jobs().is_running(kSurveyGpus); }

void GpuSurveyModel::load() {
  session_.jobs().start(kSurveyGpus, Jobs::Lane::Free, survey_by_command,
                        [this](const Result<std::string>& report) { set(report); });
}

void GpuSurveyModel::set(const Result<std::string>& report) {
  beginResetModel();
  rows_.clear();
  remarks_.clear();
  warnings_.clear();
  const QJsonDocument survey =
      QJsonDocument::fromJson(QByteArray::fromStdString(report.value_or("")));
  if (!report) warnings_ << to_qt(report.error().cause + " " + report.error().remedy);
  for (const QJsonValue warning : survey["warnings"].toArray()) warnings_ << warning.toString();
  for (const QJsonValue gpu : survey["gpus"].toArray()) {
    const QString name = QString("GPU %1").arg(gpu["index"].toInt());
    rows_.push_back(
        {.what = (name + " · " + gpu["description"].toString()).toStdString(), .is_heading = true});
    for (const QJsonValue line : gpu["lines"].toArray()) {
      const QJsonValue bytes = line["bytes"];
      Row& row = rows_.emplace_back(Row{.what = line["label"].toString().toStdString(),
                                        .bytes = "unknown",
                                        .source = line["source"].toString().toStdString(),
                                        .depth = static_cast<uint32_t>(line["depth"].toInt() + 1),
                                        .is_leak = line["id"].toString().endsWith("/leaked")});
      if (bytes.isNull()) continue;
      row.bytes = format_bytes(bytes.toInteger());
      row.share =
          bytes.toDouble() / std::max({gpu["total_bytes"].toDouble(), bytes.toDouble(), 1.0});
    }
    for (const QJsonValue remark : gpu["remarks"].toArray())
      remarks_ << name + ": " + remark.toString();
  }
  endResetModel();
}

}  // namespace unpin::gui
