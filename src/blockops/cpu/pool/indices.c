/* Flat indices, from an argmax. */
#include "pool/argmax.h"
#include "pool/checks.h"
#include "pool/layout.h"
#include "runtime/kernels.h"
#include "runtime/shares.h"
#include "staging/staging.h"

enum { INDEX_WORK = 16, MOST_STARTS = 1024, STRETCH = 8192, SHORT_ROW = 48 };

typedef struct {
    bo_problem problem;
    const void *argmax;
    int64_t *indices;
    int64_t outputs, stretch; /* windows in a row of the outer axes, and in a unit of work */
} indexing;

BO_INLINE void index_row(const indexing *job, const argmax_decoder *decoder, const int argmax_bytes,
                         int64_t row_start, int64_t at)
{
    const bo_axis axis = job->problem.axes[2];
    int64_t *restrict indices = job->indices;
    for (int64_t column = 0, inner = job->problem.inner; column < axis.outputs; column++) {
        const uint64_t start = (uint64_t)(row_start + window_start(&axis, column));
        for (int64_t end = at + inner; at < end; at++)
            indices[at] = (int64_t)(start + winner_offset(decoder, argmax_bytes, at));
    }
}

static void index_rows(void *untyped, int64_t begin, int64_t end, int32_t share BO_UNUSED)
{
    const indexing *job = untyped;
    const bo_axis *axes = job->problem.axes;
    const int argmax_bytes = job->problem.argmax_bytes;
    const int64_t pitch[3] = {axes[1].size * axes[2].size, axes[2].size, 1};
    argmax_decoder decoder;
    start_decoder(&decoder, axes, job->argmax, argmax_bytes, pitch);
    int64_t height = begin % axes[1].outputs, depth = begin / axes[1].outputs % axes[0].outputs;
    for (int64_t row = begin; row < end; row++) {
        const int64_t start =
            window_start(&axes[0], depth) * pitch[0] + window_start(&axes[1], height) * pitch[1];
        const int64_t at = row * axes[2].outputs * job->problem.inner;
        index_row(job, &decoder, argmax_bytes, start, at);
        if (++height < axes[1].outputs) continue;
        height = 0;
        if (++depth == axes[0].outputs) depth = 0;
    }
}

/* Sums wrap, so a start in the padding does no harm. */
static void list_starts(const bo_axis *axes, int64_t first, int64_t count, int32_t *starts)
{
    int64_t row = bo_div(first, axes[2].outputs), column = first - row * axes[2].outputs;
    for (const int32_t *end = starts + count; starts < end; row++, column = 0) {
        const int64_t depth = bo_div(row, axes[1].outputs), height = row - depth * axes[1].outputs;
        const uint64_t line = (uint64_t)window_start(&axes[0], depth) * (uint64_t)axes[1].size +
                              (uint64_t)window_start(&axes[1], height);
        for (; column < axes[2].outputs && starts < end; column++)
            *starts++ = (int32_t)(line * (uint64_t)axes[2].size + (uint64_t)window_start(&axes[2], column));
    }
}

/* Returns the number of taps. */
static int64_t list_offsets(const bo_axis *axes, int32_t offsets[256])
{
    const int64_t taps = axes[0].kernel * axes[1].kernel * axes[2].kernel;
    argmax_decoder decoder;
    start_decoder(&decoder, axes, NULL, 1, (int64_t[]){axes[1].size * axes[2].size, axes[2].size, 1});
    memset(offsets, 0, 256 * sizeof *offsets);
    for (int64_t tap = 0; tap < taps; tap++) offsets[tap] = (int32_t)decoder.of_byte[tap];
    return taps;
}

/* A stretch of windows is taken in each of the share's outer rows before the next, as they share its starts.
 */
static void index_stretches(void *untyped, int64_t begin, int64_t end, int32_t share BO_UNUSED)
{
    const indexing *job = untyped;
    const bo_kernels *kernels = bo_current_kernels();
    int32_t offsets[256], starts[MOST_STARTS];
    const int64_t taps = list_offsets(job->problem.axes, offsets), inner = job->problem.inner;
    const int64_t stretches = bo_ceil_div(job->outputs, job->stretch);
    for (int64_t unit = begin; unit < bo_min(end, begin + stretches); unit++) {
        const int64_t first = unit % stretches * job->stretch,
                      count = bo_min(job->stretch, job->outputs - first);
        list_starts(job->problem.axes, first, count, starts);
        for (int64_t row = unit / stretches, next = unit; next < end; row++, next += stretches) {
            const int64_t at = (row * job->outputs + first) * inner;
            kernels->index_taps(job->indices + at, (const uint8_t *)job->argmax + at, offsets, taps, starts,
                                count, inner);
        }
    }
}

/* Outer rows that would not fill vectors go several at a time, with a start for each element. */
static void index_short_rows(void *untyped, int64_t begin, int64_t end, int32_t share BO_UNUSED)
{
    const indexing *job = untyped;
    const bo_kernels *kernels = bo_current_kernels();
    int32_t offsets[256], starts[SHORT_ROW], repeated[4 * SHORT_ROW];
    const int64_t taps = list_offsets(job->problem.axes, offsets), inner = job->problem.inner;
    const int64_t length = job->outputs * inner, count = bo_min(end - begin, 4 * SHORT_ROW / length) * length;
    list_starts(job->problem.axes, 0, job->outputs, starts);
    for (int64_t i = 0; i < count; i++)
        repeated[i] = i < length ? starts[bo_div(i, inner)] : repeated[i - length];
    for (int64_t at = begin * length; at < end * length; at += count)
        kernels->index_taps(job->indices + at, (const uint8_t *)job->argmax + at, offsets, taps, repeated,
                            bo_min(count, end * length - at), 1);
}

bo_status bo_flat_indices(const bo_geometry *geometry, const bo_tensor *argmax, const bo_tensor *indices,
                          const bo_executor *executor)
{
    BO_TRY(bo_check_argmax(geometry, argmax));
    BO_TRY(bo_check_result("the indices", indices, BO_INT64, geometry->ndim, geometry->output_shape));
    if (bo_size(argmax) == 0) return BO_OK;
    bo_layout layout;
    bo_layout_of(argmax, geometry->first_axis, geometry->rank, &layout);
    bo_operand arrays[] = {{.tensor = argmax}, {.tensor = indices, .is_result = true}};
    BO_TRY(bo_open_operands(arrays, 2, &layout.order, executor));
    indexing job = {.problem = {.argmax_bytes = (int)bo_itemsize(argmax->dtype)},
                    .argmax = arrays[0].memory,
                    .indices = arrays[1].memory,
                    .outputs = bo_count(geometry->rank, geometry->output_shape + geometry->first_axis),
                    .stretch = bo_min(MOST_STARTS, bo_ceil_div(STRETCH, layout.inner))};
    bo_pose_problem(geometry, &layout, &job.problem);
    const int64_t rows = layout.outer * job.problem.axes[0].outputs * job.problem.axes[1].outputs;
    const int64_t inputs = bo_count(geometry->rank, geometry->input_shape + geometry->first_axis);
    const double work = INDEX_WORK * (double)bo_size(argmax);
    if (job.problem.argmax_bytes > 1 || inputs > INT32_MAX) bo_run(executor, work, rows, index_rows, &job);
    else if (job.outputs * layout.inner < SHORT_ROW)
        bo_run(executor, work, layout.outer, index_short_rows, &job);
    else bo_run(executor, work, layout.outer * bo_ceil_div(job.outputs, job.stretch), index_stretches, &job);
    return bo_close_operands(BO_OK, arrays, 2, &layout.order, executor);
}
