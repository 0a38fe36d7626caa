/* The kernels of PyTorch's pooling operators, and of ours. */
#include "call.h"

enum { MAXIMUM = 1, ADAPTIVE = 2, BACKWARD = 4, VOLUMES = 8, INDICES = 16 };

/* Whether PyTorch takes these strides, which may leave gaps, for channels-last. */
static bool is_channels_last(const tensor *x, int rank)
{
    if (x->t.ndim != rank + 2 || x->steps[1] == 0) return false;
    uint64_t extent = 0;
    for (int place = 0; place < x->t.ndim; place++) {
        const int axis = axis_from_inside(place, x->t.ndim, true);
        const uint64_t step = (uint64_t)x->steps[axis];
        if (step < extent || (axis == 0 && extent == (uint64_t)x->steps[1])) return false;
        extent = step * (uint64_t)x->t.shape[axis];
    }
    return true;
}

/* Gives it the output's shape and layout. Returns its size in bytes. */
static int64_t lay_out_argmax(call *c, const bo_geometry *geometry, bool channels_last, tensor *argmax)
{
    require_ok(c, bo->argmax_dtype(geometry, &argmax->t.dtype));
    const int64_t width = argmax->t.dtype == BO_UINT8 ? 1 : argmax->t.dtype == BO_UINT16 ? 2 : 4;
    int64_t bytes = width;
    argmax->t.ndim = geometry->ndim, argmax->t.shape = geometry->output_shape;
    dense_steps(geometry->ndim, geometry->output_shape, channels_last, argmax->strides);
    for (int axis = 0; axis < geometry->ndim; axis++)
        argmax->strides[axis] *= width, bytes *= geometry->output_shape[axis];
    return bytes;
}

/* Lays a flat tensor of taps over the output. It may be wider than they need. */
static void view_argmax(call *c, const bo_geometry *geometry, bool channels_last, tensor *argmax)
{
    const int64_t room = argmax->size * (int64_t)aoti_torch_dtype_element_size(torch_dtypes[argmax->t.dtype]);
    require(c, argmax->t.ndim == 1 && (argmax->size < 2 || argmax->steps[0] == 1), "an argmax is flat");
    require(c, lay_out_argmax(c, geometry, channels_last, argmax) <= room,
            "the argmax is too small for these windows");
}

/* One that lasts only for the call. */
static void borrow_argmax(call *c, const bo_geometry *geometry, bool channels_last, tensor *argmax)
{
    argmax->t = (bo_tensor){.strides = argmax->strides};
    argmax->t.data = c->scratch = malloc((size_t)lay_out_argmax(c, geometry, channels_last, argmax));
    require(c, c->scratch, NULL);
}

/* Its type goes by a bound on adaptive windows, which torch.compile can work out from symbolic sizes. */
static void allocate_argmax(call *c, const bo_geometry *geometry, bool is_adaptive, bool channels_last,
                            int64_t size, tensor *argmax)
{
    double taps = 1;
    for (const bo_axis *axis = geometry->axes; axis < geometry->axes + geometry->rank; axis++)
        taps *= (double)(is_adaptive ? axis->size / axis->outputs + 2 : axis->kernel);
    allocate_dense(c, taps <= 256 ? BO_UINT8 : taps <= 65536 ? BO_INT16 : BO_INT32, 1, &size, false, argmax);
    if (taps > 256) memset(argmax->t.data, 0, (size_t)(size * argmax->strides[0]));
    view_argmax(c, geometry, channels_last, argmax);
}

/* ---- PyTorch's operators. They refuse all that PyTorch does, so that its own error is raised. ---- */

static int64_t entry(call *c, const integers *list, int axis, int rank, int64_t least)
{
    require(c, list->count == 1 || list->count == rank, NULL);
    const int64_t number = list->at[list->count == 1 ? 0 : axis];
    require(c, number >= least && number <= INT32_MAX, NULL);
    return number;
}

static void read_stock_windows(call *c, const value *arguments, bo_pooled_shape input, bo_geometry *geometry,
                               bo_pooling *pooling)
{
    integers kernel, stride, padding, dilation;
    bo_window windows[BO_MAX_POOLED_AXES];
    read_integers(c, *arguments++, &kernel), read_integers(c, *arguments++, &stride);
    read_integers(c, *arguments++, &padding);
    if (c->variant & MAXIMUM) read_integers(c, *arguments++, &dilation);
    else {
        dilation.count = 1, dilation.at[0] = 1;
        pooling->counts_padding = arguments[1], pooling->divisor = (double)(int64_t)optional(arguments[2]);
        require(c, !arguments[2] || pooling->divisor != 0, NULL);
    }
    for (int axis = 0, rank = input.rank; axis < rank; axis++) {
        const int64_t size = input.shape[input.first_axis + axis], pad = entry(c, &padding, axis, rank, 0);
        bo_window *window = &windows[axis];
        *window = (bo_window){.kernel = entry(c, &kernel, axis, rank, 1),
                              .stride = entry(c, stride.count ? &stride : &kernel, axis, rank, 1),
                              .dilation = entry(c, &dilation, axis, rank, 1),
                              .before = pad,
                              .after = pad,
                              .ceil_mode = arguments[0]};
        require(c, pad <= window->kernel / 2 && (rank < 3 || c->variant & MAXIMUM || size >= window->kernel),
                NULL);
        const int64_t overhang = (window->kernel - 1) * window->dilation + 1 - (size + 2 * pad);
        require(c, overhang < (window->ceil_mode ? window->stride : 1), NULL);
    }
    require_ok(c, bo->window_geometry(geometry, input, windows));
}

static void stock_pool(call *c)
{
    const int rank = c->variant & VOLUMES ? 3 : 2;
    const bool is_backward = c->variant & BACKWARD, is_maximum = c->variant & MAXIMUM;
    const value *settings = c->arguments + 1 + is_backward;
    bo_pooling pooling = {.reduction = is_maximum ? BO_MAX : BO_MEAN};
    bo_geometry geometry;
    tensor x, grad, result, argmax, indices;
    if (is_backward) read_tensor(c, c->arguments[0], &grad), describe(c, (handle)c->arguments[1], &x);
    else read_tensor(c, c->arguments[0], &x);
    const int32_t ndim = x.t.ndim;
    const bool takes_integers = (c->variant & ~VOLUMES) == MAXIMUM && x.t.dtype != BO_BOOL;
    require(c, (is_float(&x) || takes_integers) && x.size && ndim > rank && ndim <= rank + 2, NULL);
    require(c, !is_backward || (grad.t.dtype == x.t.dtype && grad.t.ndim == ndim), NULL);

    const bo_pooled_shape input = {.ndim = ndim, .first_axis = ndim - rank, .rank = rank, .shape = x.t.shape};
    if (!(c->variant & ADAPTIVE)) read_stock_windows(c, settings, input, &geometry, &pooling);
    else if (is_backward) require_ok(c, bo->adaptive_geometry(&geometry, input, grad.t.shape + ndim - rank));
    else {
        integers outputs;
        read_integers(c, settings[0], &outputs);
        require(c, outputs.count == rank, NULL);
        require_ok(c, bo->adaptive_geometry(&geometry, input, outputs.at));
    }
    /* Of volumes, only plain max pooling keeps the format. A model may `view` a result, so we follow. */
    const bool channels_last =
        is_channels_last(&x, rank) && (rank == 2 || (c->variant & ~BACKWARD) == (MAXIMUM | VOLUMES));
    allocate_dense(c, x.t.dtype, ndim, is_backward ? x.t.shape : geometry.output_shape, channels_last,
                   &result);
    give(c, result.source);
    if (is_backward && is_maximum) {
        read_tensor(c, settings[c->variant & ADAPTIVE ? 0 : 5], &indices);
        require_ok(c, bo->add_at_indices(&geometry, &grad.t, &indices.t, &result.t, &torch_threads));
    } else if (is_backward) {
        require_ok(c, bo->pool_backward(&geometry, &pooling, &grad.t, NULL, &result.t, &torch_threads));
    } else if (is_maximum) {
        borrow_argmax(c, &geometry, channels_last, &argmax);
        allocate(c, BO_INT64, ndim, result.t.shape, result.steps, &indices);
        require_ok(c, bo->pool(&geometry, &pooling, &x.t, &result.t, &argmax.t, &torch_threads));
        require_ok(c, bo->flat_indices(&geometry, &argmax.t, &indices.t, &torch_threads));
        give(c, indices.source);
    } else require_ok(c, bo->pool(&geometry, &pooling, &x.t, &result.t, NULL, &torch_threads));
}

/* ---- Our own operators, which take their tensors and then the fields of a `Windows` ---- */

enum { SHAPE, OUTPUTS, CHANNELS_LAST, KERNEL, STRIDE, PADDING, DILATION, CEIL_MODE, COUNTS_PADDING, DIVISOR };

/* Returns whether they were asked for as adaptive. The geometry may have found them regular. */
static bool read_own_windows(call *c, const value *fields, bo_geometry *geometry)
{
    integers list[DILATION + 1];
    bo_window windows[BO_MAX_POOLED_AXES];
    for (int field = 0; field <= DILATION; field++)
        if (field != CHANNELS_LAST) read_integers(c, fields[field], &list[field]);
    const int32_t ndim = list[SHAPE].count, rank = list[OUTPUTS].count, pads = list[PADDING].count;
    const bo_pooled_shape input = {
        .ndim = ndim, .first_axis = ndim - rank, .rank = rank, .shape = list[SHAPE].at};
    require(c, rank >= 1 && rank <= BO_MAX_POOLED_AXES && ndim > rank, "windows pool one to three axes");
    if (!list[KERNEL].count) {
        require_ok(c, bo->adaptive_geometry(geometry, input, list[OUTPUTS].at));
        return true;
    }
    require(c,
            list[KERNEL].count == rank && list[STRIDE].count == rank && list[DILATION].count == rank &&
                (pads == rank || pads == 2 * rank),
            "windows need an entry for each pooled axis");
    for (int axis = 0; axis < rank; axis++)
        windows[axis] = (bo_window){.kernel = list[KERNEL].at[axis],
                                    .stride = list[STRIDE].at[axis],
                                    .dilation = list[DILATION].at[axis],
                                    .before = list[PADDING].at[axis],
                                    .after = list[PADDING].at[pads - rank + axis],
                                    .ceil_mode = fields[CEIL_MODE]};
    require_ok(c, bo->window_geometry(geometry, input, windows));
    return false;
}

static void own_pool(call *c)
{
    const bool is_backward = c->variant & BACKWARD, is_maximum = c->variant & MAXIMUM;
    const value *fields = c->arguments + 1 + (is_backward && is_maximum);
    const bool channels_last = fields[CHANNELS_LAST];
    const bo_pooling pooling = {.reduction = is_maximum ? BO_MAX : BO_MEAN,
                                .counts_padding = fields[COUNTS_PADDING],
                                .divisor = (double)(int64_t)fields[DIVISOR]};
    bo_geometry geometry;
    tensor x, result, argmax;
    const bool is_adaptive = read_own_windows(c, fields, &geometry);
    read_tensor(c, c->arguments[0], &x);
    allocate_dense(c, c->variant & INDICES ? BO_INT64 : x.t.dtype, geometry.ndim,
                   is_backward ? geometry.input_shape : geometry.output_shape, channels_last, &result);
    give(c, result.source);
    const bo_tensor *taps = is_maximum ? &argmax.t : NULL;
    if (c->variant & INDICES) {
        view_argmax(c, &geometry, channels_last, &x);
        require_ok(c, bo->flat_indices(&geometry, &x.t, &result.t, &torch_threads));
    } else if (is_backward) {
        if (is_maximum)
            read_tensor(c, c->arguments[1], &argmax), view_argmax(c, &geometry, channels_last, &argmax);
        require_ok(c, bo->pool_backward(&geometry, &pooling, &x.t, taps, &result.t, &torch_threads));
    } else {
        if (is_maximum)
            allocate_argmax(c, &geometry, is_adaptive, channels_last, result.size, &argmax),
                give(c, argmax.source);
        require_ok(c, bo->pool(&geometry, &pooling, &x.t, &result.t, taps, &torch_threads));
    }
}
