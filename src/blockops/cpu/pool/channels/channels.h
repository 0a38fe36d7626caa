/* The channels method: every lane is another channel, so all lanes have the same windows. Channels-first
   planes are transposed into lanes on the way in and out. Rows stream through rings that fit the cache.
   shape.c sizes those, passage.c fills and empties them, lists.c and strokes.c say where taps lie, and walk.c
   calls the loops of kernels.c. */
#ifndef BO_POOL_CHANNELS_H
#define BO_POOL_CHANNELS_H

#include "pool/extents.h"

/* Planes are transposed in squares of this side, and no fewer channels are taken at once. */
enum { BO_SQUARE = BO_MAX_LANES };
/* Of a window or a stride, which bounds the rings. */
enum { BO_CHANNELS_MOST_EXTENT = 64 };

/* Windows are reduced whole, or along one axis and then the other. A sum goes down first, as in the other
   methods, and an extremum across, which keeps ties in C order. */
typedef enum { BO_WHOLE, BO_FIRST, BO_LAST, BO_STAGES } bo_stage;

typedef struct {
    int64_t src;
    int32_t label;
    double weight;
} bo_source_row;

/* Evenly spaced blocks of lanes that have one window. */
typedef struct {
    int64_t src, dst, src_step, dst_step, blocks;
    const bo_extent *window;
} bo_stroke;

enum { BO_LONG_STROKE = 4 }; /* blocks */

/* Returns the end of the strokes, of which there are at most two a window. */
bo_stroke *bo_cut_strokes(const bo_row_of_results *row, int64_t lanes, int64_t block, bo_stroke *strokes);

/* One stage, for the channels that start at `src`. Each line of results has the same strokes. */
typedef struct {
    const bo_plan *plan;
    const void *src, *src_tags;
    void *dst, *dst_tags;
    const bo_stroke *strokes, *strokes_end;
    const bo_extent *windows, *windows_end; /* for a scan across */
    const bo_source_row *rows;
    const double *weights; /* of each position along a row */
    int64_t src_step, tap_step;
    int64_t src_ahead, dst_ahead; /* in bytes; 0 for no prefetching */
    bool is_uncached;
    void *suffixes;
} bo_fold;

typedef enum {
    BO_FOLD,
    BO_FEW,  /* unrolled, for at most BO_FEW_TAPS along each axis */
    BO_SCAN, /* at a cost that does not grow with the window */
} bo_loop_kind;

enum { BO_FEW_TAPS = 3, BO_MOST_BLOCK = 4 * BO_SQUARE };

/* `run` returns false if it took a shortcut that may have gone wrong. */
typedef struct {
    bool (*run)(const bo_fold *fold, const bo_extent *lines, const bo_extent *lines_end);
    bo_loop_kind kind;
    bo_stage stage;
    int block; /* lanes */
} bo_channel_loop;

/* Lists in order of preference, which end with a NULL loop. The second stands in for shortcuts that fail. */
struct bo_channel_loops {
    const bo_channel_loop *first_choice;
    int count;
    const bo_channel_loop *careful;
    bool (*allows_shortcut)(const bo_plan *); /* NULL if every plan does */
};

/* Some planes of an array, and the ring that holds them as lanes. */
typedef struct {
    char *array, *ring;
    int64_t planes, pitch;
    int64_t room;  /* elements from `array` that a vector may run into, though they are not its own */
    int64_t ahead; /* in elements; 0 for no prefetching */
} bo_planes;

/* Moves up to BO_SQUARE positions from `at` in each plane. Position i lies at places[i] in the ring. One
   that comes in may overwrite all BO_SQUARE places. */
typedef void (*bo_mover)(const bo_planes *planes, int64_t at, const int32_t *places, int64_t count);

/* For one target and float type. The 16-bit types skip no NaNs. */
typedef struct {
    bo_channel_loops max, argmax, min, argmin, mean, nanmax, nanmean, weighted, routed, lp, lp_gradient;
    bo_mover values_in, values_out, tags_in, tags_out, wide_tags_out;
} bo_channel_kernels;

BO_INLINE int64_t ring_rows(const bo_ring *ring, int64_t width)
{
    return ring->rows + (ring->spare ? bo_ceil_div(ring->spare, width) : 0);
}

/* Small planes are prefetched a cell ahead. Others are prefetched along themselves, as so many streams. */
BO_INLINE bool is_small_cell(const bo_plan *plan, int64_t planes, int64_t positions)
{
    return positions <= bo_div(128 << 10, planes * plan->itemsize);
}

/* Whole rows lie end to end, so they are transposed even where a last column is in no window. */
BO_INLINE bool takes_whole_rows(const bo_plan *plan)
{
    return plan->inner == 1 && plan->tile_counts[BO_WIDTH] == 1 && !plan->reaching.stages_src &&
           plan->src_shape[BO_WIDTH] <=
               sources_for(plan, BO_WIDTH, plan->tile[BO_WIDTH]) + BO_CHANNELS_MOST_EXTENT;
}

BO_INLINE int64_t tile_sources(const bo_plan *plan, int dim)
{
    return dim == BO_WIDTH && takes_whole_rows(plan) ? plan->src_shape[dim]
                                                     : sources_for(plan, dim, plan->tile[dim]);
}

/* Whether a sum is scanned, which adds in an order of its own. The planes are so small that no other method
   need take them, however few they are, and no tile need cut them. */
bool bo_scans_sums(const bo_plan *plan);
bool bo_has_two_stages(const bo_plan *plan);
bool bo_scans_axis(const bo_plan *plan, int index); /* if it has two stages */
bool bo_scans_down(const bo_plan *plan);
void bo_shape_channels(const bo_plan *plan, bo_channel_shape *shape);

/* The lists of one tile. Rows of sources are numbered in C order over the tile's depth and height. */
typedef struct {
    bo_box results, sources;
    int64_t cell, line_count;
    bo_row_of_results across, down; /* in the stage that goes down, each column is a window */
    bo_extent *heights, *windows;
    bo_stroke *strokes[2];
    bo_extent *down_lines, *across_lines;
    bo_source_row *down_rows, *across_rows;
    int32_t *needs; /* how many rows of sources must have come before each line */
    double *weights;
} bo_channel_lists;

/* Returns the bytes that the lists take. With no `memory` it does nothing else. */
int64_t bo_place_lists(const bo_plan *plan, char *memory, bo_channel_lists *lists);
void bo_list_channels(const bo_plan *plan, const bo_channel_shape *shape, const bo_box *box, int64_t cell,
                      bo_channel_lists *lists);

/* The method's kernel, for every reducer. */
void bo_walk_channels(const bo_pass *pass, int64_t begin, int64_t end, void *scratch);

/* The same for the rows method, in rows.c. */
enum { BO_ROWS_AT_ONCE = 2 * BO_SQUARE };
int64_t bo_rows_scratch(const bo_plan *plan);
void bo_scan_rows(const bo_pass *pass, int64_t begin, int64_t end, void *scratch);

#endif
