/* The kernels of our operators on sequences. Their steps are a mask of bools, or lengths or offsets. */
#include "call.h"

enum { SEQUENCE_GRADIENT = 1, SEQUENCE_EXTREMUM = 2, SEQUENCE_END = 4 };

static outcome read_sequences(call *c, const integers *shape, bo_sequences *sequences, bo_dtype *taps)
{
    tensor steps;
    TRY(read_tensor(c, c->arguments[1], &steps));
    const bool is_mask = steps.t.dtype == BO_BOOL, is_ragged = shape->count == 2;
    REQUIRE(is_mask ? shape->count == 3 && has_shape(&steps, 2, shape->at)
                    : steps.t.dtype == BO_INT64 && steps.t.ndim == 1 && steps.size >= is_ragged,
            "the steps do not suit the input");
    for (int64_t axis = steps.t.ndim - 1, step = 1; axis >= 0 && steps.size; step *= steps.t.shape[axis--])
        REQUIRE(steps.t.shape[axis] == 1 || steps.steps[axis] == step, "the steps must be contiguous");
    /* An empty tensor has no address. */
    const void *data = steps.size ? steps.t.data : (void *)shape;
    *sequences = (bo_sequences){steps.t.shape[0] - is_ragged, is_mask || is_ragged ? NULL : data,
                                is_mask ? data : NULL, is_ragged ? data : NULL};
    TRY_LIBRARY(bo->check_sequences(sequences, shape->count, shape->at, taps));
    return DONE;
}

static bool is_empty(const bo_sequences *sequences, int64_t index, int64_t steps)
{
    if (sequences->mask) return !memchr(sequences->mask + index * steps, 1, (size_t)steps);
    return sequences->lengths ? !sequences->lengths[index]
                              : sequences->offsets[index] == sequences->offsets[index + 1];
}

static void index_winners(const bo_sequences *sequences, int64_t steps, const bo_tensor *taps,
                          int64_t *indices)
{
    for (int64_t index = 0, at = 0; index < sequences->count; index++) {
        const int64_t first = is_empty(sequences, index, steps) ? -1
                              : sequences->offsets              ? sequences->offsets[index]
                                                                : 0;
        for (const int64_t end = at + taps->shape[1]; at < end; at++)
            indices[at] = first + (taps->dtype == BO_UINT8    ? ((const uint8_t *)taps->data)[at]
                                   : taps->dtype == BO_UINT16 ? ((const uint16_t *)taps->data)[at]
                                                              : ((const uint32_t *)taps->data)[at]);
    }
}

/* The last argument chooses the mean over the sum, the maximum over the minimum, or the first step over the
 * last. */
static outcome own_sequences(call *c)
{
    const bool is_first = c->arguments[3], has_argmax = c->variant & (SEQUENCE_EXTREMUM | SEQUENCE_END);
    const bo_reduction reduction = c->variant & SEQUENCE_END ? (is_first ? BO_FIRST : BO_LAST)
                                   : has_argmax              ? (is_first ? BO_MAX : BO_MIN)
                                                             : (is_first ? BO_MEAN : BO_SUM);
    integers shape;
    bo_sequences sequences;
    tensor x, y, indices;
    TRY(read_tensor(c, c->arguments[0], &x));
    TRY(read_integers(c, c->arguments[2], &shape));
    REQUIRE(is_float(&x), "sequences must hold floats");
    bo_tensor taps = {.ndim = 2};
    TRY(read_sequences(c, &shape, &sequences, &taps.dtype));
    if (c->variant & SEQUENCE_GRADIENT) {
        TRY(allocate_dense(c, x.t.dtype, shape.count, shape.at, false, &y));
        TRY_LIBRARY(bo->pool_sequences_backward(&sequences, reduction, &x.t, NULL, &y.t, &torch_threads));
        return give(c, y.source);
    }
    REQUIRE(has_shape(&x, shape.count, shape.at), "the input does not have the shape that was given");
    TRY(allocate_dense(c, x.t.dtype, 2, (int64_t[]){sequences.count, shape.at[shape.count - 1]}, false, &y));
    int64_t strides[2];
    if (has_argmax) {
        TRY(allocate_dense(c, BO_INT64, 2, y.t.shape, false, &indices));
        taps.shape = y.t.shape;
        taps.strides = strides;
        bo->lay_out(&(bo_ranking){0}, &taps, strides);
        taps.data = c->scratch = malloc((size_t)(y.size * strides[1] + 1));
        REQUIRE(c->scratch, "no memory for an argmax");
    }
    TRY_LIBRARY(bo->pool_sequences(&sequences, &(bo_pooling){.reduction = reduction}, &x.t, &y.t,
                                   has_argmax ? &taps : NULL, &torch_threads));
    give(c, y.source);
    if (!has_argmax) return DONE;
    index_winners(&sequences, shape.at[1], &taps, indices.t.data);
    return give(c, indices.source);
}
