/* One head's attention, a tile at a time. Compiled once for each target and compute type. */
#include "attention/product.h"
#include "attention/rows.h"
#include "runtime/shares.h"

#include <math.h>

/* Beyond this, the rounding of a row's log-sum would show in its weights. A row that is masked by a huge
   number and not by infinity may have lost the sum altogether. */
#define PRECISE_LOG_SUM 64

BO_INLINE bo_span span_from(int64_t begin, int64_t most, int64_t end)
{
    return (bo_span){begin, bo_min(begin + most, end)};
}

BO_INLINE bool should_stop_before(const bo_head *head, bo_span queries)
{
    return bo_should_stop((double)(queries.end - queries.begin + 8) *
                          (double)bo_min(head->keys, BO_KEY_BLOCK) *
                          (double)(32 + head->width + head->value_width) / 8);
}

/* A tile of the dot products of `rows` with the columns of `across`. */
static void multiply_across(tile *t, real_rows rows, int64_t width, const real *across, real *result)
{
    multiply((product){.result = result,
                       .result_pitch = BO_TILE_PITCH,
                       .left = rows.first,
                       .left_row_step = rows.pitch,
                       .left_depth_step = 1,
                       .right = across,
                       .right_pitch = bo_across_pitch(t->head),
                       .rows = t->rows,
                       .depth = width,
                       .columns = whole_vectors(t->columns),
                       .upcoming = &t->upcoming});
}

typedef enum { FOR_EACH_QUERY, FOR_EACH_KEY } direction;

/* Sums of packed rows, weighted by a tile's rows or by its columns. */
static void weigh(tile *t, const real *weights, direction way, const real *rows, int64_t width, real *result,
                  bool adds)
{
    const bool by_key = way == FOR_EACH_KEY;
    multiply((product){.result = result,
                       .result_pitch = bo_padded(width),
                       .left = weights,
                       .left_row_step = by_key ? 1 : BO_TILE_PITCH,
                       .left_depth_step = by_key ? BO_TILE_PITCH : 1,
                       .right = rows,
                       .right_pitch = bo_padded(width),
                       .rows = by_key ? t->columns : t->rows,
                       .depth = by_key ? t->rows : t->columns,
                       .columns = whole_vectors(width),
                       .adds = adds,
                       .upcoming = &t->upcoming});
}

/* After the last block of a head's `keys` comes the first of the next head. */
BO_INLINE void prefetch_next_block(tile *t, const bo_head *head, bo_span block, int64_t keys)
{
    const bool is_last = block.end == keys;
    const bo_span next = span_from(is_last ? 0 : block.end, BO_KEY_BLOCK, keys);
    prefetch_later(&t->upcoming, &head->matrices[BO_VALUE], is_last, next, head->value_width);
    prefetch_later(&t->upcoming, &head->matrices[BO_KEY], is_last, next, head->width);
}

/* Runs a band's softmax over all the keys. If it `has_values`, it leaves their weighted sums in `outs`. */
BO_NOINLINE void run_band(const bo_head *head, bo_span band, const bo_attention_scratch *s, bool has_values,
                          running_softmax *strips)
{
    const int64_t width = head->width, value_width = head->value_width, out_pitch = bo_padded(value_width);
    const int64_t keys = visible_keys(head, band.end - 1, 0, head->keys);
    tile t;
    for (int64_t row = 0; row < whole_vectors(band.end - band.begin); row++)
        strips[row / BO_STRIP].peaks[row % BO_STRIP] = LOWEST,
                                           strips[row / BO_STRIP].sums[row % BO_STRIP] = splat(0);
    const real_rows queries = find_rows(head, BO_QUERY, band, width, s->queries);
    for (int64_t key = 0; key < keys && !should_stop_before(head, band); key += BO_KEY_BLOCK) {
        const bo_span block = span_from(key, BO_KEY_BLOCK, keys);
        transpose(head, find_rows(head, BO_KEY, block, width, s->keys), block.end - key, width,
                  s->keys_across);
        if (has_values) read_rows(head, BO_VALUE, block, value_width, s->values);
        t.upcoming.count = 0;
        prefetch_next_block(&t, head, block, keys);
        if (block.end == keys) {
            prefetch_later(&t.upcoming, &head->matrices[BO_QUERY], true, band, width);
            prefetch_later(&t.upcoming, &head->matrices[BO_RESULT], false, band, value_width);
        }
        for (int64_t first = 0; band.begin + first < band.end; first += BO_STRIP) {
            running_softmax *softmax = &strips[first / BO_STRIP];
            real *outs = (real *)s->outs + first * out_pitch;
            open_tile(&t, head, span_from(band.begin + first, BO_STRIP, band.end), block);
            if (!t.columns) continue;
            draw_tile(&t);
            multiply_across(&t, (real_rows){queries.first + first * queries.pitch, queries.pitch}, width,
                            s->keys_across, s->weights);
            softmax_rows(&t, s->weights, softmax);
            if (!has_values) continue;
            for (int64_t row = 0; key && row < t.rows; row++)
                for (real *out = outs + row * out_pitch; out < outs + row * out_pitch + value_width;
                     out += LANES)
                    store_reals(out, load_reals(out) * softmax->rescalings[row]);
            weigh(&t, s->weights, FOR_EACH_QUERY, s->values, value_width, outs, key > 0);
        }
    }
    for (int64_t row = 0; row < band.end - band.begin; row += LANES)
        finish_softmax(&strips[row / BO_STRIP], row % BO_STRIP);
}

static void forward(const bo_head *head, bo_span band, bo_span keys BO_UNUSED, const bo_attention_scratch *s)
{
    const bo_matrix *out = &head->matrices[BO_RESULT];
    running_softmax strips[BO_BAND / BO_STRIP];
    run_band(head, band, s, true, strips);
    for (int64_t row = 0, query = band.begin; query < band.end; row++, query++) {
        const running_softmax *softmax = &strips[row / BO_STRIP];
        memcpy(place_of(&head->matrices[BO_LOG_SUMS], query, 0), &softmax->log_sums[row % BO_STRIP],
               REAL_BYTES);
        write_row(place_of(out, query, 0), out->column_step,
                  (real *)s->outs + row * bo_padded(head->value_width), head->value_width,
                  (real)(softmax->factors[row % BO_STRIP] * head->keep_scale), false);
    }
}

static void summarize(const bo_head *head, bo_span band, bo_span keys BO_UNUSED,
                      const bo_attention_scratch *s)
{
    const bo_matrix *out = &head->matrices[BO_RESULT], *out_grad = &head->matrices[BO_RESULT_GRAD];
    running_softmax strips[BO_BAND / BO_STRIP];
    bool has_run = false;
    for (int64_t query = band.begin; query < band.end; query++) {
        real log_sum, *outs = s->outs, *grads = s->values;
        memcpy(&log_sum, place_of(&head->matrices[BO_LOG_SUMS], query, 0), sizeof log_sum);
        bo_row_summary summary = {.shift = log_sum, .factor = 1};
        if (fabs(log_sum) > PRECISE_LOG_SUM && isfinite(log_sum)) {
            if (!has_run) run_band(head, band, s, false, strips);
            has_run = true;
            const running_softmax *softmax = &strips[(query - band.begin) / BO_STRIP];
            const int64_t row = (query - band.begin) % BO_STRIP;
            summary = (bo_row_summary){.shift = softmax->peaks[row], .factor = softmax->factors[row]};
        }
        read_row(head, out, place_of(out, query, 0), head->value_width, outs);
        read_row(head, out_grad, place_of(out_grad, query, 0), head->value_width, grads);
        vec sum = splat(0);
        for (int64_t i = 0; i < head->value_width; i += LANES)
            sum = multiply_add(load_reals(outs + i), load_reals(grads + i), sum);
        summary.mean = across_lanes(sum, false);
        head->summaries[query] = summary;
    }
}

static void write_bias_grad(const tile *t, const real *grads)
{
    const bo_matrix *target = &t->head->matrices[BO_BIAS_GRAD];
    for (int64_t row = 0, query = t->first_query; row < t->rows; row++, query++) {
        const bool adds =
            target->is_written || (query && !target->row_step) || (t->first_key && !target->column_step);
        write_row(place_of(target, query, t->first_key), target->column_step, grads + row * BO_TILE_PITCH,
                  t->columns, 1, adds);
    }
}

/* What this tile will write, and what the next one will read. */
static void prefetch_for_backward(tile *t, bo_span queries, bo_span strip, bo_span block)
{
    const bo_head *head = t->head;
    const bo_matrix *matrices = head->matrices;
    const bool is_last = strip.end == queries.end, ends_head = is_last && block.end == head->keys;
    const bo_span next = span_from(is_last ? queries.begin : strip.end, BO_STRIP, queries.end);
    t->upcoming.count = 0;
    if (is_last) {
        prefetch_next_block(t, head, block, head->keys);
        prefetch_later(&t->upcoming, &matrices[BO_KEY_GRAD], false, block, head->width);
        prefetch_later(&t->upcoming, &matrices[BO_VALUE_GRAD], false, block, head->value_width);
    }
    prefetch_later(&t->upcoming, &matrices[BO_QUERY], ends_head, next, head->width);
    prefetch_later(&t->upcoming, &matrices[BO_RESULT_GRAD], ends_head, next, head->value_width);
    prefetch_later(&t->upcoming, &matrices[BO_QUERY_GRAD], false, strip, head->width);
}

static void backward_block(const bo_head *head, bo_span queries, bo_span block, const bo_attention_scratch *s)
{
    const bo_matrix *query_grad = &head->matrices[BO_QUERY_GRAD], *key_grad = &head->matrices[BO_KEY_GRAD],
                    *value_grad = &head->matrices[BO_VALUE_GRAD];
    const int64_t width = head->width, value_width = head->value_width, keys = block.end - block.begin;
    read_rows(head, BO_KEY, block, width, s->keys);
    transpose(head, (real_rows){s->keys, bo_padded(width)}, keys, width, s->keys_across);
    transpose(head, find_rows(head, BO_VALUE, block, value_width, s->values), keys, value_width,
              s->values_across);
    if (key_grad->data) memset(s->key_grads, 0, (size_t)(keys * bo_padded(width)) * REAL_BYTES);
    if (value_grad->data) memset(s->value_grads, 0, (size_t)(keys * bo_padded(value_width)) * REAL_BYTES);
    tile t;
    for (int64_t query = queries.begin; query < queries.end; query += BO_STRIP) {
        const bo_span strip = span_from(query, BO_STRIP, queries.end);
        open_tile(&t, head, strip, block);
        if (!t.columns) continue;
        read_rows(head, BO_QUERY, strip, width, s->queries);
        read_rows(head, BO_RESULT_GRAD, strip, value_width, s->outs);
        prefetch_for_backward(&t, queries, strip, block);
        draw_tile(&t);
        multiply_across(&t, (real_rows){s->queries, bo_padded(width)}, width, s->keys_across, s->weights);
        multiply_across(&t, (real_rows){s->outs, bo_padded(value_width)}, value_width, s->values_across,
                        s->weight_grads);
        softmax_rows_backward(&t, s->weights, s->weight_grads);
        if (value_grad->data) weigh(&t, s->weights, FOR_EACH_KEY, s->outs, value_width, s->value_grads, true);
        if (key_grad->data) weigh(&t, s->weight_grads, FOR_EACH_KEY, s->queries, width, s->key_grads, true);
        if (query_grad->data) {
            weigh(&t, s->weight_grads, FOR_EACH_QUERY, s->keys, width, s->query_grads, false);
            write_rows(query_grad, strip, width, s->query_grads, (real)head->scale, block.begin > 0);
        }
        if (head->matrices[BO_BIAS_GRAD].data) write_bias_grad(&t, s->weight_grads);
    }
    if (key_grad->data) write_rows(key_grad, block, width, s->key_grads, (real)head->scale, false);
    if (value_grad->data)
        write_rows(value_grad, block, value_width, s->value_grads, (real)head->keep_scale, false);
}

static void backward(const bo_head *head, bo_span queries, bo_span keys, const bo_attention_scratch *s)
{
    for (int64_t key = keys.begin; key < keys.end && !should_stop_before(head, queries); key += BO_KEY_BLOCK)
        backward_block(head, queries, span_from(key, BO_KEY_BLOCK, keys.end), s);
}

const bo_attention_kernels BO_PASTE(BO_PASTE(bo, BO_TARGET),
                                    BO_PASTE(attention, BO_DTYPE)) = {forward, summarize, backward};
