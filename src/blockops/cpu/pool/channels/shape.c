/* Chooses the stages of the channels method, and sizes its rings. */
#include "pool/channels/channels.h"

enum {
    RING_BYTES = 28 << 10, /* all together, so that they stay in the first-level cache */
    WIDE_CELL_BYTES = 256, /* narrower pieces of channels-last memory are slow to read */
    MOST_CELL = 16 * BO_SQUARE,
    LEAST_CALL_BYTES = 2 << 10, /* a loop that is called for less spends its time starting */
    STORE_TAPS = 2,             /* what a stage's store costs */
    LEAST_SCANNED_OVERLAP = 5,
    LEAST_SCANNED_SUM = 8,
    SMALL_SIDE = 32,
};

static bool is_flat(const bo_plan *plan)
{
    return plan->src_shape[BO_DEPTH] * plan->dst_shape[BO_DEPTH] == 1;
}

static bool takes_axes_apart(const bo_plan *plan)
{
    return plan->traits.is_separable && plan->traits.labels == BO_NO_LABELS;
}

bool bo_scans_sums(const bo_plan *plan)
{
    const bo_axis *axes = plan->axes;
    if (!plan->traits.is_sum || plan->traits.sums_tags || !takes_axes_apart(plan) || !is_flat(plan))
        return false;
    for (int i = 1; i < 3; i++)
        if (axes[i].adaptive || axes[i].stride * axes[i].dilation > 1 ||
            plan->most_taps[i] < LEAST_SCANNED_SUM)
            return false;
    return bo_max(bo_max(axes[1].size, axes[1].outputs), bo_max(axes[2].size, axes[2].outputs)) <=
               SMALL_SIDE &&
           plan->src_shape[BO_HEIGHT] < plan->dst_shape[BO_HEIGHT] * 2 &&
           plan->src_shape[BO_WIDTH] < plan->dst_shape[BO_WIDTH] * 2;
}

bool bo_has_two_stages(const bo_plan *plan)
{
    if (bo_scans_sums(plan)) return true;
    const int64_t rows = plan->most_taps[0] * plan->most_taps[1], taps = plan->most_taps[2];
    if (!takes_axes_apart(plan)) return false;
    const double sources = plan->traits.is_sum
                               ? (double)plan->src_shape[BO_WIDTH] / (double)plan->dst_shape[BO_WIDTH]
                               : (double)(plan->src_shape[BO_DEPTH] * plan->src_shape[BO_HEIGHT]) /
                                     (double)(plan->dst_shape[BO_DEPTH] * plan->dst_shape[BO_HEIGHT]);
    const int64_t first = plan->traits.is_sum ? rows : taps, last = plan->traits.is_sum ? taps : rows;
    const bool scans = !plan->traits.is_sum && taps >= 2 * LEAST_SCANNED_OVERLAP * plan->axes[2].stride;
    return scans || sources * (double)(first + STORE_TAPS) + (double)last < (double)(rows * taps);
}

bool bo_scans_axis(const bo_plan *plan, int index)
{
    const bo_axis *axis = &plan->axes[index];
    if (plan->traits.is_sum) return bo_scans_sums(plan);
    return !axis->adaptive && axis->dilation == 1 &&
           plan->most_taps[index] >= LEAST_SCANNED_OVERLAP * axis->stride;
}

static int64_t rows_for_a_call(const bo_plan *plan, int64_t width, int64_t cell)
{
    return bo_ceil_div(LEAST_CALL_BYTES, width * cell * plan->real_bytes);
}

bool bo_scans_down(const bo_plan *plan)
{
    return bo_has_two_stages(plan) && bo_scans_axis(plan, 1) && is_flat(plan);
}

/* Sets the rows of each ring, and returns the positions that they hold, tags counted. */
static int64_t size_rings(const bo_plan *plan, bo_channel_shape *shape)
{
    const int64_t src_width = tile_sources(plan, BO_WIDTH), dst_width = plan->tile[BO_WIDTH];
    const int64_t src_rows = tile_sources(plan, BO_DEPTH) * tile_sources(plan, BO_HEIGHT);
    const int64_t dst_rows = plan->tile[BO_DEPTH] * plan->tile[BO_HEIGHT];
    const int64_t sharing = shape->scans_down ? bo_ceil_div(plan->axes[1].kernel, plan->axes[1].stride) : 1;
    const int64_t for_a_call = rows_for_a_call(plan, bo_max(src_width, dst_width), shape->cell);
    shape->band = bo_min(plan->tile[BO_HEIGHT], bo_round_up(for_a_call, sharing));
    shape->chunk = for_a_call;
    if (!shape->is_transposed && !shape->has_two_stages) shape->band = plan->tile[BO_HEIGHT];

    const int64_t live = is_flat(plan) ? sources_for(plan, BO_HEIGHT, shape->band)
                                       : sources_for(plan, BO_DEPTH, 1) * tile_sources(plan, BO_HEIGHT);
    const bool goes_across_first = shape->has_two_stages && !shape->goes_down_first;
    shape->sources = shape->middle = shape->results = (bo_ring){0};
    if (goes_across_first) shape->middle = (bo_ring){.rows = bo_min(live, src_rows), .width = dst_width};
    else if (shape->has_two_stages) shape->middle = (bo_ring){.rows = shape->band, .width = src_width};
    if (shape->is_transposed) {
        const int64_t needed = bo_min(goes_across_first ? shape->chunk : live, src_rows);
        shape->sources = (bo_ring){.rows = needed, .width = src_width, .spare = BO_SQUARE - 1};
        const bool has_spare = shape->band < dst_rows || plan->traits.reads_input;
        shape->results =
            (bo_ring){.rows = shape->band, .width = dst_width, .spare = has_spare ? BO_SQUARE - 1 : 0};
    }
    const bool has_tags = plan->traits.has_argmax || plan->traits.sums_tags;
    const int64_t read_again = shape->is_transposed || goes_across_first ? 0 : live * src_width;
    const int64_t transposed =
        ring_rows(&shape->sources, src_width) * src_width + ring_rows(&shape->results, dst_width) * dst_width;
    return transposed * (1 + plan->traits.reads_input) +
           shape->middle.rows * shape->middle.width * (1 + has_tags) + read_again;
}

static void choose_cell(const bo_plan *plan, bo_channel_shape *shape)
{
    const int64_t channels =
        shape->is_transposed ? bo_round_up(plan->tile[BO_OUTER], BO_SQUARE) : plan->tile[BO_INNER];
    const int64_t least = shape->is_transposed ? 2 * BO_SQUARE : WIDE_CELL_BYTES / plan->real_bytes;
    shape->cell = shape->is_transposed || shape->has_two_stages ? bo_min(channels, MOST_CELL) : channels;
    while (size_rings(plan, shape) * shape->cell * plan->real_bytes > RING_BYTES && shape->cell > least &&
           (shape->is_transposed || shape->has_two_stages))
        shape->cell = (int64_t)1 << (63 - __builtin_clzll((uint64_t)shape->cell - 1));
}

static void reserve_ring(const bo_plan *plan, bo_channel_shape *shape, bo_ring *ring, int64_t tag_bytes)
{
    const int64_t positions = ring->rows * ring->width + (ring->spare ? ring->spare + ring->width : 0);
    ring->values = bo_reserve(&shape->scratch_bytes, positions * shape->cell * plan->real_bytes);
    ring->tags = bo_reserve(&shape->scratch_bytes, positions * shape->cell * tag_bytes);
    ring->places = bo_reserve(&shape->scratch_bytes, (positions + BO_SQUARE) * (int64_t)sizeof(int32_t));
}

void bo_shape_channels(const bo_plan *plan, bo_channel_shape *shape)
{
    shape->is_transposed = plan->inner == 1;
    shape->has_two_stages = bo_has_two_stages(plan);
    shape->goes_down_first = shape->has_two_stages && plan->traits.is_sum;
    shape->scans_across = shape->has_two_stages && bo_scans_axis(plan, 2);
    shape->scans_down = bo_scans_down(plan);
    choose_cell(plan, shape);
    shape->scratch_bytes = 0;
    const int64_t given_bytes = plan->traits.reads_input * plan->real_bytes;
    reserve_ring(plan, shape, &shape->sources, plan->is_backward ? plan->argmax_bytes + given_bytes : 0);
    reserve_ring(plan, shape, &shape->middle,
                 plan->real_bytes * (plan->traits.has_argmax || plan->traits.sums_tags));
    reserve_ring(plan, shape, &shape->results, plan->is_backward ? given_bytes : plan->argmax_bytes);
    const int64_t scanned =
        bo_max(shape->scans_down * plan->most_taps[1], shape->scans_across * plan->most_taps[2]);
    shape->suffixes = bo_reserve(&shape->scratch_bytes, scanned * 2 * BO_MOST_BLOCK * plan->real_bytes);
    shape->lists = bo_reserve(&shape->scratch_bytes, bo_place_lists(plan, NULL, &(bo_channel_lists){0}));
}
