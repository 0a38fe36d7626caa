/* With few channels, a vector across them would be mostly empty. So a group of images with the same windows
   is transposed into one image with many channels, pooled, and transposed back. Each lane adds in the order
   that it would have alone. An image here may also be one row of a plane, or a part of a row. */
#ifndef BO_POOL_GROUPS_H
#define BO_POOL_GROUPS_H

#include "pool/tiles.h"

enum { BO_LARGEST_GROUP = 64 };

typedef struct {
    int64_t size, count; /* how many images there is room for, and how many it has */
    int64_t src[BO_LARGEST_GROUP], dst[BO_LARGEST_GROUP]; /* where each starts in the tile */
    bool has_divisors;
    double divisors[BO_LARGEST_GROUP], inputs[BO_LARGEST_GROUP]; /* each image's own factors */
} bo_group;

typedef struct {
    char *arrays[BO_ARRAYS], *divisors, *inputs;
} bo_group_buffers;

/* Whether the fold along an axis fills enough of its vectors where the items lie, if so many are adjacent. */
bool bo_fills_vectors(const bo_plan *plan, int axis, int64_t adjacent, bool has_one_line);

/* For images of so many channels and of `items` in all, of which there are `count`. */
int64_t bo_group_size(const bo_plan *plan, int64_t channels, int64_t items, int64_t count);
/* For a group with so many sources, results and channels in all, which may be states if `holds_states`. */
void bo_carve_group(bo_group_buffers *buffers, const bo_plan *plan, int64_t sources, int64_t results,
                    int64_t channels, bool holds_states, char *memory, int64_t *used);

/* Runs `action` on a group of images that have the tile's shape. */
bool bo_pool_group(bo_place *place, const bo_tile *tile, bo_group *group, const bo_group_buffers *buffers,
                   bo_tile_action action);

/* ---- For a method that transposes whole tiles, by the plan's `group` ---- */

/* Sets that, and the limits that go with it. */
void bo_plan_groups(bo_plan *plan, bo_tile_limits *limits);
void bo_carve_tile_groups(bo_group_buffers *buffers, const bo_plan *plan, char *memory, int64_t *used);
bool bo_pool_in_groups(bo_place *place, const bo_tile *tile, const bo_group_buffers *buffers,
                       bo_tile_action action);

#endif
