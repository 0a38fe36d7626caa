/* The arithmetic of one axis: which inputs a window holds, and which windows hold an input. */
#ifndef BO_POOL_AXIS_H
#define BO_POOL_AXIS_H

#include "base/common.h"

/* Source positions along one axis: `count` of them from `first`, at the axis's tap step. */
typedef struct {
    int64_t first, count;
    int64_t skipped; /* taps of a window that lie in the leading padding */
} bo_taps;

/* `outputs` windows that lie end to end. */
BO_INLINE bo_axis abutting_axis(int64_t outputs, int64_t kernel)
{
    return (bo_axis){outputs * kernel, outputs, kernel, kernel, 1, 0, 0, false};
}

BO_INLINE bool same_axis(const bo_axis *a, const bo_axis *b)
{
    return a->size == b->size && a->outputs == b->outputs && a->kernel == b->kernel &&
           a->stride == b->stride && a->dilation == b->dilation && a->before == b->before &&
           a->after == b->after && a->adaptive == b->adaptive;
}

BO_INLINE int64_t window_extent(const bo_axis *axis) { return (axis->kernel - 1) * axis->dilation + 1; }

BO_INLINE int64_t window_taps(const bo_axis axes[3])
{
    return axes[0].kernel * axes[1].kernel * axes[2].kernel;
}

/* Whether each output is the input at its own place. */
BO_INLINE bool is_unpooled(const bo_axis *axis)
{
    return axis->kernel == 1 && axis->stride == 1 && axis->size == axis->outputs && !axis->adaptive;
}

/* Padding included, so these may lie outside the input. */
BO_INLINE int64_t window_start(const bo_axis *axis, int64_t output)
{
    return axis->adaptive ? bo_div(output * axis->size, axis->outputs) : output * axis->stride - axis->before;
}

BO_INLINE int64_t window_end(const bo_axis *axis, int64_t output)
{
    return axis->adaptive ? bo_ceil_div((output + 1) * axis->size, axis->outputs)
                          : window_start(axis, output) + window_extent(axis);
}

BO_INLINE bo_taps window_of(const bo_axis *axis, int64_t output)
{
    int64_t start = window_start(axis, output), end = bo_min(window_end(axis, output), axis->size);
    int64_t skipped = start < 0 ? bo_ceil_div(-start, axis->dilation) : 0;
    int64_t first = start + skipped * axis->dilation;
    if (first >= end) return (bo_taps){0, 0, 0};
    return (bo_taps){first, bo_ceil_div(end - first, axis->dilation), skipped};
}

/* This axis's factor of a window's divisor. What overhangs the padding never counts. */
BO_INLINE int64_t window_divisor(const bo_axis *axis, int64_t output, bool counts_padding)
{
    if (!counts_padding) return window_of(axis, output).count;
    int64_t end = bo_min(window_end(axis, output), axis->size + axis->after);
    return bo_ceil_div(bo_max(0, end - window_start(axis, output)), axis->dilation);
}

/* The windows that hold no padding, unless the axis is adaptive. */
BO_INLINE bo_span whole_windows(const bo_axis *axis)
{
    const int64_t last_start = axis->size + axis->before - window_extent(axis);
    return (bo_span){bo_ceil_div(axis->before, axis->stride),
                     last_start < 0 ? 0 : bo_min(axis->outputs, bo_div(last_start, axis->stride) + 1)};
}

BO_INLINE bool have_one_divisor(const bo_axis axes[3], bool counts_padding)
{
    bool are_alike = true;
    for (const bo_axis *axis = axes; axis < axes + 3; axis++)
        are_alike &= !axis->adaptive && window_divisor(axis, 0, counts_padding) == axis->kernel &&
                     window_divisor(axis, axis->outputs - 1, counts_padding) == axis->kernel;
    return are_alike;
}

BO_INLINE int64_t common_divisor(int64_t a, int64_t b)
{
    while (b > 1) {
        int64_t rest = a - bo_div(a, b) * b;
        a = b;
        b = rest;
    }
    return b ? 1 : a;
}

/* The distance between the windows that hold one input. */
BO_INLINE int64_t cover_step(const bo_axis *axis)
{
    return bo_div(axis->dilation, common_divisor(axis->stride, axis->dilation));
}

/* The most windows along an axis that hold one input. */
BO_INLINE int64_t most_windows_over(const bo_axis *axis)
{
    if (axis->adaptive) return bo_min(axis->outputs, bo_ceil_div(axis->outputs, axis->size) + 1);
    return bo_min(axis->outputs, bo_ceil_div(window_extent(axis), axis->stride * cover_step(axis)));
}

/* The windows that start at or before input `last` and end after input `first`. */
BO_INLINE bo_taps windows_over(const bo_axis *axis, int64_t first, int64_t last)
{
    int64_t begin, end;
    if (axis->adaptive) {
        begin = bo_div(first * axis->outputs, axis->size);
        end = bo_ceil_div((last + 1) * axis->outputs, axis->size);
    } else {
        int64_t past = first + axis->before - window_extent(axis);
        begin = past < 0 ? 0 : bo_div(past, axis->stride) + 1;
        end = bo_min(axis->outputs, bo_div(last + axis->before, axis->stride) + 1);
    }
    return (bo_taps){begin, bo_max(0, end - begin), 0};
}

/* The windows that have `input` as a tap. */
BO_INLINE bo_taps cover_of(const bo_axis *axis, int64_t input)
{
    bo_taps near = windows_over(axis, input, input);
    if (axis->dilation == 1 || near.count == 0) return near;
    int64_t last = near.first + near.count - 1, padded = input + axis->before;
    for (int64_t tap = bo_div(padded - near.first * axis->stride, axis->dilation); tap >= 0; tap--) {
        int64_t start = padded - tap * axis->dilation, output = bo_div(start, axis->stride);
        if (output > last) break;
        if (output * axis->stride == start)
            return (bo_taps){output, bo_div(last - output, cover_step(axis)) + 1, 0};
    }
    return (bo_taps){0, 0, 0};
}

#endif
