/* The table of windows, turned into what each lane of a strip needs. */
#ifndef BO_POOL_MARCH_STRIPS_H
#define BO_POOL_MARCH_STRIPS_H

#include "pool/march/march.h"

/* `reach` receives the offsets that the strips load from a row. Returns the end of the list. */
bo_strip *bo_list_strips(bo_strip *strips, const bo_plan *plan, bo_fetch fetch, bo_span results,
                         int64_t first_source, bo_span *reach);
int64_t bo_most_strips(const bo_plan *plan);

#endif
