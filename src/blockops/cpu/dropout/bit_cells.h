/* Puts a box of bits with any strides in C order, whatever its axes' sizes.

   The box is cut into cells of one shape, each with long stretches of adjacent bits both where it is read and
   where it is written. Transposing 64 cells' stretches gives a word for each place of a cell. Reordering
   those words reorders all 64 cells at once, and a second transposition turns them back into stretches. */
#ifndef BO_DROPOUT_BIT_CELLS_H
#define BO_DROPOUT_BIT_CELLS_H

#include "random/bits.h"
#include "random/placement.h"

enum { CELLS_AT_ONCE = 64, LONGEST_SIDE = 64, SHORTEST_SIDE = 8 };

/* How the axes step through a string of bits. A stride of 0 repeats a bit. */
typedef struct {
    bo_order order;
    int64_t strides[BO_MAX_DIMS];
} bit_layout;

/* A cell's bits in a string. */
typedef struct {
    int64_t length, count, at[LONGEST_SIDE];
} stretches;

typedef struct {
    int ndim;
    const int64_t *box;
    int64_t cell[BO_MAX_DIMS], cells;
    bit_layout from, to;
    stretches reads, writes;
    uint16_t sources[LONGEST_SIDE * LONGEST_SIDE]; /* for each place as written, its number as read */
} cell_plan;

/* Widens the cell to hold a stretch of up to `most` adjacent bits. */
static void hold_stretch(cell_plan *plan, const bit_layout *layout, int64_t most)
{
    for (int64_t place = plan->ndim - 1, length = 1; place >= 0 && 2 * length <= most; place--) {
        const int axis = layout->order.axes[place];
        if (layout->strides[axis] != length) continue;
        const int64_t size = bo_even_part(plan->box[axis], bo_div(most, length));
        plan->cell[axis] = bo_max(plan->cell[axis], size);
        length *= size;
    }
}

static void find_stretches(stretches *s, const cell_plan *plan, const bit_layout *layout)
{
    s->length = s->count = 1;
    s->at[0] = 0;
    for (int place = plan->ndim - 1; place >= 0; place--) {
        const int axis = layout->order.axes[place];
        const int64_t size = plan->cell[axis], stride = layout->strides[axis];
        if (stride == s->length) {
            s->length *= size;
        } else if (stride) {
            BO_ASSERT(s->count * size <= LONGEST_SIDE);
            for (int64_t i = s->count; i < s->count * size; i++) s->at[i] = s->at[i - s->count] + stride;
            s->count *= size;
        }
    }
}

/* Returns the transpositions that the box then takes. */
static int64_t shape_cells(cell_plan *plan, int64_t side)
{
    for (int axis = 0; axis < plan->ndim; axis++) plan->cell[axis] = 1;
    hold_stretch(plan, &plan->from, side);
    hold_stretch(plan, &plan->to, side);
    find_stretches(&plan->reads, plan, &plan->from);
    find_stretches(&plan->writes, plan, &plan->to);
    plan->cells = 1;
    for (int axis = 0; axis < plan->ndim; axis++)
        plan->cells *= bo_ceil_div(plan->box[axis], plan->cell[axis]);
    return bo_ceil_div(plan->cells, CELLS_AT_ONCE) *
           (plan->reads.count * bo_ceil_div(plan->reads.length, 64) +
            plan->writes.count * bo_ceil_div(plan->writes.length, 64));
}

static void plan_cells(cell_plan *plan, const bo_steps *steps)
{
    const int ndim = plan->ndim = steps->ndim;
    plan->box = steps->shape;
    memcpy(plan->from.strides, steps->strides, (size_t)ndim * sizeof *steps->strides);
    bo_memory_order(&(bo_tensor){.ndim = ndim, .shape = plan->box, .strides = steps->strides},
                    &plan->from.order);
    bo_order_of(&(bo_ranking){0}, ndim, &plan->to.order);
    bo_contiguous_strides(&plan->to.order, ndim, plan->box, 1, plan->to.strides);

    /* Long sides fill the words, but may leave too few cells to fill a transposition. */
    int64_t side = LONGEST_SIDE, best = side, least = shape_cells(plan, side);
    while (plan->cells < CELLS_AT_ONCE && side > SHORTEST_SIDE) {
        const int64_t cost = shape_cells(plan, side = side * 3 / 4);
        if (cost < least) least = cost, best = side;
    }
    if (side != best) shape_cells(plan, best);

    int64_t strides[BO_MAX_DIMS];
    bo_lay_out_draws(&plan->from.order, ndim, plan->cell, steps->strides, strides);
    plan->sources[0] = 0;
    for (int64_t axis = ndim - 1, size = 1; axis >= 0; size *= plan->cell[axis--])
        for (int64_t step = 1; step < plan->cell[axis]; step++)
            for (int64_t i = 0; i < size; i++)
                plan->sources[step * size + i] = (uint16_t)(plan->sources[i] + step * strides[axis]);
}

static void move_cells(const cell_plan *plan, const uint64_t *bits, const int64_t *from,
                       uint64_t *restrict out, const int64_t *to, int64_t cells)
{
    uint64_t places[LONGEST_SIDE * LONGEST_SIDE + 64];
    const stretches *reads = &plan->reads, *writes = &plan->writes;
    for (int64_t stretch = 0; stretch < reads->count; stretch++)
        for (int64_t done = 0; done < reads->length; done += 64) {
            uint64_t *square = places + stretch * reads->length + done;
            for (int64_t i = 0; i < cells; i++)
                square[i] = get_bits(bits, from[i] + reads->at[stretch] + done);
            transpose_bits(square, cells);
        }
    for (int64_t stretch = 0; stretch < writes->count; stretch++)
        for (int64_t done = 0; done < writes->length; done += 64) {
            const uint16_t *sources = plan->sources + stretch * writes->length + done;
            _Alignas(BO_CACHE_LINE) uint64_t square[64];
            const int64_t count = bo_min(64, writes->length - done), at = writes->at[stretch] + done;
            for (int64_t i = 0; i < count; i++) square[i] = places[sources[i]];
            transpose_bits(square, count);
            for (int64_t i = 0; i < cells; i++) or_bits(out, to[i] + at, square[i]);
        }
}

/* For the box that starts at bit `first`. A last cell that would be partial steps back. `out` is clear. */
BO_NOINLINE void order_by_cells(uint64_t *out, const uint64_t *bits, int64_t first, const bo_steps *steps)
{
    cell_plan plan[1];
    plan_cells(plan, steps);
    int64_t at[BO_MAX_DIMS] = {0}, from[CELLS_AT_ONCE], to[CELLS_AT_ONCE], next_from = first, next_to = 0;
    for (int64_t done = 0; done < plan->cells; done += CELLS_AT_ONCE) {
        const int64_t cells = bo_min(CELLS_AT_ONCE, plan->cells - done);
        for (int64_t i = 0; i < cells; i++) {
            from[i] = next_from;
            to[i] = next_to;
            for (int axis = plan->ndim - 1; axis >= 0; axis--) {
                const int64_t room = plan->box[axis] - plan->cell[axis] - at[axis];
                const int64_t step = room ? bo_min(room, plan->cell[axis]) : -at[axis];
                at[axis] += step;
                next_from += step * plan->from.strides[axis];
                next_to += step * plan->to.strides[axis];
                if (room) break;
            }
        }
        move_cells(plan, bits, from, out, to, cells);
    }
}

#endif
