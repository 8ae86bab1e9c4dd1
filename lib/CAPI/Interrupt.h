// Ctrl-C during a call. Python runs its handlers only between bytecodes, so one of ours goes in
// front of its own, and stops the main thread's call.
#pragma once

#include "lib/Runtime/Runtime.h"

#include <Python.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

typedef struct Interruptible {
  /// Null for a library that is too old to be stopped.
  __typeof__(rx_stop) *stop;
  RxInstance *instance;
  /// The call whose registered function made this one.
  struct Interruptible *outer;
} Interruptible;

static Interruptible *_Atomic innermost;
static pthread_t mainThread;
static volatile sig_atomic_t wasInterrupted;
static void (*pythonsHandler)(int);

static void interrupt(int number) {
  // On any other thread, the call could end while this looks at it.
  if (innermost && !pthread_equal(pthread_self(), mainThread)) {
    pthread_kill(mainThread, number);
    return;
  }
  pythonsHandler(number);
  for (const Interruptible *each = innermost; each; each = each->outer) {
    wasInterrupted = true;
    each->stop(each->instance, true);
  }
}

/// A handler of the program's own need not raise, so then the call goes on.
static bool raisesOnInterrupt(void) {
  PyObject *module = PyImport_ImportModule("signal");
  PyObject *current = module ? PyObject_CallMethod(module, "getsignal", "i", SIGINT) : NULL;
  PyObject *usual = current ? PyObject_GetAttrString(module, "default_int_handler") : NULL;
  bool raises = usual && current == usual;
  Py_XDECREF(usual);
  Py_XDECREF(current);
  Py_XDECREF(module);
  PyErr_Clear();
  return raises;
}

/// Each `signal.signal` takes ours away, as a notebook does for each cell. Looking costs a system
/// call, so that is done once in a tick of the coarse clock.
static void installHandler(void) {
  static struct timespec latest;
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  if (now.tv_nsec == latest.tv_nsec && now.tv_sec == latest.tv_sec)
    return;
  latest = now;
  struct sigaction action;
  sigaction(SIGINT, NULL, &action);
  void (*handler)(int) = action.sa_handler;
  if (handler == interrupt || handler == SIG_DFL || handler == SIG_IGN ||
      action.sa_flags & SA_SIGINFO || (pythonsHandler && handler != pythonsHandler) ||
      !raisesOnInterrupt())
    return;
  pythonsHandler = handler;
  action.sa_handler = interrupt;
  sigaction(SIGINT, &action, NULL);
}

static bool isMainThread(void) {
  static _Thread_local enum { UNKNOWN, MAIN, OTHER } kind;
  if (kind == UNKNOWN)
    kind = syscall(SYS_gettid) == getpid() ? MAIN : OTHER;
  return kind == MAIN;
}

/// With the GIL. Returns whether `endInterruptible` must follow.
static bool beginInterruptible(Interruptible *call) {
  if (!call->stop || !isMainThread())
    return false;
  installHandler();
  mainThread = pthread_self();
  wasInterrupted &= innermost != NULL;
  call->outer = innermost;
  innermost = call;
  return true;
}

/// With the GIL. Returns whether an exception is set.
static bool endInterruptible(const Interruptible *call) {
  innermost = call->outer;
  return wasInterrupted && PyErr_CheckSignals();
}
