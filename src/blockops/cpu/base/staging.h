/* Copies between a tensor that kernels cannot take as it lies and a contiguous buffer. */
#ifndef BO_BASE_STAGING_H
#define BO_BASE_STAGING_H

#include "base/tensor.h"

/* A tensor's elements as one sequence, with its axes in some order. */
typedef struct {
    char *data;
    int64_t itemsize;
    bool is_swapped;
    bo_steps steps;
} bo_flat_view;

void bo_flatten(const bo_tensor *tensor, const bo_order *order, bo_flat_view *view);
void bo_stage_in(const bo_flat_view *view, int64_t first, int64_t count, void *buffer);
void bo_stage_out(const bo_flat_view *view, int64_t first, int64_t count, const void *buffer);

/* A whole tensor as a C array: its own memory, or else a temporary. `tensor` may be NULL. */
typedef struct {
    const bo_tensor *tensor;
    bool is_result;
    void *memory, *temporary;
} bo_operand;

/* A result that overlaps an input is given a temporary too. After a failure there is nothing to close. */
bo_status bo_open_operands(bo_operand *operands, int count, const bo_order *order,
                           const bo_executor *executor);
/* Delivers the results if `status` is BO_OK, and returns it. */
bo_status bo_close_operands(bo_status status, bo_operand *operands, int count, const bo_order *order,
                            const bo_executor *executor);

#endif
