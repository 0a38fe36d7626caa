/* What each thread knows of its own calls: the latest error, and the trace. */
#include "base/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static _Thread_local char last_error[640];
static _Thread_local int64_t held_bytes;
_Thread_local bo_trace bo_thread_trace;

const char *bo_last_error(void) { return last_error; }

bo_status bo_fail(bo_status status, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    vsnprintf(last_error, sizeof last_error, format, values);
    va_end(values);
    return status;
}

void bo_abort(const char *claim, const char *file, int line)
{
    fprintf(stderr, "blockops has a fault: %s is false at %s:%d\n", claim, file, line);
    abort();
}

bo_text bo_show_shape(int32_t ndim, const int64_t *shape)
{
    enum { LONGEST_ENTRY = 32 };
    bo_text shown = {"("};
    char *end = shown.text + 1, *const limit = shown.text + sizeof shown.text - LONGEST_ENTRY;
    int32_t axis = 0;
    for (; axis < ndim && end < limit; axis++) {
        if (axis) end += sprintf(end, ", ");
        if (shape[axis] == BO_WHOLE_AXIS) end += sprintf(end, "None");
        else end += sprintf(end, "%lld", BO_LONG(shape[axis]));
    }
    strcpy(end, axis < ndim ? ", ...)" : ndim == 1 ? ",)" : ")");
    return shown;
}

bo_trace bo_take_trace(void)
{
    const bo_trace taken = bo_thread_trace;
    bo_thread_trace = (bo_trace){0};
    return taken;
}

typedef struct {
    void *block;
    int64_t bytes;
} header;

/* Aligns by hand, as glibc does not reuse the blocks of aligned_alloc well. */
void *bo_allocate(double bytes, const char *what)
{
    char *block = bytes < 0x1p52 ? malloc((size_t)bytes + 2 * BO_CACHE_LINE) : NULL;
    if (!block) {
        bo_fail(BO_NO_MEMORY, "no memory for %s of %.0f bytes", what, bytes);
        return NULL;
    }
    char *start = block + 2 * BO_CACHE_LINE - (uintptr_t)block % BO_CACHE_LINE;
    ((header *)start)[-1] = (header){block, (int64_t)bytes};
    bo_thread_trace.temporary_bytes = bo_max(bo_thread_trace.temporary_bytes, held_bytes += (int64_t)bytes);
    return start;
}

void bo_release(void *temporary)
{
    if (!temporary) return;
    const header held = ((header *)temporary)[-1];
    held_bytes -= held.bytes;
    free(held.block);
}
