/* The scan of van Herk, Gil and Werman, whose cost does not grow with the window. The axis is cut into blocks
   about as long as a window. Each window is then a suffix of one block and a prefix of the next. */
#ifndef BO_POOL_SEPARABLE_SCAN_H
#define BO_POOL_SEPARABLE_SCAN_H

#include "pool/fold/taps.h"

/* The vectors that go down the axis together. */
typedef struct {
    int64_t src[BO_MOST_ABREAST], dst[BO_MOST_ABREAST], lane[BO_MOST_ABREAST];
} scan_columns;

/* Labels count from the split between the two blocks. */
BO_INLINE void read_position(const loop_kind kind, context *c, const bo_tile *tile, const source *s,
                             const scan_columns *columns, int64_t position, int64_t label, state taps[])
{
    const ivec labels = kind.r->traits.labels == BO_WEIGHT ? weight_label(tile->windows->weights[position])
                                                           : int_splat(label);
    read_taps(kind, c, s, position * tile->src_pitch[BO_WIDTH], columns->src, lanes_of(kind.r), labels, NULL,
              taps);
}

/* Suffix i has the taps from i before the split up to it. */
BO_INLINE vec *suffix_at(const loop_kind kind, vec *suffixes, int64_t index, int vector)
{
    return suffixes + (index * kind.width + vector) * kind.r->traits.words;
}

BO_INLINE void scan_down(const loop_kind kind, context *c, const bo_tile *tile, const scan_columns *columns,
                         vec *suffixes)
{
    const reducer *r = kind.r;
    const bo_windows *windows = tile->windows;
    const source s = {tile->arrays[BO_SRC], NULL, tile->src_word,
                      tile->ahead ? 2 * BO_MOST_ABREAST * VECTOR_BYTES : 0};
    const int64_t step = windows->tap_step, block = windows->block, lanes = lanes_of(r);
    sink sink = {tile->dst_word, {0, 0, r->traits.divides ? tile->lane_divisors : NULL, tile->lane_inputs}};
    state prefix[BO_MOST_ABREAST], taps[BO_MOST_ABREAST];
    FOR_EACH_VECTOR(kind, i) prefix[i] = r->identity();
    int64_t split = 0, taken = -1; /* the taps in the prefix, or -1 before the suffixes are made */
    for (const bo_window_run *next = windows->runs; next < windows->runs + windows->run_count; next++) {
        const bo_window_run run = *next;
        if (run.split >= 0) split = run.split, taken = -1;
        size_windows(r, c, &sink, tile->lines, &run);
        const int64_t advance = step == 1 ? run.source_step : 1,
                      to_step = run.result_step * tile->dst_pitch[BO_WIDTH];
        int64_t before = step == 1 ? split - run.source
                                   : (split - run.source) / step; /* the window's taps before the split */
        int64_t to = run.result * tile->dst_pitch[BO_WIDTH];
        for (int64_t left = run.count; left > 0; left--, before -= advance, to += to_step) {
            state all[BO_MOST_ABREAST];
            FOR_EACH_VECTOR(kind, i) all[i] = r->identity();
            if (run.taps) {
                for (; before < 0; before += block) split += block * step, taken = -1;
                if (taken < 0) {
                    /* The end of the axis may cut the block short. */
                    const int64_t nearest = bo_max(1, before - run.taps + 1);
                    for (int64_t index = nearest; index <= before; index++) {
                        read_position(kind, c, tile, &s, columns, split - index * step,
                                      -index * run.label_step, taps);
                        FOR_EACH_VECTOR(kind, i)
                        {
                            all[i] = index == nearest ? taps[i] : join(kind, c, taps[i], all[i]);
                            FOR_EACH_WORD(r, w) suffix_at(kind, suffixes, index, i)[w] = all[i].word[w];
                        }
                    }
                    taken = 0;
                }
                for (; taken < run.taps - before; taken++) {
                    read_position(kind, c, tile, &s, columns, split + taken * step, taken * run.label_step,
                                  taps);
                    FOR_EACH_VECTOR(kind, i) prefix[i] = taken ? join(kind, c, prefix[i], taps[i]) : taps[i];
                }
                if (before == 0) {
                    FOR_EACH_VECTOR(kind, i) all[i] = prefix[i];
                } else {
                    FOR_EACH_VECTOR(kind, i)
                    FOR_EACH_WORD(r, w) all[i].word[w] = suffix_at(kind, suffixes, before, i)[w];
                    if (taken) FOR_EACH_VECTOR(kind, i) all[i] = join(kind, c, all[i], prefix[i]);
                }
                if (r->traits.labels == BO_TAP_NUMBER)
                    FOR_EACH_VECTOR(kind, i)
                    all[i] = labelled(r, all[i], int_splat(run.label + before * run.label_step));
            }
            if (sink.word) {
                FOR_EACH_VECTOR(kind, i) emit(r, c, &sink, true, to + columns->dst[i], 0, all[i], lanes);
            } else {
                FOR_EACH_VECTOR(kind, i)
                emit(r, c, &sink, false, to + columns->dst[i], columns->lane[i], all[i], lanes);
            }
        }
    }
}

/* The tile has one line, and channels for a vector at least. `suffixes` has room for a block of them. */
BO_INLINE bool scan(const reducer *r, const bo_tile *tile, void *suffixes)
{
    context c = context_of(tile->arithmetic, tile->arrays[BO_DST], tile->arrays[BO_ARGMAX], NULL);
    /* Each vector has a prefix and a suffix to keep. */
    const int width = r->traits.words == 1 ? abreast(r) : (abreast(r) + 1) / 2;
    const loop_kind elements = {r, width, false}, states = {r, width, true};
    const int64_t images = tile->dst_shape[BO_OUTER], channels = tile->dst_shape[BO_INNER],
                  lanes = lanes_of(r);
    for (int64_t image = 0, lane = 0; image < images;) {
        scan_columns columns;
        /* Past the last vector, it is repeated. */
        FOR_EACH_VECTOR(elements, i)
        {
            columns.lane[i] = image < images ? bo_min(lane, channels - lanes) : channels - lanes;
            columns.src[i] = bo_min(image, images - 1) * tile->src_pitch[BO_OUTER] + columns.lane[i];
            columns.dst[i] = bo_min(image, images - 1) * tile->dst_pitch[BO_OUTER] + columns.lane[i];
            if ((lane += lanes) >= channels) lane = 0, image++;
        }
        if (tile->src_word) scan_down(states, &c, tile, &columns, suffixes);
        else scan_down(elements, &c, tile, &columns, suffixes);
    }
    return !any(c.needs_fallback);
}

#endif
