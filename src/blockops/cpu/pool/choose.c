/* Chooses the method of a plan: the first in the table that accepts it and pays, or else the cheapest of
   those that give the same bits. */
#include "base/tensor.h"
#include "pool/channels/channels.h"
#include "pool/columns/columns.h"
#include "pool/costs.h"
#include "pool/direct/direct.h"
#include "pool/flat/limits.h"
#include "pool/lines/limits.h"
#include "pool/long_window/limits.h"
#include "pool/measures.h"
#include "pool/scatter/limits.h"
#include "pool/separable/buffers.h"
#include "pool/tally/tally.h"
#include "pool/tiled/tiled.h"

#include <float.h>

/* Nanoseconds, fitted to float32 on one AVX-512 core. They choose the order of sums, so they must not
   depend on the CPU that runs them. */
static const struct {
    double adjacent_tap, permuted_tap, gathered_tap, long_sum_tap; /* direct, for a vector of results */
    double fixed_loop, any_loop, any_loop_column;                  /* its overhead for that vector */
    double buffer_vector, single_move;                             /* separable */
    double argmax_factor;
} cost = {
    .adjacent_tap = 0.6,
    .permuted_tap = 0.35,
    .gathered_tap = 7,
    .long_sum_tap = 1.3,
    .fixed_loop = 3,
    .any_loop = 8,
    .any_loop_column = 2,
    .buffer_vector = 8,
    .single_move = 2.5,
    .argmax_factor = 2.2,
};

enum {
    SMALL_WINDOW_TAPS = 9,  /* the fixed loops beat any buffer up to here */
    MOST_BUFFER_A_TAP = 64, /* dilation may spread a window's taps over so much of a buffer */
    BUFFERED_TAPS = 16,     /* what a result costs when that does not grow with the window */
    SMALL_PLANE = 1 << 14,
    LONG_ROW_TAPS = 16,
    LONG_TILE_TAPS = 8, /* of a sequence, where neighbouring windows make a batch */
    HALVES_MOST_ROW = 1 << 30,
    FLAT_LEAST_ITEMS = 256,
    ROWS_LEAST_OVERLAP = 9,
    ROWS_MOST_TAPS = 2048,
    LONG_WINDOW_LEAST_STRIDE = 4,
    LONG_WINDOW_FEW_OUTPUTS = 8,
    LONG_WINDOW_MOST_OVERLAP = 3,
    LINES_LEAST_ROW = 96,       /* elements */
    LINES_LEAST_ROW_TAPS = 400, /* a row costs as much to start as the direct method takes for these */
    LINES_LEAST_OUTPUTS = 4,
    LINES_MOST_STRIDE = 32,
    TALLY_LEAST_TAPS = 256,
    TALLY_LEAST_EXTREMUM = 192,
    TALLY_LEAST_STEPS = 56,
    TALLY_WIDE_CHANNELS = 256,
    TALLY_WIDE_ROW = 12, /* steps that repay starting a row */
    TALLY_ROW_CHANNELS = 48,
    TALLY_LEAST_CHANNELS = 4 * BO_MAX_LANES,
};

static double argmax_factor(const bo_plan *plan) { return plan->traits.has_argmax ? cost.argmax_factor : 1; }

/* The methods that clear an input in no window give it +0. */
static bool has_negative_zeros(const bo_plan *plan) { return plan->is_backward && plan->divisor < 0; }

/* ---- Direct ---- */

static bool direct_accepts(const bo_plan *plan)
{
    return plan->traits.labels != BO_ROUTES || (plan->argmax_bytes == 1 && !scatters_long_sums(plan));
}

/* It adds a separable sum's columns first, so it never adds all the taps in a row. */
static int64_t direct_chain(const bo_plan *plan)
{
    const int64_t rows = plan->most_taps[0] * plan->most_taps[1], row_taps = plan->most_taps[2];
    return plan->traits.is_sum && plan->traits.is_separable ? bo_max(rows, row_taps) : rows * row_taps;
}

static double direct_cost(const bo_plan *plan)
{
    const bo_axis *axis = &plan->axes[2];
    const int64_t width = bo_strip_width(plan, BO_MAX_LANES, true), row_taps = plan->most_taps[2];
    const int64_t span = ((width - 1) * axis->stride + window_extent(axis)) * plan->inner;
    const bool is_permuted =
        width > 1 && (plan->is_backward ? row_taps < BO_MAX_LANES : span <= 2 * BO_MAX_LANES);
    const bool is_long =
        (plan->traits.is_sum || plan->traits.has_argmax) && direct_chain(plan) > BO_SUM_BLOCK;
    double a_tap = (is_permuted ? cost.permuted_tap : cost.adjacent_tap) * argmax_factor(plan);
    if (is_long) a_tap = cost.long_sum_tap;
    if (width > 1 && !is_permuted && axis->stride > 1) a_tap = cost.gathered_tap;
    const double overhead = row_taps <= BO_MOST_FIXED_TAPS
                                ? cost.fixed_loop
                                : cost.any_loop + cost.any_loop_column * (double)row_taps;
    return (a_tap * taps_read(plan) + overhead) * positions(plan->dst_shape) *
           (double)bo_ceil_div(plan->inner, BO_MAX_LANES) / (double)width;
}

/* ---- Long window ---- */

static bool long_window_accepts(const bo_plan *plan)
{
    return plan->inner <= BO_LONG_WINDOW_MOST_INNER && plan->axes[2].dilation == 1;
}

static bool long_window_pays(const bo_plan *plan)
{
    const bo_axis *axis = &plan->axes[2];
    /* A short sequence gives the direct method too little to do for each image, and this one batches images.
     */
    const bool is_short_sequence =
        axis->adaptive && axis->outputs <= BO_MAX_LANES && plan->most_taps[0] * plan->most_taps[1] == 1;
    if (plan->inner == 1 && is_sequence(plan) && !axis->adaptive && plan->traits.is_separable &&
        bo_min(axis->kernel, axis->stride) >= LONG_TILE_TAPS)
        return true;
    /* A volume's windows make no batch, and the columns method takes their short rows together. */
    if (plan->most_taps[0] > 1 && plan->most_taps[2] < 2 * LONG_ROW_TAPS && plan->channel_loops &&
        plan->traits.is_separable && axis->outputs >= 4 && direct_chain(plan) <= BO_SUM_BLOCK)
        return false;
    const int64_t least_taps =
        plan->inner > 1 ? 2 * LONG_ROW_TAPS : LONG_ROW_TAPS / (is_short_sequence ? 2 : 1);
    return plan->most_taps[2] >= least_taps && (axis->adaptive || axis->stride >= LONG_WINDOW_LEAST_STRIDE ||
                                                axis->outputs < LONG_WINDOW_FEW_OUTPUTS);
}

/* ---- Separable ---- */

static double window_volume(const bo_plan *plan)
{
    double volume = 1;
    for (int i = 0; i < 3; i++) volume *= (double)window_extent(&plan->axes[i]);
    return volume;
}

static bool separable_accepts(const bo_plan *plan)
{
    return !plan->axes[0].adaptive && !plan->axes[1].adaptive && !plan->axes[2].adaptive &&
           window_volume(plan) <=
               MOST_BUFFER_A_TAP * taps_read(plan) + BO_LARGE_BUFFER + positions(plan->dst_shape);
}

static double separable_cost(const bo_plan *plan)
{
    int64_t tile[BO_POOL_DIMS], tiles = 1;
    bo_separable_tile(plan, tile);
    for (int dim = BO_DEPTH; dim < BO_POOL_DIMS; dim++) tiles *= bo_ceil_div(plan->dst_shape[dim], tile[dim]);
    const double vectors = buffer_volume(plan, tile) * (double)tiles / BO_MAX_LANES;
    const bool moves_singly = plan->axes[2].stride > 1 && plan->inner < BO_MAX_LANES;
    const double moves = moves_singly ? positions(plan->is_backward ? plan->src_shape : plan->dst_shape) : 0;
    return (cost.buffer_vector * vectors + cost.single_move * moves) * argmax_factor(plan);
}

/* The separable method adds these in an order of its own, which would rule out the faster channels method.
   That one needs many planes, and the choice may not look at the batch, so small planes are taken to be many.
 */
static bool suits_channel_sums(const bo_plan *plan)
{
    const bool fills_lanes = plan->inner == 1
                                 ? positions(plan->src_shape) + positions(plan->dst_shape) <= SMALL_PLANE
                                 : plan->inner >= BO_SQUARE;
    return plan->traits.is_sum && plan->channel_loops && fills_lanes &&
           direct_chain(plan) <= 2 * BO_CHAINED_SUM_TAPS &&
           (plan->axes[2].stride > 1 || (plan->axes[0].kernel > 1 && plan->inner > 1));
}

static bool separable_pays(const bo_plan *plan)
{
    const bo_axis *axes = plan->axes;
    if (taps_read(plan) <= SMALL_WINDOW_TAPS && plan->most_taps[2] <= BO_MOST_FIXED_TAPS) return false;
    if (window_volume(plan) <= (double)axes[0].stride * (double)axes[1].stride * (double)axes[2].stride)
        return false;
    if (!plan->is_backward && long_window_accepts(plan) && long_window_pays(plan) &&
        overlap_of(plan) < LONG_WINDOW_MOST_OVERLAP)
        return false;
    return !suits_channel_sums(plan) && separable_cost(plan) < direct_cost(plan);
}

/* ---- Halves ---- */

static bool halves_accepts(const bo_plan *plan)
{
    const bo_axis *axis = &plan->axes[2];
    if (plan->inner > 1 || axis->stride != 2 || axis->dilation > 1 || axis->size > HALVES_MOST_ROW)
        return false;
    if (plan->axes[0].adaptive || plan->axes[1].adaptive || axis->adaptive) return false;
    if (plan->reaching.stages_src || plan->reaching.stages_dst || plan->argmax_bytes > 1) return false;
    if (plan->most_taps[0] * plan->most_taps[1] > BO_SUM_BLOCK) return false;
    /* Padding may stand for the first and last taps of three alone. */
    const int64_t last = axis->outputs - 1, last_second_tap = window_start(axis, last) + 1;
    return (axis->kernel == 2 || axis->kernel == 3) && axis->before <= axis->kernel - 2 &&
           last_second_tap < axis->size &&
           (!plan->traits.divides || plan->divisor || !plan->counts_padding ||
            window_divisor(axis, last, true) == axis->kernel);
}

/* ---- Flat ---- */

static bool keeps_size_by_three(const bo_axis *axis)
{
    const int64_t stride = axis->size == 1 ? axis->stride : 1;
    return same_axis(axis, &(bo_axis){axis->size, axis->size, 3, stride, 1, 1, 1, false});
}

static bool flat_accepts(const bo_plan *plan)
{
    const bo_reaching *reaching = &plan->reaching;
    return plan->inner == 1 && keeps_size_by_three(&plan->axes[2]) && keeps_size_by_three(&plan->axes[1]) &&
           window_taps(plan) == 9 && plan->axes[0].size * plan->axes[0].outputs == 1 &&
           plan->axes[2].size <= BO_FLAT_MOST_WIDTH && plan->src_pitch[BO_OUTER] <= BO_FLAT_MOST_PLANE &&
           !reaching->src_pitch && !reaching->stages_src && !reaching->stages_dst;
}

static bool flat_pays(const bo_plan *plan) { return plan->src_size >= FLAT_LEAST_ITEMS; }

/* ---- Columns ---- */

static bool columns_accepts(const bo_plan *plan)
{
    const bo_axis *axis = &plan->axes[2];
    if (plan->traits.is_sum && direct_chain(plan) > BO_SUM_BLOCK) return false;
    return axis->dilation == 1 && !plan->reaching.stages_src && !plan->reaching.stages_dst &&
           plan->most_taps[0] * plan->most_taps[1] <= BO_SUM_BLOCK && plan->axes[0].size <= INT32_MAX &&
           (double)axis->kernel * (double)(plan->inner * plan->real_bytes) <= BO_COLUMNS_MOST_WINDOW_BYTES;
}

/* ---- Channels ---- */

static bool channels_accepts(const bo_plan *plan)
{
    if (!plan->channel_loops || (1 < plan->inner && plan->inner < BO_SQUARE)) return false;
    if (has_negative_zeros(plan)) return false;
    if (!direct_accepts(plan) || (plan->traits.is_sum && direct_chain(plan) > BO_SUM_BLOCK)) return false;
    for (int i = 0; i < 3; i++) {
        const bo_axis *axis = &plan->axes[i];
        if (bo_max(window_extent(axis), axis->stride) > BO_CHANNELS_MOST_EXTENT) return false;
        /* Labels must be evenly spaced, as any two are. */
        if (axis->adaptive && plan->is_backward && plan->most_taps[i] > 2) return false;
    }
    /* Scans alone store an argmax of two bytes. */
    if (plan->argmax_bytes > 1 && (plan->argmax_bytes > 2 || !bo_scans_down(plan))) return false;
    return plan->most_taps[0] * plan->most_taps[1] <= BO_CHANNELS_MOST_EXTENT;
}

/* ---- Rows ---- */

static bool rows_accepts(const bo_plan *plan)
{
    const bo_axis *axes = plan->axes;
    if (!plan->channel_loops || plan->traits.is_sum || plan->reaching.stages_src || plan->reaching.stages_dst)
        return false;
    for (int i = 1; i < 3; i++)
        if (axes[i].adaptive || axes[i].dilation > 1 || axes[i].stride > axes[i].kernel ||
            axes[i].kernel > ROWS_MOST_TAPS)
            return false;
    return plan->inner == 1 && axes[0].size * axes[0].outputs * axes[0].kernel == 1 &&
           axes[2].outputs >= BO_SQUARE;
}

static bool rows_pays(const bo_plan *plan)
{
    if (4 * plan->outer >= 3 * BO_SQUARE && channels_accepts(plan)) return false;
    return plan->axes[1].size >= BO_ROWS_AT_ONCE &&
           plan->most_taps[2] >= ROWS_LEAST_OVERLAP * plan->axes[2].stride;
}

/* ---- Lines ---- */

static bool lines_accepts(const bo_plan *plan)
{
    const bo_axis *axes = plan->axes;
    if (axes[0].adaptive || axes[1].adaptive || axes[2].adaptive) return false;
    if (plan->traits.is_sum && taps_read(plan) > (double)line_sum_taps(plan)) return false;
    return (double)window_extent(&axes[2]) * (double)position_bytes(plan) <= BO_LINE_BYTES / 2 &&
           axes[2].kernel <= BO_LINE_MOST_TAPS && (!is_tall(plan) || plan->most_taps[1] <= BO_LINE_MOST_TAPS);
}

static bool lines_pays(const bo_plan *plan)
{
    const bo_axis *axis = &plan->axes[2];
    const int64_t row = axis->size * plan->inner;
    /* On the widest vectors, a fixed loop picks the pixels of a 16-bit image apart in one pass. */
    const bool has_small_pixels = plan->itemsize == 2 && 1 < plan->inner && plan->inner <= BO_MAX_LANES / 4;
    if (plan->lanes == BO_MAX_LANES && has_small_pixels && axis->stride == 2 && axis->kernel <= 3 &&
        (!plan->traits.divides || plan->shift))
        return false;
    return row >= LINES_LEAST_ROW && (double)row * overlap_of(plan) >= LINES_LEAST_ROW_TAPS &&
           axis->outputs >= LINES_LEAST_OUTPUTS &&
           axis->stride <= bo_min(LINES_MOST_STRIDE, 2 * axis->kernel);
}

/* ---- Tally ---- */

static bool tally_accepts(const bo_plan *plan)
{
    return plan->axes[1].dilation == 1 && plan->axes[2].dilation == 1;
}

/* It decides the order of a sum, so it depends on the window alone. */
static int64_t parts_of_window(const bo_plan *plan)
{
    const double for_items = taps_read(plan) * (double)plan->inner / BO_PART_ITEMS,
                 for_taps = taps_read(plan) / BO_PART_TAPS;
    const double parts = for_items < for_taps ? for_items : for_taps;
    return parts < 2 ? 1 : parts < BO_MOST_PARTS ? (int64_t)parts : BO_MOST_PARTS;
}

static bool tally_pays(const bo_plan *plan)
{
    const double taps = taps_read(plan), window_bytes = taps * (double)(plan->inner * plan->itemsize);
    const int64_t steps = plan->most_taps[2];
    const bool has_rows = plan->most_taps[0] * plan->most_taps[1] > 1, is_sum = plan->traits.is_sum;
    const bool has_channels = plan->inner > BO_LONG_WINDOW_MOST_INNER,
               is_wide = plan->inner >= TALLY_WIDE_CHANNELS;
    if (overlap_of(plan) >= LONG_WINDOW_MOST_OVERLAP) return false;
    /* The others would read a few channels of many steps at a time. */
    if (!is_sum && is_wide && steps >= TALLY_LEAST_STEPS / (plan->is_far ? 2 : 1)) return true;
    if (!is_sum && has_channels && steps >= TALLY_LEAST_EXTREMUM) return true;
    if (has_rows && (is_wide ? steps >= TALLY_WIDE_ROW && taps >= 4 * TALLY_WIDE_ROW
                             : plan->inner >= TALLY_ROW_CHANNELS && steps >= 2 * TALLY_WIDE_ROW &&
                                   taps >= TALLY_LEAST_TAPS))
        return true;
    if (taps < TALLY_LEAST_TAPS) return false;
    if (parts_of_window(plan) > 1) return true;
    /* The other methods would need a buffer for the whole window. */
    if (plan->reaching.stages_src && window_bytes > BO_STAGE_BYTES) return true;
    /* The direct method reads a global window front to back only if it is one row of many floats to sum. */
    if (positions(plan->dst_shape) > 1 || !has_channels) return false;
    if (has_rows) return plan->reaching.src_pitch;
    return bo_is_float(plan->dtype) ? plan->inner <= TALLY_LEAST_CHANNELS
                                    : plan->inner > TALLY_LEAST_CHANNELS;
}

/* ---- Tiled ---- */

static bool tiled_accepts(const bo_plan *plan)
{
    const bo_axis *axis = &plan->axes[2];
    if (!is_sequence(plan) || window_taps(plan) != axis->kernel || plan->argmax_bytes > 1 || axis->adaptive ||
        axis->stride != axis->kernel || axis->dilation > 1 || axis->before || has_negative_zeros(plan))
        return false;
    return has_short_tiles(plan) || (plan->is_backward && plan->inner == 1);
}

/* ---- The table ---- */

static bool always(const bo_plan *plan BO_UNUSED) { return true; }

static bool scatter_pays(const bo_plan *plan) { return !direct_accepts(plan); }
static bool never(const bo_plan *plan BO_UNUSED) { return false; }

static const struct {
    const char *name;
    bool (*accepts)(const bo_plan *); /* whether it gives the right result */
    bool (*pays)(const bo_plan *);    /* whether by rule it beats the methods after it */
    float (*cost)(const bo_sizes *);  /* if it competes with others for floats */
    int64_t row_lanes;                /* over which it spreads the taps of one row */
    bool reads_every_tap;
} methods[BO_METHODS] = {
    [BO_HALVES] = {"halves", halves_accepts, never, bo_halves_cost, 1, true},
    [BO_TILED] = {"tiled", tiled_accepts, never, bo_tiled_cost, 1, true},
    [BO_SCATTER] = {"scatter", always, scatter_pays, bo_scatter_cost, 1, false},
    [BO_TALLY] = {"tally", tally_accepts, tally_pays, NULL, 1, true},
    [BO_LINES] = {"lines", lines_accepts, lines_pays, NULL, 1, false},
    [BO_FLAT] = {"flat", flat_accepts, flat_pays, NULL, 1, true},
    [BO_COLUMNS] = {"columns", columns_accepts, never, bo_columns_cost, 1, false},
    [BO_CHANNELS] = {"channels", channels_accepts, bo_scans_sums, bo_channels_cost, 1, false},
    [BO_ROWS] = {"rows", rows_accepts, rows_pays, NULL, 1, false},
    [BO_SEPARABLE] = {"separable", separable_accepts, separable_pays, bo_separable_cost, 1, false},
    [BO_LONG_WINDOW] = {"long_window", long_window_accepts, long_window_pays, bo_long_window_cost,
                        BO_MAX_LANES, true},
    [BO_DIRECT] = {"direct", direct_accepts, always, bo_direct_cost, 1, true},
};

const char *bo_method_name(int32_t index)
{
    return 0 <= index && index < BO_METHODS ? methods[index].name : NULL;
}

int64_t bo_useful_lanes(const bo_plan *plan)
{
    const bo_axis *axis = &plan->axes[2];
    if (plan->method == BO_HALVES) return (axis->size + 1) / 2 - (axis->kernel == 3 && !axis->before);
    if (plan->method == BO_LONG_WINDOW && plan->inner == 1 && plan->traits.is_separable)
        return plan->most_taps[2];
    return BO_MAX_LANES;
}

static bool can_run(const bo_plan *plan, const bo_reducer_kernels *kernels, bo_method method)
{
    return kernels->methods[method] && methods[method].accepts(plan);
}

static bo_method first_method(const bo_plan *plan, const bo_reducer_kernels *kernels)
{
    for (bo_method method = 0;; method++) {
        BO_ASSERT(method < BO_METHODS);
        if (methods[method].pays != never && can_run(plan, kernels, method) && methods[method].pays(plan))
            return method;
    }
}

/* Whether a method gives the bits of the direct one, and so may stand in for any other that does. */
static bool adds_like_direct(const bo_plan *plan, bo_method method)
{
    if (!plan->traits.is_sum) return true;
    if (method == BO_SEPARABLE)
        return plan->traits.labels == BO_NO_LABELS && plan->axes[0].kernel == 1 &&
               bo_max(plan->axes[1].kernel, plan->axes[2].kernel) <= BO_CHAINED_SUM_TAPS;
    if (method == BO_SCATTER) return !scatters_long_sums(plan);
    return method != BO_LONG_WINDOW && !(method == BO_CHANNELS && bo_scans_sums(plan)) &&
           (direct_chain(plan) <= BO_SUM_BLOCK || method == BO_DIRECT);
}

static bo_method best_method(const bo_plan *plan, const bo_reducer_kernels *kernels)
{
    const int64_t forced = bo_get_setting(BO_FORCED_METHOD);
    if (forced >= 0 && can_run(plan, kernels, (bo_method)forced)) return (bo_method)forced;
    bo_method best = first_method(plan, kernels);
    if (!plan->channel_loops || !methods[best].cost || !adds_like_direct(plan, best)) return best;
    const bo_sizes sizes = bo_sizes_of(plan);
    float least = FLT_MAX;
    for (bo_method method = 0; method < BO_METHODS; method++) {
        if (!methods[method].cost || !can_run(plan, kernels, method) || !adds_like_direct(plan, method))
            continue;
        const float estimate = methods[method].cost(&sizes);
        if (estimate >= least) continue;
        least = estimate;
        best = method;
    }
    return best;
}

void bo_choose_method(bo_plan *plan, const bo_reducer_kernels *kernels)
{
    plan->lanes = kernels->lanes;
    plan->can_permute = kernels->can_permute;
    const bo_method method = plan->method = best_method(plan, kernels);
    plan->kernel = kernels->methods[method];
    plan->parts = method == BO_TALLY ? parts_of_window(plan) : 1;
    bo_thread_trace.method = methods[method].name;

    const int64_t row_taps = bo_ceil_div(plan->most_taps[2], methods[method].row_lanes);
    const int64_t chain = method == BO_DIRECT || method == BO_CHANNELS
                              ? direct_chain(plan)
                              : plan->most_taps[0] * plan->most_taps[1] * row_taps;
    plan->rows_per_sum =
        bo_is_float(plan->dtype) && chain > BO_SUM_BLOCK ? bo_max(1, bo_div(BO_SUM_BLOCK, row_taps)) : 0;

    const double results = (double)(plan->outer * plan->dst_pitch[BO_OUTER]);
    const double taps =
        (methods[method].reads_every_tap ? taps_read(plan) : BUFFERED_TAPS) * plan->traits.tap_work;
    plan->work = ((double)plan->src_size + results * (1 + taps / 2)) * (double)plan->real_bytes;
    plan->work *= (double)plan->reaching.slices;
}
