/* The functions on sparse blocks. Shares split the elements, so a long block is shared. */
#include "pool/planner.h"
#include "runtime/kernels.h"
#include "runtime/shares.h"
#include "staging/staging.h"

enum { ELEMENT_WORK = 8, BLOCK_WORK = 8192 };

static const bo_order only_axis = {{0}};

bo_status bo_check_blocks(const bo_blocks *blocks)
{
    double bound = 0;
    for (int64_t j = 0; j < blocks->count; j++) {
        const int64_t rows = blocks->rows[j], length = blocks->lengths[j], features = blocks->features[j];
        BO_REQUIRE((rows | length | features) >= 0, "block %lld has a negative size", BO_LONG(j));
        bound += ((double)rows + 1) * ((double)length + 1) * ((double)features + 1);
    }
    BO_REQUIRE(bound < (double)BO_MAX_ELEMENTS, "the blocks are too large: they exceed 2**56 elements");
    return BO_OK;
}

/* How many of a block's units lie before a position, which is counted from its first element. */
static int64_t units_before(int64_t units, int64_t position, int64_t size)
{
    if (position >= size) return units;
    return position <= 0 ? 0 : (int64_t)((double)position / (double)size * (double)units);
}

static bo_status check_values(const char *name, const bo_tensor *values, bo_dtype dtype, int64_t size)
{
    return bo_check_tensor(name, values, dtype, 1, &size);
}

/* ---- Pooling ---- */

int64_t bo_pooled_length(int64_t length, int64_t kernel, int64_t stride)
{
    return length > 0 ? bo_div(bo_max(0, length - kernel), stride) + 1 : 0;
}

typedef struct {
    const bo_block_windows *windows;
    bo_problem problem;
    char *inputs, *outputs, *argmax, *scratch;
    int64_t scratch_bytes, sources;
    bool is_out_of_cache;
} block_pooling;

typedef struct {
    int64_t inputs, outputs;
} block_sizes;

/* Sets the shape of `problem` to that of one block, and returns how many inputs and outputs it has. */
static block_sizes pose_block(bo_problem *problem, const bo_block_windows *windows, int64_t j)
{
    const int64_t length = windows->blocks.lengths[j];
    const int64_t outputs = bo_pooled_length(length, windows->kernel, windows->stride);
    problem->outer = windows->blocks.rows[j];
    problem->inner = windows->blocks.features[j];
    problem->axes[2] = (bo_axis){
        length, outputs, bo_min(windows->kernel, length), bo_min(windows->stride, length), 1, 0, 0, false};
    const block_sizes sizes = {problem->outer * length * problem->inner,
                               problem->outer * outputs * problem->inner};
    /* Rows whose windows lie end to end make one long row. */
    if (windows->stride == windows->kernel && outputs * windows->kernel == length) {
        problem->axes[2] = abutting_axis(problem->outer * outputs, windows->kernel);
        problem->outer = 1;
    }
    return sizes;
}

/* A block's memory, and a share's elements, counted from the block's first. */
typedef struct {
    char *inputs, *outputs, *argmax;
    int64_t size, begin, end;
    int64_t earlier_sources; /* of the blocks before it */
} block_part;

static void pool_part(const block_pooling *job, const bo_problem *block, const block_part *part,
                      int32_t share)
{
    bo_plan plan;
    bo_make_plan(&plan, block, NULL, NULL);
    plan.is_out_of_cache = job->is_out_of_cache;
    bo_pass pass = {&plan,
                    {[BO_SRC] = plan.is_backward ? part->outputs : part->inputs,
                     [BO_DST] = plan.is_backward ? part->inputs : part->outputs},
                    .readable = {-part->earlier_sources, job->sources - part->earlier_sources}};
    pass.arrays[plan.is_backward ? BO_SAVED : BO_ARGMAX] = part->argmax;
    BO_ASSERT(plan.scratch_bytes <= job->scratch_bytes);
    plan.method->run(&pass, units_before(plan.tiles, part->begin, part->size),
                     units_before(plan.tiles, part->end, part->size),
                     job->scratch + share * job->scratch_bytes);
}

static void pool_range(void *untyped, int64_t begin, int64_t end, int32_t share)
{
    const block_pooling *job = untyped;
    const int64_t itemsize = bo_itemsize(job->problem.dtype);
    bo_problem block = job->problem;
    for (int64_t j = 0, input = 0, output = 0; input < end; j++) {
        const block_sizes sizes = pose_block(&block, job->windows, j);
        if (sizes.inputs && input + sizes.inputs > begin) {
            const block_part part = {job->inputs + input * itemsize,
                                     job->outputs + output * itemsize,
                                     job->argmax ? job->argmax + output * block.argmax_bytes : NULL,
                                     sizes.inputs,
                                     begin - input,
                                     end - input,
                                     block.is_backward ? output : input};
            pool_part(job, &block, &part, share);
        }
        input += sizes.inputs;
        output += sizes.outputs;
    }
}

static bo_status pool_blocks(const bo_block_windows *windows, bool is_backward, const bo_tensor *inputs,
                             const bo_tensor *outputs, const bo_tensor *argmax, const bo_executor *executor)
{
    BO_TRY(bo_check_blocks(&windows->blocks));
    BO_REQUIRE(windows->kernel > 0 && windows->stride > 0, "kernel_size and stride must be at least 1");
    const bo_dtype dtype = inputs->dtype;
    bo_dtype argmax_dtype = BO_UINT8;
    if (argmax) BO_TRY(bo_dtype_for_taps(windows->kernel, &argmax_dtype));
    block_pooling job = {
        .windows = windows,
        .problem = {{.reduction = BO_MAX},
                    dtype,
                    is_backward,
                    .result_dtype = dtype,
                    .argmax_bytes = argmax ? (int)bo_itemsize(argmax_dtype) : 0,
                    .axes = {abutting_axis(1, 1), abutting_axis(1, 1)}},
    };
    int64_t input_size = 0, output_size = 0;
    for (int64_t j = 0; j < windows->blocks.count; j++) {
        const block_sizes sizes = pose_block(&job.problem, windows, j);
        input_size += sizes.inputs;
        output_size += sizes.outputs;
        if (sizes.inputs == 0) continue;
        bo_plan plan;
        bo_make_plan(&plan, &job.problem, NULL, NULL);
        job.scratch_bytes = bo_max(job.scratch_bytes, plan.scratch_bytes);
    }
    BO_TRY(check_values("the blocks' values", inputs, dtype, input_size));
    BO_TRY(check_values("the pooled values", outputs, dtype, output_size));
    if (argmax) BO_TRY(check_values("the argmax", argmax, argmax_dtype, output_size));

    bo_operand arrays[] = {{.tensor = inputs, .is_result = is_backward},
                           {.tensor = outputs, .is_result = !is_backward},
                           {.tensor = argmax, .is_result = !is_backward}};
    BO_TRY(bo_open_operands(arrays, 3, &only_axis, executor));
    job.inputs = arrays[0].memory;
    job.outputs = arrays[1].memory;
    job.argmax = arrays[2].memory;
    const double element_work = ELEMENT_WORK * (double)input_size;
    const double work = element_work + BLOCK_WORK * (double)windows->blocks.count;
    const int32_t shares = bo_shares_for(bo_threads_for(executor, work), work, input_size);
    job.sources = is_backward ? output_size : input_size;
    job.is_out_of_cache =
        bo_is_out_of_cache((double)(input_size + output_size) * (double)bo_itemsize(dtype), shares, false);
    job.scratch = bo_allocate((double)job.scratch_bytes * shares, "pooling buffers");
    const bo_status status = job.scratch ? BO_OK : BO_NO_MEMORY;
    if (status == BO_OK) bo_run_slices(executor, shares, element_work, input_size, pool_range, &job);
    bo_release(job.scratch);
    return bo_close_operands(status, arrays, 3, &only_axis, executor);
}

bo_status bo_pool_blocks(const bo_block_windows *windows, const bo_tensor *x, const bo_tensor *y,
                         const bo_tensor *argmax, const bo_executor *executor)
{
    return pool_blocks(windows, false, x, y, argmax, executor);
}

bo_status bo_pool_blocks_backward(const bo_block_windows *windows, const bo_tensor *grad,
                                  const bo_tensor *argmax, const bo_tensor *dx, const bo_executor *executor)
{
    BO_TRY(bo_check_floats("out", dx));
    BO_REQUIRE(argmax, "the argmax is missing");
    return pool_blocks(windows, true, dx, grad, argmax, executor);
}

/* ---- Sums of rows ---- */

typedef struct {
    const bo_blocks *blocks;
    bo_dtype dtype;
    bo_columns first; /* the first block's addresses */
} row_summing;

/* A total costs as much as a row, and a block without rows has one too. */
static int64_t summing_size(const bo_blocks *blocks, int64_t j)
{
    return (blocks->rows[j] + 1) * blocks->lengths[j] * blocks->features[j];
}

static void add_row_range(void *untyped, int64_t begin, int64_t end, int32_t share BO_UNUSED)
{
    const row_summing *job = untyped;
    const bo_blocks *blocks = job->blocks;
    const bo_typed_kernels *kernels = bo_current_kernels()->typed[job->dtype];
    const int64_t itemsize = bo_itemsize(job->dtype);
    bo_columns block = job->first;
    for (int64_t j = 0, start = 0; start < end; start += summing_size(blocks, j++)) {
        const int64_t width = blocks->lengths[j] * blocks->features[j], size = summing_size(blocks, j);
        block.rows = blocks->rows[j];
        block.pitch = width;
        if (size && start + size > begin)
            kernels->add_rows(&block, units_before(width, begin - start, size),
                              units_before(width, end - start, size));
        block.values = (const char *)block.values + block.rows * width * itemsize;
        block.totals = (char *)block.totals + width * itemsize;
        block.absent += width;
    }
}

bo_status bo_sum_block_rows(const bo_blocks *blocks, const bo_tensor *values, const bo_tensor *totals,
                            const bo_tensor *absent, bool finds_absent, const bo_executor *executor)
{
    BO_TRY(bo_check_blocks(blocks));
    BO_TRY(bo_check_floats("the blocks' values", values));
    int64_t width = 0, size = 0;
    for (int64_t j = 0; j < blocks->count; j++) {
        width += blocks->lengths[j] * blocks->features[j];
        size += summing_size(blocks, j);
    }
    BO_TRY(check_values("the blocks' values", values, values->dtype, size - width));
    BO_TRY(check_values("the sums", totals, values->dtype, width));
    BO_TRY(check_values("the absent rows' sums", absent, BO_FLOAT64, width));
    if (size == 0) return BO_OK;
    bo_operand arrays[] = {{.tensor = values},
                           {.tensor = totals, .is_result = !finds_absent},
                           {.tensor = absent, .is_result = finds_absent}};
    BO_TRY(bo_open_operands(arrays, 3, &only_axis, executor));
    row_summing job = {blocks,
                       values->dtype,
                       {arrays[0].memory, arrays[1].memory, arrays[2].memory, .finds_absent = finds_absent}};
    bo_run(executor, ELEMENT_WORK * (double)size, size, add_row_range, &job);
    return bo_close_operands(BO_OK, arrays, 3, &only_axis, executor);
}

/* ---- Packing ---- */

typedef struct {
    const void *const *pieces;
    const int64_t *offsets;
    char *joined;
} joining;

static void join_range(void *untyped, int64_t begin, int64_t end, int32_t share BO_UNUSED)
{
    const joining *job = untyped;
    for (int64_t i = 0; job->offsets[i] < end; i++) {
        const int64_t start = job->offsets[i];
        const int64_t from = bo_max(begin, start), to = bo_min(end, job->offsets[i + 1]);
        if (from < to && job->pieces[i])
            memcpy(job->joined + from, (const char *)job->pieces[i] + (from - start), (size_t)(to - from));
    }
}

void bo_join_pieces(int64_t count, const void *const *pieces, const int64_t *offsets, void *joined,
                    const bo_executor *executor)
{
    bo_run(executor, 2 * (double)offsets[count], offsets[count], join_range,
           &(joining){pieces, offsets, joined});
}
