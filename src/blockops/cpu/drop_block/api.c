/* DropBlock: draws where blocks start, grows them as bits, counts what each sample keeps, and applies that.
 */
#include "dropout/stored.h"
#include "runtime/kernels.h"
#include "runtime/shares.h"
#include "staging/pair.h"

typedef struct {
    bo_bit_sink sink;
    const bo_kernels *kernels;
    bo_dtype dtype;
    bo_pair pair;
    bo_block_mask mask;
    int64_t slabs, slabs_a_unit;
    int64_t sample_size;
    bo_sample_scales samples;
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
        if (job->dtype == BO_FLOAT64) ((double *)job->samples.scales)[i] = scale;
        else ((float *)job->samples.scales)[i] = (float)scale;
    }
}

static void apply_chunk(const dropping *job, int64_t first, int64_t count, const uint64_t *bits)
{
    _Alignas(BO_CACHE_LINE) double buffer[BO_MASK_CHUNK];
    const bo_typed_kernels *kernels = job->kernels->typed[job->dtype];
    const void *x = bo_read_stretch(&job->pair, first, count, buffer);
    void *out = bo_result_stretch(&job->pair, first, buffer);
    const int64_t row = bo_div(first, job->samples.pitch);
    if (first + count <= (row + 1) * job->samples.pitch) {
        const int64_t sample = row % job->samples.count;
        const bo_rule rule = {.formula = BO_SCALE,
                              .scale = job->dtype == BO_FLOAT64 ? ((double *)job->samples.scales)[sample]
                                                                : ((float *)job->samples.scales)[sample]};
        kernels->apply_bits(&(bo_stretch){.rule = &rule, .x = x, .out = out}, count, bits);
    } else {
        kernels->apply_scales(out, x, first, count, bits, &job->samples);
    }
    bo_finish_stretch(&job->pair, first, count, buffer);
}

static void take_bits(const bo_bit_sink *sink, int64_t first, int64_t count, const uint64_t *bits)
{
    for (int64_t done = 0; done < count; done += BO_MASK_CHUNK)
        apply_chunk((const dropping *)sink, first + done, bo_min(BO_MASK_CHUNK, count - done),
                    bits + done / 64);
}

static void make_mask(dropping *job, const bo_executor *executor)
{
    /* Shares must not write to one word. */
    const int64_t slab = job->mask.slab;
    job->slabs = job->pair.size / slab;
    job->slabs_a_unit = 64 / bo_min(64, slab & -slab);
    bo_run(executor, (double)job->pair.size, bo_ceil_div(job->slabs, job->slabs_a_unit), grow_units, job);
    bo_run(executor, (double)(job->pair.size / 8 + 32 * job->samples.count), job->samples.count,
           scale_samples, job);
}

static void apply_mask(dropping *job, const bo_tensor *x, const bo_executor *executor)
{
    const bo_order *order = &job->pair.order;
    int64_t strides[BO_MAX_DIMS];
    bo_contiguous_strides(order, x->ndim, x->shape, 1, strides);
    job->samples.pitch = job->samples.count > 1 ? strides[0] : job->pair.size;
    job->sink = (bo_bit_sink){.take = take_bits, .itemsize = job->pair.itemsize};
    bo_lay_out(&(bo_ranking){0}, &(bo_tensor){.dtype = BO_BOOL, .ndim = x->ndim, .shape = x->shape}, strides);
    bo_feed_bits(job->kernels, job->mask.kept, strides, x, order, &job->sink, executor);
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
    dropping job;
    bo_mask starts;
    int64_t places[BO_MAX_DIMS];
    const bo_pooled_shape input = {x->ndim, first_axis, rank, x->shape};
    BO_TRY(place_blocks(mask, input, block_size, &job.mask, &starts, places));
    BO_TRY(bo_open_pair(&job.pair, x, y));
    if (job.pair.size == 0) return bo_close_pair(BO_OK, &job.pair, executor);
    job.kernels = bo_current_kernels();
    job.dtype = x->dtype;
    job.samples.count = first_axis ? x->shape[0] : 1;
    job.sample_size = job.pair.size / job.samples.count;
    uint64_t *drawn = bo_allocate_bits(bo_count(x->ndim, places));
    job.mask.starts = drawn;
    job.mask.kept = bo_allocate_bits(job.pair.size);
    job.samples.scales =
        bo_allocate((double)(job.samples.count + BO_MAX_LANES) * sizeof(double), "the scales of the samples");
    const bo_status status = drawn && job.mask.kept && job.samples.scales
                                 ? bo_draw_packed(&starts, x->ndim, places, (uint8_t *)drawn, executor)
                                 : BO_NO_MEMORY;
    if (status == BO_OK) {
        make_mask(&job, executor);
        apply_mask(&job, x, executor);
    }
    bo_release(job.samples.scales);
    bo_release(job.mask.kept);
    bo_release(drawn);
    return bo_close_pair(status, &job.pair, executor);
}
