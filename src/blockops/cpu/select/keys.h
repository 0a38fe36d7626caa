/* Keys: integers of the input's width that have the order of its values. One kernel then serves every dtype
   of that width. Narrow keys are unsigned and wide ones signed, as each has a maximum on every target. */
#ifndef BO_SELECT_KEYS_H
#define BO_SELECT_KEYS_H

#include "select/job.h"
#include "simd/elements.h"

typedef VECTOR_OF(element) items;

enum { ITEMS = VECTOR_BYTES / ELEMENT_BYTES, HAS_NARROW_KEYS = ELEMENT_BYTES < REAL_BYTES };
#define SIGN_BIT ((element)((element) - 1 / 2 + 1))
#define LAST_KEY ((element) ~(HAS_NARROW_KEYS ? 0u : SIGN_BIT))

BO_INLINE items repeated(element value) { return value + (items){0}; }
BO_INLINE items pick(items where, items chosen, items other) { return other ^ ((chosen ^ other) & where); }
BO_INLINE items load_items_at(const char *src) { return (items)load_low(src, VECTOR_BYTES); }
BO_INLINE items load_mask_at(const char *src)
{
    return (items)widen_lanes(load_low(src, ITEMS), 1, ELEMENT_BYTES);
}

BO_INLINE items greater_key(items a, items b)
{
    return HAS_NARROW_KEYS ? (items)narrow_maximum((bytes)a, (bytes)b, ELEMENT_BYTES)
                           : (items)maximum((vec)a, (vec)b);
}

BO_INLINE bool has_floats(const bo_selection *s) { return ELEMENT_BYTES > 1 && s->infinity; }
BO_INLINE element key_flip(const bo_selection *s) { return s->is_signed == HAS_NARROW_KEYS ? SIGN_BIT : 0; }

/* Between a sign with a magnitude and two's complement, either way. Both zeros become 0. */
BO_INLINE items other_signed_form(items bits)
{
    return pick((items)((bits & SIGN_BIT) != 0), SIGN_BIT - bits, bits);
}

BO_INLINE items keys_of(const bo_selection *s, items bits)
{
    if (ELEMENT_BYTES == 1 && s->is_bool) return (items)(bits != 0) & 1;
    return (has_floats(s) ? other_signed_form(bits) : bits) ^ key_flip(s);
}

/* What is known of the values in each lane, as a mask or a count. */
typedef struct {
    items has_nan, invalid;
} tally;

/* An invalid element gets the last key, so it sorts behind the valid ones. */
BO_INLINE items read_keys(const bo_selection *s, items bits, items mask, tally *seen)
{
    items keys = keys_of(s, bits), is_invalid = {0};
    if (s->has_gaps) {
        const items is_nodata =
            (items)(keys == keys_of(s, repeated((element)s->nodata))) & (element)-s->has_nodata;
        is_invalid = (items)(mask != 0) | is_nodata;
    }
    if (has_floats(s)) {
        const items is_nan = (items)((bits & (element)~SIGN_BIT) > (element)s->infinity);
        if (s->skips_nan) is_invalid |= is_nan;
        else seen->has_nan |= is_nan & ~is_invalid;
    }
    if (!s->has_gaps) return keys;
    seen->invalid -= is_invalid;
    return pick(is_invalid, repeated(LAST_KEY), keys);
}

BO_INLINE void store_values(const bo_selection *s, char *dst, items keys, items has_nan, items is_missing)
{
    items bits = keys ^ key_flip(s);
    if (has_floats(s))
        bits = pick(has_nan, repeated((element)(s->infinity | s->infinity >> 1)), other_signed_form(bits));
    if (s->has_gaps) bits = pick(is_missing, repeated((element)s->missing), bits);
    store_low(dst, (bytes)bits, VECTOR_BYTES);
}

/* Stores a vector of results from number `at`. A mode is in `lower`. */
BO_INLINE void store_selected(const bo_selection *s, bo_selected to, int64_t at, items lower, items upper,
                              items has_nan, items is_missing)
{
    if (s->keeps_both) {
        store_values(s, to.upper + at * ELEMENT_BYTES, upper, has_nan, is_missing);
    } else if (!s->is_mode) {
        /* The mean, rounded half to even. A key is odd if its value is. */
        const items gap = upper - lower, floor = lower + (gap >> 1);
        lower = floor + (gap & floor & 1);
    }
    store_values(s, to.lower + at * ELEMENT_BYTES, lower, has_nan, is_missing);
    if (s->has_gaps)
        store_low(to.is_missing + at, narrow_lanes((bytes)(is_missing & 1), ELEMENT_BYTES, 1), ITEMS);
}

#endif
