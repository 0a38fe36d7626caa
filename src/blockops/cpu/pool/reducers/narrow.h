/* Reducers of 8-bit and 16-bit integers in lanes no wider than they need. Their identity is 0. */
#ifndef BO_POOL_NARROW_H
#define BO_POOL_NARROW_H

#include "pool/reducers/integer_store.h"

#if defined(BO_DTYPE_int8)
typedef uint16_t doubled;
#else
typedef uint32_t doubled;
#endif
typedef VECTOR_OF(element) elements;
typedef VECTOR_OF(doubled) doubled_lanes;

typedef struct {
    int lane_bytes;
    /* `flip` has the plan's order_flip wherever `value` has an element. */
    bytes (*load)(bytes value, bytes flip);
    bytes (*combine)(bytes a, bytes b);
    /* `count` results, which have one divisor, from a buffer that has a vector to spare. */
    void (*store)(const bo_pass *pass, int64_t at, const char *lanes, int64_t count, int64_t divisor);
} narrow_reducer;

BO_INLINE bytes flips(const bo_plan *plan, const int lane_bytes)
{
    const element flip = (element)plan->order_flip;
    return lane_bytes == ELEMENT_BYTES ? (bytes)(flip + (elements){0}) : (bytes)(flip + (doubled_lanes){0});
}

BO_INLINE void store_bytes(void *dst, bytes value, int64_t left, const int whole)
{
    if (left >= whole) store_low(dst, value, whole);
    else store_some(dst, value, left);
}

BO_INLINE bytes flipped(bytes value, bytes flip) { return value ^ flip; }
BO_INLINE bytes greater_element(bytes a, bytes b) { return narrow_maximum(a, b, ELEMENT_BYTES); }

static void store_extrema(const bo_pass *pass, int64_t at, const char *lanes, int64_t count,
                          int64_t divisor BO_UNUSED)
{
    const bytes flip = flips(pass->plan, ELEMENT_BYTES);
    char *const dst = (char *)pass->dst + at * ELEMENT_BYTES;
    for (int64_t i = 0, end = count * ELEMENT_BYTES; i < end; i += VECTOR_BYTES)
        store_bytes(dst + i, load_low(lanes + i, VECTOR_BYTES) ^ flip, end - i, VECTOR_BYTES);
}

BO_INLINE bytes sign_extended(bytes value, bytes flip)
{
    return (bytes)((doubled_lanes)(value ^ flip) - (doubled_lanes)flip);
}

BO_INLINE bytes add_doubled(bytes a, bytes b) { return (bytes)((doubled_lanes)a + (doubled_lanes)b); }

static void store_sums(const bo_pass *pass, int64_t at, const char *lanes, int64_t count, int64_t divisor)
{
    const bo_plan *plan = pass->plan;
    const bool is_shift = plan->result_dtype == plan->dtype && divisor > 1 && !(divisor & (divisor - 1)) &&
                          divisor <= (element)-1;
    if (is_shift) {
        const int shift = __builtin_ctzll((uint64_t)divisor);
        const doubled nearly_half = (doubled)(divisor / 2 - 1);
        char *const dst = (char *)pass->dst + at * ELEMENT_BYTES;
        for (int64_t i = 0, end = count * ELEMENT_BYTES; i < end; i += VECTOR_BYTES / 2) {
            const doubled_lanes sum = (doubled_lanes)load_low(lanes + 2 * i, VECTOR_BYTES);
            const doubled_lanes mean = (sum + nearly_half + (sum >> shift & 1)) >> shift & (element)-1;
            store_bytes(dst + i, narrow_lanes((bytes)mean, sizeof(doubled), ELEMENT_BYTES), end - i,
                        VECTOR_BYTES / 2);
        }
        return;
    }
    const lane_int sign = ELEMENT_BYTES == 1 ? (lane_int)plan->order_flip << 8 : 0;
    for (int64_t i = 0; i < count; i += LANES) {
        const bytes loaded = load_low(lanes + i * sizeof(doubled), LANES * sizeof(doubled));
        const vec sum = ((vec)widen_lanes(loaded, sizeof(doubled), REAL_BYTES) ^ sign) - sign;
        store_any_total(plan, pass->dst, at + i, sum, sum >> (WORD_BITS - 1), splat((real)divisor),
                        bo_min(LANES, count - i));
    }
}

static const narrow_reducer narrow_max = {ELEMENT_BYTES, flipped, greater_element, store_extrema};
static const narrow_reducer narrow_sum = {sizeof(doubled), sign_extended, add_doubled, store_sums};

#endif
