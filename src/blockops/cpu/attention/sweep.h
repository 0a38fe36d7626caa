/* Runs a kernel over every head, in parts that never write to the same element. */
#ifndef BO_ATTENTION_SWEEP_H
#define BO_ATTENTION_SWEEP_H

#include "attention/job.h"

/* A call whose tensors have been checked. */
typedef struct {
    const bo_tensor *tensors[BO_MATRICES];
    const bo_mask *dropout;
    bo_head head; /* the first */
    /* Along each leading axis, so many neighbouring heads share a matrix, and the next lies so far on. */
    struct {
        int64_t sharers, step;
    } along[BO_MAX_DIMS][BO_MATRICES];
} bo_attention_call;

/* Sets `along` and the first head's matrices, once all the tensors are there. */
void bo_find_matrices(bo_attention_call *call);

/* A bit for each bo_role. */
typedef unsigned bo_roles;

typedef struct {
    bo_attention_kernel kernel;
    bo_roles gradients;          /* those that it writes */
    int64_t groups[BO_MAX_DIMS]; /* along each leading axis, the heads that add to one gradient */
    int64_t query_span, key_span, parts;
} bo_sweep;

bo_sweep bo_plan_bands(const bo_attention_call *call, bo_attention_kernel kernel, int32_t threads);
bo_sweep bo_plan_gradients(const bo_attention_call *call, bo_attention_kernel kernel, bo_roles gradients,
                           int32_t threads);

/* In bytes moved, or their equivalent. */
double bo_attention_work(const bo_attention_call *call);

/* One after another. They write nothing if there is no memory. */
bo_status bo_run_sweeps(const bo_attention_call *call, const bo_sweep *sweeps, int count, int32_t threads,
                        const bo_executor *executor);

#endif
