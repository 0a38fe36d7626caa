/* Large blocks: one at a time, by partitions around pivots as in quicksort. A median follows one side, in
   linear time. A mode follows both, but not where they have fewer keys than the best so far. */
#ifndef BO_SELECT_PARTITION_H
#define BO_SELECT_PARTITION_H

#include "runtime/shares.h"
#include "select/keys.h"

enum { KEYS_BETWEEN_STOPS = 1 << 16 };

/* `count` keys, and as much spare memory. What lies after either is free too. */
typedef struct {
    real *keys, *spare;
    int64_t count;
} key_range;

BO_INLINE uint64_t live_lanes(int64_t count) { return (1u << bo_min(count, LANES)) - 1; }

/* The median of three keys from scattered places, so that no common order of the keys is slow. */
BO_INLINE real pivot_in(key_range range, uint64_t *seed)
{
    __extension__ typedef unsigned __int128 wide;
    int64_t drawn[3];
    for (int i = 0; i < 3; i++) {
        *seed = *seed * 6364136223846793005u + 1442695040888963407u;
        drawn[i] = range.keys[(wide)*seed * (uint64_t)range.count >> 64];
    }
    return (real)bo_max(bo_min(drawn[0], drawn[1]), bo_min(bo_max(drawn[0], drawn[1]), drawn[2]));
}

/* The keys below the pivot stay at the start, and those above it go to the spare memory. If the call is
   interrupted, both sides are empty. */
BO_NOINLINE void partition(key_range range, real pivot, key_range *below, key_range *above)
{
    int64_t low = 0, high = 0;
    for (int64_t i = 0; i < range.count; i += LANES) {
        if (BO_RARELY(i % KEYS_BETWEEN_STOPS == KEYS_BETWEEN_STOPS - LANES) &&
            bo_should_stop(KEYS_BETWEEN_STOPS * sizeof(real))) {
            low = high = 0;
            break;
        }
        const vec keys = load_reals(range.keys + i);
        const uint64_t live = live_lanes(range.count - i),
                       are_below = mask_bits(less(keys, splat(pivot))) & live,
                       are_above = mask_bits(less(splat(pivot), keys)) & live;
        store_compressed(range.keys + low, keys, are_below);
        store_compressed(range.spare + high, keys, are_above);
        low += __builtin_popcountll(are_below);
        high += __builtin_popcountll(are_above);
    }
    *below = (key_range){range.keys, range.spare, low};
    *above = (key_range){range.spare, range.keys, high};
}

BO_INLINE real least_key(key_range range, real bound)
{
    vec least = splat(bound);
    int64_t i = 0;
    for (; i + LANES <= range.count; i += LANES) least = ~maximum(~least, ~load_reals(range.keys + i));
    for (; i < range.count; i++) bound = (real)bo_min(bound, range.keys[i]);
    for (i = 0; i < LANES; i++) bound = (real)bo_min(bound, least[i]);
    return bound;
}

BO_INLINE void find_middle(key_range range, int64_t valid, real middle[2])
{
    uint64_t seed = 0;
    real ceiling = (real)LAST_KEY; /* the least key above the range */
    for (int64_t rank = (valid - 1) / 2;;) {
        key_range below, above;
        const real pivot = pivot_in(range, &seed);
        partition(range, pivot, &below, &above);
        const int64_t not_above = range.count - above.count;
        if (rank < below.count) range = below, ceiling = pivot;
        else if (rank >= not_above) range = above, rank -= not_above;
        else {
            middle[0] = pivot;
            middle[1] = valid % 2 || rank + 1 < not_above ? pivot : least_key(above, ceiling);
            return;
        }
    }
}

typedef struct {
    real key;
    int64_t count, invalid;
    uint64_t seed;
} mode_search;

BO_INLINE void consider(mode_search *best, real key, int64_t count)
{
    if (key == (real)LAST_KEY) count -= best->invalid;
    if (count > best->count || (count == best->count && key < best->key))
        best->key = key, best->count = count;
}

static void find_mode(key_range range, mode_search *best)
{
    while (range.count > LANES && range.count >= best->count) {
        key_range below, above;
        const real pivot = pivot_in(range, &best->seed);
        partition(range, pivot, &below, &above);
        consider(best, pivot, range.count - below.count - above.count);
        /* The smaller side goes first, which bounds the depth. Its spare memory starts after the other side.
         */
        key_range smaller = below.count < above.count ? below : above;
        range = below.count < above.count ? above : below;
        smaller.spare += range.count;
        find_mode(smaller, best);
    }
    const vec keys = load_reals(range.keys);
    for (int64_t i = 0; i < range.count && range.count >= best->count; i++)
        consider(
            best, range.keys[i],
            __builtin_popcountll(mask_bits(equal(keys, splat(range.keys[i]))) & live_lanes(range.count)));
}

/* Writes a block's keys, and returns how many of them are invalid. */
BO_INLINE int64_t write_keys(const bo_selection *s, const char *values, const char *mask, real *keys,
                             bool *has_nan)
{
    int64_t invalid_bytes = 0;
    uint64_t nan_bytes = 0;
    for (int64_t i = 0; i < s->taps; i += ITEMS) {
        tally seen = {{0}, {0}};
        const items some = read_keys(s, load_items_at(values + i * ELEMENT_BYTES),
                                     s->has_mask ? load_mask_at(mask + i) : (items){0}, &seen);
        const uint64_t live = ~0ull >> (64 - bo_min(s->taps - i, ITEMS) * ELEMENT_BYTES);
        if (s->has_gaps) invalid_bytes += __builtin_popcountll(nonzero_bytes((bytes)seen.invalid) & live);
        if (has_floats(s)) nan_bytes |= nonzero_bytes((bytes)seen.has_nan) & live;
        BO_UNROLL
        for (int lane = 0; lane < ITEMS; lane += LANES)
            store_reals(keys + i + lane, load((const element *)&some + lane, LANES));
    }
    *has_nan = nan_bytes;
    return invalid_bytes;
}

static void select_by_partitions(const bo_selection *selection, const bo_large_blocks *blocks,
                                 bo_selected results)
{
    const bo_selection s = *selection;
    const key_range all = {blocks->keys, blocks->spare, s.taps};
    for (int64_t i = 0; i < blocks->count; i++) {
        bool has_nan;
        const int64_t invalid = write_keys(&s, blocks->values + i * s.taps * ELEMENT_BYTES,
                                           blocks->mask + i * s.taps, all.keys, &has_nan);
        const bool is_missing = s.taps - invalid < s.min_count;
        real chosen[2] = {0, 0};
        if (!is_missing && !has_nan && s.is_mode) {
            mode_search best = {.invalid = invalid};
            find_mode(all, &best);
            chosen[0] = best.key;
        } else if (!is_missing && !has_nan) {
            find_middle(all, s.taps - invalid, chosen);
        }
        store_selected(&s, results, i, repeated((element)chosen[0]), repeated((element)chosen[1]),
                       repeated((element)-has_nan), repeated((element)-is_missing));
    }
}

#endif
