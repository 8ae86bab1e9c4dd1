// Ending calls early: at another thread's wish, a signal handler's, or a time limit.
#include "Stop.h"
#include "Runtime.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <time.h>

_Static_assert(offsetof(RxContext, isStopped) == RX_STOP_OFFSET, "generated code reads it there");

static void stop(RxCall *call, RxStopReason reason) {
  if (!atomic_exchange(&call->failed, true))
    call->stopReason = reason;
  for (int64_t thread = 0; thread < call->instance->threads; ++thread)
    call->contexts[thread].isStopped = true;
}

void rx_stop(RxInstance *instance, bool onlyOwn) {
  ++instance->stoppers;
  for (int slot = 0; slot < RX_MOST_THREADS; ++slot) {
    RxCall *call = instance->running[slot];
    if (call && (!onlyOwn || pthread_equal(call->caller, pthread_self())))
      stop(call, RX_ASKED);
  }
  --instance->stoppers;
}

void rx_limit_time(RxInstance *instance, double seconds) {
  // Longer ones would overflow, and never end anyway.
  instance->limitNanoseconds = seconds > 0 && seconds < 1e9 ? (int64_t)(seconds * 1e9) + 1 : 0;
}

static void *watch(void *opaque) {
  RxCall *call = opaque;
  struct timespec deadline = {call->watch.deadline / 1000000000, call->watch.deadline % 1000000000};
  pthread_mutex_lock(&call->watch.lock);
  while (!call->watch.hasEnded &&
         pthread_cond_timedwait(&call->watch.ended, &call->watch.lock, &deadline) != ETIMEDOUT)
    ;
  if (!call->watch.hasEnded)
    stop(call, RX_OUT_OF_TIME);
  pthread_mutex_unlock(&call->watch.lock);
  return NULL;
}

static bool startWatch(RxCall *call) {
  RxWatch *own = &call->watch;
  own->deadline = rx_nanoseconds() + own->nanoseconds;
  own->hasEnded = false;
  own->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  pthread_condattr_t monotonic;
  pthread_condattr_init(&monotonic);
  pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
  pthread_cond_init(&own->ended, &monotonic);
  // Signals are left to the program's own threads.
  sigset_t all, previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  bool hasStarted = !pthread_create(&own->thread, NULL, watch, call);
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
  return hasStarted;
}

bool rx_stoppable_begin(RxCall *call) {
  RxInstance *instance = call->instance;
  call->stopReason = RX_NOT_STOPPED;
  call->caller = pthread_self();
  for (int64_t thread = 0; thread < instance->threads; ++thread)
    atomic_store_explicit(&call->contexts[thread].isStopped, false, memory_order_relaxed);
  for (call->slot = 0; call->slot < RX_MOST_THREADS; ++call->slot) {
    RxCall *none = NULL;
    if (atomic_compare_exchange_strong(&instance->running[call->slot], &none, call))
      break;
  }
  if (!(call->watch.nanoseconds = instance->limitNanoseconds) || startWatch(call))
    return true;
  call->watch.nanoseconds = 0;
  rx_report(call->contexts, "cannot start a thread to keep the time limit");
  return false;
}

void rx_stoppable_end(RxCall *call) {
  RxInstance *instance = call->instance;
  if (call->slot < RX_MOST_THREADS)
    instance->running[call->slot] = NULL;
  // One of them may have seen this call.
  while (instance->stoppers)
    sched_yield();
  if (call->watch.nanoseconds) {
    pthread_mutex_lock(&call->watch.lock);
    call->watch.hasEnded = true;
    pthread_cond_signal(&call->watch.ended);
    pthread_mutex_unlock(&call->watch.lock);
    pthread_join(call->watch.thread, NULL);
    pthread_cond_destroy(&call->watch.ended);
  }
  if (call->stopReason == RX_ASKED)
    snprintf(call->message, RX_MESSAGE_BYTES, "the call was stopped");
  else if (call->stopReason == RX_OUT_OF_TIME)
    snprintf(call->message, RX_MESSAGE_BYTES, "the call passed its time limit of %g s",
             (double)(call->watch.nanoseconds - 1) / 1e9);
}
