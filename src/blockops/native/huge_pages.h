/* NUMPY_MADVISE_HUGEPAGE=0 asks for no huge pages, and that holds for our results too. */
#ifndef BO_NATIVE_HUGE_PAGES_H
#define BO_NATIVE_HUGE_PAGES_H

#include <stdbool.h>
#include <stdlib.h>

static inline bool bo_wants_huge_pages(void)
{
    static _Atomic int wanted = -1;
    if (wanted < 0) {
        const char *setting = getenv("NUMPY_MADVISE_HUGEPAGE");
        wanted = !setting || atoi(setting);
    }
    return wanted;
}

#endif
