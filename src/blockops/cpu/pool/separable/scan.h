/* The scan of van Herk, Gil and Werman, whose cost does not grow with the window. The axis is cut into blocks
   about as long as a window. Each window is then a suffix of one block and a prefix of the next. */
#ifndef BO_POOL_SEPARABLE_SCAN_H
#define BO_POOL_SEPARABLE_SCAN_H

#include "pool/fold/taps.h"

/* The vectors that go down the axis together. */
typedef struct {
    int64_t src[BO_MOST_ABREAST], dst[BO_MOST_ABREAST], lane[BO_MOST_ABREAST];
} scan_columns;

/* The taps of a column, from one of them up or down. Labels count from the split between the two blocks. */
typedef struct {
    int64_t at, step;
    ivec label, label_step;
    const double *weight;
    int64_t weight_step;
} scan_cursor;

/* A scan takes several whole vectors abreast, or else a few lanes of one. */
BO_INLINE int scanned_lanes(const loop_kind kind)
{
    return kind.width < abreast(kind.r) ? BO_FEW_LANES : lanes_of(kind.r);
}

BO_INLINE void read_next(const loop_kind kind, context *c, const source *s, const int64_t offsets[],
                         scan_cursor *next, state taps[])
{
    const bool has_weights = kind.r->traits.labels == BO_WEIGHT;
    read_taps(kind, c, s, next->at, offsets, scanned_lanes(kind),
              has_weights ? weight_label(*next->weight) : next->label, NULL, taps);
    next->at = opaque(next->at + next->step);
    next->label += next->label_step;
    if (has_weights) next->weight += next->weight_step;
}

/* From the tap that is `taps` after the split, in the direction `sign`. */
BO_INLINE scan_cursor cursor_at(const reducer *r, const bo_tile *tile, int64_t split, int64_t taps,
                                const int sign, int64_t label_step)
{
    const int64_t step = tile->windows->tap_step, position = split + taps * step,
                  pitch = tile->src_pitch[BO_WIDTH];
    return (scan_cursor){position * pitch,
                         sign * step * pitch,
                         int_splat(taps * label_step),
                         int_splat(sign * label_step),
                         r->traits.labels == BO_WEIGHT ? tile->windows->weights + position : NULL,
                         sign * step};
}

BO_INLINE int64_t suffix_word(const loop_kind kind)
{
    return kind.width * scanned_lanes(kind) * kind.r->traits.lane_bytes;
}

/* Suffix i has the taps from i before the split up to it. */
BO_INLINE char *suffix_at(const loop_kind kind, char *suffixes, int64_t index)
{
    return suffixes + index * kind.r->traits.words * suffix_word(kind);
}

BO_INLINE void keep_suffix(const loop_kind kind, char *suffix, const state all[])
{
    const int lanes = scanned_lanes(kind);
    FOR_EACH_VECTOR(kind, i) store_state(kind.r, suffix, suffix_word(kind), i * lanes, all[i], lanes);
}

BO_INLINE void scan_down(const loop_kind kind, context *c, const bo_tile *tile, int64_t from, int64_t to,
                         const scan_columns *columns, sink sink, char *suffixes)
{
    const reducer *r = kind.r;
    const bo_windows *windows = tile->windows;
    const int size = kind.from_states ? r->traits.lane_bytes : ELEMENT_BYTES;
    const source s = {tile->arrays[BO_SRC] + from * size, bo_shifted(tile->arrays[BO_SAVED], from),
                      tile->src_word_pitch, tile->ahead ? 2 * BO_MOST_ABREAST * VECTOR_BYTES : 0};
    const int64_t dst_pitch = tile->dst_pitch[BO_WIDTH];
    /* States have labels already, and must win a tie with no taps at all. */
    const state empty = kind.from_states && r->traits.labels == BO_TAP_NUMBER
                            ? labelled(r, r->identity(), int_splat(INT32_MAX))
                            : r->identity();
    state prefix[BO_MOST_ABREAST], taps[BO_MOST_ABREAST], all[BO_MOST_ABREAST];
    FOR_EACH_VECTOR(kind, i) prefix[i] = empty;
    keep_suffix(kind, suffixes, prefix);
    scan_cursor next = {0};
    int64_t split = 0, taken = 0; /* the taps in the prefix */
    for (const bo_window_run *run = windows->runs, *end = run + windows->run_count; run < end; run++) {
        size_windows(r, c, &sink, tile->lines, run);
        int64_t before = run->before, at = to + run->result * dst_pitch, left = run->count;
        bool starts_block = run->split >= 0;
        if (BO_RARELY(starts_block)) split = run->split;
        for (;;) {
            if (starts_block) {
                /* The end of the axis may cut the block short. */
                const int64_t nearest = bo_max(1, before - run->taps + 1);
                scan_cursor earlier = cursor_at(r, tile, split, -nearest, -1, run->label_step);
                FOR_EACH_VECTOR(kind, i) all[i] = prefix[i] = empty;
                if (nearest <= before) read_next(kind, c, &s, columns->src, &earlier, all);
                for (char *suffix = suffix_at(kind, suffixes, nearest),
                          *last = suffix_at(kind, suffixes, before);
                     ; suffix = suffix_at(kind, suffix, 1)) {
                    keep_suffix(kind, suffix, all);
                    if (suffix >= last) break;
                    read_next(kind, c, &s, columns->src, &earlier, taps);
                    FOR_EACH_VECTOR(kind, i) all[i] = join(kind, c, taps[i], all[i]);
                }
                next = cursor_at(r, tile, split, 0, 1, run->label_step);
                taken = 0;
            }
            do {
                for (; taken + before < run->taps; taken++) {
                    read_next(kind, c, &s, columns->src, &next, taps);
                    FOR_EACH_VECTOR(kind, i) prefix[i] = join(kind, c, prefix[i], taps[i]);
                }
                const char *suffix = suffix_at(kind, suffixes, opaque(before));
                FOR_EACH_VECTOR(kind, i)
                {
                    all[i] = load_state(r, suffix, suffix_word(kind), i * scanned_lanes(kind),
                                        scanned_lanes(kind));
                    all[i] = join(kind, c, all[i], prefix[i]);
                    if (r->traits.labels == BO_TAP_NUMBER)
                        all[i] = labelled(r, all[i], int_splat(run->label + before * run->label_step));
                }
                emit_vectors(kind, c, &sink, at, columns->dst, columns->lane, all, scanned_lanes(kind));
                if (--left == 0) break;
                at = opaque(at + run->result_step * dst_pitch);
            } while ((before -= run->advance) >= 0);
            if (left == 0) break;
            before += windows->block;
            split += windows->block * windows->tap_step;
            starts_block = true;
        }
    }
}

BO_INLINE void scan_columns_of(const reducer *r, context *c, const bo_tile *tile, int64_t from, int64_t to,
                               const scan_columns *columns, sink sink, void *suffixes)
{
    if (tile->src_word_pitch)
        scan_down((loop_kind){r, abreast(r), true}, c, tile, from, to, columns, sink, suffixes);
    else scan_down((loop_kind){r, abreast(r), false}, c, tile, from, to, columns, sink, suffixes);
}

/* The tile has one line, and channels for a vector at least, unless has_few_lanes. `suffixes` has room for a
 * block. */
BO_INLINE bool scan(const reducer *r, const bo_tile *tile, void *suffixes)
{
    context c = tile_context(tile);
    const int64_t images = tile->dst_shape[BO_OUTER], channels = tile->dst_shape[BO_INNER],
                  lanes = lanes_of(r);
    if (ELEMENT_BYTES >= 4 && abreast(r) > 1 && lanes >= BO_FEW_LANES && has_few_lanes(tile)) {
        scan_down((loop_kind){r, 1, false}, &c, tile, 0, 0, &(scan_columns){{0}, {0}, {0}}, sink_of(r, tile),
                  suffixes);
        return !any(c.needs_fallback);
    }
    for (int64_t image = 0, lane = 0; image < images;) {
        scan_columns columns;
        /* Past the last vector, it is repeated. */
        for (int i = 0; i < abreast(r); i++) {
            columns.lane[i] = image < images ? bo_min(lane, channels - lanes) : channels - lanes;
            columns.src[i] = bo_min(image, images - 1) * tile->src_pitch[BO_OUTER] + columns.lane[i];
            columns.dst[i] = bo_min(image, images - 1) * tile->dst_pitch[BO_OUTER] + columns.lane[i];
            if ((lane += lanes) >= channels) lane = 0, image++;
        }
        scan_columns_of(r, &c, tile, 0, 0, &columns, sink_of(r, tile), suffixes);
    }
    return !any(c.needs_fallback);
}

/* The same with vectors that lie end to end, whose offsets are constants. */
BO_INLINE bool scan_adjacent(const reducer *r, const bo_tile *tile, void *suffixes)
{
    context c = tile_context(tile);
    const int64_t channels = tile->dst_shape[BO_INNER], n = lanes_of(r), span = abreast(r) * n;
    const scan_columns columns = {{0, n, 2 * n, 3 * n}, {0, n, 2 * n, 3 * n}, {0}};

    for (int64_t image = 0; image < tile->dst_shape[BO_OUTER]; image++)
        for (int64_t next = 0; next < channels; next += span) {
            const int64_t channel = bo_min(next, channels - span);
            scan_columns_of(r, &c, tile, image * tile->src_pitch[BO_OUTER] + channel,
                            image * tile->dst_pitch[BO_OUTER] + channel, &columns,
                            (sink){.word = tile->dst_word_pitch}, suffixes);
        }
    return !any(c.needs_fallback);
}

#endif
