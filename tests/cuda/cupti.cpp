#include <bit>
#include <set>

#include "doubles.h"

namespace {

CUpti_CallbackFunc subscribed = nullptr;
void* subscribed_data = nullptr;

auto& enabled() {
  static auto* const ids = new std::set<std::pair<CUpti_CallbackDomain, CUpti_CallbackId>>;
  return *ids;
}

}  // namespace

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* subscriber, CUpti_CallbackFunc callback,
                           void* userdata) {
  if (subscribed != nullptr) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  *subscriber = reinterpret_cast<CUpti_SubscriberHandle>(&subscribed);
  subscribed = callback;
  subscribed_data = userdata;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle /*subscriber*/) {
  subscribed = nullptr;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t /*enable*/, CUpti_SubscriberHandle /*subscriber*/,
                                CUpti_CallbackDomain domain, CUpti_CallbackId cbid) {
  enabled().emplace(domain, cbid);
  return CUPTI_SUCCESS;
}

// The driver's double numbers its contexts from 1, one for each device.
CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t* deviceId) {
  *deviceId = static_cast<uint32_t>(std::bit_cast<uint64_t>(context) - 1);
  return CUPTI_SUCCESS;
}

void cupti_double_report(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
  if (subscribed != nullptr && enabled().contains({domain, id}))
    subscribed(subscribed_data, domain, id, data);
}

extern "C" void cupti_double_fail() {
  CUpti_StateData state{};
  state.notification.result = CUPTI_ERROR_OUT_OF_MEMORY;
  cupti_double_report(CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR, &state);
}
