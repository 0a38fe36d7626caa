/* Small blocks: each has a lane, in which a sorting network orders its taps. */
#ifndef BO_SELECT_NETWORK_H
#define BO_SELECT_NETWORK_H

#include "select/keys.h"

BO_INLINE void order_keys(items *low, items *high)
{
    const items greater = greater_key(*low, *high);
    *low ^= *high ^ greater;
    *high = greater;
}

/* `size` is a power of two. */
BO_INLINE void sort_in_registers(items keys[], const int size)
{
    BO_UNROLL
    for (int level = 0; level < __builtin_ctz(size); level++) {
        BO_UNROLL
        for (int round = 0; round < __builtin_ctz(BO_SORTED_TAPS); round++) {
            const int run = 1 << level, step = run >> round;
            BO_UNROLL
            for (int low = 0; low < size; low++)
                if (step && low + step < size && bo_exchanges(low, run, step))
                    order_keys(&keys[low], &keys[low + step]);
        }
    }
}

/* How a vector of blocks is read. */
typedef struct {
    const bo_small_blocks *blocks;
    bool has_pairs;
    const char *later;
} access;

/* Taps `first` and `first + 1`, of the values or of their mask. An odd tap at the end is loaded twice. */
BO_INLINE void load_two(access from, const bo_tap_rows *rows, const char *start, int64_t first,
                        bool has_second, const int size, items two[2])
{
    const char *one = start + rows->offsets[first];
    const char *other = from.has_pairs ? one + ITEMS * size : start + rows->offsets[first + has_second];
    const items a = size == ELEMENT_BYTES ? load_items_at(one) : load_mask_at(one),
                b = size == ELEMENT_BYTES ? load_items_at(other) : load_mask_at(other);
    two[0] = from.has_pairs ? (items)unzip((bytes)a, (bytes)b, ELEMENT_BYTES, false) : a;
    two[1] = from.has_pairs ? (items)unzip((bytes)a, (bytes)b, ELEMENT_BYTES, true) : b;
}

/* `size` taps from number `first`. Those past the block's end have the last key. */
BO_INLINE void read_sorted(const bo_selection *s, access from, const char *values, const char *mask,
                           int64_t first, const int size, items keys[], tally *seen)
{
    BO_UNROLL
    for (int i = 0; i < size; i += 2) {
        const int64_t left = s->taps - first - i;
        items bits[2], masks[2] = {{0}, {0}};
        keys[i] = keys[i + 1] = repeated(LAST_KEY);
        if (left <= 0) continue;
        load_two(from, &from.blocks->values, values, first + i, left > 1, ELEMENT_BYTES, bits);
        bo_prefetch(from.later, from.blocks->later.offsets[first + i]);
        if (left > 1) bo_prefetch(from.later, from.blocks->later.offsets[first + i + 1]);
        if (s->has_mask) load_two(from, &from.blocks->mask, mask, first + i, left > 1, 1, masks);
        keys[i] = read_keys(s, bits[0], masks[0], seen);
        if (left > 1) keys[i + 1] = read_keys(s, bits[1], masks[1], seen);
    }
    sort_in_registers(keys, size);
}

/* What is found by going up through the sorted keys. */
typedef struct {
    items chosen[2]; /* the mode, or the two middle keys */
    items run, longest;
} finding;

/* The mode is the first of the longest runs among the valid keys. */
BO_INLINE void pass_for_mode(const bo_selection *s, const items keys[], int64_t i, items valid, finding *f)
{
    f->run = (f->run + 1) & (items)(keys[i] == keys[i - 1]);
    if (s->has_gaps) f->run &= (items)(valid > (element)i);
    const items longest = greater_key(f->run, f->longest);
    f->chosen[0] = pick((items)(longest == f->longest), f->chosen[0], keys[i]);
    f->longest = longest;
}

BO_INLINE void pass_for_median(const bo_selection *s, const items keys[], int64_t i, items valid, finding *f)
{
    if (s->has_gaps) {
        f->chosen[0] = pick((items)(valid > (element)(2 * i)), keys[i], f->chosen[0]);
        f->chosen[1] = pick((items)(valid >= (element)(2 * i)), keys[i], f->chosen[1]);
    } else {
        if (s->taps > 2 * i) f->chosen[0] = keys[i];
        f->chosen[1] = keys[i];
    }
}

/* Keys that are in registers need loops of a constant length. */
BO_INLINE finding find_in_sorted(const bo_selection *s, const items keys[], items valid, const int size)
{
    finding f = {{keys[0], keys[0]}, {0}, {0}};
    if (s->is_mode) {
        BO_UNROLL
        for (int i = 1; i < size; i++)
            if (i < s->taps) pass_for_mode(s, keys, i, valid, &f);
        for (int64_t i = 1; !size && i < s->taps; i++) pass_for_mode(s, keys, i, valid, &f);
    } else {
        BO_UNROLL
        for (int i = 1; i <= size / 2; i++)
            if (2 * i <= s->taps) pass_for_median(s, keys, i, valid, &f);
        for (int64_t i = s->has_gaps ? 1 : bo_max(1, s->taps / 2 - 1); !size && 2 * i <= s->taps; i++)
            pass_for_median(s, keys, i, valid, &f);
    }
    return f;
}

BO_INLINE items in_block_order(access from, items lanes)
{
    return from.has_pairs ? (items)reorder_unzipped((bytes)lanes) : lanes;
}

/* A vector of blocks of at most `size` taps, or with 0, of any number. */
BO_INLINE void select_vector(const bo_selection *s, access from, const char *values, const char *mask,
                             bo_selected to, int64_t at, items keys[], const int size)
{
    tally seen = {{0}, {0}};
    if (size) read_sorted(s, from, values, mask, 0, size, keys, &seen);
    for (int64_t first = 0; !size && first < s->taps; first += BO_SORTED_TAPS) {
        items some[BO_SORTED_TAPS];
        read_sorted(s, from, values, mask, first, BO_SORTED_TAPS, some, &seen);
        BO_UNROLL
        for (int i = 0; i < BO_SORTED_TAPS; i++) keys[first + i] = some[i];
    }
    for (int64_t i = 0; !size && i < from.blocks->exchange_count; i++)
        order_keys(&keys[from.blocks->exchanges[i][0]], &keys[from.blocks->exchanges[i][1]]);
    const items valid = (element)s->taps - seen.invalid;
    const finding f = find_in_sorted(s, keys, valid, size);
    const items is_missing =
        s->min_count > s->taps ? repeated((element)-1) : (items)(valid < (element)s->min_count);
    store_selected(s, to, at, in_block_order(from, f.chosen[0]), in_block_order(from, f.chosen[1]),
                   in_block_order(from, seen.has_nan), in_block_order(from, is_missing));
}

/* The last vector of a row steps back, if it would be partial. */
BO_INLINE void select_rows(const bo_selection s, const bo_small_blocks *b, bool has_pairs, bo_selected to,
                           const int size)
{
    items in_registers[BO_SORTED_TAPS], in_memory[BO_MOST_SMALL_TAPS + 1];
    const int64_t count = b->count, step = has_pairs ? 2 : 1, later_step = b->later_step;
    for (int64_t row = 0; row < b->rows; row++) {
        const char *values = b->values.data + row * b->values.row_pitch,
                   *mask = s.has_mask ? b->mask.data + row * b->mask.row_pitch : values;
        const char *later = bo_shifted(b->later.data, row * b->later.row_pitch);
        for (int64_t next = 0, first = row * b->result_pitch; next < count; next += ITEMS) {
            const int64_t at = bo_min(next, count - ITEMS);
            const access from = {b, has_pairs, bo_shifted(later, at * later_step)};
            select_vector(&s, from, values + at * step * ELEMENT_BYTES, mask + at * step, to, first + at,
                          size ? in_registers : in_memory, size);
        }
    }
}

/* With every option a constant, for the pyramids of labels, which are otherwise bound by memory. */
BO_INLINE void halve_labels(const bo_selection *s, const bo_small_blocks *b, bo_selected to, const int taps)
{
    const bo_selection plain = {.is_mode = true, .is_signed = s->is_signed, .taps = taps};
    if (b->has_pairs) select_rows(plain, b, true, to, taps);
    else select_rows(plain, b, false, to, taps);
}

static void sort_in_lanes(const bo_selection *s, const bo_small_blocks *b, bo_selected to)
{
    const bool has_plain_labels = s->is_mode && !s->has_gaps && !s->infinity && !s->is_bool;
    if (has_plain_labels && s->taps == 4) halve_labels(s, b, to, 4);
    else if (has_plain_labels && s->taps == 8) halve_labels(s, b, to, 8);
    else if (s->taps <= 4) select_rows(*s, b, b->has_pairs, to, 4);
    else if (s->taps <= BO_SORTED_TAPS) select_rows(*s, b, b->has_pairs, to, BO_SORTED_TAPS);
    else select_rows(*s, b, b->has_pairs, to, 0);
}

#endif
