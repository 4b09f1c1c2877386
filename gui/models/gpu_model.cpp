#include "models/gpu_model.h"

#include "base/text.h"
#include "models/strings.h"
#include "report/gpu_wording.h"

namespace unpin::gui {
namespace {

constexpr auto kAccountForGpus = "gpu";
constexpr size_t kHoldersOfEachGpu = 10;

}  // namespace

GpuModel::GpuModel(Session& session, QObject* parent) : BreakdownModel(parent), session_(session) {
  connect(&session, &Session::opened, this, [this] {
    session_.jobs().drop(kAccountForGpus);
    set(nullptr);
  });
}

bool GpuModel::is_loading() const { return session_.jobs().is_running(kAccountForGpus); }

void GpuModel::load() {
  if (report_ || !session_.is_open() || is_loading()) return;
  session_.jobs().start(
      kAccountForGpus, Jobs::Lane::RetentionGraph,
      [analysis = session_.findings()->analysis] {
        return std::make_shared<const GpuReport>(
            account_for_gpus(analysis->retention, kHoldersOfEachGpu));
      },
      [this](std::shared_ptr<const GpuReport> report) { set(std::move(report)); });
}

void GpuModel::set(std::shared_ptr<const GpuReport> report) {
  beginResetModel();
  report_ = std::move(report);
  rows_.clear();
  subjects_.clear();
  if (report_) {
    for (const DeviceAccount& account : report_->devices) add_rows(account);
  }
  endResetModel();
}

void GpuModel::add_rows(const DeviceAccount& account) {
  // The bars of a device share one scale: its size, or else its largest figure.
  uint64_t scale = whole_of(account);
  for (const BreakdownLine& line : account.lines) scale = std::max(scale, line.bytes.value_or(0));
  const auto share = [&](uint64_t bytes) {
    return static_cast<double>(bytes) / static_cast<double>(scale);
  };
  rows_.push_back(
      {.what = account.device + (account.board ? " · " + describe_board(*account.board) : ""),
       .is_heading = true});
  for (const BreakdownLine& line : account.lines) {
    rows_.push_back({.what = line.label,
                     .bytes = amount_of(line),
                     .source = line.source,
                     .share = line.bytes ? std::optional(share(*line.bytes)) : std::nullopt,
                     .depth = line.depth + 1,
                     .is_leak = line.id.ends_with("/leaked")});
  }
  add_fragmentation(account.fragmentation, static_cast<double>(scale));
  if (!account.holders.empty())
    rows_.push_back({.what = "Largest holders", .depth = 1, .is_heading = true});
  for (const DeviceHolder& holder : account.holders) {
    rows_.push_back({.what = describe_holder(holder),
                     .bytes = format_bytes(holder.bytes),
                     .source = "heap",
                     .share = share(holder.bytes),
                     .depth = 2,
                     .is_leak = holder.kind != Kind::Retained});
    subjects_[rows_.size() - 1] = {holder.label, holder.buffers};
  }
}

void GpuModel::add_fragmentation(const Fragmentation& fragmentation, double scale) {
  const auto add = [&](std::string what, uint64_t bytes, const char* source) {
    rows_.push_back({.what = std::move(what),
                     .bytes = format_bytes(bytes),
                     .source = source,
                     .share = std::min(static_cast<double>(bytes) / scale, 1.0),
                     .depth = 2});
  };
  if (!fragmentation.pins.empty()) {
    rows_.push_back({.what = describe_pins(fragmentation) + ". Freeing these would return:",
                     .depth = 1,
                     .is_heading = true});
  }
  for (const SegmentPin& pin : fragmentation.pins) {
    const std::string lines = lines_of_pin(pin);
    add(describe_pin(pin) + (lines.empty() ? "" : " · " + lines), pin.returns_bytes,
        "allocator, heap");
    if (pin.has_tensors) subjects_[rows_.size() - 1] = {pin.label, pin.buffers};
  }
  if (!fragmentation.forecast) return;
  const PoolForecast& forecast = *fragmentation.forecast;
  rows_.push_back({.what = "The most that PyTorch reserves", .depth = 1, .is_heading = true});
  for (const PoolReplay* replay : replays_to_show(forecast)) {
    add(describe_replay(forecast, *replay), replay->reserved_peak_bytes,
        replay == &forecast.recorded ? "timeline" : "replay");
  }
}

void GpuModel::ask_why(int row) {
  const auto subject = subjects_.find(static_cast<size_t>(row));
  if (subject == subjects_.end()) {
    Q_EMIT session_.reported("Select one of the largest holders first.");
    return;
  }
  session_.ask_why(subject->second.label,
                   [buffers = subject->second.buffers](const Snapshot&) { return buffers; });
}

}  // namespace unpin::gui
