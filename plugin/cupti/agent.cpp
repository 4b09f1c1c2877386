// The CUDA driver loads this library from CUDA_INJECTION64_PATH and calls InitializeInjection.
// Whatever goes wrong here, the program runs on, and the ledger's status says why it is empty.
#include <dlfcn.h>
#include <pthread.h>

#include <algorithm>
#include <cerrno>

#include "calls.h"
#include "capture/gpu/find_cupti.h"

extern "C" {
[[gnu::visibility("default")]] unpin::cupti::Ledger unpin_cupti_ledger;
}

namespace unpin::cupti {
namespace {

Ledger& ledger = unpin_cupti_ledger;

// Several subscribers are a beta in CUPTI 13.2, and supported from 13.3.
constexpr uint32_t kFirstSharedCupti = 130300;

struct Agent {
  Book book{ledger};
  decltype(&cuptiGetDeviceId) get_device = nullptr;
};

void dispatch(Agent& agent, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
  if (domain == CUPTI_CB_DOMAIN_DRIVER_API) {
    const auto handler = std::ranges::find(handlers(), id, &Handler::id);
    if (handler == handlers().end()) return;
    handler->handle({agent.book, *static_cast<const CUpti_CallbackData*>(data), agent.get_device});
  } else if (domain == CUPTI_CB_DOMAIN_RESOURCE &&
             id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING) {
    agent.book.end_context(static_cast<const CUpti_ResourceData*>(data)->context);
  } else if (domain == CUPTI_CB_DOMAIN_STATE && id == CUPTI_CBID_STATE_FATAL_ERROR) {
    set_status(ledger, Status::Stopped,
               static_cast<const CUpti_StateData*>(data)->notification.result);
  }
}

void on_callback(void* agent, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
  // In a forked child this also keeps us from a lock whose holder was left behind.
  if (status_of(ledger) != Status::Recording) return;
  const int error = errno;
  try {
    dispatch(*static_cast<Agent*>(agent), domain, id, data);
  } catch (const std::exception&) {
    set_status(ledger, Status::Overflowed);
  }
  errno = error;
}

#define UNPIN_FIND(library, function) \
  reinterpret_cast<decltype(&(function))>(::dlsym(library, #function))

/// Subscribes in a way that leaves room for a profiler, if this CUPTI and this driver can.
bool subscribe_beside_others(void* cupti, CUpti_SubscriberHandle& subscriber, Agent* agent) {
#if CUPTI_API_VERSION >= 130200
  const auto get_version = UNPIN_FIND(cupti, cuptiGetVersion);
  const auto subscribe = UNPIN_FIND(cupti, cuptiSubscribe_v2);
  uint32_t version = 0;
  if (get_version == nullptr || subscribe == nullptr || get_version(&version) != CUPTI_SUCCESS ||
      version < kFirstSharedCupti)
    return false;
  CUpti_SubscriberParams parameters{.structSize = CUpti_SubscriberParams_STRUCT_SIZE,
                                    .subscriberName = "unpin",
                                    .allowMultipleSubscribers = 1};
  return subscribe(&subscriber, on_callback, agent, &parameters) == CUPTI_SUCCESS;
#else
  return false;
#endif
}

void start() {
  // CUPTI 13.2 overflows the stack in any call if it cannot reach a driver.
  const int driver = driver_version();
  if (driver == 0) return set_status(ledger, Status::NoDriver);
  void* cupti = open_cupti(driver);
  if (cupti == nullptr) return set_status(ledger, Status::NoCupti);
  const auto subscribe = UNPIN_FIND(cupti, cuptiSubscribe);
  const auto unsubscribe = UNPIN_FIND(cupti, cuptiUnsubscribe);
  const auto enable = UNPIN_FIND(cupti, cuptiEnableCallback);
  const auto get_device = UNPIN_FIND(cupti, cuptiGetDeviceId);
  if (subscribe == nullptr || unsubscribe == nullptr || enable == nullptr || get_device == nullptr)
    return set_status(ledger, Status::NoCupti);

  // Never destroyed: the driver frees memory while the program exits.
  static auto* const agent = new Agent{.get_device = get_device};
  CUpti_SubscriberHandle subscriber = nullptr;
  const bool is_shared = subscribe_beside_others(cupti, subscriber, agent);
  CUptiResult result = is_shared ? CUPTI_SUCCESS : subscribe(&subscriber, on_callback, agent);
  if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
    return set_status(ledger, Status::OtherSubscriber);
  if (result != CUPTI_SUCCESS) return set_status(ledger, Status::Refused, result);

  set_status(ledger, Status::Recording, is_shared ? kSharesCupti : 0);
  ::pthread_atfork(nullptr, nullptr, [] { set_status(ledger, Status::Forked); });
  // An older CUPTI lacks the newest ids, and the domain of its own state.
  enable(1, subscriber, CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR);
  result =
      enable(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING);
  for (const Handler& handler : handlers()) {
    const CUptiResult enabled = enable(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, handler.id);
    if (enabled != CUPTI_SUCCESS && enabled != CUPTI_ERROR_INVALID_PARAMETER) result = enabled;
  }
  if (result == CUPTI_SUCCESS) return;
  set_status(ledger, Status::Refused, result);
  unsubscribe(subscriber);
}

}  // namespace
}  // namespace unpin::cupti

extern "C" [[gnu::visibility("default")]] int InitializeInjection() {
  using namespace unpin::cupti;
  static std::once_flag once;
  std::call_once(once, [] {
    ledger.header.version = kVersion;
    ledger.header.magic = kMagic;
    try {
      start();
    } catch (const std::exception&) {
      set_status(ledger, Status::Overflowed);
    }
  });
  return 1;
}
