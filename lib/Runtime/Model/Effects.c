// Prints, failed assertions and random keys where there is no Python to serve them.
#include "Model.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static double realOf(int64_t dtype, uint64_t bits) {
  union {
    uint64_t bits;
    float single;
    double wide;
  } real = {dtype == RX_BFLOAT16 ? bits << 16 : bits};
  if (dtype != RX_FLOAT16)
    return dtype == RX_FLOAT64 ? real.wide : real.single;
  int exponent = bits >> 10 & 31, fraction = bits & 1023;
  double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                               : ldexp(fraction + (exponent ? 1024 : 0), (exponent ?: 1) - 25);
  return bits >> 15 ? -size : size;
}

static void writeElements(FILE *text, int64_t dtype, int64_t rank, const int64_t *dims,
                          const char **next) {
  if (rank) {
    fputc('[', text);
    for (int64_t index = 0; index < dims[0]; ++index) {
      fputs(index ? " " : "", text);
      writeElements(text, dtype, rank - 1, dims + 1, next);
    }
    fputc(']', text);
    return;
  }
  uint64_t bits = 0;
  int64_t bytes = rx_element_bytes(dtype), spare = 64 - 8 * bytes;
  memcpy(&bits, *next, (size_t)bytes);
  *next += bytes;
  if (dtype == RX_BOOL)
    fputs(bits ? "True" : "False", text);
  else if (dtype <= RX_INT64)
    fprintf(text, "%" PRId64, (int64_t)(bits << spare) >> spare);
  else if (dtype <= RX_UINT64)
    fprintf(text, "%" PRIu64, bits);
  else
    fprintf(text, "%g", realOf(dtype, bits));
}

static void writeValue(FILE *text, const RxValue *value) {
  const char *next = value->data;
  if (value->kind == RX_ARRAY || value->kind == RX_SCALAR) {
    writeElements(text, value->dtype, value->rank, value->dims, &next);
    return;
  }
  fputc('(', text);
  for (int64_t index = 0; index < value->rank; ++index) {
    fputs(index ? ", " : "", text);
    if (value->kind == RX_SHAPE)
      fprintf(text, "%" PRId64, value->dims[index]);
    else
      writeValue(text, ((RxValue **)value->data)[index]);
  }
  fputc(')', text);
}

/// Each value takes the place of a `{}`, and those left over follow. Null without memory.
static char *fill(const char *format, const RxValue *values) {
  char *line = NULL;
  size_t length;
  FILE *text = open_memstream(&line, &length);
  if (!text)
    return NULL;
  for (int64_t index = 0; index < values->rank; ++index) {
    const char *end = strstr(format, "{}") ?: strchr(format, 0);
    fwrite(format, 1, (size_t)(end - format), text);
    fputs(!*end && ftell(text) ? " " : "", text);
    format = *end ? end + 2 : end;
    writeValue(text, ((RxValue **)values->data)[index]);
  }
  fputs(format, text);
  fclose(text);
  return line;
}

void rx_serve(RxContext *context, int64_t site, RxObject *arguments, RxObject **result) {
  RxModel *model = context->call->instance->hostData;
  const RxSite *found = (const RxSite *)rx_at(model, model->level->sites) + site;
  const char *kind = rx_at(model, found->kind), *text = rx_at(model, found->text);
  const char *origin = rx_at(model, found->origin);
  if (!strcmp(kind, "call") && !strcmp(text, "relax.random_key")) {
    uint64_t key[] = {model->seed, model->draws++};
    *result = rx_adopt(context, &(RxValue){RX_ARRAY, RX_UINT64, 1, (int64_t[]){2}, key});
    return;
  }
  if (!strcmp(kind, "call")) {
    rx_report(context, "%s'%s' is a registered function, which only Python can supply", origin,
              text);
    return;
  }
  char *line = fill(text, &arguments->value);
  if (!line) {
    rx_report(context, "out of memory");
  } else if (!strcmp(kind, "assert")) {
    rx_report(context, "%sassertion failed%s%s", origin, *line ? ": " : "", line);
  } else {
    puts(line);
    *result = rx_new_tuple(context, 0, NULL);
  }
  free(line);
}
