#include "models/jobs.h"

#include <atomic>
#include <mutex>

namespace unpin::gui {

struct Job {
  std::atomic<bool> is_dropped = false;
  std::mutex mutex;
  Jobs::Status status;
};

namespace {

thread_local Job* current_job = nullptr;

class CurrentJobProgress final : public Progress {
  bool interrupted() override { return current_job != nullptr && current_job->is_dropped; }

  void show(std::string_view stage, double fraction) override {
    if (current_job == nullptr) return;
    const std::scoped_lock lock(current_job->mutex);
    current_job->status.stage = stage;
    current_job->status.fraction = fraction;
  }
};

}  // namespace

Jobs::Jobs() {
  study_lane_.setMaxThreadCount(1);
  // A layout must not wait behind a search and a sort.
  free_lane_.setMaxThreadCount(4);
}

Jobs::~Jobs() {
  for (const auto& [name, job] : running_) job->is_dropped = true;
  study_lane_.waitForDone();
  free_lane_.waitForDone();
}

Progress& Jobs::progress() {
  static CurrentJobProgress progress;
  return progress;
}

Jobs::Delivery Jobs::failure(const std::string& name, Error error) {
  return [this, name, error = std::move(error)] {
    Q_EMIT abandoned(name);
    Q_EMIT failed(error);
  };
}

void Jobs::enqueue(const std::string& name, Lane lane, std::function<Delivery()> work) {
  const auto job = std::make_shared<Job>();
  if (const auto old = std::exchange(running_[name], job)) old->is_dropped = true;
  (lane == Lane::RetentionGraph ? study_lane_ : free_lane_)
      .start([this, name, job, work = std::move(work)] {
        Delivery deliver;
        current_job = job.get();
        try {
          progress().at({});
          deliver = work();
        } catch (const Interrupted&) {
          deliver = [] {};
        } catch (const std::bad_alloc&) {
          deliver = failure(name, {"The viewer ran out of memory.",
                                   "Free some, or open the snapshot on a larger machine."});
        } catch (const std::exception& unexpected) {
          deliver =
              failure(name, {std::string("The viewer could not go on: ") + unexpected.what() + ".",
                             "Please report this."});
        }
        current_job = nullptr;
        QMetaObject::invokeMethod(this, [this, name, job, deliver = std::move(deliver)] {
          if (job->is_dropped) return;
          running_.erase(name);
          deliver();
          Q_EMIT activity_changed();
        });
      });
  Q_EMIT activity_changed();
}

void Jobs::drop(const std::string& name) {
  const auto entry = running_.extract(name);
  if (entry.empty()) return;
  entry.mapped()->is_dropped = true;
  Q_EMIT activity_changed();
}

void Jobs::drop_all() {
  while (!running_.empty()) drop(std::string(running_.begin()->first));
}

void Jobs::cancel() {
  const auto cancelled = running_;
  drop_all();
  for (const auto& [name, job] : cancelled) Q_EMIT abandoned(name);
}

Jobs::Status Jobs::status() const {
  for (const auto& [name, job] : running_) {
    const std::scoped_lock lock(job->mutex);
    if (!job->status.stage.empty()) return job->status;
  }
  return {"working"};
}

}  // namespace unpin::gui
