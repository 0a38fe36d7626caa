/* The halves method's walk over rows, which gives the usual ones a loop of their own. */
#ifndef BO_POOL_HALVES_KERNEL_H
#define BO_POOL_HALVES_KERNEL_H

#include "pool/halves/backward.h"
#include "pool/halves/forward.h"

typedef bool (*halved_row)(halver h, const halved_form f, const bo_extent *line, int64_t from, int64_t to);

BO_INLINE halved_form with_rows(halved_form f, const int rows)
{
    f.rows = rows;
    return f;
}

/* Does the last `left` repeats, and returns how many are left when a shortcut fails. */
BO_INLINE int64_t halve_alike(const bo_halving *job, halver h, const halved_row row, const halved_form f,
                              int64_t from, int64_t to, int64_t left)
{
    const bool is_backward = row == double_row;
    const bo_extent first = job->alike[0], second = job->alike[is_backward];
    const int64_t pitch = job->pass->plan->dst_pitch[BO_HEIGHT], done = f.r->doubt ? job->repeats - left : 0;
    const int64_t advance = job->advance;
    move_arrays(&h, f.r, from + done * advance, to + done * pitch);
    do {
        if (is_backward) row(h, with_rows(f, 1), &first, 0, 0);
        if (!row(h, f, &second, 0, is_backward * pitch)) return left;
        move_arrays(&h, f.r, advance, pitch << is_backward);
    } while (--left);
    return 0;
}

BO_INLINE bool halve_line(halver h, const halved_row row, const halved_form f, const bo_extent *line,
                          int64_t from, int64_t to)
{
    /* Inputs that lie in no row of windows are as those that lie in an empty one. */
    const bool is_gap = row == double_row && line->count == 0;
    if (is_gap) h.sources = -1;
    if (line->count + is_gap == f.rows) return row(h, f, line, from, to);
    return bo_takes_a_row_less(f.taps, f.rows) && line->count + is_gap == f.rows - 1 &&
           row(h, with_rows(f, f.rows - 1), line, from, to);
}

BO_INLINE void halve_planes(const bo_halving *job, const halved_row row, const halved_form f,
                            const bo_any_halved_row any_row)
{
    halver h = halver_of(job);
    const bo_plan *plan = job->pass->plan;
    const bool has_squares = f.rows == f.taps - (row == double_row);
    h.to.is_uncached = ELEMENT_BYTES == REAL_BYTES && row == double_row && !f.is_short &&
                       job->pass->stores_uncached && !job->has_lead &&
                       plan->dst_shape[BO_WIDTH] % BO_MAX_LANES == 0;
    for (int64_t planes = job->planes, src = job->src, dst = job->dst; planes > 0;
         planes--, src += plan->src_pitch[BO_OUTER], dst += plan->dst_pitch[BO_OUTER])
        for (const bo_extent *line = job->lines; line != job->lines_end;) {
            int64_t from = src + line->first * plan->src_pitch[BO_HEIGHT], to = dst + line->dst;
            if (!has_squares || line != job->alike) {
                if (BO_RARELY(!halve_line(h, row, f, line, from, to))) any_row(job, line, from, to);
                line++;
                continue;
            }
            for (int64_t left = job->repeats;
                 BO_RARELY(left = halve_alike(job, h, row, f, from, to, left));) {
                const int64_t done = job->repeats - left;
                any_row(job, line, from + done * job->advance, to + done * plan->dst_pitch[BO_HEIGHT]);
                if (--left == 0) break;
            }
            line = job->alike_end;
        }
    if (h.to.is_uncached) finish_uncached_stores();
}

BO_INLINE void halve_any_row(const bo_halving *job, const halved_row row, const reducer *r,
                             const bo_extent *line, int64_t from, int64_t to)
{
    const halver h = halver_of(job);
    if (job->pass->plan->axes[2].kernel == 2) row(h, (halved_form){.r = r, .taps = 2}, line, from, to);
    else row(h, (halved_form){.r = r, .taps = 3}, line, from, to);
}

/* Each loop is (taps, depths, rows, is_short): for squares, sequences, and cubes of 2. */
// clang-format off
#if defined(BO_DTYPE_float32)
#define SHORT_HALVINGS(loops) loops
#else
#define SHORT_HALVINGS(loops)
#endif
#define FORWARD_HALVINGS(X, ...) \
    SHORT_HALVINGS(X(__VA_ARGS__, 2, 1, 2, 1) X(__VA_ARGS__, 3, 1, 3, 1)) \
    X(__VA_ARGS__, 2, 1, 2, 0) X(__VA_ARGS__, 3, 1, 3, 0) X(__VA_ARGS__, 2, 1, 1, 0) X(__VA_ARGS__, 3, 1, 1, 0) \
    X(__VA_ARGS__, 2, 2, 2, 0)
#define BACKWARD_HALVINGS(X, ...) \
    SHORT_HALVINGS(X(__VA_ARGS__, 2, 1, 1, 1) X(__VA_ARGS__, 3, 1, 2, 1)) \
    X(__VA_ARGS__, 2, 1, 1, 0) X(__VA_ARGS__, 3, 1, 2, 0)

#define DEFINE_HALVING(name, row, quick, taps, depths, rows, is_short) \
    static void name##_##taps##depths##rows##is_short(const bo_halving *job) \
    { \
        halve_planes(job, row, (halved_form){&quick, taps, depths, rows, is_short}, name##_any_row); \
    }
#define LIST_HALVING(name, taps, depths, rows, is_short) \
    {name##_##taps##depths##rows##is_short, taps, depths, rows, is_short},

/* Defines the kernel `name`. Its loops run `quick`, and other rows `general`. */
#define DEFINE_HALVES(name, row, general, quick, LOOPS) \
    BO_NOINLINE void name##_any_row(const bo_halving *job, const bo_extent *line, int64_t from, int64_t to) \
    { \
        halve_any_row(job, row, &general, line, from, to); \
    } \
    LOOPS(DEFINE_HALVING, name, row, quick) \
    static void name(const bo_pass *pass, int64_t begin, int64_t end, void *scratch) \
    { \
        static const bo_halved_loop loops[] = {LOOPS(LIST_HALVING, name)}; \
        bo_walk_halves(pass, (bo_halver){name##_any_row, loops, sizeof loops / sizeof *loops}, begin, end, scratch); \
    }
// clang-format on

#endif
