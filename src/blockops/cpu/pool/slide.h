/* A window of stride 1 over a flat buffer, at a cost that hardly grows with its length.
   Taps are `unit` elements apart, so one routine serves every axis, layout and dilation. */
#ifndef BO_POOL_SLIDE_H
#define BO_POOL_SLIDE_H

#include "reduce.h"

enum { RADIX = 4, DIRECT_TAPS = 8, SCAN_MIN_TAPS = 17, SCAN_MAX_TAPS = 512 };

/* Buffers have a vector to spare at the end. An argmax counts from its own position. */
typedef struct {
    real *values;
    lane_int *taps;
} buffer;

typedef struct {
    int64_t taps, unit, tap_weight;
} slider;

BO_INLINE partial read_buffer(const reduction kind, buffer b, int64_t at, int64_t tap_offset)
{
    return (partial){load_reals(b.values + at), kind == ARGMAX ? add_taps(load_ints(b.taps + at), tap_offset) : int_splat(0)};
}

BO_INLINE void write_buffer(const reduction kind, buffer b, int64_t at, partial value)
{
    store_reals(b.values + at, value.value);
    if (kind == ARGMAX) store_ints(b.taps + at, value.tap);
}

/* dst = taps `begin` to `end` of src, then `tail` if given. dst may be either of them. */
BO_INLINE void fold_taps(const reduction kind, buffer dst, buffer src, const buffer *tail, slider s, int64_t begin,
                         const int64_t end, int64_t count)
{
    const buffer last = tail ? *tail : src;
    for (int64_t at = 0; at < count; at += LANES) {
        partial result = read_buffer(kind, src, at + begin * s.unit, begin * s.tap_weight);
        for (int64_t tap = begin + 1; tap < end; tap++)
            result = combine(kind, result, read_buffer(kind, src, at + tap * s.unit, tap * s.tap_weight));
        if (tail) result = combine(kind, result, read_buffer(kind, last, at, 0));
        write_buffer(kind, dst, at, result);
    }
}

/* van Herk, Gil and Werman: with blocks one tap shorter than the window, each window is a suffix
   of one block and a prefix of the next. Needs a unit of at least a vector. */
BO_INLINE void scan_blocks(const reduction kind, buffer dst, buffer src, slider s, int64_t count)
{
    const int64_t block = s.taps - 1, block_length = block * s.unit;
    for (int64_t start = 0; start < count; start += block_length)
        for (int64_t column = 0; column < s.unit; column += LANES) {
            const int64_t first = start + bo_min(column, s.unit - LANES);
            if (first >= count) break;
            int64_t at = first + block_length - s.unit;
            partial suffix = read_buffer(kind, src, at, 0);
            for (;; at -= s.unit) {
                write_buffer(kind, dst, at, suffix);
                if (at == first) break;
                suffix.tap = add_taps(suffix.tap, s.tap_weight);
                suffix = combine(kind, read_buffer(kind, src, at - s.unit, 0), suffix);
            }
            partial prefix = read_buffer(kind, src, first + block_length, block * s.tap_weight);
            for (const int64_t end = bo_min(count, first + block_length);;) {
                write_buffer(kind, dst, at, combine(kind, read_buffer(kind, dst, at, 0), prefix));
                if ((at += s.unit) >= end) break;
                prefix.tap = add_taps(prefix.tap, -s.tap_weight);
                prefix = combine(kind, prefix, read_buffer(kind, src, at + block_length, block * s.tap_weight));
            }
        }
}

/* Leaves `count` results in buffers[0], and uses the other two as it likes. */
BO_INLINE void slide(const reduction kind, buffer buffers[BO_DENSE_BUFFERS], slider s, int64_t count)
{
    const buffer *tail = NULL;
    /* Each round joins RADIX neighbours into one tap. Taps left over gather in the tail. */
    while (s.taps > DIRECT_TAPS && (s.unit < BO_MAX_LANES || s.taps < SCAN_MIN_TAPS || s.taps > SCAN_MAX_TAPS)) {
        if (s.taps % RADIX) {
            fold_taps(kind, buffers[1], buffers[0], tail, s, s.taps - s.taps % RADIX, s.taps, count);
            tail = &buffers[1];
        }
        slider joined = {s.taps / RADIX, s.unit * RADIX, s.tap_weight * RADIX};
        fold_taps(kind, buffers[0], buffers[0], NULL, s, 0, RADIX, count + (joined.taps - 1) * joined.unit);
        s = joined;
    }
    if (s.taps > DIRECT_TAPS) {
        const buffer scanned = buffers[2];
        scan_blocks(kind, scanned, buffers[0], s, count);
        buffers[2] = buffers[0];
        buffers[0] = scanned;
        s.taps = 1;
    }
    if (s.taps > 1 || tail) fold_taps(kind, buffers[0], buffers[0], tail, s, 0, s.taps, count);
}

#endif
