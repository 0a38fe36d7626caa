/* However the work is cut, each element of a gradient takes its terms in one order: by head, then by block of
   keys, then by strip of queries. So the bits do not depend on the number of threads. */
#include "attention/sweep.h"
#include "runtime/shares.h"

#include <stdatomic.h>

/* With so many parts a thread, their unequal sizes even out. */
enum { PARTS_PER_THREAD = 4 };
enum { PART_WORK = 4096 }; /* beside its tiles */

static int32_t leading_axes(const bo_attention_call *call) { return call->tensors[BO_QUERY]->ndim - 2; }

/* A tensor's own number for an axis of the query. It is negative if the tensor has no such axis. */
static int32_t own_axis(const bo_attention_call *call, bo_role role, int32_t axis)
{
    return axis + call->tensors[role]->ndim - call->tensors[BO_QUERY]->ndim;
}

static int64_t size_along(const bo_attention_call *call, bo_role role, int32_t axis)
{
    const int32_t own = own_axis(call, role, axis);
    return own < 0 ? 1 : call->tensors[role]->shape[own];
}

static int64_t step_along(const bo_attention_call *call, bo_role role, int32_t axis)
{
    return size_along(call, role, axis) == 1 ? 0 : call->tensors[role]->strides[own_axis(call, role, axis)];
}

void bo_find_matrices(bo_attention_call *call)
{
    const int32_t leading = leading_axes(call);
    for (bo_role role = 0; role < BO_MATRICES; role++) {
        const bo_tensor *tensor = call->tensors[role];
        if (!tensor) continue;
        call->head.matrices[role] = (bo_matrix){.data = tensor->data,
                                                .row_step = step_along(call, role, leading),
                                                .column_step = step_along(call, role, leading + 1),
                                                .dtype = tensor->dtype};
        for (int32_t axis = 0; axis < leading; axis++) {
            call->along[axis][role].sharers = size_along(call, BO_QUERY, axis) / size_along(call, role, axis);
            call->along[axis][role].step = step_along(call, role, axis);
        }
    }
}

static int64_t count_heads(const bo_attention_call *call)
{
    return bo_count(leading_axes(call), call->tensors[BO_QUERY]->shape);
}

double bo_attention_work(const bo_attention_call *call)
{
    const bo_head *head = &call->head;
    const double widths = (double)(head->width + head->value_width);
    const double weights = (double)(head->queries + 8) * (double)head->keys;
    const double packed_bytes = (double)(head->queries + head->keys) * (64 + 4 * widths);
    return (double)count_heads(call) * (weights * (4 + widths / 8) + packed_bytes);
}

bo_sweep bo_plan_bands(const bo_attention_call *call, bo_attention_kernel kernel, int32_t threads)
{
    bo_sweep sweep = {.kernel = kernel, .query_span = 2 * BO_BAND, .key_span = call->head.keys};
    for (int32_t axis = 0; axis < leading_axes(call); axis++) sweep.groups[axis] = 1;
    do {
        sweep.query_span /= 2;
        sweep.parts = count_heads(call) * bo_ceil_div(call->head.queries, sweep.query_span);
    } while (threads > 1 && sweep.parts < PARTS_PER_THREAD * threads && sweep.query_span > BO_STRIP);
    return sweep;
}

bo_sweep bo_plan_gradients(const bo_attention_call *call, bo_attention_kernel kernel, bo_roles gradients,
                           int32_t threads)
{
    const bo_head *head = &call->head;
    const int32_t leading = leading_axes(call);
    bo_sweep sweep = {.kernel = kernel,
                      .gradients = gradients,
                      .query_span = head->queries,
                      .key_span = head->keys,
                      .parts = 1};
    for (int32_t axis = 0; axis < leading; axis++) {
        int64_t group = 1;
        for (bo_role role = BO_QUERY_GRAD; role <= BO_BIAS_GRAD; role++)
            for (const int64_t step = group;
                 gradients >> role & 1 && group % call->along[axis][role].sharers;)
                group += step;
        sweep.groups[axis] = group;
        sweep.parts *= size_along(call, BO_QUERY, axis) / group;
    }
    if (threads == 1 || sweep.parts >= PARTS_PER_THREAD * threads) return sweep;
    const bool has_bias = gradients >> BO_BIAS_GRAD & 1;
    if (!(gradients >> BO_QUERY_GRAD & 1) && (!has_bias || size_along(call, BO_BIAS, leading + 1) > 1))
        sweep.key_span = BO_KEY_BLOCK;
    if (!(gradients & (1 << BO_KEY_GRAD | 1 << BO_VALUE_GRAD)) &&
        (!has_bias || size_along(call, BO_BIAS, leading) > 1))
        sweep.query_span = BO_STRIP;
    sweep.parts *= bo_ceil_div(head->queries, sweep.query_span) * bo_ceil_div(head->keys, sweep.key_span);
    return sweep;
}

/* ---- Running ---- */

static void find_head(const bo_attention_call *call, bo_roles gradients, const int64_t *place, bo_head *head)
{
    const int32_t leading = leading_axes(call);
    *head = call->head;
    for (bo_role role = 0; role < BO_MATRICES; role++) {
        bo_matrix *matrix = &head->matrices[role];
        if (BO_QUERY_GRAD <= role && role <= BO_BIAS_GRAD && !(gradients >> role & 1)) matrix->data = NULL;
        for (int32_t axis = 0; matrix->data && axis < leading; axis++) {
            const int64_t sharers = call->along[axis][role].sharers, own = bo_div(place[axis], sharers);
            matrix->data += own * call->along[axis][role].step;
            matrix->is_written |= own * sharers != place[axis];
            const bool has_next = (own + 1) * sharers == place[axis] + 1 &&
                                  place[axis] + 1 < call->tensors[BO_QUERY]->shape[axis];
            matrix->next_head = has_next ? call->along[axis][role].step : 0;
        }
    }
    const bo_mask *mask = call->dropout;
    int64_t number = 0;
    uint64_t number_in_stream = 0;
    for (int32_t axis = 0; axis < leading; axis++) {
        const int64_t size = call->tensors[BO_QUERY]->shape[axis];
        const uint64_t whole = mask->shard_shape ? mask->shard_shape[axis] : (uint64_t)size;
        const uint64_t start = mask->shard_shape ? mask->shard_origin[axis] : 0;
        number = number * size + place[axis];
        if (axis == 0 && mask->sample_ids) number_in_stream = (uint64_t)mask->sample_ids[place[0]];
        else if (!mask->noise_shape || mask->noise_shape[axis] != 1)
            number_in_stream = number_in_stream * whole + start + (uint64_t)place[axis];
    }
    head->origin = (int64_t)number_in_stream * head->queries * head->keys;
    if (!leading) head->row_ids = mask->sample_ids;
    if (head->summaries) head->summaries += number * head->queries;
}

/* Returns the remainder, and leaves the quotient. */
static int64_t take_digit(int64_t *number, int64_t base)
{
    const int64_t whole = *number;
    *number = bo_div(whole, base);
    return whole - *number * base;
}

static void run_part(const bo_attention_call *call, const bo_sweep *sweep, int64_t part,
                     const bo_attention_scratch *scratch)
{
    const int32_t leading = leading_axes(call);
    const int64_t strips = bo_ceil_div(call->head.queries, sweep->query_span);
    const int64_t blocks = bo_ceil_div(call->head.keys, sweep->key_span);
    /* Under a causal mask the last queries and the first keys take longest, so they start first. */
    const int64_t query = (strips - 1 - take_digit(&part, strips)) * sweep->query_span;
    const int64_t key = take_digit(&part, blocks) * sweep->key_span;
    const bo_span queries = {query, bo_min(query + sweep->query_span, call->head.queries)};
    const bo_span keys = {key, bo_min(key + sweep->key_span, call->head.keys)};
    for (int64_t member = 0; member < bo_count(leading, sweep->groups); member++) {
        int64_t place[BO_MAX_DIMS], outer = part, inner = member;
        for (int32_t axis = leading - 1; axis >= 0; axis--) {
            const int64_t group = sweep->groups[axis],
                          groups = bo_div(call->tensors[BO_QUERY]->shape[axis], group);
            place[axis] = take_digit(&outer, groups) * group + take_digit(&inner, group);
        }
        bo_head head;
        find_head(call, sweep->gradients, place, &head);
        sweep->kernel(&head, queries, keys, scratch);
    }
}

/* Returns the bytes that the buffers take. With no `memory` it only counts them. */
static int64_t divide_scratch(const bo_attention_call *call, char *memory, bo_attention_scratch *s)
{
    const bo_head *head = &call->head;
    const int64_t width = bo_padded(head->width), value_width = bo_padded(head->value_width);
    const int64_t strip = bo_min(BO_STRIP, head->queries), band = bo_min(BO_BAND, head->queries);
    const int64_t block = bo_min(BO_KEY_BLOCK, head->keys), backward = head->summaries != NULL;
    const struct {
        void **buffer;
        int64_t count;
    } buffers[] = {
        {&s->weights, strip * BO_TILE_PITCH},
        {&s->keys_across, width * bo_across_pitch(head)},
        {&s->keys, block * width},
        {&s->values, block * value_width},
        {&s->queries, band * width},
        {&s->outs, band * value_width},
        {&s->weight_grads, backward * strip * BO_TILE_PITCH},
        {&s->values_across, backward * value_width * bo_across_pitch(head)},
        {&s->key_grads, backward * block * width},
        {&s->value_grads, backward * block * value_width},
        {&s->query_grads, backward * strip * width},
    };
    int64_t bytes = 0;
    for (size_t i = 0; i < sizeof buffers / sizeof *buffers; i++) {
        if (memory) *buffers[i].buffer = memory + bytes;
        bytes += buffers[i].count * bo_itemsize(call->tensors[BO_LOG_SUMS]->dtype);
    }
    return bytes;
}

typedef struct {
    const bo_attention_call *call;
    const bo_sweep *sweep;
    char *scratch;
    int64_t scratch_bytes, shares;
    _Atomic int64_t next_part;
} sweeping;

/* Parts differ in size, so each share takes the next few that are free. It takes many at first, as
   neighbouring heads share cache lines and prefetch each other, and single ones at the end. */
static void take_parts(void *untyped, int64_t begin BO_UNUSED, int64_t end BO_UNUSED, int32_t share)
{
    sweeping *job = untyped;
    bo_attention_scratch scratch;
    divide_scratch(job->call, job->scratch + share * job->scratch_bytes, &scratch);
    for (int64_t left; (left = job->sweep->parts - job->next_part) > 0;) {
        const int64_t handful = bo_ceil_div(left, PARTS_PER_THREAD * job->shares);
        const int64_t first = atomic_fetch_add(&job->next_part, handful);
        for (int64_t part = first; part < bo_min(first + handful, job->sweep->parts); part++) {
            if (bo_should_stop(PART_WORK)) return;
            run_part(job->call, job->sweep, part, &scratch);
        }
    }
}

bo_status bo_run_sweeps(const bo_attention_call *call, const bo_sweep *sweeps, int count, int32_t threads,
                        const bo_executor *executor)
{
    int64_t most_parts = 0;
    for (int i = 0; i < count; i++) most_parts = bo_max(most_parts, sweeps[i].parts);
    const int32_t most_shares = bo_shares_for(threads, bo_attention_work(call), most_parts);
    sweeping job = {.call = call, .scratch_bytes = divide_scratch(call, NULL, &(bo_attention_scratch){0})};
    job.scratch = bo_allocate((double)job.scratch_bytes * most_shares, "tiles of attention");
    if (!job.scratch) return BO_NO_MEMORY;
    for (job.sweep = sweeps; job.sweep < sweeps + count; job.sweep++) {
        const int32_t shares = (int32_t)bo_min(most_shares, job.sweep->parts);
        job.next_part = 0;
        job.shares = shares;
        if (!bo_run_shares(executor, shares, shares, take_parts, &job)) break;
    }
    bo_release(job.scratch);
    return BO_OK;
}
