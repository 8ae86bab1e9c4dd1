// The cores and the memory that this process may use, within its container's limits too.
#include "Runtime.h"

#include <inttypes.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/// Goes before every path. Tests put a tree of their own there.
#ifndef RX_ROOT
#define RX_ROOT ""
#endif

static FILE *openIn(const char *folder, const char *name) {
  char path[PATH_MAX];
  int length = snprintf(path, sizeof path, RX_ROOT "%s/%s", folder, name);
  return length < (int)sizeof path ? fopen(path, "re") : NULL;
}

/// Reads the numbers that follow `key` on a line of a file, and gives their count.
static int readNumbers(const char *folder, const char *name, const char *key, int64_t numbers[2]) {
  FILE *file = openIn(folder, name);
  if (!file)
    return 0;
  int count = 0;
  for (char line[256]; count <= 0 && fgets(line, sizeof line, file);)
    if (!strncmp(line, key, strlen(key)))
      count = sscanf(line + strlen(key), "%" SCNd64 " %" SCNd64, &numbers[0], &numbers[1]);
  fclose(file);
  return count < 0 ? 0 : count;
}

static int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

static bool lists(const char *list, const char *word) {
  for (size_t length;; list += length + 1) {
    length = strcspn(list, ",\n");
    if (length == strlen(word) && !strncmp(list, word, length))
      return true;
    if (list[length] != ',')
      return false;
  }
}

/// The table of mounts writes a space as \040.
static char *unescape(char *text) {
  char *to = text;
  for (const char *from = text; *from; ++to) {
    unsigned code;
    bool isEscape =
        *from == '\\' && strspn(from + 1, "01234567") >= 3 && sscanf(from + 1, "%3o", &code);
    *to = isEscape ? (char)code : *from;
    from += isEscape ? 4 : 1;
  }
  *to = 0;
  return text;
}

/// What the files of one control group allow, or `INT64_MAX`.
typedef int64_t (*ReadLimit)(const char *folder);

/// The least limit of a group and its ancestors, where the hierarchy's `top` is mounted at `point`.
static int64_t limitAlong(const char *group, const char *top, const char *point, ReadLimit read) {
  size_t skipped = strcmp(top, "/") ? strlen(top) : 0, shortest = strlen(point);
  char folder[PATH_MAX];
  if (strncmp(group, top, skipped) || (group[skipped] && group[skipped] != '/') ||
      snprintf(folder, sizeof folder, "%s%s", point, group + skipped) >= (int)sizeof folder)
    return INT64_MAX;
  int64_t limit = read(folder);
  for (char *slash; (slash = strrchr(folder + shortest, '/'));)
    *slash = 0, limit = least(limit, read(folder));
  return limit;
}

/// `controller` names a hierarchy of version 1, and is empty for that of version 2.
static int64_t limitOfGroup(const char *group, const char *controller, ReadLimit read) {
  // The usual place serves where the table of mounts is hidden.
  char usual[64], *line = NULL;
  snprintf(usual, sizeof usual, "/sys/fs/cgroup/%s", controller);
  int64_t limit = limitAlong(group, "/", usual, read);
  FILE *mounts = openIn("/proc/self", "mountinfo");
  for (size_t size = 0; mounts && getline(&line, &size, mounts) > 0;) {
    const char *type = strstr(line, *controller ? " - cgroup " : " - cgroup2 ");
    if (!type || (*controller && !lists(strrchr(type, ' ') + 1, controller)))
      continue;
    char *fields[5], *rest = line;
    for (int index = 0; index < 5; ++index)
      fields[index] = strsep(&rest, " ");
    if (fields[4])
      limit = least(limit, limitAlong(group, unescape(fields[3]), unescape(fields[4]), read));
  }
  free(line);
  if (mounts)
    fclose(mounts);
  return limit;
}

/// The least limit of all the control groups that hold this process.
static int64_t containerLimit(const char *controller, ReadLimit read) {
  FILE *groups = openIn("/proc/self", "cgroup");
  if (!groups)
    return least(limitOfGroup("/", "", read), limitOfGroup("/", controller, read));
  int64_t limit = INT64_MAX;
  char *line = NULL;
  for (size_t size = 0; getline(&line, &size, groups) > 0;) {
    line[strcspn(line, "\n")] = 0;
    char *group = line;
    strsep(&group, ":");
    const char *controllers = strsep(&group, ":");
    if (group && (!*controllers || lists(controllers, controller)))
      limit = least(limit, limitOfGroup(group, *controllers ? controller : "", read));
  }
  free(line);
  fclose(groups);
  return limit;
}

static int64_t readCores(const char *folder) {
  int64_t quota[2], period[2];
  if (readNumbers(folder, "cpu.max", "", quota) == 2)
    period[0] = quota[1];
  else if (!readNumbers(folder, "cpu.cfs_quota_us", "", quota) ||
           !readNumbers(folder, "cpu.cfs_period_us", "", period))
    return INT64_MAX;
  return quota[0] > 0 && period[0] > 0 ? (quota[0] - 1) / period[0] + 1 : INT64_MAX;
}

/// Cached files do not count as used, since the kernel drops them first.
static int64_t readFreeBytes(const char *folder) {
  int64_t limit[2], used[2] = {0};
  if (readNumbers(folder, "memory.max", "", limit))
    readNumbers(folder, "memory.stat", "anon ", used);
  else if (readNumbers(folder, "memory.limit_in_bytes", "", limit))
    readNumbers(folder, "memory.stat", "total_rss ", used);
  else
    return INT64_MAX;
  return limit[0] < 0 ? INT64_MAX : limit[0] - used[0];
}

int64_t rx_cores(void) {
  cpu_set_t allowed;
  int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) ? 1 : CPU_COUNT(&allowed);
  // Threads beyond a container's quota would spend it on spinning.
  return least(least(cores, containerLimit("cpu", readCores)), RX_MOST_THREADS);
}

bool rx_has_memory(size_t bytes) {
  int64_t memory[2], swap[2] = {0};
  readNumbers("/proc", "meminfo", "SwapFree:", swap);
  int64_t wanted = (int64_t)bytes - 1024 * swap[0];
  if (readNumbers("/proc", "meminfo", "MemAvailable:", memory) && wanted > 1024 * memory[0])
    return false;
  return wanted <= containerLimit("memory", readFreeBytes);
}
