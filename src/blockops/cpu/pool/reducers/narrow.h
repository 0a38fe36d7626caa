/* Reducers of 8-bit and 16-bit integers in lanes no wider than they need. Their identity is 0. */
#ifndef BO_POOL_NARROW_H
#define BO_POOL_NARROW_H

#include "pool/reducers/integer_store.h"

#if defined(BO_DTYPE_int8)
typedef uint16_t doubled;
#else
typedef uint32_t doubled;
#endif

enum { RESULTS_AHEAD = 1024 };

typedef VECTOR_OF(element) elements;
typedef VECTOR_OF(doubled) doubled_lanes;

typedef struct {
    int lane_bytes;
    /* `flip` has the plan's order_flip wherever `value` has an element. */
    bytes (*load)(bytes value, bytes flip);
    bytes (*combine)(bytes a, bytes b);
    /* The results, in the same lanes, for a divisor that `shift_for` has a shift for. */
    bytes (*finish)(bytes lanes, bytes flip, int shift);
    int (*shift_for)(const bo_plan *plan, int64_t divisor); /* or -1 */
    /* For any other: `count` results with that divisor, from a buffer that has a vector to spare. */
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

BO_INLINE bytes unflipped(bytes lanes, bytes flip, int shift BO_UNUSED) { return lanes ^ flip; }
static int no_shift(const bo_plan *plan BO_UNUSED, int64_t divisor BO_UNUSED) { return 0; }

BO_INLINE bytes sign_extended(bytes value, bytes flip)
{
    return (bytes)((doubled_lanes)(value ^ flip) - (doubled_lanes)flip);
}

BO_INLINE bytes add_doubled(bytes a, bytes b) { return (bytes)((doubled_lanes)a + (doubled_lanes)b); }

/* Only the low half is kept, so the sign makes no difference. */
BO_INLINE bytes rounded_mean(bytes lanes, bytes flip BO_UNUSED, int shift)
{
    const doubled_lanes sum = (doubled_lanes)lanes;
    return (bytes)((sum + (doubled)((1 << (shift - 1)) - 1) + (sum >> shift & 1)) >> shift & (element)-1);
}

static int shift_for_mean(const bo_plan *plan, int64_t divisor)
{
    const bool is_shift = plan->result_dtype == plan->dtype && divisor > 1 && !(divisor & (divisor - 1));
    return is_shift && divisor <= (element)-1 ? __builtin_ctzll((uint64_t)divisor) : -1;
}

static void store_sums(const bo_pass *pass, int64_t at, const char *lanes, int64_t count, int64_t divisor)
{
    const bo_plan *plan = pass->plan;
    const lane_int sign = ELEMENT_BYTES == 1 ? (lane_int)plan->order_flip << 8 : 0;
    for (int64_t i = 0; i < count; i += LANES) {
        const bytes loaded = load_low(lanes + i * sizeof(doubled), LANES * sizeof(doubled));
        const vec sum = ((vec)widen_lanes(loaded, sizeof(doubled), REAL_BYTES) ^ sign) - sign;
        store_any_total(plan, pass->dst, at + i, sum, sum >> (WORD_BITS - 1), splat((real)divisor),
                        bo_min(LANES, count - i));
    }
}

static const narrow_reducer narrow_max = {ELEMENT_BYTES, flipped, greater_element, unflipped, no_shift, NULL};
static const narrow_reducer narrow_sum = {sizeof(doubled), sign_extended,  add_doubled,
                                          rounded_mean,    shift_for_mean, store_sums};

#endif
