/* Works out where in the mask stream each element of a tensor lies. */
#ifndef BO_RANDOM_PLACEMENT_H
#define BO_RANDOM_PLACEMENT_H

#include "random/stream.h"

typedef struct {
    bo_stream stream;
    /* An element's index is the origin plus its coordinates times these. Axes that share draws have 0. */
    int64_t origin, strides[BO_MAX_DIMS];
    const int64_t *sample_ids; /* if set, they stand for the coordinates of axis 0 */
    const bo_runs *runs;       /* if set, these place the elements of the only axis */
    const uint64_t *stored;    /* if set, the strides lead through these bits, and nothing is drawn */
} bo_placement;

bo_status bo_open_stream(bo_key key, double p, bo_stream *stream);
bo_status bo_place_mask(const bo_mask *mask, int32_t ndim, const int64_t *shape, bo_placement *placement);
/* Maps the distinct draws of a box, which is not empty, in C order. With no `corner` it starts at 0. */
void bo_map_box(const bo_placement *placement, int32_t ndim, const int64_t *corner, const int64_t *shape,
                bo_index_map *map);
/* Counts the distinct draws of a box that is not empty, and lays them out in `order` by `draw_strides`. An
   axis shares its draws if it has 0 in `strides`. Any of the three may be NULL: for C order, or for none. */
int64_t bo_lay_out_draws(const bo_order *order, int32_t ndim, const int64_t *shape, const int64_t *strides,
                         int64_t *draw_strides);

#endif
