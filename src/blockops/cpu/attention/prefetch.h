/* Prefetches the rows that the next tiles will pack, a few at a time during the matrix products.

   A model keeps the heads of a token side by side. One head's rows then lie too far apart for the CPU's own
   prefetcher, and packing would wait for each of them. */
#ifndef BO_ATTENTION_PREFETCH_H
#define BO_ATTENTION_PREFETCH_H

#include "attention/job.h"

/* A step of a product takes about as long as so many cache lines need to arrive. */
enum { LINES_PER_STEP = 32, MOST_PREFETCHED_MATRICES = 7 };

typedef struct {
    struct prefetched_rows {
        const char *row;
        int64_t count, step, bytes;
    } matrices[MOST_PREFETCHED_MATRICES];
    int count; /* the last is prefetched first */
} prefetch_list;

/* Rows of this head, or of the next one if there is one and it has a matrix of its own. */
BO_INLINE void prefetch_later(prefetch_list *list, const bo_matrix *matrix, bool of_next_head, bo_span rows,
                              int64_t width)
{
    const int64_t size = bo_itemsize(matrix->dtype), offset = of_next_head ? matrix->next_head : 0;
    if (!matrix->data || matrix->column_step != size || rows.begin >= rows.end || (of_next_head && !offset))
        return;
    list->matrices[list->count++] =
        (struct prefetched_rows){matrix->data + offset + rows.begin * matrix->row_step, rows.end - rows.begin,
                                 matrix->row_step, width * size};
}

BO_INLINE void prefetch_some(prefetch_list *list)
{
    for (int lines = 0; list->count && lines < LINES_PER_STEP;) {
        struct prefetched_rows *rows = &list->matrices[list->count - 1];
        for (int64_t i = 0; i < rows->bytes; i += BO_CACHE_LINE, lines++)
            __builtin_prefetch(rows->row + i, 0, 2);
        if (--rows->count) rows->row += rows->step;
        else list->count--;
    }
}

#endif
