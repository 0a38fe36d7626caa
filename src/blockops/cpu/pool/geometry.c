/* Turns what a user asks for into the windows along each axis, and checks them. */
#include "base/tensor.h"
#include "pool/axis.h"

#include <stdio.h>

/* Arguments may be near 2**63, so they are multiplied in this until they are known to be small. */
__extension__ typedef __int128 wide;

/* The least n for which n * step % period is from `low` to `high`, or -1. Both are above 0 and below
   `period`. If no
   multiple of `step` lies between them, the number of laps solves the same problem modulo `step`. */
static int64_t first_within(int64_t step, int64_t period, int64_t low, int64_t high)
{
    if (step == 0) return -1;
    if (bo_ceil_div(low, step) * step <= high) return bo_ceil_div(low, step);
    const int64_t laps = first_within(period % step, step, step - high % step, step - low % step);
    return laps < 0 ? -1 : (int64_t)(((wide)period * laps + low + step - 1) / step);
}

/* The first window that holds only padding, or -1. */
static int64_t window_without_input(const bo_axis *axis)
{
    if (axis->size == 0 || window_extent(axis) <= axis->before) return 0;
    if ((axis->outputs - 1) * axis->stride >= axis->before + axis->size) return axis->outputs - 1;
    if (axis->dilation <= axis->size) return -1;
    /* Taps can step over the input. A window's phase is where its first tap past the padding would lie. */
    const int64_t period = axis->dilation, phase = (period - axis->before % period) % period;
    if (phase >= axis->size) return 0;
    const int64_t first = first_within(axis->stride % period, period, axis->size - phase, period - 1 - phase);
    return first < axis->outputs ? first : -1;
}

static bo_text show_window(const bo_window *window, wide before, wide after)
{
    bo_text shown;
    snprintf(shown.text, sizeof shown.text,
             "kernel_size %lld, stride %lld, padding (%.0f, %.0f), dilation %lld", BO_LONG(window->kernel),
             BO_LONG(window->stride), (double)before, (double)after, BO_LONG(window->dilation));
    return shown;
}

static bo_status window_axis(bo_axis *axis, int index, int64_t size, const bo_window *window)
{
    const int64_t kernel = window->kernel, stride = window->stride;
    wide before = window->before, after = window->after;
    BO_ASSERT(window->padding == BO_EXPLICIT || window->padding == BO_SAME ||
              window->padding == BO_SAME_LOWER);
    BO_REQUIRE(kernel > 0 && stride > 0 && window->dilation > 0 && before >= 0 && after >= 0,
               "a window's sizes must be positive, and its padding not negative (%s)",
               show_window(window, before, after).text);
    const wide extent = (wide)(kernel - 1) * window->dilation + 1;
    if (window->padding != BO_EXPLICIT) {
        const wide wanted = bo_div(bo_max(0, size - 1), stride) * stride + extent - size;
        const wide total = wanted > 0 ? wanted : 0;
        before = window->padding == BO_SAME ? total / 2 : total - total / 2;
        after = total - before;
    }
    BO_REQUIRE(size + before + after <= BO_MAX_ELEMENTS,
               "axis %d is too large when padded: %.0f exceeds 2**56 (%s)", index,
               (double)(size + before + after), show_window(window, before, after).text);
    const int64_t padded = (int64_t)(size + before + after);
    BO_REQUIRE(!window->ceil_mode || extent <= BO_MAX_ELEMENTS,
               "the window on axis %d is too large: %.0f exceeds 2**56 (%s)", index, (double)extent,
               show_window(window, before, after).text);
    BO_REQUIRE(extent <= padded || window->ceil_mode,
               "the window spans %.0f, more than axis %d, %lld long when padded (%s)", (double)extent, index,
               BO_LONG(padded), show_window(window, before, after).text);
    const int64_t slack = bo_max(0, padded - (int64_t)extent), step = bo_min(stride, padded + 1);
    const int64_t outputs =
        window->ceil_mode ? bo_min(bo_ceil_div(slack, step) + 1, bo_ceil_div(size + (int64_t)before, step))
                          : bo_div(slack, step) + 1;
    /* A step that is never taken is made small, to keep offsets in range. */
    *axis = (bo_axis){size,
                      outputs,
                      kernel,
                      outputs > 1 ? stride : (int64_t)extent,
                      kernel > 1 ? window->dilation : 1,
                      (int64_t)before,
                      (int64_t)after,
                      false};
    const int64_t empty = window_without_input(axis);
    BO_REQUIRE(empty < 0, "window %lld on axis %d, of size %lld, holds only padding (%s)", BO_LONG(empty),
               index, BO_LONG(size), show_window(window, before, after).text);
    return BO_OK;
}

static bo_status adaptive_axis(bo_axis *axis, int index, bo_pooled_shape input, int64_t outputs)
{
    const int64_t size = input.shape[index];
    BO_REQUIRE(size > 0, "axis %d of shape %s is empty, so its windows hold nothing", index,
               bo_show_shape(input.ndim, input.shape).text);
    BO_REQUIRE(outputs > 0, "output_size must be at least 1, got %lld", BO_LONG(outputs));
    BO_REQUIRE((wide)size * outputs < (wide)1 << 62, "output_size %lld is too large for axis %d of size %lld",
               BO_LONG(outputs), index, BO_LONG(size));
    const int64_t divisor = common_divisor(size, outputs);
    const int64_t longest = bo_ceil_div(size + outputs - divisor, outputs);
    const bool is_even = divisor == outputs;
    *axis = (bo_axis){size, outputs, longest, is_even ? longest : 1, 1, 0, 0, !is_even};
    return BO_OK;
}

static bo_status start_geometry(bo_geometry *geometry, bo_pooled_shape input)
{
    BO_TRY(bo_check_pooled_shape(input));
    geometry->ndim = input.ndim;
    geometry->first_axis = input.first_axis;
    geometry->rank = input.rank;
    for (int32_t axis = 0; axis < input.ndim; axis++)
        geometry->input_shape[axis] = geometry->output_shape[axis] = input.shape[axis];
    return BO_OK;
}

static bo_status finish_geometry(bo_geometry *geometry)
{
    int64_t *pooled = geometry->output_shape + geometry->first_axis;
    for (int32_t i = 0; i < geometry->rank; i++) {
        const bo_axis *axis = &geometry->axes[i];
        pooled[i] =
            bo_max(bo_max(axis->size + axis->before + axis->after, window_extent(axis)), axis->outputs);
    }
    BO_TRY(bo_check_shape("the padded input or the output", geometry->ndim, geometry->output_shape));
    for (int32_t i = 0; i < geometry->rank; i++) pooled[i] = geometry->axes[i].outputs;
    return BO_OK;
}

bo_status bo_window_geometry(bo_geometry *geometry, bo_pooled_shape input, const bo_window *windows)
{
    BO_TRY(start_geometry(geometry, input));
    for (int32_t i = 0, index = input.first_axis; i < input.rank; i++, index++)
        BO_TRY(window_axis(&geometry->axes[i], index, input.shape[index], &windows[i]));
    return finish_geometry(geometry);
}

bo_status bo_adaptive_geometry(bo_geometry *geometry, bo_pooled_shape input, const int64_t *output_size)
{
    BO_TRY(start_geometry(geometry, input));
    for (int32_t i = 0; i < input.rank; i++)
        BO_TRY(adaptive_axis(&geometry->axes[i], input.first_axis + i, input, output_size[i]));
    return finish_geometry(geometry);
}

/* Makes the axis again from its own numbers, with the one window, or the rounding up, that it claims. */
static bo_status restore_axis(bo_axis *axis, int index, bo_pooled_shape input, const bo_axis *stored)
{
    if (stored->adaptive) {
        BO_TRY(adaptive_axis(axis, index, input, stored->outputs));
    } else {
        bo_window window = {stored->kernel,
                            stored->outputs == 1 ? INT64_MAX : stored->stride,
                            stored->dilation,
                            BO_EXPLICIT,
                            stored->before,
                            stored->after,
                            false};
        if (window_axis(axis, index, input.shape[index], &window) != BO_OK ||
            axis->outputs != stored->outputs) {
            window.ceil_mode = true;
            BO_TRY(window_axis(axis, index, input.shape[index], &window));
        }
    }
    BO_REQUIRE(same_axis(axis, stored), "the stored windows of axis %d do not suit shape %s", index,
               bo_show_shape(input.ndim, input.shape).text);
    return BO_OK;
}

bo_status bo_restore_geometry(bo_geometry *geometry, bo_pooled_shape input, const bo_axis *axes)
{
    BO_TRY(start_geometry(geometry, input));
    for (int32_t i = 0; i < input.rank; i++)
        BO_TRY(restore_axis(&geometry->axes[i], input.first_axis + i, input, &axes[i]));
    return finish_geometry(geometry);
}

bo_span bo_window_span(const bo_axis *axis, int64_t output)
{
    return (bo_span){window_start(axis, output), window_end(axis, output)};
}

bo_span bo_windows_over(const bo_axis *axis, bo_span inputs)
{
    const bo_taps over =
        inputs.begin < inputs.end ? windows_over(axis, inputs.begin, inputs.end - 1) : (bo_taps){0};
    return over.count ? (bo_span){over.first, over.first + over.count} : (bo_span){0, 0};
}

bo_span bo_inputs_under(const bo_axis *axis, bo_span outputs)
{
    if (outputs.end - outputs.begin == axis->outputs) return (bo_span){0, axis->size};
    return (bo_span){bo_max(0, window_start(axis, outputs.begin)),
                     bo_min(axis->size, window_end(axis, outputs.end - 1))};
}

bo_axis bo_part_of_axis(const bo_axis *axis, bo_span outputs)
{
    bo_axis part = *axis;
    part.outputs = outputs.end - outputs.begin;
    if (part.outputs == axis->outputs) return part;
    BO_ASSERT(!axis->adaptive);
    const bo_span inputs = bo_inputs_under(axis, outputs);
    part.size = inputs.end - inputs.begin;
    part.stride = part.outputs > 1 ? axis->stride : window_extent(axis);
    part.before = inputs.begin - window_start(axis, outputs.begin);
    part.after = bo_min(window_end(axis, outputs.end - 1), axis->size + axis->after) - inputs.end;
    return part;
}

bo_status bo_argmax_dtype(const bo_geometry *geometry, bo_dtype *dtype)
{
    int64_t taps = 1;
    for (int32_t i = 0; i < geometry->rank; i++) taps *= geometry->axes[i].kernel;
    return bo_dtype_for_taps(taps, dtype);
}

bo_status bo_dtype_for_taps(int64_t taps, bo_dtype *dtype)
{
    BO_REQUIRE(taps <= BO_MAX_ARGMAX_TAPS,
               "a window of %lld taps is too large for an argmax: the limit is %lld", BO_LONG(taps),
               BO_LONG(BO_MAX_ARGMAX_TAPS));
    *dtype = taps <= 1 << 8 ? BO_UINT8 : taps <= 1 << 16 ? BO_UINT16 : BO_UINT32;
    return BO_OK;
}
