/* Copies between a tensor that kernels cannot take as it lies and a contiguous buffer. */
#ifndef BO_STAGING_STAGING_H
#define BO_STAGING_STAGING_H

#include "base/tensor.h"

enum { BO_MOST_VIEW_DIMS = 5 };

/* A tensor with its axes in some order, reshaped to a few dims. Dim i is steps starts[i] to starts[i + 1]. */
typedef struct {
    char *data;
    int64_t itemsize;
    bool is_swapped;
    int32_t dims, starts[BO_MOST_VIEW_DIMS + 1];
    bo_steps steps;
} bo_view;

/* Each of `sizes` is the product of some neighbouring axes. */
void bo_reshape(const bo_tensor *tensor, const bo_order *order, int32_t dims, const int64_t *sizes,
                bo_view *view);
/* To one dim. */
void bo_flatten(const bo_tensor *tensor, const bo_order *order, bo_view *view);

typedef enum { BO_IN, BO_OUT } bo_direction;

/* Copies a box, which is not empty, into or out of a buffer with these pitches in items. */
void bo_stage_box(bo_direction direction, const bo_view *view, const int64_t *begin, const int64_t *end,
                  const int64_t *pitch, void *buffer);
/* Where `count` items from `first` lie, if kernels can take them as they are. Or else NULL. */
char *bo_find_stretch(const bo_view *flat, int64_t first, int64_t count);
void bo_stage_in(const bo_view *flat, int64_t first, int64_t count, void *buffer);
void bo_stage_out(const bo_view *flat, int64_t first, int64_t count, const void *buffer);
void bo_stage_whole(bo_direction direction, const bo_tensor *tensor, const bo_order *order, void *buffer,
                    const bo_executor *executor);

/* Any byte but 0 is a true bool, and Pillow stores 255. Kernels read bools as integers, which must be 1. */
void bo_normalize_bools(void *buffer, int64_t count);

/* Between any two float types, or from integers to float32 or float64. Both buffers need room for `count`
   rounded up to BO_MAX_LANES. */
void bo_convert(void *dst, bo_dtype to, const void *src, bo_dtype from, int64_t count);

/* A contiguous stand-in for a whole result. */
typedef struct {
    bo_tensor tensor;
    int64_t strides[BO_MAX_DIMS];
} bo_temporary;

bo_status bo_open_temporary(bo_temporary *temporary, bo_dtype dtype, const bo_tensor *like,
                            const bo_order *order, const char *what);
/* Copies it to `result`, if there is one and `status` is BO_OK. Returns `status`. */
bo_status bo_close_temporary(bo_status status, bo_temporary *temporary, const bo_tensor *result,
                             const bo_order *order, const bo_executor *executor);

/* A whole tensor as a C array: its own memory, or else a temporary. `tensor` may be NULL. */
typedef struct {
    const bo_tensor *tensor;
    bool is_result;
    void *memory, *temporary;
} bo_operand;

/* A result that overlaps an input is given a temporary too, and so is an input of bools, to normalize them.
   After a failure there is nothing to close. */
bo_status bo_open_operands(bo_operand *operands, int count, const bo_order *order,
                           const bo_executor *executor);
/* Delivers the results if `status` is BO_OK, and returns it. */
bo_status bo_close_operands(bo_status status, bo_operand *operands, int count, const bo_order *order,
                            const bo_executor *executor);

#endif
