/* The loops of the scatter. An argmax may have been edited, so each place is checked. */
#ifndef BO_POOL_SCATTER_KERNEL_H
#define BO_POOL_SCATTER_KERNEL_H

#include "pool/scatter/scatter.h"
#include "pool/scatter/sums.h"

/* A sum in registers ends at every multiple of so many rows, so that its error stays small. */
enum { LONGEST_RUN = 64, LISTED_SUMS = 512 };

/* Sums that have ended, and their places in the tile. Only the low 32 bits of a place count. */
typedef struct {
    lane_uint places[LISTED_SUMS + 2 * LANES];
    real sums[LISTED_SUMS + 2 * LANES];
} sum_list;

BO_INLINE void add_listed(const bo_scattering *job, const lane_uint *places, const real *sums, int64_t count)
{
    void *const totals = job->sums;
    const uint32_t size = (uint32_t)job->size;
    if (BO_RARELY(job->sums_doubles)) {
        for (int64_t i = 0; i < count; i++)
            if ((uint32_t)places[i] < size) add_to_sum(totals, true, (uint32_t)places[i], sums[i]);
        return;
    }
    _Pragma("GCC unroll 2") for (int64_t i = 0; i < count; i++) if (!BO_RARELY((uint32_t)places[i] >= size))
        add_to_sum(totals, false, (uint32_t)places[i], sums[i]);
}

typedef VECTOR_OF(float) vec_f32;
typedef VECTOR_OF(int32_t) vec_i32;

/* An inverse that is a little too large gives the true quotient of any 16-bit number. */
BO_INLINE float rounded_up_inverse(int64_t divisor) { return (float)((1 + 0x1p-22) / (double)divisor); }
BO_INLINE vec_u32 quotients(vec_u32 numbers, float inverse)
{
    return (vec_u32) __builtin_convertvector(__builtin_convertvector((vec_i32)numbers, vec_f32) * inverse,
                                             vec_i32);
}

/* Goes down some rows of sources. While a column's winner stays the same, its terms are added in vectors.
   Each sum that ends is listed, and later added to its place. That order is the same on every target. */
BO_INLINE void scatter_rows(const bo_scattering *job, const int argmax_bytes, int64_t from, int64_t rows,
                            int64_t place)
{
    const bo_plan *plan = job->plan;
    const int dim = BO_DEPTH + job->run_axis;
    const int64_t *pitch = plan->dst_pitch, slice = job->slice, last_load = job->src_end - LANES;
    const int64_t width = plan->axes[2].kernel, height = plan->axes[1].kernel;
    /* An argmax of t lies at t * tap_step + t / width * row_step + t / (width * height) * plane_step. */
    const uint32_t tap_step = (uint32_t)plan->inner,
                   row_step = (uint32_t)(pitch[BO_HEIGHT] - width * tap_step),
                   plane_step = (uint32_t)(pitch[BO_DEPTH] - height * pitch[BO_HEIGHT]);
    const float by_width = rounded_up_inverse(width), by_plane = rounded_up_inverse(width * height);
    const element *src = (const element *)job->src;
    const char *argmax = job->decoder.argmax;
    const lane_int *starts = job->starts;
    lane_uint *const places = job->open_places;
    real *const sums = job->open_sums;
    sum_list list;
    int64_t listed = 0;
    for (int64_t row = 0; row < rows; row++) {
        const vec_u32 row_place = (vec_u32)int_splat((uint32_t)place);
        for (int64_t column = 0; column < slice; column += LANES) {
            const int64_t at = from + column, lanes = BO_RARELY(at > last_load) ? job->src_end - at : LANES;
            const vec_u32 taps = (vec_u32)widen_lanes(
                load_lanes(argmax + at * argmax_bytes, lanes, argmax_bytes), argmax_bytes, REAL_BYTES);
            vec_u32 winners = (vec_u32)load_ints(starts + column) + row_place +
                              (tap_step == 1 ? taps : taps * tap_step) + quotients(taps, by_width) * row_step;
            if (BO_RARELY(dim == BO_DEPTH)) winners += quotients(taps, by_plane) * plane_step;
            vec sum = load(src + at, lanes);
            if (row > 0) {
                const ivec earlier = load_ints((const lane_int *)places + column);
                const vec so_far = load_reals(sums + column);
                const mask goes_on = int_equal(earlier, (ivec)winners);
                const uint64_t ends = ~mask_bits(goes_on) & ((1u << bo_min(LANES, slice - column)) - 1);
                store_compressed(list.places + listed, (vec)earlier, ends);
                store_compressed(list.sums + listed, so_far, ends);
                listed += __builtin_popcountll(ends);
                sum += zero_unless(goes_on, so_far);
            }
            store_ints((lane_int *)places + column, (ivec)winners);
            store_reals(sums + column, sum);
            if (BO_RARELY(listed > LISTED_SUMS)) add_listed(job, list.places, list.sums, listed), listed = 0;
        }
        from += plan->src_pitch[dim];
        place += plan->axes[job->run_axis].stride * pitch[dim];
    }
    add_listed(job, list.places, list.sums, listed);
    add_listed(job, places, sums, slice);
}

BO_INLINE void scatter_runs(const bo_scattering *job, const int argmax_bytes)
{
    const bo_plan *plan = job->plan;
    const int dim = BO_DEPTH + job->run_axis;
    for (int64_t image = job->sources.begin[BO_OUTER]; image < job->sources.end[BO_OUTER]; image++)
        for (int64_t row = job->sources.begin[dim], rows; row < job->sources.end[dim]; row += rows) {
            rows = bo_min(LONGEST_RUN - row % LONGEST_RUN, job->sources.end[dim] - row);
            scatter_rows(
                job, argmax_bytes, image * plan->src_pitch[BO_OUTER] + row * plan->src_pitch[dim], rows,
                image * plan->dst_pitch[BO_OUTER] +
                    window_start(&plan->axes[job->run_axis], row) * plan->dst_pitch[dim] - job->first);
        }
}

/* One row of sources. Neighbouring columns often add to one place, and would wait for one another, so the
   channels go innermost, or if there is only one, the images. */
BO_INLINE void scatter_row(const bo_scattering *job, const int argmax_bytes, const bool adds,
                           const bool sums_doubles, int64_t at, int64_t place, int lane_dim)
{
    const bo_plan *plan = job->plan;
    const bo_axis axis = plan->axes[2];
    const int64_t lanes = box_length(&job->sources, lane_dim), src_step = plan->src_pitch[lane_dim],
                  dst_step = plan->dst_pitch[lane_dim];
    const int64_t src_pitch = plan->src_pitch[BO_WIDTH], dst_pitch = plan->inner,
                  end = job->sources.end[BO_WIDTH];
    const element *src = (const element *)job->src;
    element *const dst = (element *)job->dst;
    const uint8_t *argmax = job->decoder.argmax;
    void *const sums = job->sums;
    const uint64_t size = (uint64_t)job->size;
    for (int64_t column = job->sources.begin[BO_WIDTH]; column < end; column++) {
        int64_t from = at + column * src_pitch, start = place + window_start(&axis, column) * dst_pitch,
                left = lanes;
        do {
            const uint64_t to =
                (uint64_t)start + (argmax_bytes == 1 ? job->decoder.of_byte[argmax[from]]
                                                     : winner_offset(&job->decoder, argmax_bytes, from));
            if (adds && !BO_RARELY(to >= size)) add_to_sum(sums, sums_doubles, to, value_at(src + from));
            if (!adds && !BO_RARELY(to >= size)) dst[to] = plus_zero(src[from]);
            from += src_step;
            start += dst_step;
        } while (--left);
    }
}

BO_INLINE void scatter_singly(const bo_scattering *job, const int argmax_bytes, const bool adds,
                              const bool sums_doubles)
{
    const bo_plan *plan = job->plan;
    const bo_box *box = &job->sources;
    const int lane_dim = plan->inner > 1 ? BO_INNER : BO_OUTER;
    for (int64_t image = box->begin[BO_OUTER]; image < box->end[BO_OUTER];
         image += lane_dim == BO_OUTER ? box_length(box, BO_OUTER) : 1)
        for (int64_t d = box->begin[BO_DEPTH]; d < box->end[BO_DEPTH]; d++)
            for (int64_t h = box->begin[BO_HEIGHT]; h < box->end[BO_HEIGHT]; h++) {
                const int64_t source[] = {image, d, h, 0, box->begin[BO_INNER]};
                const int64_t start[] = {image, window_start(&plan->axes[0], d),
                                         window_start(&plan->axes[1], h), 0, box->begin[BO_INNER]};
                scatter_row(job, argmax_bytes, adds, sums_doubles, offset_at(plan->src_pitch, source),
                            offset_at(plan->dst_pitch, start) - job->first, lane_dim);
            }
}

static void scatter(const bo_scattering *job)
{
    const int argmax_bytes = job->plan->arithmetic.argmax_bytes;
    const bool is_usual = argmax_bytes == 1 && !job->sums_doubles;
    if (job->starts && argmax_bytes == 1) scatter_runs(job, 1);
    else if (job->starts) scatter_runs(job, 2);
    else if (is_usual && job->sums) scatter_singly(job, 1, true, false);
    else if (is_usual) scatter_singly(job, 1, false, false);
    else scatter_singly(job, argmax_bytes, job->sums, job->sums_doubles);
    if (job->sums && job->sums != job->dst)
        store_sums((element *)job->dst, job->sums, job->sums_doubles, job->size);
}

#endif
