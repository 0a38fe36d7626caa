/* Fits a geometry to a memory order, as the (outer, pooled axes, inner) that plans take. */
#ifndef BO_POOL_LAYOUT_H
#define BO_POOL_LAYOUT_H

#include "base/tensor.h"
#include "pool/problem.h"

/* The pooled axes lie together and in their own order, where the first of them lies in memory. */
typedef struct {
    bo_order order;
    int64_t outer, inner;
} bo_layout;

void bo_find_layout(bo_pooled_shape input, const bo_ranking *ranking, bo_layout *layout);
/* That of the tensor's own memory order. */
void bo_layout_of(const bo_tensor *tensor, int32_t first_axis, int32_t rank, bo_layout *layout);

/* Sets `outer`, `inner` and `axes`, with the axes of the geometry as they are. */
void bo_pose_problem(const bo_geometry *geometry, const bo_layout *layout, bo_problem *problem);
/* The same in the memory order of `like`, which has the input's shape, with as few axes as will do. Pooled
   axes keep their own order if there is an argmax, as it counts and breaks ties in that. */
void bo_fit_problem(const bo_geometry *geometry, const bo_tensor *like, bo_order *order, bo_problem *problem);
/* The same from the windows along every axis, starting from `order`. False if they take more than three. */
bool bo_fit_axes(int32_t ndim, const bo_axis *axes, bo_order *order, bo_problem *problem);

#endif
