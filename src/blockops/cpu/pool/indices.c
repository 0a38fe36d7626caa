/* Flat indices, from an argmax. */
#include "pool/argmax.h"
#include "pool/layout.h"
#include "runtime/shares.h"
#include "staging/staging.h"

enum { INDEX_WORK = 16 };

typedef struct {
    bo_problem problem;
    const void *argmax;
    int64_t *indices;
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
        if (argmax_bytes == 1) index_row(job, &decoder, 1, start, at);
        else index_row(job, &decoder, argmax_bytes, start, at);
        if (++height < axes[1].outputs) continue;
        height = 0;
        if (++depth == axes[0].outputs) depth = 0;
    }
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
    indexing job = {{.argmax_bytes = (int)bo_itemsize(argmax->dtype)}, arrays[0].memory, arrays[1].memory};
    bo_pose_problem(geometry, &layout, &job.problem);
    const int64_t rows = layout.outer * job.problem.axes[0].outputs * job.problem.axes[1].outputs;
    bo_run(executor, INDEX_WORK * (double)bo_size(argmax), rows, index_rows, &job);
    return bo_close_operands(BO_OK, arrays, 2, &layout.order, executor);
}
