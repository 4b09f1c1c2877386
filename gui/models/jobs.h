#pragma once

#include <QObject>
#include <QThreadPool>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "base/progress.h"
#include "base/result.h"

namespace unpin::gui {

struct Job;

/// Runs work off the UI thread. A job replaces the one of the same name, whose result is dropped.
class Jobs : public QObject {
  Q_OBJECT

 public:
  enum class Lane : uint8_t {
    RetentionGraph,  // one job at a time, for whatever changes a RetentionGraph
    Free,
  };

  struct Status {
    std::string stage;
    double fraction = 0;
  };

  Jobs();
  ~Jobs() override;

  /// `work` runs on another thread and may use only what it owns. `done` gets its result here.
  template <typename Work, typename Done>
  void start(const std::string& name, Lane lane, Work work, Done done) {
    enqueue(name, lane, [work = std::move(work), done = std::move(done)]() -> Delivery {
      auto result = std::make_shared<decltype(work())>(work());
      return [result, done] { done(std::move(*result)); };
    });
  }

  /// Reports to, and is interrupted with, whichever job calls it. A RetentionGraph may so outlive
  /// its job.
  static Progress& progress();

  /// Drops a job that is no longer wanted, or all of them, without a signal.
  void drop(const std::string& name);
  void drop_all();
  /// Drops all jobs at the user's wish.
  void cancel();

  bool is_idle() const { return running_.empty(); }
  bool is_running(const std::string& name) const { return running_.contains(name); }
  Status status() const;

 Q_SIGNALS:
  void activity_changed();
  /// The job was cancelled or threw, so its `done` will not be called.
  void abandoned(const std::string& name);
  void failed(const unpin::Error& error);

 private:
  using Delivery = std::function<void()>;

  void enqueue(const std::string& name, Lane lane, std::function<Delivery()> work);
  Delivery failure(const std::string& name, Error error);

  std::map<std::string, std::shared_ptr<Job>> running_;
  QThreadPool study_lane_;
  QThreadPool free_lane_;
};

}  // namespace unpin::gui
