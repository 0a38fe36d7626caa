/* Uses the C library with no Python. Several callers run dropout and pooling at once, forward and backward,
   each with threads of its own, while another switches the instruction set under them. */
#include "blockops.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(claim)                                                                             \
    do {                                                                                         \
        if (claim) break;                                                                        \
        fprintf(stderr, "%s:%d: %s failed (%s)\n", __FILE__, __LINE__, #claim, bo_last_error()); \
        exit(1);                                                                                 \
    } while (0)

enum { CALLERS = 4, THREADS = 3, ROUNDS = 12, PLANES = 6, HEIGHT = 23, WIDTH = 41 };
enum { SIZE = PLANES * HEIGHT * WIDTH };

static const int64_t input_shape[] = {PLANES, HEIGHT, WIDTH};
static float input[SIZE];

/* ---- An executor that gives each share a new thread, the last first ---- */

typedef struct {
    bo_task task;
    void *job;
    int32_t share;
} share_call;

static atomic_int shares_run;

static void *run_share(void *untyped)
{
    const share_call *call = untyped;
    call->task(call->job, call->share);
    atomic_fetch_add_explicit(&shares_run, 1, memory_order_relaxed);
    return NULL;
}

static int32_t lend_threads(void *context, double work)
{
    (void)work;
    return *(const int32_t *)context;
}

static void parallel_for(void *context, int32_t shares, bo_task task, void *job)
{
    pthread_t threads[THREADS];
    share_call calls[THREADS];
    CHECK(shares <= *(const int32_t *)context);
    for (int32_t share = shares - 1; share >= 0; share--) {
        calls[share] = (share_call){task, job, share};
        CHECK(pthread_create(&threads[share], NULL, run_share, &calls[share]) == 0);
    }
    for (int32_t share = 0; share < shares; share++) pthread_join(threads[share], NULL);
}

static const bo_executor executor = {&(int32_t){THREADS}, lend_threads, parallel_for, NULL};

/* ---- The checks ---- */

typedef struct {
    bo_tensor tensor;
    int64_t strides[3];
} dense;

static const bo_tensor *as_tensor(dense *made, void *data, bo_dtype dtype, const int64_t *shape)
{
    made->tensor =
        (bo_tensor){.data = data, .dtype = dtype, .ndim = 3, .shape = shape, .strides = made->strides};
    bo_lay_out(&(bo_ranking){0}, &made->tensor, made->strides);
    return &made->tensor;
}

#define TENSOR(data, dtype, shape) as_tensor(&(dense){0}, data, dtype, shape)
#define LIKE_INPUT(data) TENSOR(data, BO_FLOAT32, input_shape)

static void check_known_mask(void)
{
    /* Key(42) keeps elements 0, 1 and 6 of the first eight. */
    uint8_t packed = 0;
    CHECK(bo_draw_packed(&(bo_mask){.key = {.seed = 42}, .p = 0.5}, 1, (int64_t[]){8}, &packed, NULL) ==
          BO_OK);
    CHECK(packed == 0x43);
}

static void check_dropout(uint64_t seed)
{
    const bo_mask mask = {.key = {.seed = seed}, .p = 0.75};
    const bo_rule rule = bo_scaling_rule(mask.p);
    float y[SIZE], grad[SIZE];
    bool kept[SIZE];
    int kept_count = 0;
    for (int i = 0; i < SIZE; i++) grad[i] = 1;
    CHECK(bo_draw_bools(&mask, TENSOR(kept, BO_BOOL, input_shape), NULL) == BO_OK);
    CHECK(bo_dropout(&mask, &rule, LIKE_INPUT(input), LIKE_INPUT(y), NULL, &executor) == BO_OK);
    CHECK(bo_dropout(&mask, &rule, LIKE_INPUT(grad), LIKE_INPUT(grad), NULL, &executor) == BO_OK);
    for (int i = 0; i < SIZE; i++) {
        CHECK(y[i] == (kept[i] ? 4 * input[i] : 0) && grad[i] == (kept[i] ? 4 : 0));
        kept_count += kept[i];
    }
    CHECK(abs(kept_count - SIZE / 4) < SIZE / 20);
}

/* Square windows without padding, by plain loops. The gradient of each result is 1. */
static void pool_by_loops(bo_reduction reduction, int kernel, int stride, float *y, float *dx)
{
    const float share = 1.0f / (float)(kernel * kernel);
    memset(dx, 0, sizeof input);
    for (int plane = 0; plane < PLANES; plane++)
        for (int top = 0; top + kernel <= HEIGHT; top += stride)
            for (int left = 0; left + kernel <= WIDTH; left += stride) {
                const int first = (plane * HEIGHT + top) * WIDTH + left;
                int best = first;
                float sum = 0;
                for (int tap = 0; tap < kernel * kernel; tap++) {
                    const int at = first + tap / kernel * WIDTH + tap % kernel;
                    if (input[at] > input[best]) best = at;
                    sum += input[at];
                    if (reduction == BO_MEAN) dx[at] += share;
                }
                if (reduction == BO_MAX) dx[best] += 1;
                *y++ = reduction == BO_MAX ? input[best] : sum * share;
            }
}

static void check_pooling(bo_reduction reduction, int kernel, int stride)
{
    const bo_window window = {.kernel = kernel, .stride = stride, .dilation = 1};
    const bo_pooling pooling = {.reduction = reduction};
    bo_geometry geometry;
    CHECK(bo_window_geometry(&geometry, (bo_pooled_shape){3, 1, 2, input_shape},
                             (bo_window[]){window, window}) == BO_OK);
    const int64_t *shape = geometry.output_shape, outputs = shape[0] * shape[1] * shape[2];
    float y[SIZE], dx[SIZE], expected_y[SIZE], expected_dx[SIZE];
    uint8_t taps[SIZE];
    const bo_tensor *result = TENSOR(y, BO_FLOAT32, shape);
    const bo_tensor *argmax = reduction == BO_MAX ? TENSOR(taps, BO_UINT8, shape) : NULL;
    pool_by_loops(reduction, kernel, stride, expected_y, expected_dx);

    CHECK(bo_pool(&geometry, &pooling, LIKE_INPUT(input), result, argmax, &executor) == BO_OK);
    for (int i = 0; i < outputs; i++) {
        CHECK(fabsf(y[i] - expected_y[i]) < 1e-3f);
        y[i] = 1;
    }
    CHECK(bo_pool_backward(&geometry, &pooling, result, argmax, LIKE_INPUT(dx), &executor) == BO_OK);
    for (int i = 0; i < SIZE; i++) CHECK(fabsf(dx[i] - expected_dx[i]) < 1e-3f);
}

static void check_own_error(int kernel)
{
    bo_geometry geometry;
    char expected[40];
    const bo_window window = {.kernel = kernel, .stride = 1, .dilation = 1};
    CHECK(bo_window_geometry(&geometry, (bo_pooled_shape){3, 2, 1, input_shape}, &window) == BO_BAD_VALUE);
    snprintf(expected, sizeof expected, "kernel_size %d,", kernel);
    CHECK(strstr(bo_last_error(), expected));
}

static atomic_int callers_left = CALLERS;

static void *call_library(void *untyped)
{
    const int caller = *(const int *)untyped;
    for (int round = 0; round < ROUNDS; round++) {
        const int kernel = (int[]){2, 3, 9, 16}[(caller + round) % 4], stride = 1 + round % 3 * 2;
        check_known_mask();
        check_dropout((uint64_t)(caller * ROUNDS + round));
        check_pooling(BO_MAX, kernel, stride);
        check_pooling(BO_MEAN, kernel, stride);
        check_own_error(WIDTH + 1 + caller);
    }
    callers_left--;
    return NULL;
}

int main(void)
{
    pthread_t callers[CALLERS];
    int numbers[CALLERS];
    for (int i = 0; i < SIZE; i++) input[i] = (float)(i * 7919 % 251 - 125);
    CHECK(bo_set_setting(BO_WORK_PER_SHARE, 1) == BO_OK);
    for (int i = 0; i < CALLERS; i++) {
        numbers[i] = i;
        CHECK(pthread_create(&callers[i], NULL, call_library, &numbers[i]) == 0);
    }
    for (int32_t isa = 0; callers_left; isa = bo_isa_name(isa + 1) ? isa + 1 : 0) {
        CHECK(bo_set_setting(BO_ISA, isa) == BO_OK);
        sched_yield();
    }
    for (int i = 0; i < CALLERS; i++) pthread_join(callers[i], NULL);
    CHECK(shares_run > CALLERS * ROUNDS * THREADS);
    printf("the C library passed, in %d shares\n", shares_run);
    return 0;
}
