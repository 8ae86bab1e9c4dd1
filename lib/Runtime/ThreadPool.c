// Parallel loops. Each thread starts on its own share of the iterations, which keeps data in its
// cache from one loop to the next, and then helps with the others'. The caller takes part and never
// waits for a worker that has not started, so a sleeping or descheduled worker costs little.
#include "Runtime.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static const int64_t spinNanoseconds = 300000;
static const int64_t stepsPerShare = 16;

typedef struct Worker {
  _Alignas(RX_ALIGNMENT) _Atomic int64_t next;
  int64_t end;
  RxPool *pool;
  pthread_t thread;
} Worker;

struct RxPool {
  pid_t process;
  /// Counts the caller, who is worker zero.
  int64_t workerCount;
  atomic_bool taken;

  /// Odd while a loop is open to workers.
  _Alignas(RX_ALIGNMENT) atomic_uint epoch;
  atomic_bool stopping;
  RxCall *call;
  RxTask task;
  void *closure;
  int64_t step;

  _Alignas(RX_ALIGNMENT) atomic_int working;
  atomic_int sleeping;
  Worker workers[];
};

static void relax(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  // Most cores ignore `yield`.
  __asm__ volatile("isb");
#endif
}

static void wakeWorkers(RxPool *pool) {
  syscall(SYS_futex, &pool->epoch, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

static void runShares(RxPool *pool, int64_t self) {
  RxContext *context = &pool->call->contexts[self];
  for (int64_t turn = 0; turn < pool->workerCount; ++turn) {
    Worker *share = &pool->workers[(self + turn) % pool->workerCount];
    while (atomic_load_explicit(&share->next, memory_order_relaxed) < share->end) {
      int64_t begin = atomic_fetch_add(&share->next, pool->step);
      if (begin >= share->end)
        break;
      int64_t end = share->end - begin < pool->step ? share->end : begin + pool->step;
      if (pool->task(context, pool->closure, begin, end) || pool->call->failed)
        return;
    }
  }
}

static unsigned awaitChange(RxPool *pool, unsigned seen) {
  int64_t deadline = rx_nanoseconds() + spinNanoseconds;
  for (unsigned spins = 1;; ++spins) {
    unsigned epoch = pool->epoch;
    if (epoch != seen)
      return epoch;
    relax();
    if (spins % 256)
      continue;
    if (rx_nanoseconds() < deadline) {
      // Where threads outnumber cores, the one with work to do may be waiting for this core.
      sched_yield();
      continue;
    }
    ++pool->sleeping;
    syscall(SYS_futex, &pool->epoch, FUTEX_WAIT_PRIVATE, seen, NULL, NULL, 0);
    --pool->sleeping;
  }
}

static void *serve(void *argument) {
  Worker *worker = argument;
  RxPool *pool = worker->pool;
  int64_t self = worker - pool->workers;
  uintptr_t stackLimit = rx_stack_limit();
  for (unsigned epoch = 0; !pool->stopping;) {
    epoch = awaitChange(pool, epoch);
    if (epoch % 2 == 0)
      continue;
    ++pool->working;
    // The loop may have closed before this worker announced itself.
    if (pool->epoch == epoch) {
      pool->call->contexts[self].stackLimit = stackLimit;
      runShares(pool, self);
    }
    --pool->working;
  }
  return NULL;
}

/// Starts as many workers as the system allows. Signals are left to the program's own threads.
static void startWorkers(RxPool *pool, int64_t threads) {
  sigset_t all, previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  for (pool->workerCount = 1; pool->workerCount < threads; ++pool->workerCount) {
    Worker *worker = &pool->workers[pool->workerCount];
    worker->pool = pool;
    if (pthread_create(&worker->thread, NULL, serve, worker))
      break;
  }
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

/// Null if another loop, of this call or an overlapping one, has the pool.
static RxPool *takePool(RxInstance *instance) {
  RxPool *pool = instance->pool;
  if (pool)
    return atomic_exchange(&pool->taken, true) ? NULL : pool;
  size_t bytes = sizeof(RxPool) + (size_t)instance->threads * sizeof(Worker);
  if (!(pool = aligned_alloc(RX_ALIGNMENT, bytes)))
    return NULL;
  memset(pool, 0, bytes);
  pool->process = getpid();
  pool->taken = true;
  RxPool *none = NULL;
  if (!atomic_compare_exchange_strong(&instance->pool, &none, pool)) {
    free(pool);
    return NULL;
  }
  startWorkers(pool, instance->threads);
  return pool;
}

int64_t rx_parallel(RxContext *context, RxTask task, void *closure, int64_t count) {
  RxCall *call = context->call;
  RxPool *pool = count > 1 && call->instance->threads > 1 ? takePool(call->instance) : NULL;
  if (!pool)
    return task(context, closure, 0, count);

  int64_t share = count / pool->workerCount, extra = count % pool->workerCount, begin = 0;
  for (int64_t index = 0; index < pool->workerCount; ++index) {
    atomic_store_explicit(&pool->workers[index].next, begin, memory_order_relaxed);
    pool->workers[index].end = begin += share + (index < extra);
  }
  pool->call = call;
  pool->task = task;
  pool->closure = closure;
  pool->step = share / stepsPerShare + (share < stepsPerShare);

  ++pool->epoch;
  if (pool->sleeping)
    wakeWorkers(pool);
  runShares(pool, 0);
  ++pool->epoch;
  for (unsigned spins = 0; pool->working; ++spins)
    spins < 256 ? relax() : (void)sched_yield();
  pool->taken = false;
  return call->failed;
}

void rx_pool_check_fork(RxInstance *instance) {
  // The parent's pool is not freed: another thread of the child may be looking at it too.
  RxPool *pool = instance->pool;
  if (pool && pool->process != getpid())
    atomic_compare_exchange_strong(&instance->pool, &pool, NULL);
}

void rx_pool_destroy(RxInstance *instance) {
  rx_pool_check_fork(instance);
  RxPool *pool = instance->pool;
  if (!pool)
    return;
  pool->stopping = true;
  pool->epoch += 2;
  wakeWorkers(pool);
  for (int64_t index = 1; index < pool->workerCount; ++index)
    pthread_join(pool->workers[index].thread, NULL);
  free(pool);
}
