/* Dtypes, memory orders, and what a tensor's strides say of it. */
#ifndef BO_BASE_TENSOR_H
#define BO_BASE_TENSOR_H

#include "base/status.h"

BO_INLINE bool bo_is_float(bo_dtype dtype) { return dtype <= BO_FLOAT64; }
BO_INLINE bool bo_is_signed(bo_dtype dtype) { return dtype <= BO_INT64; }

BO_INLINE int64_t bo_itemsize(bo_dtype dtype)
{
    static const int8_t sizes[BO_DTYPES] = {2, 2, 4, 8, 1, 2, 4, 8, 1, 2, 4, 8, 1};
    BO_ASSERT((unsigned)dtype < BO_DTYPES);
    return sizes[dtype];
}

/* The float type that arithmetic on a float type is done in. */
BO_INLINE bo_dtype bo_compute_dtype(bo_dtype dtype) { return dtype == BO_FLOAT64 ? dtype : BO_FLOAT32; }

const char *bo_dtype_name(bo_dtype dtype);

/* Fails unless the shape is within the library's limits. The functions below need that. */
bo_status bo_check_shape(const char *name, int32_t ndim, const int64_t *shape);
bo_status bo_check_pooled_shape(bo_pooled_shape input);
bo_status bo_check_floats(const char *name, const bo_tensor *tensor);
bo_status bo_check_tensor(const char *name, const bo_tensor *tensor, bo_dtype dtype, int32_t ndim,
                          const int64_t *shape);
/* As bo_check_tensor, for one that is written. */
bo_status bo_check_result(const char *name, const bo_tensor *tensor, bo_dtype dtype, int32_t ndim,
                          const int64_t *shape);

BO_INLINE int64_t bo_count(int32_t ndim, const int64_t *shape)
{
    int64_t count = 1;
    for (int32_t axis = 0; axis < ndim; axis++) count *= shape[axis];
    return count;
}

/* The offset of the element that is number `place` in C order. */
BO_INLINE int64_t bo_offset_at(int32_t ndim, const int64_t *shape, const int64_t *strides, int64_t place)
{
    int64_t offset = 0;
    for (int32_t axis = ndim - 1; axis > 0; axis--) {
        const int64_t outer = bo_div(place, shape[axis]);
        offset += (place - outer * shape[axis]) * strides[axis];
        place = outer;
    }
    return ndim ? offset + place * strides[0] : 0;
}

/* The size of the fewest even parts that hold at most `most`. */
BO_INLINE int64_t bo_even_part(int64_t size, int64_t most)
{
    return bo_ceil_div(size, bo_ceil_div(size, most));
}

BO_INLINE int64_t bo_size(const bo_tensor *tensor) { return bo_count(tensor->ndim, tensor->shape); }

/* Every axis, from the outermost. A bo_ranking leaves out those that say nothing of the order. */
typedef struct {
    uint8_t axes[BO_MAX_DIMS];
} bo_order;

/* Axes that are not ranked keep their places. */
void bo_order_of(const bo_ranking *ranking, int32_t ndim, bo_order *order);
void bo_memory_order(const bo_tensor *tensor, bo_order *order);
void bo_contiguous_strides(const bo_order *order, int32_t ndim, const int64_t *shape, int64_t itemsize,
                           int64_t *strides);

/* Whether kernels can take the tensor as a C array with its axes in that order. */
bool bo_is_contiguous(const bo_tensor *tensor, const bo_order *order);
bool bo_may_overlap(const bo_tensor *a, const bo_tensor *b);
/* Whether each element of one is that of the other. They have one shape. */
bool bo_coincide(const bo_tensor *a, const bo_tensor *b);

/* Axes from the outermost, with those of size 1 left out, and neighbours that step as one merged. */
typedef struct {
    int32_t ndim;
    int64_t shape[BO_MAX_DIMS], strides[BO_MAX_DIMS];
} bo_steps;

BO_INLINE void bo_add_step(bo_steps *steps, int64_t size, int64_t stride)
{
    if (size == 1) return;
    const int32_t last = steps->ndim - 1;
    if (last >= 0 && (uint64_t)steps->strides[last] == (uint64_t)size * (uint64_t)stride)
        size *= steps->shape[--steps->ndim];
    steps->shape[steps->ndim] = size;
    steps->strides[steps->ndim++] = stride;
}

void bo_steps_in_order(const bo_order *order, int32_t ndim, const int64_t *shape, const int64_t *strides,
                       bo_steps *steps);

#endif
