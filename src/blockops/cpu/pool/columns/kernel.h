/* The columns method's loops, for reducers without tags. */
#ifndef BO_POOL_COLUMNS_KERNEL_H
#define BO_POOL_COLUMNS_KERNEL_H

#include "pool/columns/columns.h"
#include "pool/reducers/store.h"

enum { FOLDED_VECTORS = 4 };

BO_INLINE void fold_block_down(const reducer *r, const constants *c, const bo_column_row *row, real *line,
                               const element *src, const int vectors, int64_t lanes)
{
    partial all[FOLDED_VECTORS];
    BO_UNROLL
    for (int i = 0; i < vectors; i++) all[i] = r->load(c, load(src + row->rows[0] + i * LANES, lanes));
    for (const int64_t *later = row->rows + 1, *const end = row->rows + row->row_count; later < end;
         later++) {
        BO_UNROLL
        for (int i = 0; i < vectors; i++)
            all[i] = r->combine(all[i], r->load(c, load(src + *later + i * LANES, lanes)));
    }
    BO_UNROLL
    for (int i = 0; i < vectors; i++) store_reals(line + i * LANES, all[i].value);
}

BO_INLINE void prefetch_block_down(const bo_column_row *row, const element *src)
{
    for (int64_t i = row->first_prefetched; i < row->row_count; i++) {
        BO_UNROLL
        for (int byte = 0; byte < FOLDED_VECTORS * LANES * ELEMENT_BYTES; byte += BO_CACHE_LINE)
            bo_prefetch(src + row->rows[i], BO_COLUMNS_LINE_BYTES + byte);
    }
}

BO_INLINE void fold_part_down(const reducer *r, const constants *c, const bo_column_row *row,
                              const bo_line_part *part)
{
    const element *const src = (const element *)row->pass->src + part->src;
    const int64_t length = part->length,
                  room = row->pass->src_size - part->src - row->rows[row->row_count - 1];
    real *const line = row->line;
    int64_t at = 0;
    for (; at + FOLDED_VECTORS * LANES <= length; at += FOLDED_VECTORS * LANES) {
        prefetch_block_down(row, src + at);
        fold_block_down(r, c, row, line + at, src + at, FOLDED_VECTORS, LANES);
    }
    for (; at < length && at + LANES <= room; at += LANES)
        fold_block_down(r, c, row, line + at, src + at, 1, LANES);
    if (at < length) fold_block_down(r, c, row, line + at, src + at, 1, length - at);
}

typedef struct {
    constants c;
    destination to;
    const real *line;
    int64_t step, dst, limit;
    real divisor;
} line_context_across;

/* With 0 taps it takes any, and stores nothing past the limit. */
BO_INLINE const bo_line_run *fold_runs(const reducer *r, const line_context_across *x, const bo_line_run *run,
                                       const bo_line_run *end, const int taps)
{
    do {
        const result_context result = {.divisor = splat(x->divisor * real_of(run->divisor))};
        const real *from = x->line + run->src;
        const int count = taps ? taps : run->taps;
        int64_t to = x->dst + run->dst;
        for (const int64_t stop = to + run->length; to < stop; to += LANES, from += LANES) {
            partial all = {load_reals(from), int_splat(0)};
            if (r->traits.is_sum) all = r->combine(identity_of(r), all);
            BO_UNROLL
            for (int tap = 1; tap < taps; tap++)
                all = r->combine(all, (partial){load_reals(from + tap * x->step), all.tag});
            for (int tap = 1; !taps && tap < count; tap++)
                all = r->combine(all, (partial){load_reals(from + tap * x->step), all.tag});
            store_result(r, &x->c, &x->to, to, all, &result, taps ? LANES : bo_min(LANES, x->limit - to));
        }
    } while (++run != end && taps && run->taps == taps);
    return run;
}

BO_INLINE void pool_column_row(const reducer *r, const bo_column_row *row)
{
    const bo_plan *plan = row->pass->plan;
    const line_context_across x = {constants_of(plan),
                                   destination_of(row->pass),
                                   row->line,
                                   plan->inner,
                                   row->dst,
                                   row->limit,
                                   real_of(row->divisors[0]) * real_of(row->divisors[1])};
    for (const bo_line_part *part = row->parts; part != row->parts_end; part++) {
        fold_part_down(r, &x.c, row, part);
        const bo_line_run *run = part->runs, *safe_end = part->runs_end;
        while (safe_end != run && x.dst + safe_end[-1].dst + safe_end[-1].length + LANES > x.limit)
            safe_end--;
        while (run != part->runs_end) {
            const int taps = run < safe_end ? run->taps : 0;
            run = taps == 2   ? fold_runs(r, &x, run, safe_end, 2)
                  : taps == 3 ? fold_runs(r, &x, run, safe_end, 3)
                  : taps == 4 ? fold_runs(r, &x, run, safe_end, 4)
                  : taps == 5 ? fold_runs(r, &x, run, safe_end, 5)
                  : taps == 7 ? fold_runs(r, &x, run, safe_end, 7)
                              : fold_runs(r, &x, run, run + 1, 0);
        }
    }
}

#define DEFINE_COLUMNS(name)                                                                   \
    static void name##_column_row(const bo_column_row *row) { pool_column_row(&name, row); }   \
    static void name##_columns(const bo_pass *pass, int64_t begin, int64_t end, void *scratch) \
    {                                                                                          \
        bo_walk_columns(pass, name##_column_row, begin, end, scratch);                         \
    }

#endif
