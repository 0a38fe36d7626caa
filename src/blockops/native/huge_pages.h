/* NUMPY_MADVISE_HUGEPAGE=0 asks for no huge pages, and that holds for our results too. */
#ifndef BO_NATIVE_HUGE_PAGES_H
#define BO_NATIVE_HUGE_PAGES_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#ifdef __linux__
#include <sys/mman.h>
#endif

static inline bool bo_wants_huge_pages(void)
{
    static _Atomic int wanted = -1;
    if (wanted < 0) {
        const char *setting = getenv("NUMPY_MADVISE_HUGEPAGE");
        wanted = !setting || atoi(setting);
    }
    return wanted;
}

/* A framework takes a large result from malloc, often on fresh pages. Faulting in small ones would take
   several times as long as the kernel that fills them. */
static inline void bo_ask_for_huge_pages(void *data, size_t bytes)
{
    (void)data, (void)bytes;
#ifdef MADV_HUGEPAGE
    const uintptr_t huge_page = 2 << 20, start = (uintptr_t)data;
    const uintptr_t first = (start + huge_page - 1) & -huge_page, last = (start + bytes) & -huge_page;
    if (first < last && bo_wants_huge_pages()) madvise((void *)first, last - first, MADV_HUGEPAGE);
#endif
}

#endif
