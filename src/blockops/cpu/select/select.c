/* Goes through the results a tile at a time. A kernel reads small blocks where they lie if it can load their
   taps as vectors. Any others are first copied to a buffer. */
#include "select/select.h"
#include "runtime/kernels.h"
#include "runtime/shares.h"
#include "staging/staging.h"

#include <math.h>

enum { VALUES, MASK, RESULTS, RESULT_MASK, ARRAYS };
enum {
    WIDEST_VECTOR = 64,
    COPIED_BYTES = 32 << 10, /* of a tile's taps, which should stay in the first-level cache */
    RESULT_BYTES = 8 << 10,
    AHEAD_BYTES = 4 << 10,
};

typedef struct {
    int64_t count, strides[ARRAYS];
} axis;

typedef struct {
    int32_t ndim;
    axis at[BO_MAX_DIMS];
} axes;

/* A share's memory. */
typedef struct {
    bo_small_blocks *small;
    char *copies[MASK + 1];
    bo_large_blocks large;
    bo_selected selected;
    char *floats[2];
} workspace;

typedef struct {
    const bo_pooling *pooling;
    const bo_tensor *tensors[ARRAYS];
    const bo_kernels *kernels;
    bo_selection selection;
    axes blocks, taps;
    int64_t itemsize;
    bool is_small, is_in_place, has_pairs, writes_in_place;
    /* A tile has one of `parts` parts of axis `cut` of the blocks, and the later axes whole. */
    int32_t cut;
    int64_t parts, tiles, most_blocks;
    char *memory;
    int64_t share_bytes;
} job;

static int64_t size_of(const job *j, int array) { return bo_itemsize(j->tensors[array]->dtype); }

/* ---- One tile ---- */

/* The bytes from one tap of a small block to its next, in a copy. An odd number of cache lines spreads the
   taps over the cache's sets. */
static int64_t tap_pitch(const job *j, int array)
{
    return bo_round_up(j->most_blocks * size_of(j, array), BO_CACHE_LINE) | BO_CACHE_LINE;
}

/* Adds the axes of one array, which lie in a buffer `pitch` bytes apart and in C order. */
static int list_axes(bo_copy_axis *list, const axis *from, int32_t ndim, int array, int64_t pitch)
{
    for (int32_t i = ndim - 1; i >= 0; pitch *= from[i--].count)
        list[i] = array < RESULTS ? (bo_copy_axis){from[i].count, from[i].strides[array], pitch}
                                  : (bo_copy_axis){from[i].count, pitch, from[i].strides[array]};
    return ndim;
}

typedef struct {
    char *data[ARRAYS];
    axes blocks;
    int64_t count;
} tile;

static void locate_tile(const job *j, int64_t index, tile *t)
{
    const int64_t size = j->blocks.at[j->cut].count, outer = bo_div(index, j->parts),
                  part = index - outer * j->parts;
    const int64_t length = bo_div(size, j->parts), longer = size - length * j->parts;
    t->blocks.ndim = j->blocks.ndim - j->cut;
    memcpy(t->blocks.at, j->blocks.at + j->cut, (size_t)t->blocks.ndim * sizeof(axis));
    t->blocks.at[0].count = length + (part < longer);
    t->count = 1;
    for (int32_t i = 0; i < t->blocks.ndim; i++) t->count *= t->blocks.at[i].count;
    for (int array = 0; array < ARRAYS; array++) {
        if (!j->tensors[array]) continue;
        t->data[array] = (char *)j->tensors[array]->data +
                         (part * length + bo_min(part, longer)) * t->blocks.at[0].strides[array];
        for (int64_t i = j->cut - 1, rest = outer; i >= 0; rest = bo_div(rest, j->blocks.at[i--].count))
            t->data[array] += (rest - bo_div(rest, j->blocks.at[i].count) * j->blocks.at[i].count) *
                              j->blocks.at[i].strides[array];
    }
}

static void copy_in(const job *j, const tile *t, int array, char *buffer)
{
    const int64_t size = size_of(j, array);
    bo_copy_axis list[BO_MAX_DIMS + 1];
    int ndim =
        list_axes(list, t->blocks.at, t->blocks.ndim, array, j->is_small ? size : size * j->selection.taps);
    ndim += list_axes(list + ndim, j->taps.at, j->taps.ndim, array, j->is_small ? tap_pitch(j, array) : size);
    bo_copy(buffer, t->data[array], size, j->tensors[array]->is_swapped, list, ndim);
}

static void copy_out(const job *j, const tile *t, int array, const char *buffer)
{
    bo_copy_axis list[BO_MAX_DIMS];
    const int ndim = list_axes(list, t->blocks.at, t->blocks.ndim, array, size_of(j, array));
    bo_copy(t->data[array], buffer, size_of(j, array), j->tensors[array]->is_swapped, list, ndim);
}

/* Takes the mean of the two middle values in floats, and returns where it lies in the result's type. */
static const char *finish_medians(const job *j, const workspace *w, int64_t count)
{
    const bo_dtype input = j->tensors[VALUES]->dtype, result = j->tensors[RESULTS]->dtype;
    const bool is_wide =
        result == BO_FLOAT64 || j->itemsize == 8 || (j->itemsize == 4 && !bo_is_float(input));
    const bo_dtype dtype = is_wide ? BO_FLOAT64 : BO_FLOAT32;
    char *lower = w->selected.lower, *upper = w->selected.upper;
    if (dtype != input) {
        bo_convert(w->floats[0], dtype, lower, input, count);
        bo_convert(w->floats[1], dtype, upper, input, count);
        lower = w->floats[0], upper = w->floats[1];
    }
    j->kernels->typed[dtype]->midpoints(lower, upper, count);
    for (int64_t i = 0; j->selection.has_gaps && result != input && i < count; i++) {
        if (!w->selected.is_missing[i]) continue;
        if (is_wide) ((double *)lower)[i] = j->pooling->gaps.missing;
        else ((float *)lower)[i] = (float)j->pooling->gaps.missing;
    }
    if (dtype == result) return lower;
    bo_convert(upper, result, lower, dtype, count);
    return upper;
}

/* For blocks that are read in place: along a long row, and else in a later one. */
static int64_t prefetch_distance(const job *j)
{
    const int32_t last = j->blocks.ndim - 1;
    const int64_t row_bytes = j->blocks.at[last].count * j->blocks.at[last].strides[VALUES];
    if (last == 0 || row_bytes > 4 * AHEAD_BYTES) return AHEAD_BYTES;
    return bo_ceil_div(AHEAD_BYTES, row_bytes) * j->blocks.at[last - 1].strides[VALUES];
}

static void select_tile(const job *j, const bo_selection *selection, workspace *w, int64_t index)
{
    const bo_typed_kernels *kernels = j->kernels->typed[BO_INT8 + __builtin_ctzll((uint64_t)j->itemsize)];
    tile t;
    locate_tile(j, index, &t);
    for (int array = VALUES; !j->is_in_place && array <= MASK; array++)
        if (j->tensors[array]) copy_in(j, &t, array, w->copies[array]);
    if (j->is_in_place) {
        w->small->values.data = t.data[VALUES];
        w->small->later.data = bo_shifted(t.data[VALUES], prefetch_distance(j));
        w->small->mask.data = j->tensors[MASK] ? t.data[MASK] : NULL;
        w->small->count = t.blocks.at[t.blocks.ndim - 1].count;
        w->small->rows = t.blocks.ndim > 1 ? t.blocks.at[0].count : 1;
    } else if (j->is_small) {
        tile next;
        locate_tile(j, bo_min(index + 1, j->tiles - 1), &next);
        w->small->later.data = next.data[VALUES];
        w->small->count = bo_round_up(t.count, WIDEST_VECTOR / j->itemsize);
    }
    if (j->writes_in_place) {
        w->small->result_pitch = t.blocks.at[0].strides[RESULTS] / j->itemsize;
        kernels->sort_in_lanes(selection, w->small, (bo_selected){.lower = t.data[RESULTS]});
        return;
    }
    if (j->is_small) w->small->result_pitch = w->small->count;
    w->large.count = t.count;
    if (j->is_small) kernels->sort_in_lanes(selection, w->small, w->selected);
    else kernels->partition(selection, &w->large, w->selected);
    copy_out(j, &t, RESULTS, selection->keeps_both ? finish_medians(j, w, t.count) : w->selected.lower);
    if (j->tensors[RESULT_MASK]) copy_out(j, &t, RESULT_MASK, w->selected.is_missing);
}

/* ---- One share ---- */

static int64_t carve(const job *j, workspace *w, char *memory)
{
    const int64_t taps = j->selection.taps, results = j->most_blocks + WIDEST_VECTOR;
    int64_t used = 0;
    w->small = bo_carve(memory, &used, j->is_small ? sizeof(bo_small_blocks) : 0);
    w->selected.lower = bo_carve(memory, &used, results * 8);
    w->selected.upper = bo_carve(memory, &used, results * 8);
    w->selected.is_missing = bo_carve(memory, &used, results);
    for (int i = 0; i < 2; i++) w->floats[i] = bo_carve(memory, &used, results * 8);
    const int64_t key_bytes = j->is_small ? 0 : (taps + WIDEST_VECTOR) * bo_max(4, j->itemsize);
    w->large.keys = bo_carve(memory, &used, key_bytes);
    w->large.spare = bo_carve(memory, &used, key_bytes);
    for (int array = VALUES; array <= MASK; array++) {
        const bool is_spare = array == VALUES && !j->is_small && j->most_blocks == 1;
        const int64_t bytes = !j->tensors[array] || j->is_in_place ? 0
                              : j->is_small ? taps * tap_pitch(j, array)
                                            : taps * j->most_blocks * size_of(j, array) + WIDEST_VECTOR;
        w->copies[array] = is_spare ? w->large.spare : bo_carve(memory, &used, bytes);
    }
    w->large.values = w->copies[VALUES];
    w->large.mask = w->copies[MASK];
    return used;
}

/* Where the taps of a block lie in the input. */
static void list_taps(const job *j, int array, bo_tap_rows *rows)
{
    rows->row_pitch = j->cut < j->blocks.ndim - 1 ? j->blocks.at[j->cut].strides[array] : 0;
    for (int64_t tap = 0; tap < j->selection.taps; tap++) {
        rows->offsets[tap] = 0;
        for (int64_t i = j->taps.ndim - 1, rest = tap; i >= 0; rest /= j->taps.at[i--].count)
            rows->offsets[tap] += rest % j->taps.at[i].count * j->taps.at[i].strides[array];
    }
}

static void list_copied_taps(const job *j, int array, const char *copy, bo_tap_rows *rows)
{
    rows->data = copy;
    rows->row_pitch = 0;
    for (int64_t tap = 0; tap < j->selection.taps; tap++) rows->offsets[tap] = tap * tap_pitch(j, array);
}

/* The innermost taps lie among the blocks of a row, so between them they cover one stretch of memory. */
static void list_prefetches(const job *j, bo_small_blocks *b)
{
    const int64_t block_stride = j->blocks.at[j->is_in_place ? j->blocks.ndim - 1 : j->cut].strides[VALUES];
    int64_t inner = 1;
    for (int32_t i = j->taps.ndim - 1; i >= 0 && j->taps.at[i].strides[VALUES] < block_stride; i--)
        inner *= j->taps.at[i].count;
    list_taps(j, VALUES, &b->later);
    for (int64_t tap = 0; tap < j->selection.taps; tap++)
        b->later.offsets[tap] = b->later.offsets[tap - tap % inner] + tap % inner * j->kernels->vector_bytes;
    b->later_step = inner * j->itemsize;
}

static void describe_small_blocks(const job *j, const workspace *w, bo_small_blocks *b)
{
    const int taps = (int)j->selection.taps;
    for (int array = VALUES; array <= MASK && j->tensors[array]; array++) {
        bo_tap_rows *const rows = array == VALUES ? &b->values : &b->mask;
        if (j->is_in_place) list_taps(j, array, rows);
        else list_copied_taps(j, array, w->copies[array], rows);
    }
    list_prefetches(j, b);
    b->rows = 1;
    b->has_pairs = j->has_pairs;
    b->exchange_count = 0;
    for (int run = BO_SORTED_TAPS; run < taps; run *= 2)
        for (int step = run; step > 0; step /= 2)
            for (int low = 0; low + step < taps; low++)
                if (bo_exchanges(low, run, step))
                    memcpy(b->exchanges[b->exchange_count++],
                           (uint8_t[]){(uint8_t)low, (uint8_t)(low + step)}, 2);
}

static uint64_t bits_of(double value, bo_dtype dtype)
{
    uint64_t bits[BO_MAX_LANES] = {0};
    bo_convert(bits, dtype, (double[BO_MAX_LANES]){value}, BO_FLOAT64, 1);
    return bits[0];
}

static void select_tiles(void *untyped, int64_t begin, int64_t end, int32_t share)
{
    const job *j = untyped;
    const bo_dtype dtype = j->tensors[VALUES]->dtype;
    bo_selection selection = j->selection;
    if (bo_is_float(dtype)) {
        selection.infinity = bits_of(INFINITY, dtype);
        selection.nodata = bits_of(j->pooling->gaps.nodata, dtype);
        selection.missing = bits_of(j->pooling->gaps.missing, dtype);
    }
    workspace w;
    carve(j, &w, j->memory + share * j->share_bytes);
    if (j->is_small) describe_small_blocks(j, &w, w.small);
    for (int64_t index = begin; index < end; index++) select_tile(j, &selection, &w, index);
}

/* ---- The plan ---- */

/* It merges with the last one, if the two step as one in every array. */
static void add_axis(axes *list, axis added)
{
    bool merges = list->ndim > 0;
    for (int array = 0; merges && array < ARRAYS; array++)
        merges = list->at[list->ndim - 1].strides[array] == added.count * added.strides[array];
    if (merges) added.count *= list->at[--list->ndim].count;
    list->at[list->ndim++] = added;
}

static void sort_axes(job *j)
{
    j->blocks.ndim = j->taps.ndim = 0;
    for (int32_t i = 0; i < j->tensors[VALUES]->ndim; i++) {
        const bool has_taps = j->tensors[RESULTS]->shape[i] == 1;
        axis own = {.count = j->tensors[VALUES]->shape[i]};
        for (int array = 0; array < (has_taps ? RESULTS : ARRAYS); array++)
            if (j->tensors[array]) own.strides[array] = j->tensors[array]->strides[i];
        add_axis(has_taps ? &j->taps : &j->blocks, own);
    }
    if (j->blocks.ndim == 0) add_axis(&j->blocks, (axis){.count = 1});
}

static bool steps_by(const job *j, const axis *along, int64_t items)
{
    return along->strides[VALUES] == items * j->itemsize &&
           (!j->tensors[MASK] || along->strides[MASK] == items);
}

static void choose_access(job *j)
{
    const axis *row = &j->blocks.at[j->blocks.ndim - 1];
    j->is_small = j->selection.taps <= BO_MOST_SMALL_TAPS;
    j->is_in_place = j->has_pairs = j->writes_in_place = false;
    if (!j->is_small || j->tensors[VALUES]->is_swapped || row->count * j->itemsize < WIDEST_VECTOR) return;
    j->is_in_place = steps_by(j, row, 1);
    for (axis *pair = j->taps.at, *last = pair + j->taps.ndim - 1; !j->is_in_place && pair <= last; pair++) {
        if (pair->count != 2 || !steps_by(j, pair, 1) || !steps_by(j, row, 2)) continue;
        /* The order of the taps is free, and those of a pair must be neighbours in it. */
        const axis other = *last;
        *last = *pair;
        *pair = other;
        j->is_in_place = j->has_pairs = true;
    }
    j->writes_in_place = j->is_in_place && !j->selection.has_gaps && !j->selection.keeps_both &&
                         !j->tensors[RESULTS]->is_swapped && row->strides[RESULTS] == j->itemsize &&
                         (row == j->blocks.at || row[-1].strides[RESULTS] % j->itemsize == 0);
}

static void cut_tiles(job *j)
{
    const int64_t least = j->is_small ? WIDEST_VECTOR / j->itemsize : 1;
    const int64_t most = j->is_in_place
                             ? RESULT_BYTES / j->itemsize
                             : bo_max(1, COPIED_BYTES / (j->selection.taps * j->itemsize) / least) * least;
    const int32_t last = j->blocks.ndim - 1, first = j->is_in_place ? (int32_t)bo_max(0, last - 1) : 0;
    int64_t whole = 1, tiles = 1;
    for (j->cut = last; j->cut > first && whole * j->blocks.at[j->cut].count <= most; j->cut--)
        whole *= j->blocks.at[j->cut].count;
    const int64_t size = j->blocks.at[j->cut].count;
    j->parts = bo_ceil_div(size, most / whole);
    j->most_blocks = bo_ceil_div(size, j->parts) * whole;
    for (int32_t i = 0; i < j->cut; i++) tiles *= j->blocks.at[i].count;
    j->tiles = tiles * j->parts;
}

bo_status bo_select(const bo_pooling *pooling, bo_masked x, bo_masked y, const bo_executor *executor)
{
    const bo_gaps *gaps = &pooling->gaps;
    const bo_dtype dtype = x.values->dtype;
    const bool is_mode = pooling->reduction == BO_MODE;
    job j;
    j.pooling = pooling;
    memcpy(j.tensors, (const bo_tensor *[]){x.values, x.mask, y.values, y.mask}, sizeof j.tensors);
    j.kernels = bo_current_kernels();
    j.itemsize = bo_itemsize(dtype);
    j.selection = (bo_selection){
        .is_mode = is_mode,
        .is_signed = bo_is_signed(dtype),
        .is_bool = dtype == BO_BOOL,
        .keeps_both = !is_mode && bo_is_float(y.values->dtype),
        .has_gaps = x.mask || y.mask || gaps->has_nodata || pooling->skips_nan || gaps->min_count > 1,
        .has_mask = x.mask,
        .has_nodata = gaps->has_nodata,
        .skips_nan = pooling->skips_nan,
        .nodata = gaps->integer_nodata,
        .missing = gaps->integer_nodata,
        .taps = bo_size(x.values) / bo_size(y.values),
        .min_count = gaps->min_count,
    };
    sort_axes(&j);
    choose_access(&j);
    cut_tiles(&j);
    const double work =
        (double)(bo_size(x.values) * j.itemsize) * (64 - __builtin_clzll((uint64_t)j.selection.taps));
    const int32_t shares = bo_shares_for(bo_threads_for(executor, work), work, j.tiles);
    j.share_bytes = carve(&j, &(workspace){0}, NULL);
    j.memory = bo_allocate((double)j.share_bytes * shares, "the values of a block");
    if (!j.memory) return BO_NO_MEMORY;
    bo_run_slices(executor, shares, work, j.tiles, select_tiles, &j);
    bo_release(j.memory);
    return BO_OK;
}
