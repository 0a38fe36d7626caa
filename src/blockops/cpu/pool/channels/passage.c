#include "pool/channels/passage.h"

enum { NEAR_POSITIONS = 4 * BO_SQUARE };

void bo_open_passage(bo_passage *p, const bo_plan *plan, bo_direction direction, const bo_box *box,
                     int64_t cell, char *scratch)
{
    const bool is_in = direction == BO_IN,
               is_staged = is_in ? plan->reaching.stages_src : plan->reaching.stages_dst;
    const int64_t *pitch = is_in ? plan->src_pitch : plan->dst_pitch;
    const bo_ring *ring = is_in ? &plan->channels.sources : &plan->channels.results;
    const int64_t width = box_length(box, BO_WIDTH), height = box_length(box, BO_HEIGHT),
                  depth = box_length(box, BO_DEPTH);
    const bool is_dense =
        (height == 1 || pitch[BO_HEIGHT] == width) && (depth == 1 || pitch[BO_DEPTH] == height * width);
    p->run = is_dense ? depth * height * width : width;
    p->height = height;
    p->pitch[0] = pitch[BO_DEPTH];
    p->pitch[1] = pitch[BO_HEIGHT];
    p->capacity = ring_rows(ring, width) * width;
    p->places = (int32_t *)(scratch + ring->places);
    for (int64_t i = 0, place = 0; i < p->capacity + BO_SQUARE;
         i++, place = place + 1 < p->capacity ? place + 1 : 0)
        p->places[i] = (int32_t)(place * cell);
    const bool is_small = is_small_cell(plan, cell, depth * height * width);
    const int64_t ahead = is_staged || !plan->prefetches ? 0
                          : is_small                     ? cell * pitch[BO_OUTER]
                                                         : NEAR_POSITIONS;
    p->values = (bo_planes){.ring = scratch + ring->values, .pitch = pitch[BO_OUTER], .ahead = ahead};
    p->tags = p->values;
    p->tags.ring = scratch + ring->tags;
}

static void move_square(const bo_passage *p, int64_t run, int64_t in_run, int64_t count)
{
    const int64_t position = run * p->run + in_run, depth = run ? bo_div(run, p->height) : 0;
    const int64_t at = depth * p->pitch[0] + (run - depth * p->height) * p->pitch[1] + in_run;
    const int32_t *places = p->places + position;
    if (position >= p->capacity) places -= bo_div(position, p->capacity) * p->capacity;
    p->move_values(&p->values, at, places, count);
    if (p->move_tags) p->move_tags(&p->tags, at, places, count);
}

void bo_bring_in(bo_passage *p, int64_t positions)
{
    while (p->done < positions) {
        const int64_t run = p->done < p->run ? 0 : bo_div(p->done, p->run), in_run = p->done - run * p->run;
        const int64_t count = bo_min(BO_SQUARE, p->run - in_run);
        move_square(p, run, in_run, count);
        p->done += count;
    }
}

/* A run's last square steps back, so as not to write past its end. */
void bo_send_out(bo_passage *p, int64_t positions)
{
    while (p->done < positions) {
        const int64_t run = p->done < p->run ? 0 : bo_div(p->done, p->run), in_run = p->done - run * p->run;
        const int64_t count = bo_min(BO_SQUARE, p->run - in_run), square = bo_min(BO_SQUARE, p->run);
        if (p->done + count > positions) return;
        move_square(p, run, in_run + count - square, square);
        p->done += count;
    }
}
