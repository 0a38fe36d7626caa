/* Adds values at the places that flat indices give, a row of the outer axes at a time. */
#include "pool/axis.h"
#include "pool/layout.h"
#include "runtime/kernels.h"
#include "runtime/shares.h"
#include "staging/staging.h"

enum { ADD_WORK = 16 };

typedef struct {
    const bo_typed_kernels *kernels;
    int64_t few, many, inner, itemsize, scratch_bytes;
    const int64_t *indices;
    const char *values;
    char *sums, *scratch;
    bool is_long;
} adding;

static void add_rows_at(void *untyped, int64_t begin, int64_t end, int32_t share)
{
    const adding *job = untyped;
    const int64_t values = job->few * job->inner, sums = job->many * job->inner;
    for (int64_t row = begin; row < end; row++)
        job->kernels->add_at(job->sums + row * sums * job->itemsize,
                             job->values + row * values * job->itemsize, job->indices + row * values,
                             job->few, job->many, job->inner, job->is_long,
                             job->scratch + share * job->scratch_bytes);
}

bo_status bo_add_at_indices(const bo_geometry *geometry, const bo_tensor *grad, const bo_tensor *indices,
                            const bo_tensor *dx, const bo_executor *executor)
{
    const int32_t ndim = geometry->ndim, first_axis = geometry->first_axis, rank = geometry->rank;
    BO_TRY(bo_check_floats("grad", grad));
    BO_TRY(bo_check_tensor("grad", grad, grad->dtype, ndim, geometry->output_shape));
    BO_TRY(bo_check_tensor("the indices", indices, BO_INT64, ndim, geometry->output_shape));
    BO_TRY(bo_check_result("out", dx, grad->dtype, ndim, geometry->input_shape));
    if (bo_size(dx) == 0) return BO_OK;
    bo_layout layout;
    bo_layout_of(dx, first_axis, rank, &layout);
    bo_operand arrays[] = {{.tensor = indices}, {.tensor = grad}, {.tensor = dx, .is_result = true}};
    BO_TRY(bo_open_operands(arrays, 3, &layout.order, executor));
    adding job = {
        .kernels = bo_current_kernels()->typed[grad->dtype],
        .few = bo_count(rank, grad->shape + first_axis),
        .many = bo_count(rank, dx->shape + first_axis),
        .inner = layout.inner,
        .itemsize = bo_itemsize(grad->dtype),
        .indices = arrays[0].memory,
        .values = arrays[1].memory,
        .sums = arrays[2].memory,
    };
    int64_t cover = 1;
    for (int32_t i = 0; i < rank; i++) cover *= most_windows_over(&geometry->axes[i]);
    job.is_long = cover > BO_SHORT_COVER;
    const int64_t sum_bytes = job.is_long ? 8 : 4;
    if (job.itemsize < sum_bytes)
        job.scratch_bytes = bo_round_up(sum_bytes * (job.many * job.inner + BO_MAX_LANES), BO_CACHE_LINE);
    const double work = (double)(bo_size(dx) * job.itemsize + bo_size(grad) * ADD_WORK);
    const int32_t shares = bo_shares_for(bo_threads_for(executor, work), work, layout.outer);
    job.scratch = bo_allocate((double)job.scratch_bytes * shares, "sums");
    if (job.scratch) bo_run_slices(executor, shares, work, layout.outer, add_rows_at, &job);
    bo_release(job.scratch);
    return bo_close_operands(job.scratch ? BO_OK : BO_NO_MEMORY, arrays, 3, &layout.order, executor);
}
