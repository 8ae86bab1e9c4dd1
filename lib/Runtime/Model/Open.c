// Opening and closing a model from C.
#include "Model.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

/// The dynamic loader's name for this library, and its file.
static const char *ownName;
static char ownPath[PATH_MAX];

/// At once, since the name may be relative to a directory that the program then leaves.
__attribute__((constructor)) static void findOwnFile(void) {
  Dl_info info;
  if (dladdr(&ownName, &info) && !realpath(ownName = info.dli_fname, ownPath))
    snprintf(ownPath, sizeof ownPath, "%s", ownName);
}

static bool mapOwnFile(RxModel *model, RxError *error) {
  int file = open(ownPath, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0)
    return rx_refuse(error, "cannot read the weights in '%s': %m", ownPath);
  if (rx_verify(file, ownPath, error)) {
    model->fileBytes = (size_t)lseek(file, 0, SEEK_END);
    void *memory = mmap(NULL, model->fileBytes, PROT_READ, MAP_SHARED, file, 0);
    if (memory == MAP_FAILED)
      rx_refuse(error, "cannot map '%s': %m", ownPath);
    else
      model->file = memory;
  }
  close(file);
  return model->file;
}

static const RxFooter *footerOf(const RxModel *model) {
  return (const RxFooter *)(model->file + model->fileBytes) - 1;
}

static bool pickLevel(RxModel *model, RxError *error) {
  RxSpan span = footerOf(model)->levels;
  const RxLevel *levels = rx_at(model, span);
  RxError lacking;
  for (model->level = levels; model->level < levels + span.count; ++model->level)
    if (rx_cpu_has(rx_at(model, model->level->features), &lacking))
      return true;
  return rx_refuse(error, "cannot load '%s': this CPU lacks %s", ownPath, lacking.message);
}

/// The dynamic loader takes only files.
static void *loadImage(const char *image, int64_t bytes, RxError *error) {
  const char *directory = getenv("TMPDIR");
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/relax-XXXXXX", directory && *directory ? directory : "/tmp");
  int file = mkostemp(path, O_CLOEXEC);
  for (ssize_t done; file >= 0 && bytes && (done = write(file, image, (size_t)bytes)) > 0;)
    image += done, bytes -= done;
  void *library = bytes ? NULL : dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library)
    rx_refuse(error, "cannot load external code (is TMPDIR usable?): %s",
              bytes ? strerror(errno) : dlerror());
  if (file >= 0) {
    close(file);
    unlink(path);
  }
  return library;
}

/// The pointers belong to the library and not to one model, so they are set once and for good.
static bool bindShared(const RxModel *model, void *self, RxError *error) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static int64_t bound;
  RxSpan span = footerOf(model)->shared;
  if (!span.count)
    return true;
  pthread_mutex_lock(&lock);
  for (const RxShared *shared = rx_at(model, span); bound < span.count; ++bound) {
    void *library = loadImage(rx_at(model, shared[bound].image), shared[bound].image.count, error);
    if (!library)
      break;
    const RxBinding *binding = rx_at(model, shared[bound].bindings);
    for (int64_t left = shared[bound].bindings.count; left--; ++binding)
      *(void **)dlsym(self, rx_at(model, binding->pointer)) =
          dlsym(library, rx_at(model, binding->symbol));
  }
  bool isDone = bound == span.count;
  pthread_mutex_unlock(&lock);
  return isDone;
}

static bool createInstance(RxModel *model, void *self, int64_t threads, RxError *error) {
  const RxLevel *level = model->level;
  model->weights = calloc((size_t)level->weights.count + 1, sizeof(void *));
  model->functions = calloc((size_t)level->entries.count + 1, sizeof(RxFunction));
  model->instance = rx_create(threads, model->weights, level->loadedCount, rx_serve);
  if (!model->weights || !model->functions || !model->instance)
    return rx_refuse(error, "out of memory");
  model->instance->hostData = model;
  uint64_t seed;
  rx_model_seed(model, getentropy(&seed, sizeof seed) ? (uint64_t)time(NULL) : seed);

  const RxSpan *weights = rx_at(model, level->weights);
  for (int64_t index = 0; index < level->weights.count; ++index)
    model->weights[index] = (void *)rx_at(model, weights[index]);
  const RxEntry *entries = rx_at(model, level->entries);
  for (int64_t index = 0; index < level->entries.count; ++index)
    model->functions[index] = (RxFunction)dlsym(self, rx_at(model, entries[index].symbol));
  const RxStored *stored = rx_at(model, level->stored);
  for (int64_t index = 0; index < level->stored.count; ++index, ++stored) {
    RxValue array = {RX_ARRAY, (int32_t)stored->dtype, stored->dims.count,
                     rx_at(model, stored->dims), (void *)rx_at(model, stored->data)};
    if (!rx_set_loaded(model->instance, index, &array))
      return rx_refuse(error, "out of memory");
  }
  return true;
}

static bool initialize(RxModel *model, void *self, RxError *error) {
  RxFunction initializer = (RxFunction)dlsym(self, rx_at(model, model->level->initializer));
  RxCall *call = rx_invoke(model->instance, initializer, &(RxValue){.kind = RX_TUPLE}, NULL);
  if (!call)
    return rx_refuse(error, "out of memory");
  bool isReady = call->result || rx_refuse(error, "%s", call->message);
  rx_finish(call);
  // Weights that have just been packed are not read again.
  madvise((void *)model->file, model->fileBytes, MADV_DONTNEED);
  return isReady;
}

RxModel *rx_model_open(int api_version, int threads, RxError *error) {
  if (api_version != RX_API_VERSION)
    return rx_refuse(error, "'%s' has version %d of the C API, not %d", ownPath, RX_API_VERSION,
                     api_version),
           NULL;
  if (threads < 0 || threads > RX_MOST_THREADS)
    return rx_refuse(error, "threads must be from 0 to %d, not %d", RX_MOST_THREADS, threads), NULL;
  RxModel *model = calloc(1, sizeof(RxModel));
  void *self = dlopen(ownName, RTLD_NOW | RTLD_NOLOAD);
  bool isOpen = model && self ? mapOwnFile(model, error) && pickLevel(model, error) &&
                                    bindShared(model, self, error) &&
                                    createInstance(model, self, threads ?: rx_cores(), error) &&
                                    initialize(model, self, error)
                              : rx_refuse(error, "out of memory");
  if (self)
    dlclose(self);
  if (!isOpen)
    rx_model_close(model);
  return isOpen ? model : NULL;
}

void rx_model_close(RxModel *model) {
  if (!model)
    return;
  if (model->instance)
    rx_destroy(model->instance);
  if (model->file)
    munmap((void *)model->file, model->fileBytes);
  free(model->weights);
  free(model->functions);
  free(model);
}

void rx_model_seed(RxModel *model, uint64_t seed) {
  model->seed = seed;
  model->draws = 0;
}

void rx_model_stop(RxModel *model) { rx_stop(model->instance, false); }

void rx_model_limit_time(RxModel *model, double seconds) {
  rx_limit_time(model->instance, seconds);
}

const char *rx_model_cpu(const RxModel *model) { return rx_at(model, model->level->cpu); }

const char *rx_model_functions(const RxModel *model) {
  return rx_at(model, model->level->description);
}
