/* Each cost counts what a method's loops do. The nanoseconds are a least-squares fit to random shapes on one
   core, of Zen 4 with each instruction set and of Zen 3. Those of far planes were tuned on Sapphire Rapids.
   `make choices` shows what their errors lose. */
#include "pool/costs.h"
#include "pool/channels/channels.h"
#include "pool/direct/direct.h"
#include "pool/measures.h"
#include "pool/scatter/limits.h"
#include "pool/separable/buffers.h"
#include "pool/tiled/tiled.h"

/* What a vector's work is multiplied by. The widest take two turns on some CPUs, and cross more cache lines.
 */
static const struct {
    float argmax, routes, powers, widest, conversion, nan_check;
} factor = {
    .argmax = 2, .routes = 1.8f, .powers = 2.5f, .widest = 1.5f, .conversion = 0.6f, .nan_check = 1.4f};

static float whole(float count) { return (float)(int64_t)(count + 0.999f); }

bo_sizes bo_sizes_of(const bo_plan *plan)
{
    const int64_t *src = plan->src_shape, *dst = plan->dst_shape;
    const bo_axis *axes = plan->axes;
    bo_sizes s = {.plan = plan, .lanes = (float)plan->lanes, .channels = (float)plan->inner};
    s.vectors = whole(s.channels / s.lanes);
    s.slices = (float)(plan->outer * dst[BO_DEPTH]);
    s.rows = s.slices * (float)dst[BO_HEIGHT];
    s.results = s.rows * (float)dst[BO_WIDTH];
    s.source_rows = (float)(plan->outer * src[BO_DEPTH] * src[BO_HEIGHT]);
    s.sources = s.source_rows * (float)src[BO_WIDTH];
    s.far_bytes = plan->is_far ? (s.sources + s.results) * s.channels * (float)plan->itemsize : 0;
    s.rows_met = plan->is_backward ? s.source_rows * (float)(axes[0].kernel * axes[1].kernel) / s.rows
                                   : (float)(plan->most_taps[0] * plan->most_taps[1]);
    s.columns_met = plan->is_backward ? (float)src[BO_WIDTH] * (float)axes[2].kernel / (float)dst[BO_WIDTH]
                                      : (float)plan->most_taps[2];
    s.is_volume = axes[0].size > 1;
    s.is_widest = plan->lanes * plan->real_bytes == BO_CACHE_LINE;
    s.converts = plan->itemsize < plan->real_bytes;
    s.breadth = s.is_widest ? factor.widest : 1;
    s.tags = plan->traits.has_argmax     ? factor.argmax
             : plan->argmax_bytes        ? factor.routes
             : plan->traits.tap_work > 1 ? factor.powers
                                         : 1;
    s.weight = s.breadth * (s.tags + factor.conversion * s.converts);
    return s;
}

float bo_halves_cost(const bo_sizes *s)
{
    static const struct {
        float start, slice, edged_plane, row, vector, tap, any_row, any_tap;
    } ns = {.start = 2100,
            .slice = 52,
            .edged_plane = 5.4f,
            .row = 0.76f,
            .vector = 0.87f,
            .tap = 0.52f,
            .any_row = 4.7f,
            .any_tap = 0.26f};
    const bo_plan *plan = s->plan;
    const bo_axis *axis = &plan->axes[2];
    const int64_t *taps = plan->most_taps;
    const bool has_loop = plan->is_backward ? taps[0] == 1 && taps[1] < axis->kernel
                          : taps[0] > 1     ? axis->kernel == 2 && taps[0] == 2 && taps[1] == 2
                                            : taps[1] <= axis->kernel;
    const bool has_edges = axis->kernel == 3 || plan->axes[1].size != 2 * plan->axes[1].outputs;
    const bool has_lead = plan->is_backward && axis->kernel == 3 && !axis->before;
    /* Short rows take narrower vectors, from which backward gains twice over. */
    const float narrowing = s->breadth * (plan->is_backward ? s->breadth : 1);
    const float weight = s->weight / (2 * axis->outputs <= plan->lanes ? narrowing : 1);
    const float vectors = whole((float)axis->outputs / s->lanes);
    const float tapped = (vectors + 0.5f * has_lead) * s->rows_met * (float)axis->kernel * weight;
    const float a_row = ns.row + ns.vector * vectors * weight + ns.tap * tapped +
                        (has_loop ? 0 : ns.any_row + ns.any_tap * tapped);
    return ns.start + s->slices * (ns.slice * s->is_volume + ns.edged_plane * has_edges) + s->rows * a_row;
}

float bo_tiled_cost(const bo_sizes *s)
{
    static const struct {
        float start, row, unmasked_row, plain_vector, vector, slow_vector, broadcast_row, broadcast;
    } ns = {.start = 1700,
            .row = 4.9f,
            .unmasked_row = 15,
            .plain_vector = 0.72f,
            .vector = 0.87f,
            .slow_vector = 6,
            .broadcast_row = 17,
            .broadcast = 0.93f};
    const bo_plan *plan = s->plan;
    const float windows = (float)plan->axes[2].outputs, taps = (float)plan->axes[2].kernel;
    float a_row = ns.broadcast_row + ns.broadcast * windows * whole(taps / s->lanes) * s->weight;
    if (has_short_tiles(plan)) {
        const bool by_steps = tiles_by_steps(plan->inner, plan->lanes);
        const bool transposes =
            !plan->is_backward && plan->inner == 1 && plan->axes[2].kernel * plan->real_bytes == 16;
        const float vectors =
            by_steps ? windows * s->vectors : whole(windows / (float)bo_div(plan->lanes, plan->inner));
        const float a_tap = by_steps || transposes ? ns.plain_vector
                            : plan->can_permute    ? ns.vector
                                                   : ns.slow_vector;
        a_row = (s->is_widest ? ns.row : ns.unmasked_row) + a_tap * vectors * taps * s->weight;
    }
    return ns.start + s->rows * a_row;
}

float bo_scatter_cost(const bo_sizes *s)
{
    static const struct {
        float start, cleared_byte, widened_input, row, column, store, sum, decoded, in_run, row_of_runs,
            straddling, far_plane_byte;
    } ns = {.start = 910,
            .cleared_byte = 0.044f,
            .widened_input = 0.19f,
            .row = 12,
            .column = 3.4f,
            .store = 1.9f,
            .sum = 1.7f,
            .decoded = 0.25f,
            .in_run = 1.3f,
            .row_of_runs = 3.1f,
            .straddling = 5.3f,
            .far_plane_byte = 0.03f};
    const bo_plan *plan = s->plan;
    const bool overlaps = taps_read(plan) > 1, has_channels = plan->inner > 1;
    const bool has_runs = overlaps && plan->real_bytes == 4 && plan->argmax_bytes == 1 &&
                          plan->axes[0].kernel == 1 && !plan->axes[2].adaptive;
    const int64_t images = bo_min(plan->outer, bo_div(4096, plan->dst_pitch[BO_OUTER]) + BO_SCATTER_IMAGES);
    const float lanes = has_channels ? s->channels : (float)images,
                run = BO_SCATTER_IMAGES * (has_channels ? s->lanes : 1);
    const float in_runs = has_runs ? (float)(int64_t)(lanes / run) * run / lanes : 0;
    const float single = overlaps ? ns.sum + ns.decoded * s->converts : ns.store;
    /* With few channels, a sum is often loaded while its last store is still on its way. */
    const float in_run = ns.in_run * (has_channels && lanes < 128 ? 1.5f : 1);
    /* A window that reaches into several tiles is visited by each, and its branch is a guess. */
    const int outermost = plan->dst_pitch[BO_DEPTH] > BO_SCATTER_TILE || !s->is_volume;
    const float straddled =
        plan->dst_pitch[BO_OUTER] <= BO_SCATTER_TILE
            ? 0
            : (float)((plan->axes[outermost].kernel - 1) * plan->dst_pitch[BO_DEPTH + outermost]) /
                      BO_SCATTER_TILE +
                  (s->is_volume && outermost ? (float)(plan->axes[0].kernel - 1) : 0);
    const float an_output = in_run * in_runs + single * (1 - in_runs) +
                            (in_runs < 1 ? ns.column / lanes : 0) +
                            straddled * (ns.straddling * (1 - in_runs) + in_run * in_runs);
    const float an_input =
        ns.cleared_byte * (float)plan->itemsize + ns.widened_input * (overlaps && s->converts);
    const float a_row = ns.row / lanes + (has_channels ? 0 : ns.row_of_runs * in_runs);
    return ns.start +
           s->channels * (s->sources * an_output + s->results * an_input + s->source_rows * a_row) +
           ns.far_plane_byte * s->far_bytes * !has_channels;
}

float bo_columns_cost(const bo_sizes *s)
{
    static const struct {
        float start, window, row, row_met, down, run, result, across, any_across, far_byte;
    } ns = {.start = 2200,
            .window = 6.3f,
            .row = 26,
            .row_met = 3.1f,
            .down = 0.4f,
            .run = 1,
            .result = 0.59f,
            .across = 0.26f,
            .any_across = 0.37f,
            .far_byte = 0.015f};
    const bo_plan *plan = s->plan;
    const bo_axis *axis = &plan->axes[2];
    const bool is_one_run = axis->stride == 1 && !axis->adaptive,
               is_unrolled = plan->most_taps[2] <= 7 && plan->most_taps[2] != 6;
    const float care = plan->traits.is_sum ? 1 : factor.nan_check,
                conversion = factor.conversion * s->converts;
    const float windows = (float)axis->outputs,
                runs = is_one_run ? (float)(1 + axis->before + axis->after) : windows;
    /* A line holds so few large positions that much of it is halo. */
    const bool rereads = axis->kernel > axis->stride && plan->inner * plan->real_bytes >= 1 << 10;
    const float down = whole((float)axis->size * s->channels / s->lanes) * s->breadth * (rereads ? 1.5f : 1);
    const float across =
        (is_one_run ? windows * s->channels / s->lanes + runs : runs * s->vectors) * s->breadth;
    const float a_row = ns.row + s->rows_met * (ns.row_met + ns.down * down * (care + conversion)) +
                        ns.run * runs +
                        across * (ns.result * (1 + conversion) +
                                  s->columns_met * (ns.across * care + ns.any_across * !is_unrolled));
    return ns.start + ns.window * windows + s->rows * a_row + ns.far_byte * s->far_bytes;
}

/* What transposing planes into lanes and back adds to the channels method. */
static float transposing_cost(const bo_sizes *s, float vectors)
{
    static const struct {
        float vector, converted, tag, ragged, far_byte, far_stream_byte;
    } ns = {.vector = 1.5f,
            .converted = 0.2f,
            .tag = 0.14f,
            .ragged = 3.9f,
            .far_byte = 0.03f,
            .far_stream_byte = 0.06f};
    const bo_plan *plan = s->plan;
    const float planes = (float)plan->outer, moved = (s->sources + s->results + 2 * s->lanes * planes) *
                                                     (float)(1 + plan->traits.reads_input);
    const float tags = !plan->argmax_bytes ? 0 : plan->is_backward ? s->sources : s->results;
    const int64_t plane = bo_max(plan->src_pitch[BO_OUTER], plan->dst_pitch[BO_OUTER]);
    return vectors *
               (moved * s->breadth * (ns.vector + ns.converted * s->converts) + ns.tag * tags * s->lanes) +
           (plan->outer & (plan->lanes - 1) ? ns.ragged * moved / planes : 0) +
           s->far_bytes * (is_small_cell(plan, 2 * BO_SQUARE, plane) ? ns.far_byte : ns.far_stream_byte);
}

float bo_channels_cost(const bo_sizes *s)
{
    static const struct {
        float start, listed, row, store, unrolled_block, unrolled_tap, block, tap, far_byte, disorder;
    } ns = {.start = 2400,
            .listed = 7,
            .row = 18,
            .store = 0.45f,
            .unrolled_block = 0.38f,
            .unrolled_tap = 0.42f,
            .block = 1.5f,
            .tap = 0.46f,
            .far_byte = 0.016f,
            .disorder = 2};
    const bo_plan *plan = s->plan;
    const int64_t *most = plan->most_taps, *dst = plan->dst_shape;
    const bool is_transposed = plan->inner == 1, has_two_stages = bo_has_two_stages(plan);
    const bool is_float32 = plan->real_bytes == 4 && (is_transposed || !s->converts);
    const bool is_unrolled = is_float32 && bo_max(most[0] * most[1], most[2]) <= BO_FEW_TAPS &&
                             plan->traits.labels != BO_WEIGHTS && plan->reduction != BO_LP;
    const bool is_one_run =
        !is_transposed && !has_two_stages && plan->axes[2].stride == 1 && !plan->axes[2].adaptive;
    /* Blocks and vectors are those of one position in one image. */
    const float count = is_transposed ? (float)plan->outer : s->channels,
                share = is_transposed ? 1 / count : 1;
    const bool fills_two = is_transposed || is_one_run ? count > BO_SQUARE : count >= 2 * BO_SQUARE;
    const float block = is_float32 && s->is_widest && fills_two ? 2 * BO_SQUARE : BO_SQUARE;
    const float blocks = (is_one_run ? count / block : whole(count / block)) * share;
    const float vectors =
        (is_transposed ? whole(count / BO_SQUARE) * BO_SQUARE * share : blocks * block) / s->lanes;
    /* In a block of one vector, each tap waits for the last one's comparison. */
    const float waiting = plan->traits.has_argmax && s->converts && s->is_widest ? 1.5f : 1;
    const float weighed = vectors * (is_transposed ? s->breadth * s->tags : s->weight * waiting);

    float stores = s->results, taps = stores * s->rows_met * s->columns_met;
    if (has_two_stages) {
        const bool goes_down = plan->traits.is_sum;
        const float middle =
            goes_down ? s->rows * (float)plan->src_shape[BO_WIDTH] : s->source_rows * (float)dst[BO_WIDTH];
        const float down = bo_scans_axis(plan, 1) && !s->is_volume ? 4 : s->rows_met,
                    across = bo_scans_axis(plan, 2) ? 4 * (float)plan->axes[2].stride : s->columns_met;
        taps = goes_down ? middle * down + stores * across : middle * across + stores * down;
        stores += middle;
        taps *= 0.65f; /* they are near, and come in long strokes */
    }
    const float listed = (float)(dst[BO_DEPTH] * dst[BO_HEIGHT]) * (2 + s->rows_met) +
                         (float)dst[BO_WIDTH] * (plan->axes[2].adaptive ? 4 : 1);
    /* Each tap is a stream, and a CPU follows about eight. */
    float streams = has_two_stages ? 1 : 1 + (float)bo_max(0, most[0] * most[1] * most[2] - 8) / 32;
    /* Blocks that are read or stored out of the order of memory lose the CPU's own prefetching. */
    const bool only_stores_skip = plan->is_backward && !has_two_stages;
    if (!is_one_run && (only_stores_skip ? count < BO_LONG_STROKE * block : count > block))
        streams += ns.disorder;
    return ns.start + ns.listed * listed + ns.row * s->rows * share * whole(count / BO_MOST_BLOCK) +
           stores * (ns.store * weighed + (is_unrolled ? ns.unrolled_block : ns.block) * blocks) +
           taps * weighed * (is_unrolled ? ns.unrolled_tap : ns.tap) +
           (is_transposed ? transposing_cost(s, vectors) : ns.far_byte * s->far_bytes * streams);
}

float bo_separable_cost(const bo_sizes *s)
{
    static const struct {
        float start, tile, vector, tap, piece_in, piece_out, far_byte;
    } ns = {.start = 2500,
            .tile = 59,
            .vector = 1.2f,
            .tap = 0.3f,
            .piece_in = 1.6f,
            .piece_out = 2.1f,
            .far_byte = 0.016f};
    const bo_plan *plan = s->plan;
    int64_t tile[BO_POOL_DIMS];
    bo_separable_tile(plan, tile);
    float tiles = (float)plan->outer, taps = 0;
    for (int dim = BO_DEPTH; dim < BO_POOL_DIMS; dim++)
        tiles *= whole((float)plan->dst_shape[dim] / (float)tile[dim]);
    for (int i = 0; i < 3; i++)
        taps += plan->axes[i].kernel > 1 ? (float)bo_min(plan->axes[i].kernel, 10) + 1 : 0;
    const float vectors = (float)buffer_volume(plan, tile) * tiles / s->lanes * s->breadth;
    const bool is_strided = plan->axes[2].stride > 1, cuts_channels = tile[BO_INNER] < plan->inner;
    const float ins =
        cuts_channels || (is_strided && plan->is_backward) ? s->sources * s->vectors : s->source_rows;
    const float outs =
        cuts_channels || (is_strided && !plan->is_backward) ? s->results * s->vectors : s->rows;
    const float a_vector = ns.vector * (1 + factor.conversion * s->converts) +
                           ns.tap * taps * (plan->traits.is_sum ? 1 : factor.nan_check * s->tags);
    return ns.start + ns.tile * tiles + vectors * a_vector + ns.piece_in * ins +
           ns.piece_out * outs * s->tags + ns.far_byte * s->far_bytes;
}

float bo_long_window_cost(const bo_sizes *s)
{
    static const struct {
        float start, opened, batched, batched_vector, batched_row, stored_singly, window, row, vector;
    } ns = {.start = 1500,
            .opened = 46,
            .batched = 0.64f,
            .batched_vector = 0.54f,
            .batched_row = 0.56f,
            .stored_singly = 4.8f,
            .window = 57,
            .row = 3.4f,
            .vector = 0.48f};
    const bo_plan *plan = s->plan;
    const bool goes_along = !plan->axes[2].adaptive && plan->axes[2].outputs >= plan->lanes;
    const float periods = whole(s->columns_met / BO_MAX_LANES);
    const float vectors = s->rows_met * s->channels * s->weight *
                          (s->columns_met < s->lanes ? 1 : periods * BO_MAX_LANES / s->lanes);
    const bool is_batched = plan->inner == 1 && plan->most_taps[0] == 1 &&
                            s->rows_met * periods <= BO_SUM_BLOCK &&
                            (goes_along || plan->outer >= plan->lanes);
    const float a_window =
        is_batched ? ns.batched * s->weight + ns.batched_vector * vectors + ns.batched_row * s->rows_met +
                         ns.stored_singly * (!goes_along && plan->dst_pitch[BO_OUTER] > 1) * s->tags
                   : ns.window + ns.row * s->rows_met * s->channels + ns.vector * vectors;
    const float opened = goes_along ? s->rows : s->results / (float)plan->outer;
    return ns.start + ns.opened * opened + s->results * a_window;
}

/* Whether direct/kernel.h lists a loop for the plan's windows. */
static bool has_fixed_loop(const bo_plan *plan, bool shares_vectors)
{
    const int64_t taps = plan->most_taps[2], rows = plan->most_taps[0] * plan->most_taps[1];
    if (plan->argmax_bytes > 1) return false;
    const bool is_rare = plan->reduction == BO_LP || plan->traits.labels == BO_WEIGHTS;
    /* Inputs lie in one window and two by turns, and the loop for any rows takes two or three. */
    if (plan->is_backward && taps == 2 && !shares_vectors && (plan->most_taps[0] > 1 || rows > 2))
        return false;
    if (plan->dtype != BO_FLOAT32) return taps <= 3 && !is_rare;
    if (plan->reduction == BO_LP && plan->power != 2) return false;
    if (plan->is_backward) return taps <= 3;
    return taps <= BO_MOST_FIXED_TAPS && taps != 6 && (taps != 4 || shares_vectors || rows == 1);
}

/* The share of a gradient's rows that the direct method works out, and does not copy. */
static float distinct_rows(const bo_plan *plan)
{
    const bo_axis *axis = &plan->axes[1];
    const float share = (float)(axis->outputs * (2 * plan->most_taps[1] - 1)) / (float)axis->size;
    return plan->is_backward && plan->traits.divides && share < 0.35f ? share : 1;
}

float bo_direct_cost(const bo_sizes *s)
{
    static const struct {
        float start, strip, slice, copied_row, copied_byte, gap, narrow_pick, gathered_lane, far_byte,
            far_plane_byte;
        float row, item, vector, tap, counted_row, any_row, any_item, any_vector, any_step, any_tap, wide_tap;
    } ns = {.start = 2900,
            .wide_tap = 0.38f,
            .strip = 90,
            .slice = 13,
            .copied_row = 2.6f,
            .copied_byte = 0.035f,
            .gap = 6.4f,
            .narrow_pick = 0.26f,
            .gathered_lane = 0.17f,
            .far_byte = 0.016f,
            .far_plane_byte = 0.03f,
            .row = 2.1f,
            .item = 1.2f,
            .vector = 0.77f,
            .tap = 0.48f,
            .counted_row = 0.57f,
            .any_row = 21,
            .any_item = 7.1f,
            .any_vector = 2.5f,
            .any_step = 0.5f,
            .any_tap = 0.46f};
    const bo_plan *plan = s->plan;
    const bo_axis *axis = &plan->axes[2], *height = &plan->axes[1];
    const int64_t width = bo_strip_width(plan, plan->lanes, plan->can_permute), *most = plan->most_taps;
    const int64_t stride = usual_stride(axis);
    /* The sources of one vector of results, along a row. */
    const int64_t span = plan->inner * (plan->is_backward ? bo_div(width - 1, stride) + most[2]
                                                          : (width - 1) * stride + window_extent(axis));
    const bool permutes = width > 1 && plan->can_permute && span <= 2 * plan->lanes;
    const bool gathers = width > 1 && !permutes, takes_every_tap = !permutes || plan->argmax_bytes;
    const bool is_unrolled = plan->dtype == BO_FLOAT32 && bo_max(most[0] * most[1], most[2]) <= 3;
    const bool has_planes_first = is_unrolled && permutes && s->is_widest && !s->is_volume &&
                                  most[1] == most[2] && plan->outer >= BO_PLANES_AT_ONCE &&
                                  planes_at_once(plan);

    const float items = whole((float)plan->dst_shape[BO_WIDTH] / (float)width), vectors = items * s->vectors;
    const float columns = width > 1 ? (float)most[2] : s->columns_met;
    const float taps = vectors * s->rows_met * s->weight * (takes_every_tap ? columns : 2);
    float a_row = ns.any_row + ns.any_item * items + ns.any_vector * vectors * s->weight + ns.any_tap * taps +
                  ns.any_step * items * whole(s->vectors / 4) * s->rows_met * (takes_every_tap ? columns : 1);
    if (has_fixed_loop(plan, width > 1) && !(gathers && stride > 1))
        a_row = (has_planes_first ? 0 : ns.row + ns.item * items) + ns.vector * vectors * s->weight +
                ns.tap * taps + (is_unrolled ? 0 : ns.counted_row * vectors * s->rows_met);
    if (plan->traits.divides && !plan->is_backward && most[0] * most[1] == 1 &&
        most[2] >= BO_LEAST_WIDE_SUM && s->vectors > 4)
        a_row =
            ns.any_row + ns.any_item * items + 2 * ns.any_vector * vectors * s->weight + ns.wide_tap * taps;
    if (permutes && !s->is_widest && !plan->is_backward)
        a_row += ns.narrow_pick * vectors * columns * (plan->argmax_bytes ? s->rows_met : 1);
    /* At a stride of 1, only the strips at a row's ends are gathered. */
    if (gathers)
        a_row += ns.gathered_lane * (stride > 1 ? items : (float)(1 + (axis->before > 0))) * s->rows_met *
                 columns * s->lanes;

    const float distinct = distinct_rows(plan),
                row_bytes = (float)(plan->dst_pitch[BO_HEIGHT] * plan->itemsize);
    a_row = a_row * distinct + (distinct < 1 ? ns.copied_row + ns.copied_byte * row_bytes : 0);
    const bool ends_in_gap = !height->adaptive && window_end(height, height->outputs - 1) < height->size;
    const float gaps = !plan->is_backward ? 0
                       : s->rows_met < 1  ? s->rows * (1 - s->rows_met)
                                          : s->slices * ends_in_gap;
    return ns.start + ns.strip * (axis->adaptive ? (float)plan->dst_shape[BO_WIDTH] : 0) +
           ns.slice * s->slices * s->is_volume + s->rows * a_row + ns.gap * gaps +
           s->far_bytes * (has_planes_first ? ns.far_plane_byte : ns.far_byte * (plan->inner > 1));
}
