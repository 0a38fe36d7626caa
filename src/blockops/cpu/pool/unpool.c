/* Moves values between (outer, few, inner) and the places that flat indices give in (outer, many, inner). */
#include "pool/layout.h"
#include "runtime/shares.h"
#include "staging/staging.h"

enum { MOVE_WORK = 16 };

typedef struct {
    int64_t few, many, inner, itemsize;
    const int64_t *indices;
    const void *src;
    void *dst;
    bool gathers;
    uint8_t *taken; /* for each share of a gathering, a bit for each place of a row */
    int64_t taken_bytes;
} unpooling;

BO_INLINE void place_row(const unpooling job, const int size, int64_t row)
{
    const char *src = job.src;
    char *dst = (char *)job.dst + row * job.many * job.inner * size;
    memset(dst, 0, (size_t)(job.many * job.inner * size));
    for (int64_t i = 0, few = row * job.few * job.inner; i < job.few; i++)
        for (int64_t channel = 0; channel < job.inner; channel++, few++) {
            const int64_t index = job.indices[few];
            if (index < 0 || index >= job.many) continue;
            memcpy(dst + (index * job.inner + channel) * size, src + few * size, size);
        }
}

/* From the end, as the last of the values for one place is the one that stays. The others get 0. */
BO_INLINE void gather_row(const unpooling job, const int size, int64_t row, uint8_t *taken)
{
    const char *src = (const char *)job.src + row * job.many * job.inner * size;
    char *dst = job.dst;
    memset(taken, 0, (size_t)job.taken_bytes);
    for (int64_t i = 0, few = (row + 1) * job.few * job.inner - 1; i < job.few; i++)
        for (int64_t channel = job.inner - 1; channel >= 0; channel--, few--) {
            const int64_t index = job.indices[few];
            uint64_t value = 0;
            if (0 <= index && index < job.many) {
                const uint64_t place = (uint64_t)(index * job.inner + channel);
                memcpy(&value, src + place * size, size);
                value &= (uint64_t)(taken[place / 8] >> place % 8 & 1) - 1;
                taken[place / 8] |= (uint8_t)(1 << place % 8);
            }
            memcpy(dst + few * size, &value, size);
        }
}

BO_INLINE void move_rows(const unpooling job, const int size, int64_t begin, int64_t end, int32_t share)
{
    uint8_t *const taken = job.taken + share * bo_round_up(job.taken_bytes, BO_CACHE_LINE);
    for (int64_t row = begin; row < end; row++)
        if (job.gathers) gather_row(job, size, row, taken);
        else place_row(job, size, row);
}

static void unpool_rows(void *untyped, int64_t begin, int64_t end, int32_t share)
{
    const unpooling *job = untyped;
    if (job->itemsize == 1) move_rows(*job, 1, begin, end, share);
    else if (job->itemsize == 2) move_rows(*job, 2, begin, end, share);
    else if (job->itemsize == 4) move_rows(*job, 4, begin, end, share);
    else if (job->itemsize == 8) move_rows(*job, 8, begin, end, share);
    else BO_ASSERT(!"an unknown item size");
}

static bo_status check_shapes(int32_t first_axis, int32_t rank, const bo_tensor *indices,
                              const bo_tensor *many)
{
    BO_TRY(bo_check_shape("the unpooled shape", many->ndim, many->shape));
    bool matches = indices->ndim == many->ndim && 0 <= first_axis && 1 <= rank &&
                   rank <= BO_MAX_POOLED_AXES && first_axis <= many->ndim - rank;
    for (int32_t axis = 0; matches && axis < many->ndim; axis++)
        matches =
            (first_axis <= axis && axis < first_axis + rank) || indices->shape[axis] == many->shape[axis];
    BO_REQUIRE(matches, "argmax of shape %s does not match the unpooled shape %s",
               bo_show_shape(indices->ndim, indices->shape).text,
               bo_show_shape(many->ndim, many->shape).text);
    return bo_check_tensor("argmax", indices, BO_INT64, indices->ndim, indices->shape);
}

bo_status bo_unpool(bo_move move, int32_t first_axis, int32_t rank, const bo_tensor *few,
                    const bo_tensor *indices, const bo_tensor *many, const bo_executor *executor)
{
    BO_ASSERT(move == BO_PLACE || move == BO_GATHER);
    const bo_tensor *src = move == BO_GATHER ? many : few, *dst = move == BO_GATHER ? few : many;
    BO_TRY(check_shapes(first_axis, rank, indices, many));
    BO_TRY(bo_check_tensor(move == BO_GATHER ? "out" : "y", few, many->dtype, indices->ndim, indices->shape));
    BO_TRY(bo_check_result("out", dst, dst->dtype, dst->ndim, dst->shape));
    if (bo_size(dst) == 0) return BO_OK;
    bo_layout layout;
    bo_layout_of(many, first_axis, rank, &layout);
    bo_operand arrays[] = {{.tensor = indices}, {.tensor = src}, {.tensor = dst, .is_result = true}};
    BO_TRY(bo_open_operands(arrays, 3, &layout.order, executor));
    unpooling job = {
        .few = bo_count(rank, few->shape + first_axis),
        .many = bo_count(rank, many->shape + first_axis),
        .inner = layout.inner,
        .itemsize = bo_itemsize(few->dtype),
        .indices = arrays[0].memory,
        .src = arrays[1].memory,
        .dst = arrays[2].memory,
        .gathers = move == BO_GATHER,
    };
    if (job.gathers) job.taken_bytes = bo_ceil_div(job.many * job.inner, 8);
    const double work = (double)(bo_size(many) * job.itemsize + bo_size(few) * MOVE_WORK);
    const int32_t shares = bo_shares_for(bo_threads_for(executor, work), work, layout.outer);
    job.taken =
        bo_allocate((double)bo_round_up(job.taken_bytes, BO_CACHE_LINE) * shares, "a bit for each place");
    if (job.taken) bo_run_slices(executor, shares, work, layout.outer, unpool_rows, &job);
    bo_release(job.taken);
    return bo_close_operands(job.taken ? BO_OK : BO_NO_MEMORY, arrays, 3, &layout.order, executor);
}
