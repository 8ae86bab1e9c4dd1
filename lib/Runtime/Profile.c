// Timing the kernels of one call.
#include "Runtime.h"

#include <time.h>

int64_t rx_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

void rx_kernel_done(RxContext *context, int64_t index) {
  RxCall *call = context->call;
  if (!call->profile)
    return;
  int64_t now = rx_nanoseconds();
  ++call->profile[index].runs;
  call->profile[index].nanoseconds +=
      call->deviceNanoseconds ? call->deviceNanoseconds : now - call->lastKernelDone;
  call->deviceNanoseconds = 0;
  call->lastKernelDone = now;
}
