/* DropBlock: draws where blocks start, grows them as bits, and applies those with each sample's scale. */
#include "dropout/driver.h"
#include "runtime/kernels.h"
#include "runtime/shares.h"

typedef struct {
    const bo_random_kernels *kernels;
    bo_block_mask mask;
    int64_t slabs, slabs_a_unit, sample_size;
    bo_dtype dtype;
    void *scales;
} dropping;

/* Gives the mask of the blocks' starts, and its shape. */
static bo_status place_blocks(const bo_mask *mask, bo_pooled_shape input, const int64_t *block_size,
                              bo_block_mask *m, bo_mask *starts, int64_t *places)
{
    BO_TRY(bo_check_pooled_shape(input));
    BO_REQUIRE(0 <= mask->p && mask->p <= 1, "p must be between 0 and 1, got %g", mask->p);
    BO_REQUIRE(!mask->noise_shape && !mask->shard_shape, "drop_block takes no noise_shape or shard");
    BO_REQUIRE(!mask->sample_ids || input.first_axis > 0,
               "sample_ids needs axis 0 for samples, but blocks span it");
    const int32_t after = input.first_axis + input.rank;
    int64_t plane = 1, covered = 1;
    double volume = 1;
    memcpy(places, input.shape, (size_t)input.ndim * sizeof *places);
    m->rank = input.rank;
    m->slab = m->starts_a_slab = bo_count(input.ndim - after, input.shape + after);
    for (int32_t i = input.rank - 1; i >= 0; i--) {
        const int64_t size = input.shape[input.first_axis + i];
        BO_REQUIRE(block_size[i] > 0, "block_size must be at least 1, got %lld", BO_LONG(block_size[i]));
        m->blocks[i] = bo_min(block_size[i], bo_max(size, 1));
        m->places[i] = places[input.first_axis + i] = size - m->blocks[i] + 1;
        m->pitches[i] = m->slab;
        m->slab *= size;
        m->starts_a_slab *= m->places[i];
        plane *= size;
        volume *= (double)m->blocks[i];
        covered *= m->places[i];
    }
    *starts = *mask;
    /* Rounding alone could take it past 1. */
    const double rate = plane ? mask->p * (double)plane / (volume * (double)covered) : 0;
    starts->p = rate < 1 ? rate : 1;
    return bo_check_mask(starts, input.ndim, places);
}

static void grow_units(void *untyped, int64_t begin, int64_t end, int32_t share BO_UNUSED)
{
    const dropping *job = untyped;
    job->kernels->grow_blocks(&job->mask, begin * job->slabs_a_unit,
                              bo_min(end * job->slabs_a_unit, job->slabs));
}

static void scale_samples(void *untyped, int64_t begin, int64_t end, int32_t share BO_UNUSED)
{
    const dropping *job = untyped;
    for (int64_t i = begin; i < end; i++) {
        const int64_t kept = job->kernels->count_bits(job->mask.kept, i * job->sample_size, job->sample_size);
        const double scale = (double)job->sample_size / (double)bo_max(kept, 1);
        if (job->dtype == BO_FLOAT64) ((double *)job->scales)[i] = scale;
        else ((float *)job->scales)[i] = (float)scale;
    }
}

static void make_mask(dropping *job, int64_t size, int64_t samples, const bo_executor *executor)
{
    /* Shares must not write to one word. */
    const int64_t slab = job->mask.slab;
    job->slabs = size / slab;
    job->slabs_a_unit = 64 / bo_min(64, slab & -slab);
    job->sample_size = size / samples;
    bo_run(executor, (double)size, bo_ceil_div(job->slabs, job->slabs_a_unit), grow_units, job);
    bo_run(executor, (double)(size / 8 + 32 * samples), samples, scale_samples, job);
}

bo_status bo_check_drop_block(const bo_mask *mask, bo_pooled_shape input, const int64_t *block_size)
{
    bo_block_mask unused;
    bo_mask starts;
    int64_t places[BO_MAX_DIMS];
    return place_blocks(mask, input, block_size, &unused, &starts, places);
}

bo_status bo_drop_block(const bo_mask *mask, int32_t first_axis, int32_t rank, const int64_t *block_size,
                        const bo_tensor *x, const bo_tensor *y, const bo_executor *executor)
{
    dropping job = {bo_current_kernels()->random, .dtype = x->dtype};
    bo_mask starts;
    int64_t places[BO_MAX_DIMS];
    const bo_pooled_shape input = {x->ndim, first_axis, rank, x->shape};
    BO_TRY(place_blocks(mask, input, block_size, &job.mask, &starts, places));
    bo_random_rule rule = {BO_DROP_BLOCK, .samples = first_axis ? x->shape[0] : 1};
    BO_TRY(bo_check_rule(&rule, x, y));
    const int64_t size = bo_size(x);
    if (size == 0) return BO_OK;
    job.mask.starts = bo_allocate_bits(bo_count(x->ndim, places));
    job.mask.kept = bo_allocate_bits(size);
    rule.sample_scales = job.scales =
        bo_allocate((double)(rule.samples + BO_MAX_LANES) * sizeof(double), "the scales of the samples");
    bo_status status = job.mask.starts && job.mask.kept && job.scales
                           ? bo_draw_packed(&starts, x->ndim, places, (uint8_t *)job.mask.starts, executor)
                           : BO_NO_MEMORY;
    if (status == BO_OK) {
        bo_placement placement = {.stored = job.mask.kept};
        bo_lay_out_draws(NULL, x->ndim, x->shape, NULL, placement.strides);
        make_mask(&job, size, rule.samples, executor);
        status = bo_apply_rule(&rule, &placement, x, y, executor);
    }
    bo_release(job.scales);
    bo_release(job.mask.kept);
    bo_release(job.mask.starts);
    return status;
}
