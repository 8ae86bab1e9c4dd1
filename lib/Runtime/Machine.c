// The cores and the memory that this process may use, within its container's limits too.
#include "Runtime.h"

#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>

/// Reads the numbers that follow `key` on a line of a file, and gives their count.
static int readNumbers(const char *path, const char *key, int64_t numbers[2]) {
  FILE *file = fopen(path, "re");
  if (!file)
    return 0;
  int count = 0;
  for (char line[256]; count <= 0 && fgets(line, sizeof line, file);)
    if (!strncmp(line, key, strlen(key)))
      count = sscanf(line + strlen(key), "%" SCNd64 " %" SCNd64, &numbers[0], &numbers[1]);
  fclose(file);
  return count < 0 ? 0 : count;
}

int64_t rx_cores(void) {
  cpu_set_t allowed;
  int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) ? 1 : CPU_COUNT(&allowed);
  // Threads beyond a container's quota would spend it on spinning.
  int64_t quota[2];
  if (readNumbers("/sys/fs/cgroup/cpu.max", "", quota) == 2 && quota[0] < cores * quota[1])
    cores = (quota[0] + quota[1] - 1) / quota[1];
  return cores < RX_MOST_THREADS ? cores : RX_MOST_THREADS;
}

bool rx_has_memory(size_t bytes) {
  int64_t memory[2], swap[2] = {0}, limit[2], used[2];
  readNumbers("/proc/meminfo", "SwapFree:", swap);
  int64_t wanted = (int64_t)bytes - 1024 * swap[0];
  if (readNumbers("/proc/meminfo", "MemAvailable:", memory) && wanted > 1024 * memory[0])
    return false;
  return !readNumbers("/sys/fs/cgroup/memory.max", "", limit) ||
         !readNumbers("/sys/fs/cgroup/memory.stat", "anon ", used) || wanted <= limit[0] - used[0];
}
