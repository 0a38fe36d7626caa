#include "base/tensor.h"

#include <stdlib.h>

const char *bo_dtype_name(bo_dtype dtype)
{
    static const char *const names[BO_DTYPES] = {"float16", "bfloat16", "float32", "float64", "int8",
                                                 "int16",   "int32",    "int64",   "uint8",   "uint16",
                                                 "uint32",  "uint64",   "bool"};
    BO_ASSERT((unsigned)dtype < BO_DTYPES);
    return names[dtype];
}

bo_status bo_check_shape(const char *name, int32_t ndim, const int64_t *shape)
{
    BO_REQUIRE(0 <= ndim && ndim <= BO_MAX_DIMS, "%s has %d axes, and the limit is %d", name, ndim,
               BO_MAX_DIMS);
    int64_t count = 1;
    for (int32_t axis = 0; axis < ndim; axis++) {
        BO_REQUIRE(shape[axis] >= 0, "%s has a negative size, %lld", name, BO_LONG(shape[axis]));
        BO_REQUIRE(!__builtin_mul_overflow(count, bo_max(1, shape[axis]), &count) && count <= BO_MAX_ELEMENTS,
                   "%s is too large: %s exceeds 2**56 elements", name, bo_show_shape(ndim, shape).text);
    }
    return BO_OK;
}

bo_status bo_check_pooled_shape(bo_pooled_shape input)
{
    BO_TRY(bo_check_shape("the input", input.ndim, input.shape));
    BO_REQUIRE(1 <= input.rank && input.rank <= BO_MAX_POOLED_AXES && 0 <= input.first_axis &&
                   input.first_axis <= input.ndim - input.rank,
               "%d axes from axis %d of shape %s cannot be pooled", input.rank, input.first_axis,
               bo_show_shape(input.ndim, input.shape).text);
    return BO_OK;
}

bo_status bo_check_floats(const char *name, const bo_tensor *tensor)
{
    if (!bo_is_float(tensor->dtype))
        return bo_fail(BO_BAD_TYPE, "%s must hold float16, bfloat16, float32 or float64, got %s", name,
                       bo_dtype_name(tensor->dtype));
    return bo_check_shape(name, tensor->ndim, tensor->shape);
}

bo_status bo_check_tensor(const char *name, const bo_tensor *tensor, bo_dtype dtype, int32_t ndim,
                          const int64_t *shape)
{
    BO_REQUIRE(tensor, "%s is missing", name);
    bool has_shape = tensor->ndim == ndim;
    for (int32_t axis = 0; has_shape && axis < ndim; axis++) has_shape = tensor->shape[axis] == shape[axis];
    BO_REQUIRE(has_shape, "%s must have shape %s, got %s", name, bo_show_shape(ndim, shape).text,
               bo_show_shape(tensor->ndim, tensor->shape).text);
    if (tensor->dtype == dtype) return BO_OK;
    return bo_fail(BO_BAD_TYPE, "%s must have dtype %s, got %s", name, bo_dtype_name(dtype),
                   bo_dtype_name(tensor->dtype));
}

/* Searches for two elements that meet. The axes are those longer than 1, from the smallest stride. */
typedef struct {
    int64_t lasts[BO_MAX_DIMS], strides[BO_MAX_DIMS];
    int64_t extents[BO_MAX_DIMS + 1]; /* the bytes that the axes before each one span */
    int64_t tries;
} overlap_search;

/* Whether steps along the first `axes` can bring two elements that are `apart` together. */
static bool can_meet(overlap_search *search, int32_t axes, int64_t apart, bool differ)
{
    if (axes-- == 0) return differ;
    const int64_t stride = search->strides[axes], reach = search->extents[axes] - 1;
    const int64_t least = bo_max(differ ? -search->lasts[axes] : 0, (apart - reach) / stride);
    for (int64_t steps = least; steps <= bo_min(search->lasts[axes], (apart + reach) / stride); steps++) {
        const int64_t left = apart - steps * stride;
        if (--search->tries < 0) return true;
        if (llabs(left) <= reach && can_meet(search, axes, left, differ || steps)) return true;
    }
    return false;
}

/* Exact, unless axes interleave so much that the search would take long. */
static bool may_overlap_itself(const bo_tensor *tensor)
{
    overlap_search search;
    int32_t count = 0;
    for (int32_t axis = tensor->ndim - 1; axis >= 0; axis--) {
        if (tensor->shape[axis] == 0) return false;
        if (tensor->shape[axis] == 1) continue;
        const int64_t stride = llabs(tensor->strides[axis]);
        int32_t place = count++;
        for (; place > 0 && search.strides[place - 1] > stride; place--) {
            search.strides[place] = search.strides[place - 1];
            search.lasts[place] = search.lasts[place - 1];
        }
        search.strides[place] = stride;
        search.lasts[place] = tensor->shape[axis] - 1;
    }
    bool is_nested = true;
    search.extents[0] = bo_itemsize(tensor->dtype);
    for (int32_t place = 0; place < count; place++) {
        is_nested &= search.strides[place] >= search.extents[place];
        search.extents[place + 1] = search.extents[place] + search.lasts[place] * search.strides[place];
    }
    search.tries = 1 << 20;
    return !is_nested && (search.strides[0] == 0 || can_meet(&search, count, 0, false));
}

bo_status bo_check_result(const char *name, const bo_tensor *tensor, bo_dtype dtype, int32_t ndim,
                          const int64_t *shape)
{
    BO_TRY(bo_check_tensor(name, tensor, dtype, ndim, shape));
    BO_REQUIRE(!may_overlap_itself(tensor),
               "%s overlaps itself: by its strides, elements of shape %s share memory", name,
               bo_show_shape(ndim, shape).text);
    return BO_OK;
}

void bo_rank_axes(const bo_tensor *tensor, bo_ranking *ranking)
{
    const int64_t *strides = tensor->strides;
    uint8_t *axes = ranking->axes;
    int32_t count = ranking->count = 0;
    bool is_c_order = true;
    for (int32_t axis = 0; axis < tensor->ndim; axis++) {
        if (tensor->shape[axis] == 0) return;
        if (tensor->shape[axis] == 1) continue;
        /* An insertion sort. A broadcast axis says nothing about the order, so it keeps its place. */
        int32_t place = count++;
        for (int32_t earlier = place - 1; strides[axis] && earlier >= 0; earlier--) {
            if (strides[axes[earlier]] == 0) continue;
            if (llabs(strides[axes[earlier]]) >= llabs(strides[axis])) break;
            axes[place] = axes[earlier];
            place = earlier;
            is_c_order = false;
        }
        axes[place] = (uint8_t)axis;
    }
    ranking->count = is_c_order ? 0 : count;
}

void bo_order_of(const bo_ranking *ranking, int32_t ndim, bo_order *order)
{
    uint64_t ranked = 0;
    for (int32_t i = 0; i < ranking->count; i++) ranked |= 1ull << ranking->axes[i];
    for (int32_t axis = 0, next = 0; axis < ndim; axis++)
        order->axes[axis] = ranked >> axis & 1 ? ranking->axes[next++] : (uint8_t)axis;
}

void bo_memory_order(const bo_tensor *tensor, bo_order *order)
{
    bo_ranking ranking;
    bo_rank_axes(tensor, &ranking);
    bo_order_of(&ranking, tensor->ndim, order);
}

void bo_contiguous_strides(const bo_order *order, int32_t ndim, const int64_t *shape, int64_t itemsize,
                           int64_t *strides)
{
    uint64_t step = (uint64_t)itemsize;
    for (int32_t place = ndim - 1; place >= 0; place--) {
        strides[order->axes[place]] = (int64_t)step;
        step *= (uint64_t)bo_max(1, shape[order->axes[place]]);
    }
}

void bo_lay_out(const bo_ranking *ranking, const bo_tensor *result, int64_t *strides)
{
    bo_order order;
    bo_order_of(ranking, result->ndim, &order);
    bo_contiguous_strides(&order, result->ndim, result->shape, bo_itemsize(result->dtype), strides);
}

bool bo_is_contiguous(const bo_tensor *tensor, const bo_order *order)
{
    int64_t step = bo_itemsize(tensor->dtype);
    if (tensor->is_swapped || (uintptr_t)tensor->data & (uintptr_t)(step - 1)) return false;
    for (int32_t place = tensor->ndim - 1; place >= 0; place--) {
        const int axis = order->axes[place];
        if (tensor->shape[axis] != 1 && tensor->strides[axis] != step) return false;
        step *= tensor->shape[axis];
    }
    return true;
}

static bo_span addresses_of(const bo_tensor *tensor)
{
    const int64_t start = (int64_t)(uintptr_t)tensor->data;
    bo_span span = {start, start + bo_itemsize(tensor->dtype)};
    for (int32_t axis = 0; axis < tensor->ndim; axis++) {
        const int64_t reach = (tensor->shape[axis] - 1) * tensor->strides[axis];
        *(reach < 0 ? &span.begin : &span.end) += reach;
    }
    return span;
}

bool bo_may_overlap(const bo_tensor *a, const bo_tensor *b)
{
    const bo_span one = addresses_of(a), other = addresses_of(b);
    return one.begin < other.end && other.begin < one.end;
}

bool bo_coincide(const bo_tensor *a, const bo_tensor *b)
{
    bool are_alike = a->data == b->data && a->dtype == b->dtype;
    for (int32_t axis = 0; are_alike && axis < a->ndim; axis++)
        are_alike = a->shape[axis] == 1 || a->strides[axis] == b->strides[axis];
    return are_alike;
}

void bo_steps_in_order(const bo_order *order, int32_t ndim, const int64_t *shape, const int64_t *strides,
                       bo_steps *steps)
{
    steps->ndim = 0;
    for (int32_t place = 0; place < ndim; place++)
        bo_add_step(steps, shape[order->axes[place]], strides[order->axes[place]]);
}
