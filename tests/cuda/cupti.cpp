#include <bit>
#include <cstdlib>
#include <list>
#include <set>

#include "doubles.h"

namespace {

struct Subscriber {
  CUpti_CallbackFunc callback;
  void* data;
  bool allows_others;
  std::set<std::pair<CUpti_CallbackDomain, CUpti_CallbackId>> enabled;
};

auto& subscribers() {
  static auto* const all = new std::list<Subscriber>;
  return *all;
}

uint32_t cupti_version() {
  const char* version = std::getenv("GPU_DOUBLE_CUPTI_VERSION");
  return version == nullptr ? 130300 : std::strtoul(version, nullptr, 10);
}

/// The first subscriber decides whether there can be several, and the others must agree.
CUptiResult add(CUpti_SubscriberHandle* handle, const Subscriber& subscriber) {
  if (!subscribers().empty() && !(subscribers().front().allows_others && subscriber.allows_others))
    return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  *handle = reinterpret_cast<CUpti_SubscriberHandle>(&subscribers().emplace_back(subscriber));
  return CUPTI_SUCCESS;
}

}  // namespace

CUptiResult cuptiGetVersion(uint32_t* version) {
  *version = cupti_version();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* subscriber, CUpti_CallbackFunc callback,
                           void* userdata) {
  return add(subscriber, {callback, userdata, false, {}});
}

CUptiResult cuptiSubscribe_v2(CUpti_SubscriberHandle* subscriber, CUpti_CallbackFunc callback,
                              void* userdata, CUpti_SubscriberParams* pParams) {
  if (pParams != nullptr && pParams->structSize != CUpti_SubscriberParams_STRUCT_SIZE)
    return CUPTI_ERROR_INVALID_PARAMETER;
  const bool allows_others = pParams != nullptr && pParams->allowMultipleSubscribers == 1;
  if (allows_others && cupti_version() < 130300)
    return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  return add(subscriber, {callback, userdata, allows_others, {}});
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle subscriber) {
  subscribers().remove_if(
      [&](const Subscriber& it) { return &it == reinterpret_cast<Subscriber*>(subscriber); });
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t /*enable*/, CUpti_SubscriberHandle subscriber,
                                CUpti_CallbackDomain domain, CUpti_CallbackId cbid) {
  reinterpret_cast<Subscriber*>(subscriber)->enabled.emplace(domain, cbid);
  return CUPTI_SUCCESS;
}

// The driver's double numbers its contexts from 1, one for each device.
CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t* deviceId) {
  *deviceId = static_cast<uint32_t>(std::bit_cast<uint64_t>(context) - 1);
  return CUPTI_SUCCESS;
}

void cupti_double_report(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
  for (const Subscriber& subscriber : subscribers()) {
    if (subscriber.enabled.contains({domain, id}))
      subscriber.callback(subscriber.data, domain, id, data);
  }
}

extern "C" void cupti_double_fail() {
  CUpti_StateData state{};
  state.notification.result = CUPTI_ERROR_OUT_OF_MEMORY;
  cupti_double_report(CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR, &state);
}
