/* Cuts the results of a plan into tiles, and walks through them. No tile changes the order of a sum. */
#ifndef BO_POOL_TILES_H
#define BO_POOL_TILES_H

#include "pool/plan.h"

/* Of one staged array, unless the windows call for more. */
enum { BO_STAGE_BYTES = 192 << 10 };

/* What a method asks of its tiles, in results along each dim. */
typedef struct {
    int64_t bytes; /* that the larger of a tile's sources and results should take */
    int64_t least[BO_POOL_DIMS], most[BO_POOL_DIMS], unit[BO_POOL_DIMS]; /* 0 asks for nothing */
    int64_t most_lines;
    bool is_contiguous; /* a dim has several results only if all that follow it are whole */
} bo_tile_limits;

void bo_cut_tiles(bo_plan *plan, const bo_tile_limits *limits);
bo_box bo_tile_at(const bo_plan *plan, int64_t index);
bo_box bo_sources_of(const bo_plan *plan, const bo_box *results);

BO_INLINE int64_t shortest_tile(const bo_plan *plan, int dim)
{
    return plan->cuts[dim].count == 1 ? plan->tile[dim] : plan->cuts[dim].units * plan->cuts[dim].unit;
}

/* The tile that a method is working on. A method's own workspace starts with this. */
typedef struct {
    const bo_pass *pass;
    bo_box results, sources;
} bo_place;

/* Returns false if the reducer's fallback must do the tile again. */
typedef bool (*bo_tile_action)(bo_place *place, bo_tile *tile);

void bo_walk_tiles(const bo_pass *pass, int64_t begin, int64_t end, bo_place *place, bo_tile_action action);

BO_INLINE bo_span results_along(const bo_place *place, int axis)
{
    return (bo_span){place->results.begin[BO_DEPTH + axis], place->results.end[BO_DEPTH + axis]};
}

/* Of an item of one of the tile's arrays, or of one word if that holds states. */
BO_INLINE int64_t tile_item_bytes(const bo_tile *tile, int array)
{
    const bool holds_states =
        (array == BO_SRC && tile->src_word_pitch) || (array == BO_DST && tile->dst_word_pitch);
    return holds_states ? tile->reducer->traits->lane_bytes
                        : item_bytes(tile->arithmetic, tile->reducer->traits, array);
}

/* Moves the start of a tile by so many sources and results. */
void bo_move_tile(bo_tile *tile, int64_t sources, int64_t results);

#endif
