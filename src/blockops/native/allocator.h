/* A NumPy allocator for results: on a cache line, and when large, on huge pages that are reused. */
#ifndef BO_NATIVE_ALLOCATOR_H
#define BO_NATIVE_ALLOCATOR_H

#include "native/huge_pages.h"

#include <numpy/ndarraytypes.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#ifdef __linux__
#include <sys/mman.h>
#endif

enum { BO_LINE = 64, BO_HUGE_PAGE = 2 << 20, BO_SPARES = 8, BO_SPARE_LEAST = 256 << 10 };

typedef struct {
    void *block;
    size_t size;
} bo_allocation;

/* Results that were freed, oldest first. A loop asks for the same sizes again, and malloc would
   hand their pages back to the system, which then spends longer clearing them than a kernel runs. */
static struct {
    void *starts[BO_SPARES];
    size_t count, bytes, limit;
    pthread_mutex_t lock;
} bo_spares = {.limit = 128 << 20, .lock = PTHREAD_MUTEX_INITIALIZER};

static void bo_lock_spares(void) { pthread_mutex_lock(&bo_spares.lock); }
static void bo_unlock_spares(void) { pthread_mutex_unlock(&bo_spares.lock); }
static void bo_start_allocator(void) { pthread_atfork(bo_lock_spares, bo_unlock_spares, bo_unlock_spares); }

static bo_allocation bo_allocation_at(void *start) { return ((bo_allocation *)start)[-1]; }

static void *bo_take_spare(size_t index)
{
    void *start = bo_spares.starts[index];
    bo_spares.bytes -= bo_allocation_at(start).size;
    memmove(bo_spares.starts + index, bo_spares.starts + index + 1,
            (--bo_spares.count - index) * sizeof start);
    return start;
}

static void bo_free_oldest_spare(void) { free(bo_allocation_at(bo_take_spare(0)).block); }

/* Returns whether there were any. */
static bool bo_free_spares(void)
{
    bo_lock_spares();
    const bool had_some = bo_spares.count;
    while (bo_spares.count) bo_free_oldest_spare();
    bo_unlock_spares();
    return had_some;
}

static size_t bo_limit_spares(size_t size)
{
    bo_lock_spares();
    const size_t old = bo_spares.limit;
    bo_spares.limit = size;
    bo_unlock_spares();
    bo_free_spares();
    return old;
}

static void *bo_reuse_spare(size_t size)
{
    void *start = NULL;
    bo_lock_spares();
    for (size_t index = bo_spares.count; !start && index-- > 0;)
        if (bo_allocation_at(bo_spares.starts[index]).size == size) start = bo_take_spare(index);
    bo_unlock_spares();
    return start;
}

static bool bo_keep_spare(void *start, size_t size)
{
    bo_lock_spares();
    const bool fits = size <= bo_spares.limit;
    while (fits && (bo_spares.count == BO_SPARES || bo_spares.bytes + size > bo_spares.limit))
        bo_free_oldest_spare();
    if (fits) {
        bo_spares.starts[bo_spares.count++] = start;
        bo_spares.bytes += size;
    }
    bo_unlock_spares();
    return fits;
}

/* Faulting in small pages takes several times as long as the kernels that fill them. */
static void bo_advise_huge_pages(uintptr_t start, size_t size)
{
#ifdef MADV_HUGEPAGE
    uintptr_t first = (start + BO_HUGE_PAGE - 1) & -(uintptr_t)BO_HUGE_PAGE;
    if (size >= 2 * BO_HUGE_PAGE && bo_wants_huge_pages())
        madvise((void *)first, start + size - first, MADV_HUGEPAGE);
#else
    (void)start, (void)size;
#endif
}

/* Aligns by hand, as glibc does not reuse the blocks of posix_memalign well. */
static void *bo_malloc(void *context, size_t size)
{
    (void)context;
    void *spare = size >= BO_SPARE_LEAST ? bo_reuse_spare(size) : NULL;
    if (spare) return spare;
    size_t alignment = size >= 2 * BO_HUGE_PAGE ? BO_HUGE_PAGE : BO_LINE;
    void *block = malloc(size + sizeof(bo_allocation) + alignment);
    if (!block) return bo_free_spares() ? bo_malloc(context, size) : NULL;
    uintptr_t start = ((uintptr_t)block + sizeof(bo_allocation) + alignment - 1) & -(uintptr_t)alignment;
    ((bo_allocation *)start)[-1] = (bo_allocation){block, size};
    bo_advise_huge_pages(start, size);
    return (void *)start;
}

static void bo_free(void *context, void *start, size_t size)
{
    (void)context, (void)size;
    if (!start) return;
    const bo_allocation freed = bo_allocation_at(start);
    if (freed.size < BO_SPARE_LEAST || !bo_keep_spare(start, freed.size)) free(freed.block);
}

static void *bo_calloc(void *context, size_t count, size_t size)
{
    void *start = bo_malloc(context, count * size);
    return start ? memset(start, 0, count * size) : NULL;
}

static void *bo_realloc(void *context, void *old, size_t size)
{
    void *start = bo_malloc(context, size);
    if (!start || !old) return start;
    const size_t old_size = bo_allocation_at(old).size;
    memcpy(start, old, size < old_size ? size : old_size);
    bo_free(context, old, 0);
    return start;
}

static PyDataMem_Handler bo_allocator = {"blockops", 1, {NULL, bo_malloc, bo_calloc, bo_realloc, bo_free}};

#endif
