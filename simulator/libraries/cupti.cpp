// CUPTI: the profiler starts and stops, and sees no activity on the device.
#include <cstdint>

#include "libraries/stand_in.h"

using namespace snug::sim;

extern "C" {

Status cuptiSubscribe(void** subscriber) { return give_placeholder(subscriber); }
Status cuptiGetVersion(uint32_t* version) { return give(version, CUDA_VERSION * 10); }
Status cuptiGetResultString(int, const char** text) { return give(text, "simulated"); }
Status cuptiGetCallbackName(int, uint32_t, const char** name) { return give(name, "simulated"); }

SNUG_SIM_SUCCEEDS(cuptiActivityDisable)
SNUG_SIM_SUCCEEDS(cuptiActivityEnable)
SNUG_SIM_SUCCEEDS(cuptiActivityEnableCudaEventDeviceTimestamps)
SNUG_SIM_SUCCEEDS(cuptiActivityEnableDriverApi)
SNUG_SIM_SUCCEEDS(cuptiActivityEnableRuntimeApi)
SNUG_SIM_SUCCEEDS(cuptiActivityFlushAll)
SNUG_SIM_SUCCEEDS(cuptiActivityPopExternalCorrelationId)
SNUG_SIM_SUCCEEDS(cuptiActivityPushExternalCorrelationId)
SNUG_SIM_SUCCEEDS(cuptiActivityRegisterCallbacks)
SNUG_SIM_SUCCEEDS(cuptiActivityRegisterTimestampCallback)
SNUG_SIM_SUCCEEDS(cuptiActivitySetAttribute)
SNUG_SIM_SUCCEEDS(cuptiEnableCallback)
SNUG_SIM_SUCCEEDS(cuptiEnableDomain)
SNUG_SIM_SUCCEEDS(cuptiFinalize)
SNUG_SIM_SUCCEEDS(cuptiUnsubscribe)

}  // extern "C"
