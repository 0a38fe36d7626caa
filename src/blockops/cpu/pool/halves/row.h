/* What the halves method's loops know of a row of results. */
#ifndef BO_POOL_HALVES_ROW_H
#define BO_POOL_HALVES_ROW_H

#include "pool/halves/halves.h"
#include "pool/reducers/store.h"

enum { HALVED_AHEAD = 1024 };

/* Constants that select a specialised body. With 0 rows it takes any, and checks the ends of the arrays. */
typedef struct {
    const reducer *r;
    int taps, depths, rows;
    bool is_short;
} halved_form;

/* A copy of what the loops read, which the compiler can see that no store changes. */
typedef struct {
    int64_t results, sources, limit, steps[2], ahead;
    bool has_lead, has_earlier_window;
    int32_t depths, first_label, slice_taps;
    real slices_divisor;
    constants c;
    destination to;
    const element *src;
    const uint8_t *routes;
    int64_t src_size;
    vec divisor;
    bool counts_rows, counts_columns; /* for each window's own divisor */
} halver;

BO_INLINE halver halver_of(const bo_halving *job)
{
    const bo_pass *pass = job->pass;
    const bo_plan *plan = pass->plan;
    halver h = {job->results,
                job->sources,
                job->limit,
                {job->steps[0], job->steps[1]},
                job->ahead,
                job->has_lead,
                job->has_earlier_window,
                job->depth.count,
                job->depth.label,
                job->depth.label_step,
                real_of(job->depth.divisor),
                constants_of(plan),
                destination_of(pass),
                pass->src,
                pass->extras,
                pass->src_size,
                splat((real)plan->divisor),
                plan->divisor == 0,
                plan->divisor == 0 && !plan->counts_padding};
    h.to.argmax_bytes = 1;
    return h;
}

/* Else the compiler keeps a pointer for every access, and spends more on those than on the row. */
BO_INLINE void move_arrays(halver *h, const reducer *r, int64_t from, int64_t to)
{
    h->src += from;
    h->to.values = bo_shifted(
        h->to.values, to * (ELEMENT_BYTES < REAL_BYTES && h->to.stores_reals ? REAL_BYTES : ELEMENT_BYTES));
    __asm__("" : "+r"(h->src), "+r"(h->to.values));
    h->src_size -= from;
    h->limit -= to;
    if (r->weigh) h->routes += from;
    if (r->weigh) __asm__("" : "+r"(h->routes));
    if (r->traits.has_argmax) h->to.argmax = bo_shifted(h->to.argmax, to);
    if (r->traits.has_argmax) __asm__("" : "+r"(h->to.argmax));
}

BO_INLINE bytes load_within(const halver *h, const halved_form f, const void *array, int64_t at,
                            const int size)
{
    if (f.rows || !BO_RARELY(at + LANES > h->src_size))
        return load_low((const char *)array + at * size, LANES * size);
    return at < h->src_size ? load_some((const char *)array + at * size, (h->src_size - at) * size)
                            : (bytes){0};
}

BO_INLINE void store_within(const halver *h, const halved_form f, int64_t to, partial all,
                            const result_context *result)
{
    store_result(f.r, &h->c, &h->to, to, all, result, f.rows ? LANES : bo_min(LANES, h->limit - to));
}

#endif
