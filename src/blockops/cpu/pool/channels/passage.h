/* The way of a box's positions between the planes of an array and a ring, a square at a time. */
#ifndef BO_POOL_CHANNELS_PASSAGE_H
#define BO_POOL_CHANNELS_PASSAGE_H

#include "pool/channels/channels.h"
#include "staging/staging.h"

typedef struct {
    bo_planes values, tags;
    bo_mover move_values, move_tags;
    int32_t *places;
    int64_t capacity, done;
    int64_t run; /* positions that lie end to end in the array: a row, or all */
    int64_t height, pitch[2];
} bo_passage;

/* Sets all but the movers, and where the planes are. */
void bo_open_passage(bo_passage *p, const bo_plan *plan, bo_direction direction, const bo_box *box,
                     int64_t cell, char *scratch);
/* Each goes on until the box's first `positions` have come in, or as many as make whole squares have left. */
void bo_bring_in(bo_passage *p, int64_t positions);
void bo_send_out(bo_passage *p, int64_t positions);

#endif
