/* Pools sequences. A long one is reduced in pieces, which depend on nothing but its own length and the
   features, so that threads can share it and its bits stay the same. */
#include "pool/overflow.h"
#include "pool/run.h"
#include "pool/tally/tally.h"
#include "runtime/shares.h"
#include "sequences/huge_means.h"
#include "sequences/steps.h"
#include "staging/copy.h"

enum {
    LEAST_PIECE = 64 << 10, /* elements */
    MOST_PIECES = 64,
    SEQUENCE_WORK = 128, /* beside its steps, in elements */
    STAGE_BYTES = 32 << 10,
};

/* Where a share starts. If that is inside a sequence, its pieces wait in the slots from `slot`. */
typedef struct {
    int64_t sequence, piece, slot;
} cut;

typedef struct {
    bo_pass pass;
    const bo_tensor *x;
    const bo_sequences *sequences;
    bo_sequence *all;
    int64_t features, step_pitch, steps_a_row, least_piece;
    int64_t staged_steps; /* at a time; 0 if the input is read where it lies */
    const char *array_end;
    cut *cuts;
    bo_tally *slots;
    char *slot_memory, *share_memory;
    int64_t tally_bytes, share_bytes;
    _Atomic bool *has_overflowed;
} pooling;

/* Whole blocks of a sum. */
static int64_t piece_steps(const pooling *job, const bo_sequence *sequence)
{
    const int64_t span = sequence->end - sequence->first;
    if (span <= MOST_PIECES * job->least_piece) return job->least_piece;
    return bo_round_up(bo_ceil_div(span, MOST_PIECES), BO_SUM_BLOCK * job->steps_a_row);
}

static int64_t pieces_of(const pooling *job, const bo_sequence *sequence)
{
    const int64_t span = sequence->end - sequence->first;
    return span <= job->least_piece ? 1 : bo_ceil_div(span, piece_steps(job, sequence));
}

static void add_run(const pooling *job, bo_tally *tally, const char *step_0, bo_span run, char *buffer)
{
    const bo_tensor *x = job->x;
    const int64_t size = job->pass.plan->itemsize, row = job->features * size, pitch = job->step_pitch;
    if (bo_should_stop((double)((run.end - run.begin) * row))) return;
    if (!job->staged_steps)
        bo_add_steps(tally, step_0 + run.begin * pitch, pitch, run.end - run.begin, run.begin,
                     job->array_end);
    for (int64_t step = run.begin; job->staged_steps && step < run.end; step += job->staged_steps) {
        const int64_t count = bo_min(job->staged_steps, run.end - step);
        if (bo_should_stop((double)(count * row))) return;
        bo_copy_axis axes[] = {{count, pitch, row}, {job->features, x->strides[x->ndim - 1], size}};
        bo_copy(buffer, step_0 + step * pitch, size, x->is_swapped, axes, 2);
        if (x->dtype == BO_BOOL) bo_normalize_bools(buffer, count * row);
        bo_add_steps(tally, buffer, row, count, step, buffer + count * row);
    }
}

static void tally_piece(const pooling *job, int64_t index, int64_t piece, bo_tally *tally, char *memory,
                        char *buffer)
{
    const bo_sequence *sequence = &job->all[index];
    const int64_t *offsets = job->sequences->offsets, steps = piece_steps(job, sequence);
    const char *step_0 = (const char *)job->x->data + (offsets ? offsets[index] : index) * job->x->strides[0];
    const int64_t begin = sequence->first + piece * steps, end = begin + steps;
    bo_start_tally(tally, job->pass.plan, memory, job->features, job->steps_a_row, sequence->first);
    for (bo_span run = {begin, begin}; (run = bo_next_run(sequence, (bo_span){run.end, end})).begin < end;)
        add_run(job, tally, step_0, run, buffer);
}

static void finish(const pooling *job, int64_t index, bo_tally *tally)
{
    const double count = (double)job->all[index].count;
    bo_finish_tally(tally, &job->pass, index * job->features, count, count);
}

static void pool_whole(const pooling *job, int64_t index, char *memory)
{
    const bo_plan *plan = job->pass.plan;
    if (job->all[index].count == 0) {
        const int64_t row = job->features * bo_itemsize(plan->result_dtype),
                      taps = job->features * plan->argmax_bytes;
        memset((char *)job->pass.dst + index * row, 0, (size_t)row);
        if (taps) memset((char *)job->pass.argmax + index * taps, 0, (size_t)taps);
        return;
    }
    bo_tally tally, later;
    char *const buffer = memory + 2 * job->tally_bytes;
    tally_piece(job, index, 0, &tally, memory, buffer);
    for (int64_t piece = 1, pieces = pieces_of(job, &job->all[index]); piece < pieces; piece++) {
        tally_piece(job, index, piece, &later, memory + job->tally_bytes, buffer);
        bo_join_tallies(&tally, &later);
    }
    finish(job, index, &tally);
}

static void pool_share(void *untyped, int64_t share, int64_t end BO_UNUSED, int32_t same_share BO_UNUSED)
{
    const pooling *job = untyped;
    const cut from = job->cuts[share], to = job->cuts[share + 1];
    char *const memory = job->share_memory + share * job->share_bytes;
    bo_take_overflow();
    for (int64_t index = from.sequence; index < to.sequence + (to.piece > 0); index++) {
        if (bo_should_stop(SEQUENCE_WORK)) return;
        const bool starts_inside = index == from.sequence && from.piece > 0,
                   ends_inside = index == to.sequence;
        if (!starts_inside && !ends_inside) {
            pool_whole(job, index, memory);
            continue;
        }
        const int64_t stop = ends_inside ? to.piece : pieces_of(job, &job->all[index]);
        for (int64_t piece = starts_inside ? from.piece : 0; piece < stop; piece++) {
            const int64_t slot = (starts_inside ? from.slot : to.slot) + piece;
            tally_piece(job, index, piece, &job->slots[slot], job->slot_memory + slot * job->tally_bytes,
                        memory + 2 * job->tally_bytes);
        }
    }
    if (bo_take_overflow()) *job->has_overflowed = true;
}

static void join_cut_sequences(void *untyped, int64_t begin BO_UNUSED, int64_t shares, int32_t one BO_UNUSED)
{
    const pooling *job = untyped;
    for (int64_t share = 1, done = -1; share < shares; share++) {
        const cut at = job->cuts[share];
        if (at.piece == 0 || at.sequence == done) continue;
        for (int64_t piece = 1; piece < pieces_of(job, &job->all[at.sequence]); piece++)
            bo_join_tallies(&job->slots[at.slot], &job->slots[at.slot + piece]);
        finish(job, done = at.sequence, &job->slots[at.slot]);
    }
    if (bo_take_overflow()) *job->has_overflowed = true;
}

static double work_of(const pooling *job, int64_t index)
{
    return (double)(job->all[index].count + 1) * (double)job->features + SEQUENCE_WORK;
}

/* Gives each share as many elements, to the nearest piece. Returns how many slots that takes. */
static int64_t cut_shares(const pooling *job, int32_t shares, double work)
{
    int64_t index = 0, slots = 0;
    double done = 0;
    job->cuts[0] = (cut){0};
    for (int32_t share = 1; share < shares; share++) {
        const double wanted = work * share / shares;
        while (index + 1 < job->sequences->count && done + work_of(job, index) <= wanted)
            done += work_of(job, index++);
        const int64_t pieces = pieces_of(job, &job->all[index]);
        const int64_t piece = (int64_t)((wanted - done) / work_of(job, index) * (double)pieces + 0.5);
        const cut last = job->cuts[share - 1];
        const bool has_slots = last.sequence == index && last.piece > 0;
        job->cuts[share] =
            piece >= pieces ? (cut){index + 1, 0, 0} : (cut){index, piece, has_slots ? last.slot : slots};
        if (0 < piece && piece < pieces && !has_slots) slots += pieces;
    }
    job->cuts[shares] = (cut){job->sequences->count, 0, 0};
    return slots;
}

static void describe_input(pooling *job)
{
    const bo_tensor *x = job->x;
    const int64_t size = bo_itemsize(x->dtype), row = job->features * size;
    job->step_pitch = x->strides[x->ndim - 2];
    job->steps_a_row = bo_steps_a_row(job->features);
    job->least_piece = bo_round_up(bo_ceil_div(LEAST_PIECE, job->features), BO_SUM_BLOCK * job->steps_a_row);
    job->array_end = (const char *)x->data + size;
    bool is_aligned = (uintptr_t)x->data % (uintptr_t)size == 0;
    for (int32_t axis = 0; axis < x->ndim; axis++) {
        job->array_end += bo_max(0, bo_max(0, x->shape[axis] - 1) * x->strides[axis]);
        is_aligned &= x->strides[axis] % size == 0;
    }
    const bool is_readable = is_aligned && !x->is_swapped && x->dtype != BO_BOOL &&
                             (job->features == 1 || x->strides[x->ndim - 1] == size) &&
                             (job->steps_a_row == 1 || job->step_pitch == row);
    job->staged_steps = is_readable ? 0 : bo_round_up(bo_ceil_div(STAGE_BYTES, row), BO_MAX_LANES);
    job->tally_bytes = bo_tally_bytes(job->features);
    job->share_bytes = 2 * job->tally_bytes + bo_round_up(job->staged_steps * row, BO_CACHE_LINE);
}

static bo_status run(pooling *job, bo_plan *plan, const bo_problem *problem, const bo_executor *executor)
{
    const int64_t count = job->sequences->count;
    int64_t longest = 0;
    double work = 0;
    describe_input(job);
    for (int64_t index = 0; index < count; index++) {
        job->all[index] = bo_sequence_at(job->sequences, index, job->x->shape[1]);
        longest = bo_max(longest, job->all[index].count);
        work += work_of(job, index);
    }
    bo_plan_tallies(plan, problem, bo_kernels_for(problem->dtype, problem->pooling.reduction), longest);
    const double bytes = work * (double)plan->real_bytes;
    const int32_t shares = bo_shares_for(bo_threads_for(executor, bytes), bytes, INT32_MAX);
    job->cuts = bo_allocate((shares + 1.0) * sizeof(cut), "the shares");
    if (!job->cuts) return BO_NO_MEMORY;
    const int64_t slots = cut_shares(job, shares, work);
    char *memory = bo_allocate((double)job->share_bytes * shares +
                                   (double)slots * (double)(job->tally_bytes + sizeof(bo_tally)),
                               "pooling buffers");
    if (memory) {
        job->share_memory = memory;
        job->slot_memory = memory + shares * job->share_bytes;
        job->slots = (bo_tally *)(job->slot_memory + slots * job->tally_bytes);
        if (bo_run_shares(executor, shares, shares, pool_share, job) && slots)
            bo_run_shares(NULL, 1, shares, join_cut_sequences, job);
        if (*job->has_overflowed && problem->pooling.reduction == BO_MEAN)
            bo_mend_sequence_means(job->sequences, job->x, job->pass.dst, executor);
    }
    bo_release(job->cuts);
    bo_release(memory);
    return memory ? BO_OK : BO_NO_MEMORY;
}

bo_status bo_pool_sequences(const bo_sequences *sequences, bo_reduction reduction, const bo_tensor *x,
                            const bo_tensor *y, const bo_tensor *argmax, const bo_executor *executor)
{
    bo_dtype argmax_dtype;
    bo_problem problem;
    BO_REQUIRE(reduction != BO_LP, "sequences have no Lp norm");
    BO_TRY(bo_check_sequences(sequences, x->ndim, x->shape, &argmax_dtype));
    const int64_t shape[2] = {sequences->count, x->shape[x->ndim - 1]};
    BO_TRY(bo_check_result("out", y, y->dtype, 2, shape));
    BO_TRY(bo_start_problem(&problem, &(bo_pooling){.reduction = reduction}, x, y, argmax));
    if (argmax)
        BO_TRY(bo_check_result("the argmax", argmax, bo_given_taps_dtype(argmax, argmax_dtype), 2, shape));
    if (bo_size(y) == 0) return BO_OK;

    const bo_order c_order = {{0, 1}};
    bo_operand arrays[] = {{.tensor = y, .is_result = true}, {.tensor = argmax, .is_result = true}};
    BO_REQUIRE(bo_size(x) == 0 || (!bo_may_overlap(x, y) && !(argmax && bo_may_overlap(x, argmax))),
               "the results of pooling sequences must not overlap its input");
    BO_TRY(bo_open_operands(arrays, 2, &c_order, executor));
    bo_plan plan;
    _Atomic bool has_overflowed = false;
    pooling job = {
        .pass = {.plan = &plan, .dst = arrays[0].memory, .argmax = arrays[1].memory},
        .x = x,
        .sequences = sequences,
        .all = bo_allocate((double)shape[0] * sizeof(bo_sequence), "the sequences"),
        .features = shape[1],
        .has_overflowed = &has_overflowed,
    };
    const bo_status status = job.all ? run(&job, &plan, &problem, executor) : BO_NO_MEMORY;
    bo_release(job.all);
    return bo_close_operands(status, arrays, 2, &c_order, executor);
}
