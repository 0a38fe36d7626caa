/* The kernels of our pooling operators, which take their tensors and then the fields of a `Windows`. */
#ifndef BO_TORCH_POOLING_H
#define BO_TORCH_POOLING_H

#include "argmax.h"

/* The minimum is a MAXIMUM that is REVERSED, and has the same argmax and gradient. */
enum { MAXIMUM = 1, ADAPTIVE = 2, BACKWARD = 4, VOLUMES = 8, INDICES = 16, REVERSED = 32 };
enum { SHAPE, OUTPUTS, CHANNELS_LAST, KERNEL, STRIDE, PADDING, DILATION, CEIL_MODE, COUNTS_PADDING, DIVISOR };

/* `is_adaptive` is how they were asked for. The geometry may have found them regular. */
static outcome read_own_windows(call *c, const value *fields, bo_geometry *geometry, bool *is_adaptive)
{
    integers list[DILATION + 1];
    bo_window windows[BO_MAX_POOLED_AXES];
    for (int field = 0; field <= DILATION; field++)
        if (field != CHANNELS_LAST) TRY(read_integers(c, fields[field], &list[field]));
    const int32_t ndim = list[SHAPE].count, rank = list[OUTPUTS].count, pads = list[PADDING].count;
    const bo_pooled_shape input = {
        .ndim = ndim, .first_axis = ndim - rank, .rank = rank, .shape = list[SHAPE].at};
    REQUIRE(rank >= 1 && rank <= BO_MAX_POOLED_AXES && ndim > rank, "windows pool one to three axes");
    *is_adaptive = !list[KERNEL].count;
    if (*is_adaptive) return library_outcome(c, bo->adaptive_geometry(geometry, input, list[OUTPUTS].at));
    REQUIRE(list[KERNEL].count == rank && list[STRIDE].count == rank && list[DILATION].count == rank &&
                (pads == rank || pads == 2 * rank),
            "windows need an entry for each pooled axis");
    for (int axis = 0; axis < rank; axis++)
        windows[axis] = (bo_window){.kernel = list[KERNEL].at[axis],
                                    .stride = list[STRIDE].at[axis],
                                    .dilation = list[DILATION].at[axis],
                                    .before = list[PADDING].at[axis],
                                    .after = list[PADDING].at[pads - rank + axis],
                                    .ceil_mode = fields[CEIL_MODE]};
    return library_outcome(c, bo->window_geometry(geometry, input, windows));
}

static outcome own_pool(call *c)
{
    const bool is_backward = c->variant & BACKWARD, is_maximum = c->variant & MAXIMUM;
    const value *fields = c->arguments + 1 + (is_backward && is_maximum);
    const bool channels_last = fields[CHANNELS_LAST];
    const bo_reduction extremum = c->variant & REVERSED ? BO_MIN : BO_MAX;
    const bo_pooling pooling = {.reduction = is_maximum ? extremum : BO_MEAN,
                                .counts_padding = fields[COUNTS_PADDING],
                                .divisor = (double)(int64_t)fields[DIVISOR]};
    bo_geometry geometry;
    tensor x, result, argmax;
    bool is_adaptive;
    TRY(read_own_windows(c, fields, &geometry, &is_adaptive));
    TRY(read_tensor(c, c->arguments[0], &x));
    TRY(allocate_dense(c, c->variant & INDICES ? BO_INT64 : x.t.dtype, geometry.ndim,
                       is_backward ? geometry.input_shape : geometry.output_shape, channels_last, &result));
    give(c, result.source);
    const bo_tensor *taps = is_maximum ? &argmax.t : NULL;
    if (c->variant & INDICES) {
        TRY(view_argmax(c, &geometry, channels_last, &x));
        TRY_LIBRARY(bo->flat_indices(&geometry, &x.t, &result.t, &torch_threads));
    } else if (is_backward) {
        if (is_maximum) {
            TRY(read_tensor(c, c->arguments[1], &argmax));
            TRY(view_argmax(c, &geometry, channels_last, &argmax));
        }
        TRY_LIBRARY(bo->pool_backward(&geometry, &pooling, &x.t, taps, &result.t, &torch_threads));
    } else {
        if (is_maximum) {
            TRY(allocate_argmax(c, &geometry, is_adaptive, channels_last, result.size, &argmax));
            give(c, argmax.source);
        }
        TRY_LIBRARY(bo->pool(&geometry, &pooling, &x.t, &result.t, taps, &torch_threads));
    }
    return DONE;
}

#endif
