/* The kernels of PyTorch's pooling operators. They leave to PyTorch's own kernels all that it refuses, so
   that its own message is raised. */
#include "draws.h"
#include "marks.h"
#include "pooling.h"

/* The arguments of any of the operators. */
typedef struct {
    int rank;
    handle x, grad, indices;
    integers kernel, stride, padding, dilation, outputs;
    bool ceil_mode, counts_padding;
    int64_t *divisor;
} aten_pooling;

static outcome read_aten_pooling(call *c, aten_pooling *p)
{
    const value *next = c->arguments;
    p->rank = c->variant & VOLUMES ? 3 : 2;
    p->grad = c->variant & BACKWARD ? (handle)*next++ : NULL;
    p->x = (handle)*next++;
    p->indices = NULL, p->divisor = NULL, p->counts_padding = false;
    if (!(c->variant & ADAPTIVE)) {
        TRY(read_integers(c, *next++, &p->kernel));
        TRY(read_integers(c, *next++, &p->stride));
        TRY(read_integers(c, *next++, &p->padding));
        if (c->variant & MAXIMUM) TRY(read_integers(c, *next++, &p->dilation));
        else p->dilation.count = 1, p->dilation.at[0] = 1;
        p->ceil_mode = *next++;
        if (!(c->variant & MAXIMUM)) p->counts_padding = next[0], p->divisor = (int64_t *)next[1];
    } else if (!p->grad) TRY(read_integers(c, *next, &p->outputs));
    if (p->grad && c->variant & MAXIMUM) p->indices = (handle)*next;
    return DONE;
}

static outcome pool_on_pytorch(call *c, const aten_pooling *p)
{
    handle *y = own(c), *indices = own(c);
#define KERNEL(name, suffix) \
    (p->rank == 2 ? aoti_torch_cpu_##name##2d##suffix : aoti_torch_cpu_##name##3d##suffix)
#define ENTRIES(list) p->list.at, p->list.count
#define WINDOWS ENTRIES(kernel), ENTRIES(stride), ENTRIES(padding)
    switch (c->variant & ~VOLUMES) {
    case 0:
        TRY_TORCH(KERNEL(avg_pool, )(p->x, WINDOWS, p->ceil_mode, p->counts_padding, p->divisor, y));
        break;
    case BACKWARD:
        TRY_TORCH(KERNEL(avg_pool, _backward)(p->grad, p->x, WINDOWS, p->ceil_mode, p->counts_padding,
                                              p->divisor, y));
        break;
    case MAXIMUM:
        TRY_TORCH(
            KERNEL(max_pool, _with_indices)(p->x, WINDOWS, ENTRIES(dilation), p->ceil_mode, y, indices));
        break;
    case MAXIMUM | BACKWARD:
        TRY_TORCH(KERNEL(max_pool, _with_indices_backward)(p->grad, p->x, WINDOWS, ENTRIES(dilation),
                                                           p->ceil_mode, p->indices, y));
        break;
    case ADAPTIVE:
        TRY_TORCH(KERNEL(_adaptive_avg_pool, )(p->x, ENTRIES(outputs), y));
        break;
    case ADAPTIVE | BACKWARD:
        TRY_TORCH(KERNEL(_adaptive_avg_pool, _backward)(p->grad, p->x, y));
        break;
    case ADAPTIVE | MAXIMUM:
        TRY_TORCH(KERNEL(adaptive_max_pool, )(p->x, ENTRIES(outputs), y, indices));
        break;
    default:
        TRY_TORCH(KERNEL(adaptive_max_pool, _backward)(p->grad, p->x, p->indices, y));
    }
#undef KERNEL
#undef ENTRIES
#undef WINDOWS
    give(c, *y);
    return *indices ? give(c, *indices) : DONE;
}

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

/* -1 if PyTorch refuses the list. */
static int64_t entry(const integers *list, int axis, int rank)
{
    if (list->count != 1 && list->count != rank) return -1;
    const int64_t number = list->at[list->count == 1 ? 0 : axis];
    return number <= INT32_MAX ? number : -1;
}

static outcome find_aten_windows(call *c, const aten_pooling *p, bo_pooled_shape input, bo_geometry *geometry)
{
    bo_window windows[BO_MAX_POOLED_AXES];
    for (int axis = 0, rank = p->rank; axis < rank; axis++) {
        const int64_t size = input.shape[input.first_axis + axis], pad = entry(&p->padding, axis, rank);
        bo_window *window = &windows[axis];
        *window = (bo_window){.kernel = entry(&p->kernel, axis, rank),
                              .stride = entry(p->stride.count ? &p->stride : &p->kernel, axis, rank),
                              .dilation = entry(&p->dilation, axis, rank),
                              .before = pad,
                              .after = pad,
                              .ceil_mode = p->ceil_mode};
        REQUIRE(window->kernel > 0 && window->stride > 0 && window->dilation > 0, NULL);
        REQUIRE(pad >= 0 && pad <= window->kernel / 2, NULL);
        REQUIRE(rank < 3 || c->variant & MAXIMUM || size >= window->kernel, NULL);
        const int64_t overhang = (window->kernel - 1) * window->dilation + 1 - (size + 2 * pad);
        REQUIRE(overhang < (window->ceil_mode ? window->stride : 1), NULL);
    }
    return library_outcome(c, bo->window_geometry(geometry, input, windows));
}

static outcome pool_on_blockops(call *c, const aten_pooling *p)
{
    const int rank = p->rank;
    const bool is_maximum = c->variant & MAXIMUM;
    const bo_executor *threads = &uninterrupted_threads;
    const bo_pooling pooling = {.reduction = is_maximum ? BO_MAX : BO_MEAN,
                                .counts_padding = p->counts_padding,
                                .divisor = p->divisor ? (double)*p->divisor : 0};
    bo_geometry geometry;
    tensor x, grad, result, argmax, indices;
    if (p->grad) TRY(read_tensor(c, (value)p->grad, &grad));
    TRY(p->grad ? describe(c, p->x, &x) : read_tensor(c, (value)p->x, &x));
    const int32_t ndim = x.t.ndim;
    const bool takes_integers = (c->variant & ~VOLUMES) == MAXIMUM && x.t.dtype != BO_BOOL;
    REQUIRE((is_float(&x) || takes_integers) && x.size && ndim > rank && ndim <= rank + 2, NULL);
    REQUIRE(!p->grad || (grad.t.dtype == x.t.dtype && grad.t.ndim == ndim), NULL);
    REQUIRE(!p->divisor || *p->divisor, NULL);

    const bo_pooled_shape input = {.ndim = ndim, .first_axis = ndim - rank, .rank = rank, .shape = x.t.shape};
    if (c->variant & ADAPTIVE) {
        REQUIRE(p->grad || p->outputs.count == rank, NULL);
        const int64_t *outputs = p->grad ? grad.t.shape + ndim - rank : p->outputs.at;
        TRY_LIBRARY(bo->adaptive_geometry(&geometry, input, outputs));
    } else TRY(find_aten_windows(c, p, input, &geometry));
    /* Of volumes, only plain max pooling keeps the format. A model may `view` a result, so we follow. */
    const bool channels_last =
        is_channels_last(&x, rank) && (rank == 2 || (c->variant & ~BACKWARD) == (MAXIMUM | VOLUMES));
    const int64_t *shape = p->grad ? x.t.shape : geometry.output_shape;
    TRY(allocate_dense(c, x.t.dtype, ndim, shape, channels_last, &result));
    if (p->indices) {
        TRY(read_tensor(c, (value)p->indices, &indices));
        TRY_LIBRARY(bo->add_at_indices(&geometry, &grad.t, &indices.t, &result.t, threads));
    } else if (p->grad) {
        TRY_LIBRARY(bo->pool_backward(&geometry, &pooling, &grad.t, NULL, &result.t, threads));
    } else if (is_maximum) {
        TRY(borrow_argmax(c, &geometry, channels_last, &argmax));
        TRY(allocate(c, BO_INT64, ndim, result.t.shape, result.steps, &indices));
        TRY_LIBRARY(bo->pool(&geometry, &pooling, &x.t, &result.t, &argmax.t, threads));
        TRY_LIBRARY(bo->flat_indices(&geometry, &argmax.t, &indices.t, threads));
        return give(c, result.source), give(c, indices.source);
    } else TRY_LIBRARY(bo->pool(&geometry, &pooling, &x.t, &result.t, NULL, threads));
    return give(c, result.source);
}

static outcome aten_pool(call *c)
{
    aten_pooling arguments;
    TRY(read_aten_pooling(c, &arguments));
    if (!(setting & POOLING_IS_ON)) return pool_on_pytorch(c, &arguments);
    const outcome ours = pool_on_blockops(c, &arguments);
    leave_mark(ours == REFUSED ? LEFT_AS_UNUSUAL : TAKEN);
    return ours == REFUSED ? pool_on_pytorch(c, &arguments) : ours;
}
