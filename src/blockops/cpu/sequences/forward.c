/* Pools sequences. A long one is reduced in pieces, which depend on nothing but its own length and the
   features, so that threads can share it and its bits stay the same. */
#include "pool/checks.h"
#include "pool/overflow.h"
#include "pool/planner.h"
#include "pool/reduce/accumulator.h"
#include "runtime/kernels.h"
#include "runtime/shares.h"
#include "sequences/ends.h"
#include "sequences/huge_means.h"
#include "sequences/steps.h"
#include "staging/copy.h"
#include "staging/staging.h"

enum {
    LONGEST_SEGMENT = 1024, /* steps, of a sequence of one feature that goes with others */
    AHEAD = 4 << 10,
    SEQUENCE_WORK = 128, /* beside its steps, in elements */
    STAGE_BYTES = 32 << 10,
};

/* Where a share starts. If that is inside a sequence, its pieces wait in the slots from `slot`. */
typedef struct {
    int64_t sequence, piece, slot;
} cut;

typedef struct {
    bo_arithmetic arithmetic;
    const bo_reducer *reducer;
    const bo_tensor *x;
    char *dst, *argmax;
    const bo_sequences *sequences;
    bo_sequence *masked; /* each sequence, if a mask gives them */
    int64_t features, itemsize, step_pitch, ahead;
    int64_t staged_steps; /* at a time; 0 if the input is read where it lies */
    int64_t stage_bytes;
    const char *array_end;
    cut *cuts;
    char *slots, *share_memory;
    int64_t slot_bytes, stack_bytes, share_bytes;
    _Atomic bool has_overflowed, needs_fallback; /* the second for the sequences that are cut */
} pooling;

BO_INLINE bo_sequence sequence_of(const pooling *job, int64_t index)
{
    if (job->masked) return job->masked[index];
    const int64_t *offsets = job->sequences->offsets,
                  length = offsets ? offsets[index + 1] - offsets[index] : job->sequences->lengths[index];
    return (bo_sequence){0, length, length, NULL};
}

static int64_t pieces_of(const pooling *job, int64_t index)
{
    const bo_sequence sequence = sequence_of(job, index);
    return bo_parts_of((double)(sequence.end - sequence.first), job->features);
}

/* Brings steps into a share's buffer, from item `at`. Those to be converted first go into its second half. */
static void stage_steps(const pooling *job, const char *src, int64_t count, char *buffer, int64_t at)
{
    const bo_tensor *x = job->x;
    const bo_dtype dtype = job->arithmetic.dtype;
    const int64_t size = job->itemsize, items = count * job->features;
    char *const staged = buffer + at * bo_itemsize(dtype), *const copy = dtype == x->dtype
                                                                             ? staged
                                                                             : buffer + job->stage_bytes;
    bo_copy_axis axes[] = {{count, job->step_pitch, job->features * size},
                           {job->features, x->strides[x->ndim - 1], size}};
    bo_copy(copy, src, size, x->is_swapped, axes, 2);
    if (x->dtype == BO_BOOL) bo_normalize_bools(copy, items);
    if (dtype != x->dtype) bo_convert(staged, dtype, copy, x->dtype, items);
}

static void add_run(const pooling *job, bo_accumulator *a, const char *step_0, bo_span run, char *buffer)
{
    const int64_t size = job->itemsize, row = job->features * size, pitch = job->step_pitch;
    if (bo_should_stop((double)((run.end - run.begin) * row))) return;
    if (!job->staged_steps) {
        const char *src = step_0 + run.begin * pitch;
        bo_add_steps(a, (bo_stretch){src, NULL, (job->array_end - src) >> __builtin_ctzll((uint64_t)size)},
                     run.end - run.begin, pitch >> __builtin_ctzll((uint64_t)size), run.begin);
    }
    for (int64_t step = run.begin; job->staged_steps && step < run.end; step += job->staged_steps) {
        const int64_t count = bo_min(job->staged_steps, run.end - step);
        if (bo_should_stop((double)(count * row))) return;
        stage_steps(job, step_0 + step * pitch, count, buffer, 0);
        bo_add_steps(a, (bo_stretch){buffer, NULL, count * job->features}, count, job->features, step);
    }
}

static bo_accumulator start(const pooling *job, const bo_reducer *reducer, int64_t index, char *stack)
{
    const bo_sequence sequence = sequence_of(job, index);
    bo_accumulator a = {&job->arithmetic, reducer,
                        job->features,    sequence.first,
                        job->ahead,       .steps_per_row = bo_steps_per_row(sequence.count, job->features)};
    bo_start_accumulator(&a, stack);
    return a;
}

/* A share's memory has two stacks, and then its buffer. */
static void add_piece(const pooling *job, int64_t index, int64_t piece, int64_t pieces, bo_accumulator *a,
                      char *memory)
{
    const bo_sequence sequence = sequence_of(job, index);
    const int64_t steps = bo_round_up(bo_ceil_div(sequence.end - sequence.first, pieces), a->steps_per_row);
    const int64_t begin = sequence.first + piece * steps, end = begin + steps;
    for (bo_span run = {begin, begin}; (run = bo_next_run(&sequence, (bo_span){run.end, end})).begin < end;)
        add_run(job, a, bo_step_0(job->sequences, job->x, index), run, memory + 2 * job->stack_bytes);
}

static char *results_of(const pooling *job, int64_t index)
{
    return job->dst + index * job->features * bo_itemsize(job->arithmetic.result_dtype);
}
static char *argmax_of(const pooling *job, int64_t index)
{
    return job->argmax ? job->argmax + index * job->features * job->arithmetic.argmax_bytes : NULL;
}

static bool store(const pooling *job, int64_t index, bo_accumulator *a)
{
    const double count = (double)sequence_of(job, index).count;
    return bo_store_accumulator(a, results_of(job, index), argmax_of(job, index), count, count);
}

static bool pool_whole(const pooling *job, const bo_reducer *reducer, int64_t index, char *memory)
{
    if (sequence_of(job, index).count == 0) {
        memset(results_of(job, index), 0,
               (size_t)(job->features * bo_itemsize(job->arithmetic.result_dtype)));
        if (job->argmax)
            memset(argmax_of(job, index), 0, (size_t)(job->features * job->arithmetic.argmax_bytes));
        return true;
    }
    const int64_t pieces = pieces_of(job, index);
    bo_accumulator all = start(job, reducer, index, memory);
    if (pieces == 1) add_piece(job, index, 0, 1, &all, memory);
    for (int64_t piece = 0; pieces > 1 && piece < pieces; piece++) {
        bo_accumulator own = start(job, reducer, index, memory + job->stack_bytes);
        add_piece(job, index, piece, pieces, &own, memory);
        if (own.needs_fallback) return false;
        bo_add_part(&all, bo_close_part(&own));
    }
    return store(job, index, &all);
}

/* Short sequences of one feature go many at a time. Returns how many it took from `first`, which may be none.
 */
static int64_t pool_segments(const pooling *job, int64_t first, int64_t end, char *buffer)
{
    const int size_bits = __builtin_ctzll((uint64_t)job->itemsize);
    bo_segments some;
    int64_t count = 0;
    some.have_one_length = false;
    some.mask = NULL;
    some.src = job->staged_steps ? buffer : job->x->data;
    some.src_room = job->staged_steps ? job->staged_steps : (job->array_end - some.src) >> size_bits;
    for (int64_t staged = 0; count < bo_min(BO_MOST_SEGMENTS, end - first); count++) {
        const bo_sequence sequence = sequence_of(job, first + count);
        if (sequence.mask || sequence.count == 0 || sequence.count > LONGEST_SEGMENT) break;
        const char *src = bo_step_0(job->sequences, job->x, first + count) + sequence.first * job->step_pitch;
        some.starts[count] = job->staged_steps ? staged : (src - some.src) >> size_bits;
        some.lengths[count] = (int32_t)sequence.count;
        some.labels[count] = (int32_t)sequence.first;
        some.divisors[count] = (double)sequence.count;
        if (!job->staged_steps) continue;
        if (staged + sequence.count > job->staged_steps) break;
        stage_steps(job, src, sequence.count, buffer, staged);
        staged += sequence.count;
    }
    some.arithmetic = &job->arithmetic;
    some.ahead = job->ahead;
    some.count = count;
    some.dst = results_of(job, first);
    some.argmax = argmax_of(job, first);
    if (count && !job->reducer->reduce_segments(&some)) job->reducer->fallback->reduce_segments(&some);
    return count;
}

static void pool_share(void *untyped, int64_t share, int64_t end BO_UNUSED, int32_t same_share BO_UNUSED)
{
    pooling *job = untyped;
    const cut from = job->cuts[share], to = job->cuts[share + 1];
    char *const memory = job->share_memory + share * job->share_bytes;
    bo_take_overflow();
    for (int64_t index = from.sequence, taken; index < to.sequence + (to.piece > 0);
         index += bo_max(1, taken)) {
        const bool starts_inside = index == from.sequence && from.piece > 0,
                   ends_inside = index == to.sequence;
        taken =
            job->features == 1 ? pool_segments(job, index, to.sequence, memory + 2 * job->stack_bytes) : 0;
        if (bo_should_stop((double)(SEQUENCE_WORK + taken * LONGEST_SEGMENT))) return;
        if (taken) continue;
        if (!starts_inside && !ends_inside) {
            if (!pool_whole(job, job->reducer, index, memory))
                pool_whole(job, job->reducer->fallback, index, memory);
            continue;
        }
        const int64_t pieces = pieces_of(job, index);
        for (int64_t piece = starts_inside ? from.piece : 0; piece < (ends_inside ? to.piece : pieces);
             piece++) {
            bo_accumulator a = start(job, job->reducer, index, memory);
            add_piece(job, index, piece, pieces, &a, memory);
            memcpy(job->slots + ((starts_inside ? from.slot : to.slot) + piece) * job->slot_bytes,
                   bo_close_part(&a), (size_t)(a.word * job->reducer->traits->words));
            if (a.needs_fallback) job->needs_fallback = true;
        }
    }
    if (bo_take_overflow()) job->has_overflowed = true;
}

static void join_cut_sequences(void *untyped, int64_t begin BO_UNUSED, int64_t shares, int32_t one BO_UNUSED)
{
    pooling *job = untyped;
    for (int64_t share = 1, done = -1; share < shares; share++) {
        const cut at = job->cuts[share];
        if (at.piece == 0 || at.sequence == done) continue;
        bo_accumulator all = start(job, job->reducer, done = at.sequence, job->share_memory);
        for (int64_t piece = 0; piece < pieces_of(job, done); piece++)
            bo_add_part(&all, job->slots + (at.slot + piece) * job->slot_bytes);
        if (job->needs_fallback || !store(job, done, &all))
            pool_whole(job, job->reducer->fallback, done, job->share_memory);
    }
    if (bo_take_overflow()) job->has_overflowed = true;
}

static double work_of(const pooling *job, int64_t index)
{
    return (double)(sequence_of(job, index).count + 1) * (double)job->features + SEQUENCE_WORK;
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
        const int64_t pieces = pieces_of(job, index);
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

static void describe_input(pooling *job, bo_dtype dtype)
{
    const bo_tensor *x = job->x;
    const int64_t size = job->itemsize = bo_itemsize(x->dtype), row = job->features * size;
    job->step_pitch = x->strides[x->ndim - 2];
    job->array_end = (const char *)x->data + size;
    bool is_aligned = (uintptr_t)x->data % (uintptr_t)size == 0;
    for (int32_t axis = 0; axis < x->ndim; axis++) {
        job->array_end += bo_max(0, bo_max(0, x->shape[axis] - 1) * x->strides[axis]);
        is_aligned &= x->strides[axis] % size == 0;
    }
    const bool is_readable = is_aligned && !x->is_swapped && x->dtype != BO_BOOL && x->dtype == dtype &&
                             (job->features == 1 || x->strides[x->ndim - 1] == size) &&
                             (bo_steps_per_row(INT64_MAX, job->features) == 1 || job->step_pitch == row);
    job->staged_steps = is_readable ? 0
                                    : bo_round_up(bo_ceil_div(STAGE_BYTES, row),
                                                  bo_max(8, bo_steps_per_row(INT64_MAX, job->features)));
    job->stage_bytes =
        bo_round_up((job->staged_steps * job->features + BO_MAX_LANES) * bo_itemsize(dtype), BO_CACHE_LINE);
}

static bo_status run(pooling *job, const bo_problem *problem, const bo_executor *executor)
{
    int64_t longest = 0;
    double work = 0;
    describe_input(job, problem->dtype);
    for (int64_t index = 0; index < job->sequences->count; index++) {
        if (job->masked) job->masked[index] = bo_sequence_at(job->sequences, index, job->x->shape[1]);
        longest = bo_max(longest, sequence_of(job, index).count);
        work += work_of(job, index);
    }
    job->reducer = bo_set_arithmetic(&job->arithmetic, problem, longest, false);
    job->slot_bytes = bo_states_bytes(job->reducer, job->features);
    job->stack_bytes = bo_accumulator_bytes(job->reducer, job->features, (double)longest);
    job->share_bytes = 2 * job->stack_bytes + 2 * job->stage_bytes;
    const double bytes = work * (double)bo_max(4, job->itemsize);
    const int32_t shares = bo_shares_for(bo_threads_for(executor, bytes), bytes, INT32_MAX);
    job->ahead = bytes > (double)(bo_near_bytes() * shares) ? AHEAD : 0;
    job->cuts = bo_allocate((shares + 1.0) * sizeof(cut), "the shares");
    if (!job->cuts) return BO_NO_MEMORY;
    const int64_t slots = cut_shares(job, shares, work);
    char *memory = job->share_memory = bo_allocate(
        (double)job->share_bytes * shares + (double)slots * (double)job->slot_bytes, "pooling buffers");
    if (memory) {
        job->slots = memory + shares * job->share_bytes;
        if (bo_run_shares(executor, shares, shares, pool_share, job) && slots)
            bo_run_shares(NULL, 1, shares, join_cut_sequences, job);
        if (job->has_overflowed && problem->pooling.reduction == BO_MEAN)
            bo_mend_sequence_means(job->sequences, problem, job->x, job->dst, executor);
    }
    bo_release(job->cuts);
    bo_release(memory);
    return memory ? BO_OK : BO_NO_MEMORY;
}

static bo_status reduce(const bo_sequences *sequences, const bo_problem *problem, const bo_tensor *x,
                        char *dst, char *argmax, const bo_executor *executor)
{
    if (problem->pooling.reduction >= BO_FIRST)
        return bo_take_ends(sequences, problem, x, dst, argmax, executor);
    pooling job = {
        .x = x, .dst = dst, .argmax = argmax, .sequences = sequences, .features = x->shape[x->ndim - 1]};
    if (sequences->mask)
        job.masked = bo_allocate((double)sequences->count * sizeof(bo_sequence), "the sequences");
    const bo_status status = sequences->mask && !job.masked ? BO_NO_MEMORY : run(&job, problem, executor);
    bo_release(job.masked);
    return status;
}

/* Results that the kernels give in another type than was asked for. */
typedef struct {
    char *dst, *unrounded;
    bo_dtype to, from;
} rounding;

static void round_results(void *untyped, int64_t begin, int64_t end, int32_t share BO_UNUSED)
{
    enum { AT_ONCE = 512 };
    const rounding *job = untyped;
    for (double rounded[AT_ONCE]; begin < end; begin += AT_ONCE) {
        const int64_t count = bo_min(AT_ONCE, end - begin), size = bo_itemsize(job->to);
        bo_convert(rounded, job->to, job->unrounded + begin * bo_itemsize(job->from), job->from, count);
        memcpy(job->dst + begin * size, rounded, (size_t)(count * size));
    }
}

bo_status bo_pool_sequences(const bo_sequences *sequences, const bo_pooling *pooling, const bo_tensor *x,
                            const bo_tensor *y, const bo_tensor *argmax, const bo_executor *executor)
{
    bo_dtype argmax_dtype;
    bo_problem problem;
    BO_TRY(bo_check_sequence_reduction(pooling->reduction));
    BO_TRY(bo_check_sequences(sequences, x->ndim, x->shape, &argmax_dtype));
    const int64_t shape[2] = {sequences->count, x->shape[x->ndim - 1]};
    BO_TRY(bo_check_result("out", y, y->dtype, 2, shape));
    const bo_pooling own = {pooling->reduction, .skips_nan = pooling->skips_nan,
                            .gives_floats = pooling->gives_floats};
    BO_TRY(bo_start_problem(&problem, &own, (bo_masked){x, NULL}, (bo_masked){y, NULL}, argmax));
    if (argmax)
        BO_TRY(bo_check_result("the argmax", argmax, bo_given_taps_dtype(argmax, argmax_dtype), 2, shape));
    const int64_t count = bo_size(y);
    if (count == 0) return BO_OK;

    const bo_order c_order = {{0, 1}};
    bo_operand arrays[] = {{.tensor = y, .is_result = true}, {.tensor = argmax, .is_result = true}};
    BO_REQUIRE(bo_size(x) == 0 || (!bo_may_overlap(x, y) && !(argmax && bo_may_overlap(x, argmax))),
               "the results of pooling sequences must not overlap its input");
    BO_TRY(bo_open_operands(arrays, 2, &c_order, executor));
    const bool rounds = problem.result_dtype != y->dtype && own.reduction < BO_FIRST;
    char *const results =
        rounds ? bo_allocate((double)((count + BO_MAX_LANES) * bo_itemsize(problem.result_dtype)),
                             "unrounded results")
               : arrays[0].memory;
    const bo_status status =
        results ? reduce(sequences, &problem, x, results, arrays[1].memory, executor) : BO_NO_MEMORY;
    if (rounds && status == BO_OK)
        bo_run(executor, 8.0 * (double)count, count, round_results,
               &(rounding){arrays[0].memory, results, y->dtype, problem.result_dtype});
    if (rounds) bo_release(results);
    return bo_close_operands(status, arrays, 2, &c_order, executor);
}
