/* A NumPy allocator for results: on a cache line, and when large, on huge pages. */
#ifndef BO_NATIVE_ALLOCATOR_H
#define BO_NATIVE_ALLOCATOR_H

#include <numpy/ndarraytypes.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "cpu/common.h"

enum { BO_HUGE_PAGE = 2 << 20 };

typedef struct {
    void *block;
    size_t size;
} bo_allocation;

/* Faulting in small pages takes several times as long as the kernels that fill them. */
static void bo_advise_huge_pages(uintptr_t start, size_t size)
{
#ifdef MADV_HUGEPAGE
    uintptr_t first = (start + BO_HUGE_PAGE - 1) & -(uintptr_t)BO_HUGE_PAGE;
    if (size >= 2 * BO_HUGE_PAGE) madvise((void *)first, start + size - first, MADV_HUGEPAGE);
#else
    (void)start, (void)size;
#endif
}

/* Aligns by hand, as glibc does not reuse the blocks of posix_memalign well. */
static void *bo_malloc(void *context, size_t size)
{
    (void)context;
    size_t alignment = size >= 2 * BO_HUGE_PAGE ? BO_HUGE_PAGE : BO_CACHE_LINE;
    void *block = malloc(size + sizeof(bo_allocation) + alignment);
    if (!block) return NULL;
    uintptr_t start = ((uintptr_t)block + sizeof(bo_allocation) + alignment - 1) & -(uintptr_t)alignment;
    ((bo_allocation *)start)[-1] = (bo_allocation){block, size};
    bo_advise_huge_pages(start, size);
    return (void *)start;
}

static void bo_free(void *context, void *start, size_t size)
{
    (void)context, (void)size;
    if (start) free(((bo_allocation *)start)[-1].block);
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
    memcpy(start, old, (size_t)bo_min((int64_t)size, (int64_t)((bo_allocation *)old)[-1].size));
    bo_free(context, old, 0);
    return start;
}

static PyDataMem_Handler bo_allocator = {"blockops", 1, {NULL, bo_malloc, bo_calloc, bo_realloc, bo_free}};

#endif
