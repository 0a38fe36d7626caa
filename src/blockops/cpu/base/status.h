/* Failures: those of a caller, which are reported, and our own, which are asserted. */
#ifndef BO_BASE_STATUS_H
#define BO_BASE_STATUS_H

#include "base/common.h"

/* Sets what bo_last_error() gives, and returns `status`. */
bo_status bo_fail(bo_status status, const char *format, ...) __attribute__((format(printf, 2, 3), cold));

#define BO_REQUIRE(condition, ...)                                              \
    do {                                                                        \
        if (BO_RARELY(!(condition))) return bo_fail(BO_BAD_VALUE, __VA_ARGS__); \
    } while (0)

#define BO_TRY(call)                                 \
    do {                                             \
        const bo_status tried = (call);              \
        if (BO_RARELY(tried != BO_OK)) return tried; \
    } while (0)

/* For printf's %lld. */
#define BO_LONG(value) ((long long)(value))

typedef struct {
    char text[200];
} bo_text;

/* As Python shows a tuple, with None for BO_WHOLE_AXIS. */
bo_text bo_show_shape(int32_t ndim, const int64_t *shape);

/* What bo_take_trace() gives. */
extern _Thread_local bo_trace bo_thread_trace;

/* A temporary on a cache line. If there is no memory, it is NULL and bo_last_error() names `what`. */
void *bo_allocate(double bytes, const char *what);
void bo_release(void *temporary);

#endif
