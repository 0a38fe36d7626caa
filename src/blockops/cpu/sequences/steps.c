#include "sequences/steps.h"

bo_span bo_next_run(const bo_sequence *sequence, bo_span among)
{
    const uint8_t *mask = sequence->mask;
    const int64_t begin = bo_max(among.begin, sequence->first), end = bo_min(among.end, sequence->end);
    const uint8_t *start = mask && begin < end ? memchr(mask + begin, 1, (size_t)(end - begin)) : NULL;
    if (!start) return mask || begin >= end ? (bo_span){among.end, among.end} : (bo_span){begin, end};
    const uint8_t *stop = memchr(start, 0, (size_t)(mask + end - start));
    return (bo_span){start - mask, stop ? stop - mask : end};
}

bo_sequence bo_sequence_at(const bo_sequences *sequences, int64_t index, int64_t steps)
{
    if (!sequences->mask) {
        const int64_t *offsets = sequences->offsets;
        const int64_t length = offsets ? offsets[index + 1] - offsets[index] : sequences->lengths[index];
        return (bo_sequence){0, length, length, NULL};
    }
    const bo_sequence padded = {0, steps, 0, sequences->mask + index * steps};
    bo_sequence found = {0};
    for (bo_span run = {0}; (run = bo_next_run(&padded, (bo_span){run.end, steps})).begin < steps;) {
        if (found.count) found.mask = padded.mask;
        else found.first = run.begin;
        found.end = run.end;
        found.count += run.end - run.begin;
    }
    return found;
}

static bo_status check_offsets(const int64_t *offsets, int64_t count, int64_t total, int64_t *longest)
{
    BO_REQUIRE(offsets[0] == 0, "offsets[0] must be 0, got %lld", BO_LONG(offsets[0]));
    for (int64_t i = 1; i <= count; i++) {
        BO_REQUIRE(offsets[i] >= offsets[i - 1], "offsets[%lld] is %lld, less than the %lld before it",
                   BO_LONG(i), BO_LONG(offsets[i]), BO_LONG(offsets[i - 1]));
        BO_REQUIRE(offsets[i] <= total, "offsets[%lld] is %lld, but the input has %lld steps", BO_LONG(i),
                   BO_LONG(offsets[i]), BO_LONG(total));
        *longest = bo_max(*longest, offsets[i] - offsets[i - 1]);
    }
    BO_REQUIRE(offsets[count] == total,
               "offsets[%lld], the last, is %lld, but must be the input's %lld steps", BO_LONG(count),
               BO_LONG(offsets[count]), BO_LONG(total));
    return BO_OK;
}

bo_status bo_check_sequences(const bo_sequences *sequences, int32_t ndim, const int64_t *shape,
                             bo_dtype *argmax_dtype)
{
    const int64_t *lengths = sequences->lengths, count = sequences->count;
    int64_t longest = 0;
    BO_ASSERT(!!lengths + !!sequences->mask + !!sequences->offsets == 1 && count >= 0);
    BO_TRY(bo_check_shape("the input", ndim, shape));
    if (sequences->offsets) {
        BO_REQUIRE(ndim == 2, "with offsets the input must have shape (total, features), got %s",
                   bo_show_shape(ndim, shape).text);
        BO_TRY(check_offsets(sequences->offsets, count, shape[0], &longest));
    } else {
        const char *name = lengths ? "lengths" : "a mask";
        BO_REQUIRE(ndim == 3, "with %s the input must have shape (batch, time, features), got %s", name,
                   bo_show_shape(ndim, shape).text);
        BO_REQUIRE(count == shape[0], "the input of shape %s has %lld sequences, but got %s for %lld",
                   bo_show_shape(ndim, shape).text, BO_LONG(shape[0]), name, BO_LONG(count));
        longest = shape[1];
    }
    for (int64_t i = 0; lengths && i < count; i++)
        BO_REQUIRE(0 <= lengths[i] && lengths[i] <= longest,
                   "lengths[%lld] is %lld, which is out of range: 0 to %lld", BO_LONG(i), BO_LONG(lengths[i]),
                   BO_LONG(longest));
    BO_REQUIRE(longest <= BO_MAX_ARGMAX_TAPS, "a sequence of %lld steps is too long: the limit is %lld",
               BO_LONG(longest), BO_LONG(BO_MAX_ARGMAX_TAPS));
    return bo_dtype_for_taps(longest, argmax_dtype);
}
