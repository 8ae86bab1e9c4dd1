// Telling a whole file from a damaged one, a newer one or another model's.
#include "Model.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { FORMAT_VERSION = 1, PIECE_BYTES = 128 << 10 };

/// A digest of the code and the weights, which the linker adds.
extern const uint8_t _binary_identity_start[32];

bool rx_refuse(RxError *error, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  if (error)
    vsnprintf(error->message, sizeof error->message, format, arguments);
  va_end(arguments);
  return false;
}

// Fletcher-4 keeps up with the page cache on any CPU. The file is read rather than mapped, so that
// weights which no call touches never become resident.
bool rx_checksum(int file, int64_t bytes, uint64_t sums[4]) {
  uint32_t *words = malloc(PIECE_BYTES);
  uint64_t a = 0, b = 0, c = 0, d = 0;
  int64_t done = 0;
  for (ssize_t got; words && done < bytes; done += got / 4 * 4) {
    got =
        pread(file, words, (size_t)(bytes - done < PIECE_BYTES ? bytes - done : PIECE_BYTES), done);
    if (got < 4)
      break;
#pragma GCC unroll 8
    for (ssize_t index = 0; index < got / 4; ++index)
      d += c += b += a += words[index];
  }
  free(words);
  memcpy(sums, (uint64_t[]){a, b, c, d}, 4 * sizeof(uint64_t));
  return done == bytes;
}

bool rx_verify(int file, const char *name, RxError *error) {
  RxFooter footer;
  int64_t start = lseek(file, 0, SEEK_END) - (int64_t)sizeof footer;
  if (start < 0 || pread(file, &footer, sizeof footer, start) != sizeof footer ||
      memcmp(footer.magic, "relaxexe", sizeof footer.magic))
    return rx_refuse(error, "'%s' has no weights at its end: it is truncated or stripped", name);
  if (footer.version != FORMAT_VERSION)
    return rx_refuse(error, "'%s' has format %" PRIu64 ", not %d: compile the model again", name,
                     footer.version, FORMAT_VERSION);
  if (memcmp(footer.identity, _binary_identity_start, sizeof footer.identity))
    return rx_refuse(error, "'%s' is damaged, or holds the weights of another model", name);
  uint64_t sums[4];
  if (!rx_checksum(file, start + (int64_t)offsetof(RxFooter, checksum), sums) ||
      memcmp(sums, footer.checksum, sizeof sums))
    return rx_refuse(error, "'%s' is damaged: its checksum does not match", name);
  return true;
}
